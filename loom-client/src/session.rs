//! Drives one session's dealings with the loom: its anchor, its briefing and news, and its heartbeats.
//!
//! A hook and the agent both use it. A hook is a new process each time, so all that the driver remembers is
//! in a [`SessionState`], which can be kept on disk and holds no word of the session.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    AnchorRequest, EntityConfig, Hash, Heartbeat, LensReply, LensRequest, Show,
    limits::RECALLED_FILES,
    text::clip,
    time::Period,
    turn::{Call, Origin},
};
use serde::{Deserialize, Serialize};

use crate::{Client, Error, LoadedAnchor, Result};

/// How often a session says that it lives.
pub const HEARTBEAT_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
/// So much of each end of a prompt or an error is sent.
const END_BYTES: usize = 4000;
/// After recall has run out of time, it is not asked for during so long.
const RECALL_REST: SignedDuration = SignedDuration::from_mins(5);

/// What a session has been given so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionState {
    /// The hash of the anchor that it holds.
    pub identity_hash: Option<Hash>,
    anchor_stale_at: Option<Timestamp>,
    /// Whether an anchor has been loaded since the last tick.
    has_new_anchor: bool,
    is_briefed: bool,
    /// The last tick of the lens that reached it.
    tick: Option<u64>,
    beat_at: Option<Timestamp>,
    /// A digest of each file that it, or a subagent, has opened since its briefing.
    opened: BTreeSet<u64>,
    recall_rests_until: Option<Timestamp>,
}

impl SessionState {
    /// For when the model's context has lost the anchor and the briefing.
    pub fn forget(&mut self) {
        self.is_briefed = false;
        self.anchor_stale_at = None;
        self.opened.clear();
    }

    fn is_recall_resting(&self) -> bool {
        self.recall_rests_until.is_some_and(|until| Timestamp::now() < until)
    }

    /// Whether the last heartbeat was an interval ago or more.
    pub fn is_heartbeat_due(&self) -> bool {
        self.beat_at
            .is_none_or(|last| Timestamp::now().duration_since(last).abs() >= HEARTBEAT_INTERVAL)
    }
}

/// One session, at one moment.
#[derive(Debug)]
pub struct SessionDriver<'a> {
    /// The loom.
    pub client: &'a Client,
    /// The session's entity, id and project.
    pub origin: &'a Origin,
    /// What it has been given.
    pub state: &'a mut SessionState,
}

