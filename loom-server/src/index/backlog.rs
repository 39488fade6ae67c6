//! What the weave has yet to do, worked out from the log alone.

use std::collections::HashMap;

use jiff::Timestamp;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// The work that waits in one stretch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pending {
    /// Live raw entries that are in no current thread.
    pub(crate) unwoven: RoaringTreemap,
    /// Entries that are no longer live, and still in a current thread.
    pub(crate) stale: RoaringTreemap,
    pub(crate) last_change: Timestamp,
}

impl Pending {
    pub(crate) fn len(&self) -> u64 {
        self.unwoven.len() + self.stale.len()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Backlog {
    /// By the key of the stretch. One with nothing to do is not listed.
    stretches: HashMap<u128, Pending>,
    /// The weave's current threads.
    threads: RoaringTreemap,
}

impl Backlog {
    pub(crate) fn len(&self) -> u64 {
        self.stretches.values().map(Pending::len).sum()
    }

    pub(crate) fn stretches(&self) -> impl Iterator<Item = (u128, &Pending)> {
        self.stretches.iter().map(|(key, pending)| (*key, pending))
    }

    pub(crate) fn pending(&self, stretch: u128) -> Option<&Pending> {
        self.stretches.get(&stretch)
    }

    pub(crate) fn is_thread(&self, seq: u64) -> bool {
        self.threads.contains(seq)
    }

    /// Whether all of `seqs` wait in this stretch.
    pub(crate) fn awaits(&self, stretch: u128, seqs: &RoaringTreemap) -> bool {
        seqs.is_empty()
            || self.pending(stretch).is_some_and(|pending| seqs.is_subset(&pending.unwoven))
    }

    pub(super) fn add_entry(&mut self, stretch: u128, seq: u64, now: Timestamp) {
        self.change(stretch, now, |pending| {
            pending.unwoven.insert(seq);
        });
    }

    pub(super) fn remove_entry(&mut self, stretch: u128, seq: u64, now: Timestamp) {
        self.change(stretch, now, |pending| {
            if !pending.unwoven.remove(seq) {
                pending.stale.insert(seq);
            }
        });
    }

    /// Takes a thread as the weave's own if it covers only entries that wait for one. That holds
    /// for an exported thread as well, and never lets two threads cover one entry.
    pub(super) fn add_thread(
        &mut self,
        stretch: u128,
        seq: u64,
        covers: &RoaringTreemap,
        now: Timestamp,
    ) -> bool {
        let is_taken = !covers.is_empty() && self.awaits(stretch, covers);
        if is_taken {
            self.threads.insert(seq);
            self.change(stretch, now, |pending| pending.unwoven -= covers);
        }
        is_taken
    }

    pub(super) fn remove_thread(
        &mut self,
        stretch: u128,
        seq: u64,
        covered: &RoaringTreemap,
        now: Timestamp,
    ) {
        self.threads.remove(seq);
        self.change(stretch, now, |pending| {
            pending.unwoven |= covered - &pending.stale;
            pending.stale -= covered;
        });
    }

    fn change(&mut self, stretch: u128, now: Timestamp, change: impl FnOnce(&mut Pending)) {
        let pending = self.stretches.entry(stretch).or_default();
        change(pending);
        pending.last_change = now;
        if pending.unwoven.is_empty() && pending.stale.is_empty() {
            self.stretches.remove(&stretch);
        }
    }
}
