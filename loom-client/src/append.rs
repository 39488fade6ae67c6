//! Writes that never wait: the network within a short deadline, and otherwise the queue.

use std::{collections::BTreeMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use loom_disk::blocking;
use loom_schemas::{Json, Name, NewEntry, Outcome, Receipt, Rejection, RejectionKind, TurnId};

use crate::{Client, DirectAlert, Error, Queue, Result, drain::note_failure};

const JUST_NOW: SignedDuration = SignedDuration::from_mins(1);

/// Where one entry is now. Either way it is on a disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The server has it.
    Stored {
        /// The entry's id.
        turn_id: TurnId,
        /// Its place in the log.
        seq: u64,
        /// Whether the server had it already.
        duplicate: bool,
    },
    /// It waits in the offline queue.
    Queued(Queued),
}

/// What became of several entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Deliveries {
    /// The server answered. Check the receipt: it may have refused some.
    Answered(Receipt),
    /// They all wait in the offline queue.
    Queued(Queued),
}

/// Entries that were queued.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Queued {
    /// Their ids, in order.
    pub turn_ids: Vec<TurnId>,
    /// Why the server did not take them.
    pub reason: String,
    /// How many credentials were masked.
    pub masked: u64,
    /// How many older entries a full queue gave up to make room.
    pub undelivered: u64,
    /// If one of them is a distress call, whether the operator was reached directly.
    pub direct_alert: Option<DirectAlert>,
}

impl Client {
    /// Stores one entry, or queues it if the server does not answer in time.
    pub async fn append(&self, entry: NewEntry) -> Result<Delivery> {
        let mut receipt = match self.append_all(vec![entry]).await? {
            Deliveries::Answered(receipt) => receipt,
            Deliveries::Queued(queued) => return Ok(Delivery::Queued(queued)),
        };
        let result = receipt.results.remove(0);
        if let (true, Some(turn_id), Some(seq)) =
            (result.status.is_safe(), result.turn_id.clone(), result.seq)
        {
            return Ok(Delivery::Stored {
                turn_id,
                seq,
                duplicate: result.status == Outcome::Duplicate,
            });
        }
        let reason = result.reason().unwrap_or("the server refused the entry");
        Err(Rejection::new(RejectionKind::Invalid, reason).of(result.turn_id.clone()).into())
    }

    /// Stores entries in one request, or queues them all. If any is invalid or withheld, none is sent.
    pub async fn append_all(&self, mut entries: Vec<NewEntry>) -> Result<Deliveries> {
        let now = Timestamp::now();
        let now = Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now);
        self.place_new(&mut entries, now);
        let mut turn_ids = Vec::new();
        let mut places: BTreeMap<Name, Vec<usize>> = BTreeMap::new();
        for (at, entry) in entries.iter_mut().enumerate() {
            // Fixed before the first try: the server may store the entry and its reply be lost.
            turn_ids.push(entry.turn_id.get_or_insert_with(TurnId::generate).clone());
            entry.ts_utc.get_or_insert(now);
            // The writer should hear of a fault now, not find the entry set aside later.
            places.entry(entry.check()?.clone()).or_default().push(at);
        }

        if let Some(why) = self.screen(&entries).await?.into_iter().flatten().next() {
            return Err(why.into());
        }

        let outage = if self.must_wait_its_turn(&entries) {
            None
        } else {
            match self.write_within(entries.clone(), self.write_deadline, Duration::ZERO).await {
                Ok(receipt) => {
                    for source in places.keys() {
                        self.wake_drainer(&self.queues.of(source)).await;
                    }
                    return Ok(Deliveries::Answered(receipt));
                }
                Err(error) => Some(error),
            }
        };

        let calls = self.distress_calls(&entries);
        let pushed = self.enqueue(entries, places, outage.as_ref(), now).await;
        // A queue that cannot be written is all the more reason to call for help.
        let direct_alert = self.send_direct_alert(&calls).await;
        let (masked, undelivered) = pushed?;
        let reason = outage.map_or_else(
            || "it supersedes an entry that may still be queued".to_owned(),
            |error| error.to_string(),
        );
        Ok(Deliveries::Queued(Queued { turn_ids, reason, masked, undelivered, direct_alert }))
    }

    /// Gives the branch and the clone to entries that tell of this moment's work where this client works.
    /// Appending does so by itself.
    pub fn place_new(&self, entries: &mut [NewEntry], now: Timestamp) {
        let mut place = None;
        for entry in entries {
            let is_now = entry.ts_utc.is_none_or(|time| now.duration_since(time).abs() < JUST_NOW);
            let is_placed =
                entry.provenance.get::<String>("checkout").is_some() || entry.is_exported();
            if is_placed || !is_now {
                continue;
            }
            if place.as_ref().is_none_or(|(project, _)| *project != entry.project) {
                let repository = self.repository(entry.project.as_deref());
                place = Some((entry.project.clone(), repository.map(|it| (it.branch(), it.id()))));
            }
            let Some((_, Some((branch, id)))) = &place else { continue };
            if let Some(branch) =
                branch.as_ref().filter(|_| entry.context.get::<Json>("branch").is_none())
            {
                entry.context.set("branch", branch);
            }
            if let Some(id) = id {
                entry.provenance.set("checkout", id);
            }
        }
    }

    /// Returns how many credentials were masked, and how many older entries given up.
    async fn enqueue(
        &self,
        mut entries: Vec<NewEntry>,
        places: BTreeMap<Name, Vec<usize>>,
        outage: Option<&Error>,
        now: Timestamp,
    ) -> Result<(u64, u64)> {
        let (mut masked, mut undelivered) = (0, 0);
        for (source, places) in places {
            let queue = self.queues.of(&source);
            let own: Vec<_> =
                places.into_iter().map(|at| std::mem::take(&mut entries[at])).collect();
            let into = queue.clone();
            let pushed = blocking(move || into.push(own, now)).await?;
            (masked, undelivered) = (masked + pushed.masked, undelivered + pushed.undelivered);
            if let Some(error) = outage {
                note_failure(&queue, error, Queue::note_outage);
            }
            self.start_drainer(&queue);
        }
        Ok((masked, undelivered))
    }

    /// The server refuses a correction that overtakes what it corrects.
    fn must_wait_its_turn(&self, entries: &[NewEntry]) -> bool {
        let mut correctors = entries
            .iter()
            .filter(|entry| !entry.supersedes.is_empty())
            .filter_map(|entry| entry.source.as_ref());
        correctors.any(|source| matches!(self.queues.of(source).is_empty(), Ok(false)))
    }
}
