//! Pointers to entries, in the order in which things happened.

use jiff::Timestamp;
use loom_schemas::Entry;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// More than one is kept, so that an earlier can stand in for one that is taken back.
const KEPT: usize = 16;

/// An entry, and when it happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Default)]
pub(crate) struct Mark {
    pub(crate) at: Timestamp,
    pub(crate) seq: u64,
}

impl Mark {
    /// A queued entry counts from when it was written, and none from later than it arrived.
    pub(crate) fn of(entry: &Entry) -> Self {
        Self { at: entry.ts_utc.min(entry.received_utc), seq: entry.seq }
    }

    pub(super) fn advance(self, latest: &mut Option<Self>) {
        *latest = Some(self).max(*latest);
    }
}

/// The last few entries of some kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Marks(Vec<Mark>);

impl Marks {
    /// Those that are current, the oldest first.
    pub(crate) fn live(&self, hidden: &RoaringTreemap) -> impl DoubleEndedIterator<Item = Mark> {
        self.0.iter().copied().filter(|mark| !hidden.contains(mark.seq))
    }

    pub(super) fn last(&self) -> Option<Mark> {
        self.0.last().copied()
    }

    pub(super) fn add(&mut self, mark: Mark) {
        self.add_keeping(mark, |_| false);
    }

    /// Adds a mark. The oldest stays for as long as it `matters`.
    pub(super) fn add_keeping(&mut self, mark: Mark, matters: impl Fn(Mark) -> bool) {
        self.0.insert(self.0.partition_point(|earlier| *earlier < mark), mark);
        if self.0.len() > KEPT {
            self.0.remove(if matters(self.0[0]) { KEPT / 2 } else { 0 });
        }
    }
}
