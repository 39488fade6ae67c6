//! Holds back a change to shared infrastructure until the model has read what the loom knows of it.

use std::collections::HashSet;

use loom_client::{LensRequest, Show};
use loom_contain::{Script, rules};
use parking_lot::Mutex;

use crate::{Event, session_context::SessionContext};

const ACTION: &str = "infrastructure";

/// The commands that a session has been held back from once.
#[derive(Default)]
pub(crate) struct Changes(Mutex<HashSet<String>>);

/// What the model must read before this command runs, in at most `bytes`. `None` if there is nothing new, or the loom is away.
pub(crate) async fn briefing(
    session: &SessionContext,
    command: &str,
    bytes: usize,
) -> Option<String> {
    let script = Script::of(&["bash", "-c", command].map(Into::into));
    let listed = session.agent.config().needs_approval.iter().flatten();
    let listed = listed.filter(|(action, _)| **action == ACTION).flat_map(|(_, commands)| commands);
    let usual = rules::approvals(&script).into_iter().filter(|(action, _)| *action == ACTION);
    let change =
        usual.map(|(_, it)| it).chain(listed.filter(|it| script.runs(it)).cloned()).next()?;
    if session.changes.0.lock().contains(command) {
        return None;
    }
    let (origin, client) = (session.author.origin(), &session.author.client);
    let request = LensRequest::default()
        .with_show(Show::Recall)
        .with_session_id(origin.session)
        .with_project(origin.project)
        // As a reader of its own, each kind of change is told again what the session was told before.
        .with_subagent(origin.masker.mask(&change).into_owned())
        .with_memory_only(true)
        .with_max_bytes(bytes)
        .with_prompt(origin.masker.mask(command).into_owned())
        .with_change(change);
    let reply = session.agent.briefly(client.lens(&origin.source, &request)).await.ok()?;
    session.changes.0.lock().insert(command.into());
    reply.recall_summary.iter().for_each(|summary| session.frontend.show(Event::Note(summary)));
    (!reply.is_empty()).then(|| {
        format!(
            "{}\nNot run yet: this changes shared infrastructure, and the above bears on it. If you still mean it, call it again.",
            reply.text
        )
    })
}
