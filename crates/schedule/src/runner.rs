//! Starts the approved jobs as they fall due.

use std::{collections::HashMap, ffi::OsString, path::PathBuf, time::Duration};

use futures_util::{StreamExt, future::ready, stream::FuturesUnordered};
use loom_client::{Client, Error, Settings, TurnId};
use loom_schemas::schedule::Job;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{Approvals, client_for, firing::Firing};

const RUNS_AT_ONCE: usize = 8;
/// A job that is added, approved or removed is noticed within this time.
const POLL: Duration = Duration::from_secs(5);
/// A firing that could not be claimed is not tried for again at once.
const LEAST_POLL: Duration = Duration::from_millis(100);

/// One home's runner.
pub struct Runner<'a> {
    /// The home's.
    pub settings: &'a Settings,
    /// The `loom` program.
    pub program: PathBuf,
    /// What tells that program of the same home and loom.
    pub environment: Vec<(&'static str, OsString)>,
    /// How long a claim on a job outlives this runner.
    pub lease: Duration,
    /// Is told what happens, a line at a time.
    pub tell: &'a dyn Fn(&str),
}

impl Runner<'_> {
    /// Runs a loom's jobs until `stop` is cancelled, through outages too. Runs that are under way are then ended.
    pub async fn run(&self, loom: &Client, stop: &CancellationToken) {
        let mut runs = FuturesUnordered::new();
        let (mut running, mut is_away) = (HashMap::<TurnId, CancellationToken>::new(), false);
        let (approvals, mut wait) = (Approvals::of(self.settings.home()), Duration::ZERO);
        let mut approved = HashMap::new();
        while !stop.is_cancelled() {
            let mut listing = Box::pin(async move {
                sleep(wait).await;
                loom.jobs().await
            });
            let listed = loop {
                tokio::select! {
                    reply = &mut listing => break Some(reply),
                    () = stop.cancelled() => break None,
                    Some(ended) = runs.next() => {
                        running.remove(&ended);
                        if wait > LEAST_POLL {
                            break None;
                        }
                    }
                }
            };
            wait = if listed.is_some() { POLL } else { LEAST_POLL };
            let listed = match listed {
                Some(Ok(listed)) => listed,
                Some(Err(error)) if !std::mem::replace(&mut is_away, true) => {
                    (self.tell)(&format!("No job starts until the loom answers: {error}"));
                    continue;
                }
                _ => continue,
            };
            is_away = false;
            let mut jobs: Vec<_> = listed.jobs.into_iter().filter(|it| approvals.has(it)).collect();
            let names = jobs.iter().map(|job| (job.turn_id.clone(), job.spec.name.clone()));
            for (id, name) in std::mem::replace(&mut approved, names.collect()) {
                if !approved.contains_key(&id) {
                    (self.tell)(&format!("{name}: is gone, or no longer approved here"));
                    running.get(&id).inspect(|run| run.cancel());
                }
            }
            jobs.sort_by_key(|job| job.due_utc);
            for job in jobs {
                let until_next = job.next_utc.map(|next| next.duration_since(listed.now_utc));
                wait = wait.min(until_next.map_or(POLL, jiff::SignedDuration::unsigned_abs));
                let has_room = running.len() < RUNS_AT_ONCE && !running.contains_key(&job.turn_id);
                if let Some(due) = job.due_utc.filter(|_| has_room) {
                    let stop = stop.child_token();
                    running.insert(job.turn_id.clone(), stop.clone());
                    runs.push(Box::pin(async move {
                        self.fire(loom, &job, due, &stop).await;
                        job.turn_id
                    }));
                }
            }
        }
        runs.for_each(|_| ready(())).await;
    }

    async fn fire(&self, loom: &Client, job: &Job, due: jiff::Timestamp, stop: &CancellationToken) {
        let client =
            client_for(self.settings, loom, &job.entity).with_drainer(Some(self.program.clone()));
        if let Err(error) = Firing::new(self, &client, job, due).run(stop).await {
            let error = match client.check_writes_as(&job.entity).await {
                Err(cause @ Error::Setting(_)) => cause.into(),
                _ => error,
            };
            (self.tell)(&format!("{}: {error}", job.spec.name));
            // It keeps its place meanwhile, so that a refusal is not met again at once.
            stop.run_until_cancelled(sleep(self.lease)).await;
        }
    }
}
