//! What a hook tells the model.

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    AnchorReply, AnchorRequest, EntityConfig, LensRequest, Show,
    text::{defused, framed, shorten},
    time::format_duration,
    turn::Origin,
};

use super::{Hook, session::State};
use crate::{Error, LoadedAnchor, runtime::Cue};

const FOCUS_BYTES: usize = 2000;
const PROBLEM_BYTES: usize = 400;

#[derive(Default)]
pub(super) struct Speech {
    /// For the model.
    pub(super) context: String,
    /// For the user.
    pub(super) warning: Option<String>,
    pub(super) fault: Option<String>,
}

impl Hook {
    /// `None` at a moment when nothing would reach the model.
    pub(super) async fn speak(
        &self,
        origin: &Origin,
        cue: &Cue,
        bytes: usize,
        state: &mut State,
    ) -> Option<Speech> {
        if !cue.may_speak {
            return None;
        }
        let now = Timestamp::now();
        let show = match state.anchor_stale_at {
            _ if !state.is_briefed => Show::Briefing,
            Some(stale_at) if stale_at <= now => Show::Anchor,
            _ => Show::News,
        };
        let anchor = if show == Show::News { None } else { self.load_anchor(origin).await };
        let mut request = LensRequest::default();
        (request.session_id, request.project) = (origin.session.clone(), origin.project.clone());
        (request.show, request.max_bytes) = (Some(show), Some(bytes));
        let focus = cue.prompt.as_ref().filter(|_| show == Show::Briefing);
        request.focus =
            focus.map(|it| shorten(&origin.masker.mask_words(it), FOCUS_BYTES).into_owned());
        // One whose briefing never came has received nothing.
        request.received = state.tick.or((!state.is_briefed).then_some(0));
        let is_start = !std::mem::replace(&mut state.has_spoken, true) || cue.is_start;

        let error = match self.client.lens(&self.entity, &request).await {
            Ok(reply) => {
                (state.is_briefed, state.tick) = (true, Some(reply.tick));
                if show != Show::News {
                    let loaded = anchor.map(|anchor| anchor.reply);
                    state.anchor_stale_at = now.checked_add(max_age(loaded.as_ref())).ok();
                    state.identity_hash = loaded.map(|anchor| anchor.identity_hash);
                }
                let context = if reply.is_empty() { String::new() } else { reply.text };
                return Some(Speech { context, ..Speech::default() });
            }
            Err(Error::Withheld(_)) => return None,
            Err(error) => error,
        };
        let fault = (!error.is_outage()).then(|| format!("the lens was refused: {error}"));
        let speech = if is_start { excuse(&error, anchor, bytes) } else { Speech::default() };
        Some(Speech { fault, ..speech })
    }

    /// An entity need not have an anchor, and whatever else is amiss, the lens will say.
    async fn load_anchor(&self, origin: &Origin) -> Option<LoadedAnchor> {
        let mut request = AnchorRequest::default();
        request.session_id.clone_from(&origin.session);
        self.client.anchor(&self.entity, &request).await.ok()
    }
}

/// Says that there is no briefing, and gives the last anchor if one was kept.
fn excuse(error: &Error, anchor: Option<LoadedAnchor>, bytes: usize) -> Speech {
    let problem = error.to_string();
    let warning = format!(
        "Loom {}: {}. This session starts without its memory, and what it does is queued. \
         Run `loom doctor`.",
        if error.is_outage() { "is unreachable" } else { "refused to brief it" },
        shorten(&problem, PROBLEM_BYTES)
    );
    let anchor = anchor.map(|LoadedAnchor { reply, cached_at }| {
        let age = cached_at.map(|time| Timestamp::now().duration_since(time)).unwrap_or_default();
        let text = reply.anchor.to::<String>().unwrap_or_else(|| reply.anchor.text().to_owned());
        format!("\n\n## Your anchor, as loaded {} ago\n{text}", format_duration(age))
    });
    let text = defused(&format!("{warning}{}", anchor.unwrap_or_default()));
    let room = bytes - framed("").len();
    Speech { context: framed(&shorten(&text, room)), warning: Some(warning), fault: None }
}

/// A little early, since a turn that begins just before the limit would run past it.
fn max_age(anchor: Option<&AnchorReply>) -> SignedDuration {
    let file = anchor.and_then(|anchor| anchor.entity.as_ref());
    let config = file.map(|file| EntityConfig::read(file.text().as_bytes()).0);
    config.unwrap_or_default().anchor_max_age() / 6 * 5
}
