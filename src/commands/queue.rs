//! `loom queue`.

use std::{collections::HashSet, io, os::fd::AsFd, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use loom_client::{Client, Error, Flushed, Queue};
use loom_queue::Status;
use loom_schemas::{text::count, time::format_duration};
use serde::Serialize;
use serde_json::json;

use super::Context;
use crate::{
    cli::{self, Named},
    exit::{self, Exit},
    output,
};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn run(context: &Context, command: cli::Queue) -> Result<Exit> {
    match command {
        cli::Queue::Status(named) => status(context, &named),
        cli::Queue::Flush { named, watch: false } => flush(context, &named).await,
        cli::Queue::Flush { named, watch: true } => watch(context, &named).await,
        cli::Queue::Retry(named) => {
            for queue in queues(context, &named)? {
                queue.requeue_set_aside(Timestamp::now())?;
            }
            flush(context, &named).await
        }
        cli::Queue::Drain { name } => {
            let lock = io::stdin().as_fd().try_clone_to_owned()?.into();
            context.client_for(&name)?.drain(&context.settings.queues().of(&name), lock).await;
            Ok(Exit::Done)
        }
    }
}

/// Says which queues have been failing for long, after any client command.
pub(super) fn warn_of_failures(context: &Context) {
    for queue in context.all_queues().unwrap_or_default() {
        if let Ok(Some(failure)) = queue.failure()
            && failure.is_alarming(Timestamp::now())
            && matches!(queue.is_empty(), Ok(false))
        {
            warning!(
                "the offline queue of {} has been failing for {}: {}. See `loom queue status`.",
                queue.entity(),
                output::ago(failure.since),
                failure.error
            );
        }
    }
}

fn queues(context: &Context, named: &Named) -> Result<Vec<Queue>> {
    let mut all = context.all_queues()?;
    all.retain(|queue| named.name.as_ref().is_none_or(|name| name == queue.entity()));
    Ok(all)
}

/// Sends one queue to its own loom.
pub(super) async fn send(context: &Context, queue: &Queue) -> Result<Flushed, Error> {
    client(context, &Named { name: None }, queue)?.flush(queue).await
}

/// `LOOM_URL` and `LOOM_TOKEN` are the caller's. Another entity's login outranks them for its own queue.
fn client(context: &Context, named: &Named, queue: &Queue) -> Result<Client, Error> {
    if queue.dir().starts_with(context.settings.private_queues().dir()) {
        let gone = || {
            Error::Setting(format!(
                "{} is for a private loom, and this home's now has tokens",
                queue.dir().display()
            ))
        };
        return context.client_of(context.settings.private_loom().ok_or_else(gone)?);
    }
    let entity = queue.entity();
    let is_meant = named.name.is_some() || context.settings.entity() == Some(entity);
    match context.settings.login(entity)?.filter(|_| !is_meant) {
        Some(login) => context.client_of(login),
        None => context.client_for(entity),
    }
}

fn status(context: &Context, named: &Named) -> Result<Exit> {
    let all = queues(context, named)?;
    let statuses = all.iter().map(Queue::status).collect::<Result<Vec<_>, _>>()?;
    let total = |count: fn(&Status) -> u64| statuses.iter().map(count).sum::<u64>();
    let (queued, set_aside, undelivered) =
        (total(|it| it.queued), total(|it| it.set_aside), total(|status| status.undelivered));
    let report = json!({"queued": queued, "set_aside": set_aside, "undelivered": undelivered, "queues": statuses});
    context.print(&report, || {
        if queued + set_aside + undelivered == 0 {
            return say!("Nothing is queued in {}.", context.settings.queues().dir().display());
        }
        all.iter().zip(&statuses).try_for_each(|(queue, status)| describe(queue, status))
    })
}

fn describe(queue: &Queue, status: &Status) -> io::Result<()> {
    let Status { entity, queued, set_aside, undelivered, failure, .. } = status;
    let counts = [
        (*queued, "queued"),
        (*set_aside, "set aside"),
        (*undelivered, "undelivered, past the cap"),
    ];
    say!("{entity}: {}", output::tally(counts))?;
    if let Some(failure) = failure {
        say!("    failing for {}: {}", output::ago(failure.since), failure.error)?;
        let wait = failure.next_try.duration_since(Timestamp::now());
        let next = if wait.is_positive() {
            format!("the next try is in {}; ", format_duration(wait))
        } else {
            String::new()
        };
        say!("    {next}`loom queue flush` tries now")?;
    }
    if *set_aside > 0 {
        say!("    {}", how_to_repair(queue))?;
    }
    Ok(())
}

fn how_to_repair(queue: &Queue) -> String {
    format!(
        "the reasons are in {}; mend the entries there, then run `loom queue retry`",
        queue.set_aside_path().display()
    )
}

#[derive(Default, Serialize)]
struct Totals {
    stored: u64,
    duplicate: u64,
    set_aside: u64,
    private: u64,
    /// Still waiting afterwards.
    queued: u64,
}

impl Totals {
    fn add(&mut self, queue: &Queue, flushed: Flushed) {
        self.stored += flushed.stored;
        self.duplicate += flushed.duplicate;
        self.set_aside += flushed.set_aside;
        self.private += flushed.private;
        if flushed.mended > 0 {
            let lines = count(flushed.mended, "line");
            warning!("in {lines} of {}, bytes that are not UTF-8 became U+FFFD", queue.entity());
        }
        if flushed.set_aside > 0 {
            let lines = count(flushed.set_aside, "line");
            warning!("{lines} of {} set aside: {}", queue.entity(), how_to_repair(queue));
        }
    }

    fn print(&self, context: &Context) -> Result<Exit> {
        let counts = [
            (self.stored, "stored"),
            (self.duplicate, "stored already"),
            (self.set_aside, "set aside"),
            (self.private, "passed on to the private loom"),
            (self.queued, "still queued"),
        ];
        context.print(self, || match counts.iter().map(|(number, _)| number).sum::<u64>() {
            0 => say!("Nothing is queued."),
            _ => output::line(output::tally(counts)),
        })
    }
}

async fn flush(context: &Context, named: &Named) -> Result<Exit> {
    let mut totals = Totals::default();
    let mut exit = Exit::Done;
    let mut said = HashSet::new();
    for queue in queues(context, named)? {
        let bar = output::progress("{spinner} sending the queue of {msg}", 0)
            .with_message(queue.entity().to_string());
        let flushed = async { client(context, named, &queue)?.flush(&queue).await }.await;
        drop(bar);
        match flushed {
            Ok(flushed) => totals.add(&queue, flushed),
            Err(error) if said.insert(error.to_string()) => {
                exit = exit.max(exit::report(&error.into()));
            }
            Err(_) => {}
        }
        totals.queued += queue.status().map_or(0, |status| status.queued);
    }
    totals.print(context)?;
    Ok(exit)
}

async fn watch(context: &Context, named: &Named) -> Result<Exit> {
    note!("Watching {}. Stop with Ctrl-C.", context.settings.queues().dir().display());
    let mut failing = HashSet::new();
    loop {
        for queue in queues(context, named)? {
            if matches!(queue.is_empty(), Ok(true)) {
                continue;
            }
            match async { client(context, named, &queue)?.flush(&queue).await }.await {
                Ok(flushed) => {
                    failing.remove(queue.entity());
                    if flushed != Flushed::default() {
                        let mut totals = Totals::default();
                        totals.add(&queue, flushed);
                        totals.print(context)?;
                    }
                }
                Err(error) if failing.insert(queue.entity().clone()) => {
                    warning!("the queue of {} waits: {error}", queue.entity());
                }
                Err(_) => {}
            }
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}
