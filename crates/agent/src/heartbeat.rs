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
    session: Arc<SessionContext>,
    status: watch::Receiver<Status>,
    beats: AbortOnDropHandle<()>,
}

impl HeartbeatTask {
    /// Beats every minute, and whenever the status says that it has changed.
    pub(crate) fn start(session: Arc<SessionContext>, status: watch::Receiver<Status>) -> Self {
        let (own_session, mut own_status) = (session.clone(), status.clone());
        let beats = tokio::spawn(async move {
            while !matches!(
                timeout(HEARTBEAT_INTERVAL.unsigned_abs(), own_status.changed()).await,
                Ok(Err(_))
            ) {
                let status = own_status.borrow_and_update().clone();
                beat(&own_session, status, false).await;
            }
        });
        Self { session, status, beats: AbortOnDropHandle::new(beats) }
    }

    pub(crate) async fn end(self) {
        drop(self.beats);
        let status = self.status.borrow().clone();
        beat(&self.session, status, true).await;
    }
}

/// One that fails is not worth a word: the next says the same.
async fn beat(
    SessionContext { agent, author, .. }: &SessionContext,
    status: Status,
    is_last: bool,
) {
    let beat = Heartbeat::default()
        .with_task(status.task)
        .with_context_used(status.context_used)
        .with_route(agent.route_report())
        .with_ended(is_last.then_some(true));
    let mut state = SessionState::default();
    state.identity_hash = author.identity_hash();
    let mut driver =
        SessionDriver { client: &author.client, origin: &author.origin(), state: &mut state };
    let _ = agent.briefly(driver.heartbeat(beat)).await;
}
