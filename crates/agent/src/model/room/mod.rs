//! Waits for a turn at a model that takes only a few requests at once, and starts it if need be.
//!
//! A request passes two gates. Its `claim` at the loom puts it in order among those of every machine. The
//! `locks` in this home then keep to the limit among this machine's processes, which is all that holds while
//! the loom is away. Whoever has the turnstile, which is the first of those locks, may change the `resident` model.

mod claim;
mod locks;
mod resident;

use std::{fs::File, io, path::PathBuf};

use loom_client::{Client, TurnId};
use loom_disk::{Disk, RealDisk};

use self::claim::{Claims, Held};
pub use self::resident::Resident;
use super::{Request, Show, routes::Route, stream::Caller};
use crate::{Error, Result};

/// The folder of the locks for every model that Loom starts, since those displace each other.
const STARTED: &str = "started";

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
    locks: [File; 2],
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
        let claim = self.claims.wait_for_turn(route, sharing, request, show).await;
        let own_name = TurnId::derive(&[&sharing.room]);
        let dir = self.home.join("room");
        let dir = dir.join(if sharing.start.is_some() { STARTED } else { &own_name });
        let locks = async {
            RealDisk.create_dir(&dir)?;
            let _turnstile = locks::exclusive(&dir.join("turnstile")).await?;
            let (slot, in_use) = (locks::slot(&dir, sharing.slots).await?, dir.join("in-use"));
            if let Some(line) = &sharing.start
                && !Resident::serves(&self.home, route, line).await
            {
                let _alone = locks::exclusive(&in_use).await?;
                Resident::start(&self.home, route, line, caller, show).await?;
            }
            io::Result::Ok([slot, locks::shared(&in_use).await?])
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
