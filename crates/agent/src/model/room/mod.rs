//! Waits for a turn at a model that takes only a few requests at once, and starts it if need be.
//!
//! A request passes two gates. Its `claim` at the loom puts it in order among those of every machine. The
//! `locks` then keep to the limit among this machine's processes, which is all that holds while
//! the loom is away. Whoever has the turnstile, which is the first of those locks, may change the `resident` model.

mod claim;
mod locks;
mod resident;

use std::{future::pending, io, path::PathBuf, time::Duration};

use loom_client::{Client, TurnId, host_name};
use loom_disk::{Disk, RealDisk};
use loom_schemas::room::{Claim, ClaimState};
use tokio::time::sleep;

pub use self::resident::Resident;
use self::{
    claim::{Claims, Held},
    locks::Lock,
};
use super::{Request, Show, routes::Route, stream::Caller};
use crate::{Error, Event, Result};

/// How long a claim or a lock outlasts a holder that no longer renews it.
const LEASE_SECONDS: u32 = 15;
const LEASE: Duration = Duration::from_secs(LEASE_SECONDS as u64);
const RENEWAL: Duration = Duration::from_secs(LEASE_SECONDS as u64 / 3);
/// A longer wait is worth a word.
const QUIET_WAIT: Duration = Duration::from_secs(3);

/// How a row's model is shared.
#[derive(Clone, Debug)]
pub(super) struct Sharing {
    /// The name of its queue at the loom.
    pub(super) room: String,
    pub(super) slots: u32,
    /// The shell's line that runs its server.
    pub(super) start: Option<String>,
}

pub(super) struct Room {
    claims: Claims,
    home: PathBuf,
}

/// The right to make one request. Dropping it gives that up too, but without waiting for the loom to hear.
pub(super) struct Seat {
    locks: [Lock; 2],
    claim: Held,
}

impl Seat {
    pub(super) async fn leave(self) {
        drop(self.locks);
        self.claim.release().await;
    }
}

impl Room {
    pub(super) fn new(loom: &Client, home: PathBuf) -> Self {
        Self { claims: Claims::new(loom.clone()), home }
    }

    /// `None` for a model that is not shared.
    pub(super) async fn enter(
        &self,
        route: &Route,
        request: &Request<'_>,
        caller: &Caller,
        show: Show<'_>,
    ) -> Result<Option<Seat>> {
        let Some(sharing) = &route.sharing else { return Ok(None) };
        let mut claim = self.claims.make(Claim {
            id: TurnId::generate(),
            entity: request.origin.source.clone(),
            host: host_name(),
            room: sharing.room.clone(),
            model: route.limits.model.clone(),
            slots: sharing.slots,
            priority: request.priority,
            lease_seconds: LEASE_SECONDS,
            state: ClaimState::Waiting,
        });
        let dir = match sharing.start {
            Some(_) => resident::folder(&self.home),
            None => self.home.join("room").join(TurnId::derive(&[&sharing.room]).as_str()),
        };
        let locks = async {
            RealDisk.create_dir(&dir)?;
            let seat = claim.take_seat(|| async {
                let turnstile = Lock::exclusive(dir.join("turnstile")).await?;
                io::Result::Ok((turnstile, Lock::slot(&dir, sharing.slots).await?))
            });
            let note = async {
                sleep(QUIET_WAIT).await;
                show(Event::Note(&format!(
                    "Waiting for {}. `loom room` shows who has it.",
                    route.title()
                )));
                pending().await
            };
            let (_turnstile, slot) = tokio::select! {
                seat = seat => seat?,
                never = note => never,
            };
            if let Some(line) = &sharing.start
                && !Resident::serves(&self.home, route, line).await
            {
                let _alone = Lock::exclusive(dir.join("in-use")).await?;
                Resident::start(&self.home, route, line, caller, show).await?;
            }
            io::Result::Ok([slot, Lock::shared(dir.join("in-use")).await?])
        };
        match locks.await {
            Ok(locks) => Ok(Some(Seat { locks, claim })),
            Err(error) => {
                claim.release().await;
                Err(Error::ModelAway(format!("{} cannot be had: {error}", route.title())))
            }
        }
    }
}
