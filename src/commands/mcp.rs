//! `loom mcp`: the tools over a client, so that writes go through the offline queue.

use std::{env, pin::Pin, sync::Arc};

use anyhow::Result;
use loom_client::{Client, Deliveries, Error};
use loom_contain::job::Ending;
use loom_exec::{Executor, Request};
use loom_runtimes::Runtime;
use loom_schemas::{
    AnchorReply, AnchorRequest, Entry, Heartbeat, HeartbeatReply, Hits, LearnRequest, Learned,
    LensReply, LensRequest, ListQuery, Name, NewEntry, Page, SearchQuery, TakeBack, TakenBack,
    TurnId,
};
use loom_server::mcp::{self, Backend, Defaults, Delivery, Executed, Execution};
use tokio::sync::watch;

use super::Context;
use crate::{cli::Mcp, exit::Exit, output, signals};

pub(super) async fn run(
    mut context: Context,
    Mcp { runtime, user, exec_root }: Mcp,
) -> Result<Exit> {
    let mut defaults = Defaults::default();
    defaults.fixed.user_id = user;
    defaults.fixed.check().map_err(anyhow::Error::msg)?;
    defaults.entity = context.caller(None, "--entity").await.ok();
    defaults.entity = defaults.entity.or(runtime.map(Runtime::entity));
    if let Some(entity) = &defaults.entity {
        context = context.as_entity(entity.clone())?;
    }
    (context.runtime, defaults.runtime) = (runtime, runtime.map(Runtime::entity));
    defaults.project = env::current_dir().ok().and_then(|dir| context.project_of(&dir));
    let remote = Remote { reader: context.client()?, context };
    let Some(dir) = exec_root else {
        Box::pin(mcp::serve_stdio(remote, defaults, None)).await?;
        return Ok(Exit::Done);
    };
    let executor = super::contain::executor(&remote.context, defaults.entity.clone(), &dir).await?;
    let closing = watch::Sender::new(false);
    let shell = Arc::new(Shell { executor, closing: closing.clone() });
    let told_to_end = signals::told_to_end()?;
    let served = tokio::select! {
        served = mcp::serve_stdio(remote, defaults, Some(shell)) => served,
        () = told_to_end => Ok(()),
    };
    // No command outlives this process, or goes unrecorded.
    closing.send_replace(true);
    closing.closed().await;
    served?;
    Ok(Exit::Done)
}

struct Shell {
    executor: Executor,
    /// Each run holds a receiver until it is recorded.
    closing: watch::Sender<bool>,
}

impl mcp::Executor for Shell {
    fn run(
        &self,
        execution: Execution,
        stop: Pin<Box<dyn Future<Output = ()> + Send>>,
    ) -> Pin<Box<dyn Future<Output = Result<Executed, String>> + Send + '_>> {
        let Execution { command, limit, snapshot, session } = execution;
        let command = ["bash", "-c", &command].map(Into::into).into();
        let request = Request { command, limit, snapshot, session, ..Request::default() };
        Box::pin(async move {
            let mut closing = self.closing.subscribe();
            let stop = async {
                tokio::select! {
                    () = stop => {}
                    _ = closing.wait_for(|is_closing| *is_closing) => {}
                }
            };
            let job = self.executor.admit(request).await;
            let job = job.map_err(|refusal| format!("Refused: {refusal}"))?;
            let mut notes = job.notes().to_vec();
            let outcome = job.captured(stop).await;
            if !matches!(outcome.ending, Ending::Exited(_)) {
                notes.push(outcome.ending.to_string());
            }
            let note = |error| notes.push(format!("it was not recorded: {error}"));
            let turn_id = outcome.entry.map_err(note).ok();
            let exit_status = outcome.ending.status();
            Ok(Executed { exit_status, notes, turn_id, output: outcome.output })
        })
    }
}

struct Remote {
    context: Context,
    reader: Client,
}

/// Each call asks anew which loom takes the work, since the user may change that at any time.
impl Remote {
    fn reader(&self) -> Result<Client, String> {
        self.context.here(self.reader.clone()).map_err(explain)
    }

    fn client_for(&self, entity: &Name) -> Result<Client, String> {
        self.context.here_for(entity).map_err(explain)
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map_err`")]
fn explain(error: Error) -> String {
    match error {
        Error::Unreachable { .. } => format!(
            "{error}. The user can start one with `loom serve`. Writes are queued meanwhile."
        ),
        _ => error.to_string(),
    }
}

impl Backend for Remote {
    async fn append(&self, mut entry: NewEntry) -> Result<Delivery, String> {
        let source = entry.check().map_err(|rejection| rejection.reason)?;
        let client = self.client_for(source)?;
        // A correction stays where what it corrects is.
        if entry.group.is_none() && entry.supersedes.is_empty() {
            entry.group = client.capture().await.map_err(explain)?.group().map(Into::into);
        }
        Ok(match client.append_all(vec![entry]).await.map_err(explain)? {
            Deliveries::Answered(mut receipt) => Delivery::Answered(receipt.results.remove(0)),
            Deliveries::Queued(mut queued) => Delivery::Queued {
                turn_id: queued.turn_ids.remove(0),
                direct_alert: queued.direct_alert.map(|direct_alert| direct_alert.to_string()),
            },
        })
    }

    async fn list(&self, query: ListQuery) -> Result<Page, String> {
        self.reader()?.list(&query).await.map_err(explain)
    }

    async fn search(&self, query: SearchQuery) -> Result<Hits, String> {
        self.reader()?.search(&query).await.map_err(explain)
    }

    async fn get(&self, id: TurnId) -> Result<Entry, String> {
        self.reader()?.get(&id).await.map_err(explain)
    }

    async fn retract(&self, request: TakeBack) -> Result<TakenBack, String> {
        self.reader()?.retract(&request).await.map_err(explain)
    }

    async fn learn(&self, request: LearnRequest) -> Result<Option<Learned>, String> {
        let client =
            request.source.as_ref().map_or_else(|| self.reader(), |it| self.client_for(it))?;
        client.learn_or_queue(&request).await.map_err(explain)
    }

    async fn lens(&self, entity: Name, request: LensRequest) -> Result<LensReply, String> {
        self.client_for(&entity)?.lens(&entity, &request).await.map_err(explain)
    }

    async fn heartbeat(&self, entity: Name, beat: Heartbeat) -> Result<HeartbeatReply, String> {
        let client = self.client_for(&entity)?;
        client.heartbeat(&entity, beat).await.map_err(explain)
    }

    async fn anchor(
        &self,
        entity: Name,
        request: AnchorRequest,
    ) -> Result<(AnchorReply, Option<String>), String> {
        let loaded = self.client_for(&entity)?.anchor(&entity, &request).await.map_err(explain)?;
        Ok((loaded.reply, loaded.cached_at.map(output::ago)))
    }
}
