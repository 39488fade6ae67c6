//! A session's heartbeats. What they would be told reaches the model through its lens.

use jiff::{SignedDuration, Timestamp};
use loom_schemas::Heartbeat;

use super::{Hook, session::State};

const INTERVAL: SignedDuration = SignedDuration::from_mins(1);

impl Hook {
    /// Sends one if it is time, or if the session is over. One that fails is not worth a fault.
    pub(super) async fn beat(&self, session: Option<&str>, state: &mut State, is_over: bool) {
        let now = Timestamp::now();
        if !is_over && state.beat_at.is_some_and(|last| now.duration_since(last).abs() < INTERVAL) {
            return;
        }
        state.beat_at = (!is_over).then_some(now);
        let mut beat = Heartbeat::default();
        beat.session_id = session.map(Into::into);
        beat.identity_hash = state.identity_hash.map(|hash| hash.to_string());
        beat.ended = is_over.then_some(true);
        let _ = self.client.heartbeat(&self.entity, beat).await;
    }
}
