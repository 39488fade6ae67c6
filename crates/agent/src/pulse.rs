//! A session's heartbeats. What they would be told reaches the model through its lens.

use std::{sync::Arc, time::Duration};

use loom_client::Heartbeat;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::workplace::Workplace;

const INTERVAL: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    /// Empty while it is idle.
    pub(crate) task: String,
    pub(crate) context_used: f64,
}

pub(crate) struct Pulse {
    place: Arc<Workplace>,
    status: watch::Receiver<Status>,
    beats: AbortOnDropHandle<()>,
}

impl Pulse {
    /// Beats every minute, and whenever the status says that it has changed.
    pub(crate) fn start(place: Arc<Workplace>, status: watch::Receiver<Status>) -> Self {
        let (own_place, mut own_status) = (place.clone(), status.clone());
        let beats = tokio::spawn(async move {
            while !matches!(timeout(INTERVAL, own_status.changed()).await, Ok(Err(_))) {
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
async fn beat(Workplace { agent, author, .. }: &Workplace, status: Status, is_last: bool) {
    let mut beat = Heartbeat::default();
    (beat.session_id, beat.identity_hash) = (Some(author.session.clone()), author.identity_hash());
    (beat.task, beat.context_used) = (Some(status.task), Some(status.context_used));
    (beat.route, beat.ended) = (Some(agent.route_report()), is_last.then_some(true));
    let _ = agent.briefly(author.client.heartbeat(&author.entity(), beat)).await;
}
