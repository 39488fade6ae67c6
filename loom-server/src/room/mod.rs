//! The room: who holds a scarce model, and who is next.
//!
//! Each change of a claim is one of the server's own records, and the [`Rooms`] projection has the queues that
//! they add up to. A claim gets its slot by a record that is appended on the condition that it is still its
//! turn. So a free claim costs one append, and several servers cannot give one slot twice.

mod queue;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use derive_more::Deref;
use loom_schemas::{
    Name,
    room::{Claim, ClaimReply, ClaimState, Claims, LiveClaim, SLOTS},
};
use loom_store::{
    CatalogState, Event, IndexError, Past, Projection, Store, StoreError, SystemRecord,
};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use self::queue::{Queue, Ticket, digest};
use crate::{Error, Result, access::Caller, error::check_label, masking::Masking};

const LEASE_SECONDS: u32 = 300;
/// A lapse leaves no record, so a claim that waits looks this often even if the log is still.
const LAPSE_POLL: Duration = Duration::from_millis(250);

#[derive(Deref, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ClaimRecord(Claim);

impl SystemRecord for ClaimRecord {
    const TYPE: &str = "room_claim";

    fn describe(&self, entity: &Name) -> String {
        format!("a claim of {entity} on {}: {}", self.room, self.state)
    }
}

/// By the digest of each room's name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Rooms(BTreeMap<u64, Queue>);

impl Projection for Rooms {
    const NAME: &str = "room";

    fn apply(&mut self, event: Event, _: &Past) -> Result<(), IndexError> {
        if let Event::Appended { entry, original: None } = event
            && let Some(claim) = ClaimRecord::from_entry(entry)
        {
            self.0.retain(|_, queue| queue.drop_lapsed(entry.ts_utc));
            let ticket = Ticket::of(&claim, entry.seq, entry.ts_utc);
            self.0.entry(digest(&claim.room)).or_default().apply(ticket);
        }
        Ok(())
    }
}

pub(crate) struct Room {
    pub(crate) store: Arc<Store>,
    pub(crate) masking: Arc<Masking>,
}

impl Room {
    /// Makes, renews or releases a claim. For one that was waiting already, the reply waits a while for its turn.
    pub(crate) async fn claim(&self, caller: &Caller, claim: Claim) -> Result<ClaimReply> {
        let claim = self.checked(caller, claim)?;
        if claim.state != ClaimState::Waiting {
            self.record(&claim, claim.state).await?;
            return Ok(ClaimReply { state: claim.state });
        }
        let (mut head, started) = (self.store.follow(), Instant::now());
        loop {
            head.mark_unchanged();
            let now = self.store.now();
            let ticket = Ticket::of(&claim, 0, now);
            let (known, is_admitted) =
                match self.store.projection::<Rooms>().0.get(&digest(&claim.room)) {
                    Some(queue) => (queue.known(&ticket, now), queue.admits(&ticket, now)),
                    None => (None, true),
                };
            let state = match known {
                Some(known) if known.state != ClaimState::Waiting => known.state,
                _ if is_admitted && self.grant(&claim).await? => ClaimState::Holding,
                Some(_) if started.elapsed() < ticket.lease.unsigned_abs() / 3 => {
                    if self.store.stopping().is_cancelled() {
                        return Err(Error::Unavailable("the server is stopping".into()));
                    }
                    let _ = timeout(LAPSE_POLL, head.changed()).await;
                    continue;
                }
                _ => self.record(&claim, ClaimState::Waiting).await?,
            };
            return Ok(ClaimReply { state });
        }
    }

    /// Those that hold or wait. They name entities, machines and models, and tell nothing of any work.
    pub(crate) fn claims(&self) -> Result<Claims> {
        let now_utc = self.store.now();
        let rooms = self.store.projection::<Rooms>().clone();
        let mut claims = Vec::new();
        for ticket in rooms.0.values().flat_map(|queue| queue.live(now_utc)) {
            if ticket.state != ClaimState::Released {
                let record = ClaimRecord::from_entry(&self.store.entry(ticket.seq)?);
                claims.extend(record.map(|it| LiveClaim { claim: it.0, since_utc: ticket.since }));
            }
        }
        claims.sort_by_key(|LiveClaim { claim, .. }| {
            (claim.room.clone(), claim.state != ClaimState::Holding, claim.priority)
        });
        Ok(Claims { claims, now_utc })
    }

    fn checked(&self, caller: &Caller, mut claim: Claim) -> Result<Claim> {
        caller.require_entity(&claim.entity)?;
        caller.require_write("claim a model")?;
        let Claim { host, room, model, slots, lease_seconds, .. } = &mut claim;
        for (field, text) in [("host", host), ("room", room), ("model", model)] {
            let given = check_label(field, Some(std::mem::take(text)))?;
            *text = self.masking.text(given.ok_or_else(|| Error::parameter(field, "is empty"))?);
        }
        for (field, number, most) in
            [("slots", slots, SLOTS), ("lease_seconds", lease_seconds, LEASE_SECONDS)]
        {
            if !(1..=most).contains(number) {
                return Err(Error::parameter(field, format!("give a number from 1 to {most}")));
            }
        }
        Ok(claim)
    }

    async fn record(&self, claim: &Claim, state: ClaimState) -> Result<ClaimState> {
        let record = ClaimRecord(Claim { state, ..claim.clone() });
        self.store.append(vec![record.to_entry(&claim.entity, self.store.now())]).result().await?;
        Ok(state)
    }

    /// Returns whether it was still this claim's turn.
    async fn grant(&self, claim: &Claim) -> Result<bool> {
        let (record, now) =
            (ClaimRecord(Claim { state: ClaimState::Holding, ..claim.clone() }), self.store.now());
        let (room, ticket) = (digest(&claim.room), Ticket::of(claim, 0, now));
        let is_its_turn = Box::new(move |state: &CatalogState| {
            state.projection::<Rooms>().0.get(&room).is_none_or(|queue| queue.admits(&ticket, now))
        });
        let granted = self.store.append_if(vec![record.to_entry(&claim.entity, now)], is_its_turn);
        match granted.result().await {
            Err(StoreError::Outdated) => Ok(false),
            granted => Ok(granted.map(|_| true)?),
        }
    }
}
