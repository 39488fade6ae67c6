//! A session's heartbeats. What they would be told reaches the model through its lens.

use std::sync::Arc;

use loom_client::{
    Heartbeat,
    session::{HEARTBEAT_INTERVAL, SessionDriver, SessionState},
};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::session_context::SessionContext;

#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    /// Empty while it is idle.
    pub(crate) task: String,
    pub(crate) context_used: f64,
}

pub(crate) struct HeartbeatTask {
    place: Arc<SessionContext>,
    status: watch::Receiver<Status>,
    beats: AbortOnDropHandle<()>,
}

impl HeartbeatTask {
    /// Beats every minute, and whenever the status says that it has changed.
    pub(crate) fn start(place: Arc<SessionContext>, status: watch::Receiver<Status>) -> Self {
        let (own_place, mut own_status) = (place.clone(), status.clone());
        let beats = tokio::spawn(async move {
            while !matches!(
                timeout(HEARTBEAT_INTERVAL.unsigned_abs(), own_status.changed()).await,
                Ok(Err(_))
            ) {
                let status = own_status.borrow_and_update().clone();
                beat(&own_place, status, false).await;
            }
        });
        Self { place, status, beats: AbortOnDropHandle::new(beats) }
    }

    pub(crate) async fn end(self) {
        drop(self.beats);
        let status = self.status.borrow().clone();
        beat(&self.place, status, true).await;
    }
}

/// One that fails is not worth a word: the next says the same.
async fn beat(
    SessionContext { agent, author, .. }: &SessionContext,
    status: Status,
    is_last: bool,
) {
    let mut beat = Heartbeat::default();
    beat.task = Some(status.task);
    beat.context_used = Some(status.context_used);
    beat.route = Some(agent.route_report());
    beat.ended = is_last.then_some(true);
    let mut state = SessionState::default();
    state.identity_hash = author.identity_hash();
    let mut driver =
        SessionDriver { client: &author.client, origin: &author.origin(), state: &mut state };
    let _ = agent.briefly(driver.heartbeat(beat)).await;
}