impl SessionDriver<'_> {
    /// Loads the anchor if that is due, and the entity has one. A copy from the cache leaves it due.
    pub async fn refresh_anchor(&mut self) -> Result<Option<LoadedAnchor>> {
        let now = Timestamp::now();
        if self.state.anchor_stale_at.is_some_and(|stale_at| now < stale_at) {
            return Ok(None);
        }
        let mut request = AnchorRequest::default();
        request.session_id.clone_from(&self.origin.session);
        let anchor = match self.client.anchor(&self.origin.source, &request).await {
            Err(Error::Refused { status: 404, .. }) => None,
            loaded => Some(loaded?),
        };
        if anchor.as_ref().is_none_or(|anchor| anchor.cached_at.is_none()) {
            self.state.anchor_stale_at = now.checked_add(anchor_lifetime(anchor.as_ref())).ok();
            self.state.identity_hash = anchor.as_ref().map(|anchor| anchor.reply.identity_hash);
            self.state.has_new_anchor = true;
        }
        Ok(anchor)
    }

    /// The request for what is due, in at most `bytes`: a briefing or else what is new, and what the prompt recalls.
    pub fn request(&self, prompt: Option<&str>, bytes: usize) -> LensRequest {
        let SessionState { is_briefed, has_new_anchor, .. } = *self.state;
        let show = match (is_briefed, has_new_anchor) {
            (false, _) => Show::Briefing,
            (true, true) => Show::Anchor,
            (true, false) => Show::News,
        };
        let prompt = prompt.filter(|_| !self.state.is_recall_resting());
        let prompt = prompt.map(|prompt| ends(&self.origin.masker.mask_words(prompt)));
        self.request_to(show, None, bytes).with_prompt(prompt)
    }

    /// The request for a subagent's briefing.
    pub fn request_for_subagent(&self, subagent: &str, bytes: usize) -> LensRequest {
        self.request_to(Show::Briefing, Some(subagent), bytes)
    }

    /// The request for what a call recalls. `None` unless it failed, or opened a file for the first time.
    pub fn request_after(
        &mut self,
        call: &Call,
        subagent: Option<&str>,
        bytes: usize,
    ) -> Option<LensRequest> {
        if self.state.is_recall_resting() {
            return None;
        }
        let (mut request, masker) =
            (self.request_to(Show::Recall, subagent, bytes), &self.origin.masker);
        if call.may_have_failed() {
            request.error = call.output.as_deref().map(|output| ends(&masker.mask(output)));
            request.command = call.command().map(|command| ends(&masker.mask(&command)));
        }
        for path in self.origin.opened_by(call) {
            let digest =
                Hash::of(&[subagent.unwrap_or_default().as_bytes(), path.as_bytes()]).short();
            if request.files.len() < RECALLED_FILES
                && self.state.opened.insert((digest >> 64) as u64)
            {
                request.files.push(masker.mask(&path).into_owned());
            }
        }
        (request.error.is_some() || !request.files.is_empty()).then_some(request)
    }

    fn request_to(&self, show: Show, subagent: Option<&str>, bytes: usize) -> LensRequest {
        let mut request = LensRequest::default().with_show(show).with_max_bytes(bytes);
        request.session_id.clone_from(&self.origin.session);
        request.project.clone_from(&self.origin.project);
        request.branch.clone_from(&self.origin.branch);
        request.subagent = subagent.map(Into::into);
        if subagent.is_none() {
            // One whose briefing never came has received nothing.
            request.received = self.state.tick.or((!self.state.is_briefed).then_some(0));
        }
        request
    }

    /// Takes a tick, and notes that it has arrived.
    pub async fn tick(&mut self, request: &LensRequest) -> Result<LensReply> {
        let is_recall = request.show == Some(Show::Recall);
        let reply = self.client.lens(&self.origin.source, request).await;
        if (is_recall || request.prompt.is_some()) && reply.as_ref().is_err_and(Error::is_timeout) {
            self.state.recall_rests_until = Timestamp::now().checked_add(RECALL_REST).ok();
        }
        let reply = reply?;
        if request.subagent.is_none() && !(is_recall && reply.is_empty()) {
            self.state.is_briefed |= !is_recall;
            self.state.has_new_anchor &= is_recall;
            self.state.tick = Some(reply.tick);
        }
        Ok(reply)
    }

    /// Sends a heartbeat as this session. What it would be told reaches the model through its lens.
    pub async fn heartbeat(&mut self, mut beat: Heartbeat) -> Result<()> {
        self.state.beat_at = beat.ended.is_none().then(Timestamp::now);
        beat.session_id.clone_from(&self.origin.session);
        beat.identity_hash = self.state.identity_hash.map(|hash| hash.to_string());
        self.client.heartbeat(&self.origin.source, beat).await.map(drop)
    }
}

/// How long a session may go by an anchor. It is a little short of the entity's limits, so that no turn
/// runs past them.
pub fn anchor_lifetime(anchor: Option<&LoadedAnchor>) -> SignedDuration {
    let file = anchor.and_then(|anchor| anchor.reply.entity.as_ref());
    let config = file.map(|file| EntityConfig::read(file.text().as_bytes()).0).unwrap_or_default();
    let hard_limit = config.anchor_hard_limit.map_or(SignedDuration::MAX, Period::duration);
    config.anchor_max_age().min(hard_limit) / 6 * 5
}

/// A long text without its middle. A request is often at the end of a prompt, and an error at the end of an output.
fn ends(text: &str) -> String {
    let start = clip(text, END_BYTES);
    let rest = &text[start.len()..];
    let end = &rest[rest.ceil_char_boundary(rest.len().saturating_sub(END_BYTES))..];
    format!("{start}{}{end}", if end.len() < rest.len() { "\n" } else { "" })
}
