//! What a hook tells the model.

use jiff::Timestamp;
use loom_client::{Error, LoadedAnchor};
use loom_schemas::{
    LensReply, LensRequest, Show,
    text::{defused, framed, shorten},
    time::format_duration,
    turn::{Call, Origin},
};

use super::{Hook, session::State};
use crate::{adapter::HookActions, notes::loaded_by};

const PROBLEM_BYTES: usize = 400;

#[derive(Default)]
pub(super) struct ContextMessage {
    /// For the model.
    pub(super) context: String,
    /// For the user.
    pub(super) warning: Option<String>,
    pub(super) error: Option<String>,
}

impl ContextMessage {
    fn of(reply: LensReply) -> Self {
        let context = if reply.is_empty() { String::new() } else { reply.text };
        Self { context, warning: reply.recall_summary, error: None }
    }
}

impl Hook {
    /// `None` at a moment when nothing would reach the model.
    pub(super) async fn build_context(
        &self,
        origin: &Origin,
        actions: &HookActions,
        call: Option<&(Origin, Call)>,
        bytes: usize,
        state: &mut State,
    ) -> Option<ContextMessage> {
        let subagent = actions.subagent.as_deref();
        if !actions.may_inject {
            None
        } else if actions.follows_call {
            // A call may have worked in another repository than its session's.
            let (origin, call) = call?;
            let mut driver = self.driver(origin, state);
            let request = driver.request_after(call, subagent, bytes)?;
            driver.tick(&request).await.ok().map(ContextMessage::of)
        } else if let Some(subagent) = subagent {
            let mut driver = self.driver(origin, state);
            let request = self.with_loaded(driver.request_for_subagent(subagent, bytes), origin);
            driver.tick(&request).await.ok().map(ContextMessage::of)
        } else {
            self.brief(origin, actions, bytes, state).await
        }
    }

    /// Has a briefing leave out the lessons that the runtime's own instruction files hold.
    fn with_loaded(&self, request: LensRequest, origin: &Origin) -> LensRequest {
        let folder = origin.folder.as_deref().filter(|_| request.show == Some(Show::Briefing));
        request
            .with_loaded(folder.map(|folder| loaded_by(self.runtime, folder)).unwrap_or_default())
    }

    /// At a session's start, or at a prompt.
    async fn brief(
        &self,
        origin: &Origin,
        actions: &HookActions,
        bytes: usize,
        state: &mut State,
    ) -> Option<ContextMessage> {
        let is_start = !std::mem::replace(&mut state.has_spoken, true) || actions.is_start;
        let headless = state.parser.is_headless.then_some(true);
        let mut driver = self.driver(origin, state);
        // Whatever is amiss with the anchor, the lens will say.
        let anchor = driver.refresh_anchor().await.ok().flatten();
        let request = self
            .with_loaded(driver.request(actions.prompt.as_deref(), bytes), origin)
            .with_headless(headless);
        let error = match driver.tick(&request).await {
            Ok(reply) => return Some(ContextMessage::of(reply)),
            Err(Error::Withheld(_)) => return None,
            Err(error) => error,
        };
        let refusal = (!error.is_outage()).then(|| format!("the lens was refused: {error}"));
        let message = if is_start {
            offline_message(&error, anchor, bytes)
        } else {
            ContextMessage::default()
        };
        Some(ContextMessage { error: refusal, ..message })
    }
}

/// Says that there is no briefing, and gives the last anchor if one was kept.
fn offline_message(error: &Error, anchor: Option<LoadedAnchor>, bytes: usize) -> ContextMessage {
    let problem = error.to_string();
    let warning = format!(
        "Loom {}: {}. This session starts without its memory, and what it does is queued. \
         Run `loom doctor`.",
        if error.is_outage() { "is unreachable" } else { "refused to brief it" },
        shorten(&problem, PROBLEM_BYTES)
    );
    let anchor = anchor.map(|anchor| {
        let age =
            anchor.cached_at.map(|time| Timestamp::now().duration_since(time)).unwrap_or_default();
        format!("\n\n## Your anchor, as loaded {} ago\n{}", format_duration(age), anchor.text())
    });
    let text = defused(&format!("{warning}{}", anchor.unwrap_or_default()));
    let room = bytes.saturating_sub(framed("").len());
    ContextMessage { context: framed(&shorten(&text, room)), warning: Some(warning), error: None }
}
