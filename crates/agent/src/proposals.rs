//! Keeps a session's proposed decisions, behind its work. No fault here fails a call or holds one up.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use loom_client::{Json, Name, NewEntry, TurnId};
use loom_decide::{Proposal, Question};
use loom_schemas::event_type;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use crate::{Event, session_context::SessionContext};

/// While the server is this far behind, commands get no proposal.
const BACKLOG: usize = 8;
/// How long a session's end waits for those that are left.
const LAST_WAIT: Duration = Duration::from_secs(3);

/// The entry of the call that a proposal comes of. The proposal is taken back with it, and is as private.
pub(crate) struct Cited {
    pub(crate) id: Option<TurnId>,
    pub(crate) group: Option<String>,
}

#[derive(Default)]
pub(crate) struct Proposals {
    tasks: TaskTracker,
    has_warned: AtomicBool,
}

impl Proposals {
    pub(crate) async fn finish(&self) {
        self.tasks.close();
        let _ = timeout(LAST_WAIT, self.tasks.wait()).await;
    }
}

pub(crate) fn keep(session: &Arc<SessionContext>, proposal: Proposal, cited: Cited) {
    let own = session.clone();
    session.proposals.tasks.spawn(async move { store(&own, &proposal, cited).await });
}

/// Has a command's risk proposed, if there is a decision server.
pub(crate) fn of_risk(session: &Arc<SessionContext>, command: &str, cited: Cited) {
    if session.agent.decider().is_none() || session.proposals.tasks.len() >= BACKLOG {
        return;
    }
    let call =
        masked(session, &json!({"input": {"command": session.agent.secrets().hide(command)}}));
    let (own, command) =
        (session.clone(), [call["input"]["command"].as_str().unwrap_or_default().to_owned()]);
    session.proposals.tasks.spawn(async move {
        let Some(decider) = own.agent.decider() else { return };
        match decider.ask(&Question::risk(), &command).await {
            Ok(proposal) => store(&own, &proposal, cited).await,
            Err(_) if own.proposals.has_warned.swap(true, Relaxed) => {}
            Err(error) => {
                own.frontend.show(Event::Warning(&format!("no risk was proposed: {error}")));
            }
        }
    });
}

/// A call's `input` and `output`, masked as they are in its own entry. That also knows a secret by its file.
pub(crate) fn masked(session: &SessionContext, call: &Value) -> Value {
    let entry = NewEntry::default().with_event_type(Name::known(event_type::TOOL_CALL));
    let mut entry = entry.with_raw(Json::of(call));
    session.author.client.masker().mask_entry(&mut entry);
    entry.raw.and_then(|raw| raw.to()).unwrap_or_default()
}

async fn store(session: &SessionContext, proposal: &Proposal, Cited { id, group }: Cited) {
    let origin = session.author.origin();
    let mut template = NewEntry::new(origin.source, "").with_session_id(origin.session);
    (template.project, template.group, template.refs) = (origin.project, group, Vec::from_iter(id));
    // What keeps these from the loom keeps the session's steps from it too, and that has been said.
    let _ = session.author.client.append_all(proposal.entries(&template)).await;
}
