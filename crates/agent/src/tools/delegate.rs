use std::time::Duration;

use futures_util::future::BoxFuture;
use loom_schemas::text::quotation;
use loom_schemas::turn::Sender;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Session,
    session_context::WORKERS,
    tool::{Context, Output, Tool, ToolResult},
};

const STEPS: u32 = 30;
const MOST_STEPS: u32 = 100;
const TIME_LIMIT: Duration = Duration::from_mins(30);

/// Hands a task to a worker, which has your workspace and your tools but none of this conversation. It
/// returns at once, and the answer comes at a later step. Work on meanwhile, in other files, or reply
/// with no call to wait for it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Delegate {
    /// All that the worker needs to know, and what it is to report.
    task: String,
    /// The most replies that it may take: 30 unless given, 100 at most.
    max_steps: Option<u32>,
}

impl Tool for Delegate {
    const NAME: &str = "delegate";

    async fn run(self, Context { session, stop, .. }: &Context) -> ToolResult {
        session.as_lead("delegate").await?;
        if self.task.trim().is_empty() {
            return Err("That needs a task.".into());
        }
        let seat = session.workers.clone().try_acquire_owned();
        let seat = seat
            .map_err(|_| format!("{WORKERS} workers are at work already. Wait for an answer."))?;
        let steps = self.max_steps.filter(|it| *it > 0).unwrap_or(STEPS).min(MOST_STEPS);
        let (frontend, lead) =
            (session.agent.unattended("worker".into()), session.author.session.clone());
        let worker = Session::new(&session.agent, Session::new_id(), frontend, Some(lead), steps);
        let started = format!("Worker {} has started.", worker.id());
        let work = work(worker, self.task, stop.child_token());
        let later: BoxFuture<'static, String> = Box::pin(async move {
            let _seat = seat;
            work.await
        });
        Ok(Output { later: Some(later.into()), ..Output::of(started) })
    }
}

fn work(
    mut worker: Session,
    prompt: String,
    stop: CancellationToken,
) -> BoxFuture<'static, String> {
    Box::pin(async move {
        let (id, mut is_late) = (worker.id().to_owned(), false);
        let time_limit = async {
            tokio::time::sleep(TIME_LIMIT).await;
            is_late = true;
            stop.cancel();
            std::future::pending().await
        };
        let answer = tokio::select! {
            answer = worker.turn(Some(Sender::Agent), Some(&prompt), &stop) => answer,
            never = time_limit => never,
        };
        worker.close().await;
        let why = match answer {
            Ok(answer) => {
                return format!("Worker {id} answers:\n{}", quotation(&answer)).trim_end().into();
            }
            Err(Error::Stopped) if is_late => "it ran out of time".to_owned(),
            Err(error) => error.to_string(),
        };
        format!("Worker {id} ended with no answer: {why}. It may have changed files.")
    })
}
