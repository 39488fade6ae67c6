//! What the entries up to one head add up to.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use loom_schemas::{Entry, Head, Name};
use serde::{Deserialize, Serialize};

use super::AnyTable;
use super::{
    projection::{History, Projection, Projections},
    visibility::{Step, Visibility},
};
use crate::derived_files::Result;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CatalogState {
    pub head: Head,
    pub counts: Counts,
    pub visibility: Visibility,
    #[serde(skip)]
    pub(super) projections: Projections,
}

/// Of all entries but the server's own records, current or not.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts {
    pub entries: u64,
    pub in_group: BTreeMap<String, u64>,
    /// The `seq` of the last.
    pub last: u64,
    pub sources: BTreeSet<Name>,
}

impl CatalogState {
    pub fn projection<P: Projection>(&self) -> &P {
        self.projections.get()
    }

    /// Every table, under the name that it is saved by.
    pub(super) fn tables(&mut self) -> impl Iterator<Item = (String, &mut dyn AnyTable)> {
        let projections =
            self.projections.0.iter_mut().map(|(name, projection)| (*name, projection.tables()));
        let owners = [("visibility", self.visibility.tables())].into_iter().chain(projections);
        owners.flat_map(|(owner, tables)| {
            (0..).zip(tables).map(move |(nth, table)| (format!("{owner} {nth}"), table))
        })
    }

    /// A copy to be saved. Unless it `is_whole`, its tables have only what has changed since the last.
    pub(super) fn snapshot(&mut self, is_whole: bool) -> Self {
        let mut snapshot = self.clone();
        self.tables().for_each(|(_, table)| table.forget_changes());
        snapshot.tables().filter(|_| !is_whole).for_each(|(_, table)| table.keep_changes());
        snapshot
    }

    pub(super) fn apply(&mut self, entry: &Entry, history: &dyn History) -> Result<()> {
        assert_eq!(entry.seq, self.head.seq + 1, "the catalog follows the log in order");
        self.head = Head { seq: entry.seq, hash: entry.hash };
        if !entry.source.is_bookkeeper() {
            self.counts.add(entry);
        }
        let mut step =
            Step { history, projections: &mut self.projections, now: entry.received_utc };
        self.visibility.apply(entry, &mut step)
    }

    pub(super) fn tell_deferred(&mut self, entries: &[Entry], history: &dyn History) -> Result<()> {
        // Each event has the time of its change.
        let mut step =
            Step { history, projections: &mut self.projections, now: Timestamp::UNIX_EPOCH };
        self.visibility.tell_deferred(entries, &mut step)
    }
}

impl Counts {
    fn add(&mut self, entry: &Entry) {
        self.entries += 1;
        self.last = entry.seq;
        if let Some(group) = &entry.group {
            *self.in_group.entry(group.clone()).or_default() += 1;
        }
        if !self.sources.contains(&entry.source) {
            self.sources.insert(entry.source.clone());
        }
    }
}
