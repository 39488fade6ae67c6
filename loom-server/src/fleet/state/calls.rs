//! Entries that call for an operator, and whether they have been dealt with.

use jiff::{SignedDuration, Timestamp};
use loom_schemas::Entry;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::marks::Mark;

/// With this many open, another raises no alert: an agent in a loop must not page without end.
const KEPT: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OperatorCall {
    pub(crate) mark: Mark,
    /// Where it was first stored, if another entry has taken its place since.
    pub(crate) first: u64,
    pub(crate) arrived: Timestamp,
    /// For a gap, how many entries were lost.
    pub(crate) lost: u64,
    /// The entry that resolved it.
    resolution: Option<u64>,
}

/// One entity's calls of one kind. Each is open until it is resolved, or `HOURS` have passed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct OperatorCalls<const HOURS: u32> {
    calls: Vec<OperatorCall>,
    /// What was lost by those that are no longer listed.
    lost_earlier: u64,
}

impl<const HOURS: u32> OperatorCalls<HOURS> {
    pub(crate) fn open(
        &self,
        hidden: &RoaringTreemap,
        now: Timestamp,
    ) -> impl Iterator<Item = &OperatorCall> {
        self.calls.iter().filter(move |call| Self::is_open(call, hidden, now))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &OperatorCall> {
        self.calls.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub(crate) fn lost(&self, hidden: &RoaringTreemap) -> u64 {
        let live = self.calls.iter().filter(|call| !hidden.contains(call.mark.seq));
        live.fold(self.lost_earlier, |sum, call| sum.saturating_add(call.lost))
    }

    fn is_open(call: &OperatorCall, hidden: &RoaringTreemap, now: Timestamp) -> bool {
        !hidden.contains(call.mark.seq)
            && call.resolution.is_none_or(|seq| hidden.contains(seq))
            && now.duration_since(call.mark.at) < SignedDuration::from_hours(HOURS.into())
    }

    pub(super) fn add(&mut self, entry: &Entry, lost: u64, hidden: &RoaringTreemap) {
        let (mark, arrived) = (Mark::of(entry), entry.received_utc);
        self.calls.push(OperatorCall { mark, first: mark.seq, arrived, lost, resolution: None });
        if self.calls.len() > KEPT {
            let closed = self.calls.iter().position(|call| !Self::is_open(call, hidden, mark.at));
            let dropped = self.calls.remove(closed.unwrap_or(KEPT));
            if !hidden.contains(dropped.mark.seq) {
                self.lost_earlier = self.lost_earlier.saturating_add(dropped.lost);
            }
        }
    }

    /// Resolves those that are `named`, or else all that came before.
    pub(super) fn resolve(
        &mut self,
        by: Mark,
        named: Option<&RoaringTreemap>,
        hidden: &RoaringTreemap,
    ) {
        for call in &mut self.calls {
            let is_meant = named.map_or(call.mark < by, |named| {
                named.contains(call.first) || named.contains(call.mark.seq)
            });
            if is_meant && call.resolution.is_none_or(|seq| hidden.contains(seq)) {
                call.resolution = Some(by.seq);
            }
        }
    }

    /// A masked copy stands as its original did, and a correction calls as much as what it corrects.
    pub(super) fn replace(&mut self, original: u64, copy: u64) {
        for call in &mut self.calls {
            let seqs = call.resolution.iter_mut().chain([&mut call.mark.seq]);
            seqs.filter(|seq| **seq == original).for_each(|seq| *seq = copy);
        }
    }
}
