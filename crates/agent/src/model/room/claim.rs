//! A request's place in the loom's queue for a model.

use std::{sync::Arc, time::Duration};

use loom_client::{Client, TurnId, host_name};
use loom_schemas::room::{Claim, ClaimState};
use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, timeout},
};

use super::Sharing;
use crate::{
    Event,
    model::{Request, Show, routes::Route},
};

const LEASE_SECONDS: u32 = 15;
const RENEWAL: Duration = Duration::from_secs(LEASE_SECONDS as u64 / 3);
/// How long the loom may take to answer, beside any wait for a turn.
const WAIT_LIMIT: Duration = Duration::from_secs(3);
/// After a failure, the loom is left alone for this many times as long as that took.
const BACK_OFF: u32 = 10;

#[derive(Clone)]
pub(super) struct Claims {
    loom: Client,
    away_until: Arc<Mutex<Instant>>,
}

/// A claim that a task keeps alive, and releases once this is dropped.
pub(super) struct Held {
    alive: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Held {
    pub(super) async fn release(self) {
        drop(self.alive);
        let _ = self.task.await;
    }
}

impl Claims {
    pub(super) fn new(loom: Client) -> Self {
        Self { loom, away_until: Arc::new(Mutex::new(Instant::now())) }
    }

    /// Also returns if the loom is away, or will not say.
    pub(super) async fn wait_for_turn(
        &self,
        route: &Route,
        sharing: &Sharing,
        request: &Request<'_>,
        show: Show<'_>,
    ) -> Held {
        let claim = Claim {
            id: TurnId::generate(),
            entity: request.origin.source.clone(),
            host: host_name(),
            room: sharing.room.clone(),
            model: route.limits.model.clone(),
            slots: sharing.slots,
            priority: request.priority,
            lease_seconds: LEASE_SECONDS,
            state: ClaimState::Waiting,
        };
        let ((alive, dropped), (turn, has_turn)) = (oneshot::channel(), oneshot::channel());
        let held = Held { alive, task: tokio::spawn(self.clone().keep(claim, turn, dropped)) };
        let mut has_turn = has_turn;
        if timeout(WAIT_LIMIT, &mut has_turn).await.is_err() {
            show(Event::Note(&format!(
                "Waiting for {}. `loom room` shows who has it.",
                route.title()
            )));
            let _ = has_turn.await;
        }
        held
    }

    async fn keep(self, claim: Claim, turn: oneshot::Sender<()>, dropped: oneshot::Receiver<()>) {
        let hold = async {
            let mut wait = Duration::ZERO;
            while self.send(&claim, ClaimState::Waiting, wait).await == Some(ClaimState::Waiting) {
                wait = RENEWAL;
            }
            let _ = turn.send(());
            loop {
                tokio::time::sleep(RENEWAL).await;
                self.send(&claim, ClaimState::Holding, Duration::ZERO).await;
            }
        };
        tokio::select! {
            _ = dropped => {}
            never = hold => never,
        }
        self.send(&claim, ClaimState::Released, Duration::ZERO).await;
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
