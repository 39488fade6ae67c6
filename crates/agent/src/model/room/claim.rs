//! A request's place in the loom's queue for a model.

use std::{sync::Arc, time::Duration};

use loom_client::Client;
use loom_schemas::room::{Claim, ClaimState};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::RENEWAL;

/// How long the loom may take to answer, beside any wait for a turn.
const WAIT_LIMIT: Duration = Duration::from_secs(3);
/// A claim that is in the queue keeps its place through an outage of this length, such as a restart.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(250);
/// After a failure, the loom is left alone for this many times as long as that took.
const BACK_OFF: u32 = 10;

#[derive(Clone)]
pub(super) struct Claims {
    loom: Client,
    away_until: Arc<Mutex<Instant>>,
}

/// A claim that a task keeps alive, and releases once this is dropped.
pub(super) struct Held {
    /// Whether it may go on: it has its turn, or the loom is away.
    may_go: watch::Receiver<bool>,
    is_seated: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Held {
    /// Runs `take` while the claim may go on. If the loom comes back first, the claim waits in its queue again.
    pub(super) async fn take_seat<T, F: Future<Output = T>>(&mut self, take: impl Fn() -> F) -> T {
        loop {
            let _ = self.may_go.wait_for(|may_go| *may_go).await;
            tokio::select! {
                seat = take() => {
                    self.is_seated.send_replace(true);
                    return seat;
                }
                true = async { self.may_go.wait_for(|may_go| !may_go).await.is_ok() } => {}
            }
        }
    }

    pub(super) async fn release(self) {
        drop(self.is_seated);
        let _ = self.task.await;
    }
}

impl Claims {
    pub(super) fn new(loom: Client) -> Self {
        Self { loom, away_until: Arc::new(Mutex::new(Instant::now())) }
    }

    pub(super) fn make(&self, claim: Claim) -> Held {
        let ((tell, may_go), (is_seated, seated)) = (watch::channel(false), watch::channel(false));
        Held { may_go, is_seated, task: tokio::spawn(self.clone().keep(claim, tell, seated)) }
    }

    async fn keep(
        self,
        claim: Claim,
        may_go: watch::Sender<bool>,
        mut seated: watch::Receiver<bool>,
    ) {
        let mut owner = seated.clone();
        let hold = async {
            tokio::select! {
                () = self.wait_for_turn(&claim, &may_go) => {}
                true = async { seated.wait_for(|is_seated| *is_seated).await.is_ok() } => {}
            }
            loop {
                sleep(RENEWAL).await;
                self.send(&claim, ClaimState::Holding, Duration::ZERO).await;
            }
        };
        tokio::select! {
            () = async { while owner.changed().await.is_ok() {} } => {}
            never = hold => never,
        }
        self.send(&claim, ClaimState::Released, Duration::ZERO).await;
    }

    async fn wait_for_turn(&self, claim: &Claim, may_go: &watch::Sender<bool>) {
        let mut queued_at = None::<Instant>;
        loop {
            let wait = queued_at.map_or(Duration::ZERO, |_| RENEWAL);
            match self.send(claim, ClaimState::Waiting, wait).await {
                Some(ClaimState::Waiting) => {
                    queued_at = Some(Instant::now());
                    may_go.send_replace(false);
                }
                Some(_) => return may_go.send_modify(|may_go| *may_go = true),
                None => {
                    may_go
                        .send_replace(queued_at.is_none_or(|at| at.elapsed() > RENEWAL + PATIENCE));
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn send(&self, claim: &Claim, state: ClaimState, wait: Duration) -> Option<ClaimState> {
        let started = Instant::now();
        if started < *self.away_until.lock() {
            return None;
        }
        let reply = self.loom.claim(&Claim { state, ..claim.clone() }, wait + WAIT_LIMIT).await;
        if reply.is_err() {
            *self.away_until.lock() =
                Instant::now() + started.elapsed().saturating_sub(wait) * BACK_OFF;
        }
        Some(reply.ok()?.state)
    }
}
