//! The agent with nobody at the keyboard. Answers go to standard output, and all else to standard error.

use std::io::{self, IsTerminal};

use anyhow::Result;
use loom_agent::{Agent, Drained, Session};
use loom_client::Error;
use loom_schemas::{room::Priority, turn::Sender};
use serde_json::json;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{INTERRUPTED, report, stopping_at, tell_spending, terminal::is_command};
use crate::{commands::Context, exit::Exit, input, output, signals::told_to_end};

pub(super) fn read_task(argument: &str) -> Result<String> {
    let task = input::text_for(argument)?.trim().to_owned();
    if task.is_empty() { Err(Error::Setting("the task is empty".into()).into()) } else { Ok(task) }
}

/// Does the task. With none, it finishes an unfinished turn, or else takes each line of standard input
/// as a prompt.
pub(super) async fn work(
    context: &Context,
    agent: &Agent,
    session: &mut Session,
    task: Option<String>,
) -> Result<Exit> {
    let stop = CancellationToken::new();
    let sender = if agent.priority() == Priority::Job { Sender::Schedule } else { Sender::Script };
    let work = async {
        let mut exit = None;
        if task.is_some() || session.is_unfinished() {
            exit =
                Some(turn(context, agent, session, (Some(sender), task.as_deref()), &stop).await?);
        }
        if agent.remote_secret().is_some() {
            return attend_dashboard(context, agent, session, &stop).await;
        }
        if let Some(exit) = exit {
            return Ok(exit);
        }
        while exit.is_none_or(|exit| exit == Exit::Done) {
            let next =
                stop.run_until_cancelled(spawn_blocking(|| io::stdin().lines().next())).await;
            let Some(line) = next else { return Ok(INTERRUPTED) };
            match line?.transpose()? {
                Some(line) if line.trim().is_empty() => {}
                Some(line) if io::stdin().is_terminal() && is_command(&line) => {
                    warning!(
                        "that was not sent: commands need a terminal that can show the interface. Ctrl-D exits"
                    );
                }
                Some(line) => {
                    exit = Some(
                        turn(context, agent, session, (Some(sender), Some(&line)), &stop).await?,
                    );
                }
                None => break,
            }
        }
        exit.ok_or_else(|| {
            Error::Setting("there is nothing to do: give a task with -p".into()).into()
        })
    };
    stopping_at(told_to_end()?, &stop, work).await
}

/// Takes a turn for each prompt from the dashboard, until it is stopped.
async fn attend_dashboard(
    context: &Context,
    agent: &Agent,
    session: &mut Session,
    stop: &CancellationToken,
) -> Result<Exit> {
    let handle = session.handle();
    while !stop.is_cancelled() {
        note!("Waiting for a prompt from the dashboard. Ctrl-C ends the session.");
        if stop.run_until_cancelled(handle.prompted()).await.is_some() {
            let prompt = handle.take_waiting().join("\n\n");
            turn(context, agent, session, (None, Some(&prompt)), stop).await?;
        }
    }
    Ok(INTERRUPTED)
}

async fn turn(
    context: &Context,
    agent: &Agent,
    session: &mut Session,
    (sender, prompt): (Option<Sender>, Option<&str>),
    stop: &CancellationToken,
) -> Result<Exit> {
    let outcome = session.turn(sender, prompt, stop).await;
    let (answer, error) = (outcome.as_ref().ok(), outcome.as_ref().err().map(ToString::to_string));
    let result = json!({"session_id": session.id(), "answer": answer, "error": error, "spending": agent.spending()});
    context.print(&result, || match answer.map(|answer| answer.trim()) {
        Some("") => {
            warning!("the model's answer is empty");
            Ok(())
        }
        answer => answer.into_iter().try_for_each(output::line),
    })?;
    Ok(outcome.map_or_else(report, |_| Exit::Done))
}

pub(super) async fn drain(context: &Context, agent: &Agent) -> Result<Exit> {
    let (stop, mut drained) = (CancellationToken::new(), Drained::default());
    let outcome = stopping_at(told_to_end()?, &stop, agent.drain(&mut drained, &stop)).await;
    let Drained { done, failed, released, blocked, disciplines, overdue, .. } = &drained;
    let parts = [
        ("Done", listed(done)),
        ("Failed", listed(failed)),
        ("Released", listed(released)),
        ("Still blocked", listed(blocked)),
        ("Disciplines done", listed(disciplines)),
        ("Still overdue", listed(overdue)),
    ];
    context.print(&drained, || {
        if drained == Drained::default() && outcome.is_ok() {
            note!("There was nothing for this agent to do.");
        }
        let mut parts = parts.iter().filter(|(_, items)| !items.is_empty());
        parts.try_for_each(|(title, items)| say!("{title}: {items}"))
    })?;
    tell_spending(agent);
    let is_clean = [failed, released, blocked].iter().all(|it| it.is_empty()) && overdue.is_empty();
    Ok(outcome.map_or_else(report, |()| Exit::failed_if(!is_clean)))
}

pub(super) fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
