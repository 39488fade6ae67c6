//! What is known of one session.

use loom_schemas::{Hash, Heartbeat, IdentityCheck};
use serde::{Deserialize, Serialize};

use super::{Key, marks::Mark};

/// Above this share, a session's context counts as full.
pub(crate) const CONTEXT_HIGH: f64 = 0.7;

#[derive(Clone, Debug, Serialize, Deserialize, Default)]
pub(crate) struct SessionStats {
    pub(crate) key: Key,
    /// Its first and its last sign of life.
    pub(crate) began: Mark,
    pub(crate) active: Mark,
    /// The heartbeat that said that it was over.
    ended: Option<Mark>,
    /// The hash of its anchor, if that has been looked up and it has one.
    pub(super) pinned: Option<Hash>,
    /// When it last loaded that anchor.
    pub(crate) loaded: Option<Mark>,
    /// Its last entry with another hash.
    pub(crate) stray_entry: Option<Mark>,
    /// Its last heartbeat with another hash, unless a later one had the right one.
    pub(crate) stray_beat: Option<Mark>,
    pub(crate) beat: Option<Mark>,
    /// The first of the heartbeats in a row that said that its context was full.
    pub(crate) crowded: Option<Mark>,
}

impl SessionStats {
    pub(super) fn new(key: Key, began: Mark) -> Self {
        Self { key, began, active: began, ..Self::default() }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ended >= Some(self.active)
    }

    pub(super) fn note_heartbeat(&mut self, mark: Mark, beat: &Heartbeat, check: IdentityCheck) {
        // Only the masked copy of an old heartbeat comes out of turn.
        if self.beat > Some(mark) {
            return;
        }
        self.beat = Some(mark);
        match check {
            IdentityCheck::Ok => self.stray_beat = None,
            IdentityCheck::Mismatch => self.stray_beat = Some(mark),
            IdentityCheck::Unknown => {}
        }
        let is_crowded = beat.context_used.is_some_and(|used| used > CONTEXT_HIGH);
        self.crowded = is_crowded.then(|| self.crowded.unwrap_or(mark));
        if beat.ended == Some(true) {
            self.ended = Some(mark);
        }
    }
}
