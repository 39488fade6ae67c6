//! Reads that see every acknowledged entry, however far behind the search index is.

use std::{cell::OnceCell, collections::BTreeSet, sync::Arc};

use loom_schemas::Entry;
use roaring::RoaringTreemap;

use crate::{
    index::{Field, IndexSnapshot, Position, Postings, Predicate, Sort},
    log::{Record, is_erased},
    store::{Result, Store},
};

/// For a list, up to this many entries beyond the index are read from the log, which beats indexing them.
const UNINDEXED_ENTRIES: u64 = 32;
const UNINDEXED_BYTES: usize = 256 << 10;

/// Which entries to read.
#[derive(Clone, Debug)]
pub struct Selection {
    pub predicate: Predicate,
    reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reach {
    Current,
    /// Also superseded and retracted entries.
    History,
    /// Also erased ones, if they have `refs`. Only their headers can be matched.
    Erased,
}

impl Selection {
    pub fn with_history(predicate: Predicate) -> Self {
        Self { predicate, reach: Reach::History }
    }

    pub fn has_history(&self) -> bool {
        self.reach != Reach::Current
    }

    pub fn with_erased(predicate: Predicate) -> Self {
        Self { predicate, reach: Reach::Erased }
    }
}

impl From<Predicate> for Selection {
    fn from(predicate: Predicate) -> Self {
        Self { predicate, reach: Reach::Current }
    }
}

/// The store at one moment.
pub struct View<'a> {
    store: &'a Store,
    pub head: u64,
    /// How far a search must see. It need not wait for bookkeeping, which every read may add.
    pub(super) searchable: u64,
    hidden: Arc<RoaringTreemap>,
    erased: Arc<RoaringTreemap>,
    damaged: Option<Arc<RoaringTreemap>>,
    /// The index, and the entries from there to `head`.
    sources: OnceCell<(Arc<IndexSnapshot>, Vec<Entry>)>,
}

impl<'a> View<'a> {
    pub(super) fn of(store: &'a Store) -> Self {
        let damaged = store.damage().map(|damage| damage.seqs);
        let state = store.state();
        Self {
            store,
            head: state.head.seq,
            searchable: state.counts.last,
            hidden: Arc::clone(&state.visibility.hidden),
            erased: Arc::clone(&state.visibility.erased),
            damaged,
            sources: OnceCell::new(),
        }
    }

    /// The first `limit` positions in the selection that `keep` accepts.
    pub fn positions(
        &self,
        selection: &Selection,
        sort: Sort,
        limit: usize,
        keep: impl Fn(Position) -> bool,
    ) -> Result<Vec<Position>> {
        let (snapshot, unindexed) = self.sources()?;
        let keep = |position: Position| self.shows(selection, position.seq) && keep(position);
        let mut found = snapshot.list(&selection.predicate, sort, limit, keep)?;
        let later = unindexed
            .iter()
            .filter(|entry| keep(Position::of(entry)) && selection.predicate.holds(entry));
        found.extend(later.map(Position::of));
        found.sort_unstable_by_key(|position| sort.key(*position));
        found.truncate(limit);
        Ok(found)
    }

    /// Every entry in the selection.
    pub fn all(&self, selection: impl Into<Selection>) -> Result<RoaringTreemap> {
        self.all_where(selection, |_| true)
    }

    /// Every entry in the selection that `keep` accepts.
    pub fn all_where(
        &self,
        selection: impl Into<Selection>,
        keep: impl Fn(u64) -> bool,
    ) -> Result<RoaringTreemap> {
        self.seqs(selection, usize::MAX, keep)
    }

    /// The first `limit` to arrive of those in the selection that `keep` accepts.
    pub fn seqs(
        &self,
        selection: impl Into<Selection>,
        limit: usize,
        keep: impl Fn(u64) -> bool,
    ) -> Result<RoaringTreemap> {
        let keep = |position: Position| keep(position.seq);
        let found = self.positions(&selection.into(), Sort::FirstArrived, limit, keep)?;
        Ok(found.iter().map(|position| position.seq).collect())
    }

    /// The first `limit` current entries for which `predicate` holds.
    pub fn entries(&self, predicate: Predicate, sort: Sort, limit: usize) -> Result<Vec<Entry>> {
        let positions = self.positions(&predicate.into(), sort, limit, |_| true)?;
        positions.iter().map(|position| self.store.entry(position.seq)).collect()
    }

    /// Lets `search` read the words of the selection.
    pub fn with_postings<T>(
        &self,
        selection: &Selection,
        search: impl FnOnce(&Postings) -> Result<T>,
    ) -> Result<T> {
        let (snapshot, is_shown) =
            (self.store.index.snapshot_at(self.searchable)?, |seq| self.shows(selection, seq));
        search(&Postings::of(&snapshot, &selection.predicate, &is_shown)?)
    }

    /// Lets `read` see the words of as much of the selection as is indexed now, for a caller that must not wait.
    pub fn with_indexed<T>(
        &self,
        selection: &Selection,
        read: impl FnOnce(&Postings) -> Result<T>,
    ) -> Result<T> {
        let is_shown = |seq| self.shows(selection, seq);
        read(&Postings::of(&self.sources()?.0, &selection.predicate, &is_shown)?)
    }

    /// The next stretch of the log after `seq`: the selected entries in it, and where it ends.
    pub fn scan(&self, selection: &Selection, seq: u64) -> Result<(Vec<Entry>, u64)> {
        let read = self.read_after(seq)?;
        let end = read.last().map_or(seq, |entry| entry.seq);
        let selected = read.into_iter().filter(|entry| {
            self.shows(selection, entry.seq)
                && !is_erased(entry)
                && selection.predicate.holds(entry)
        });
        let entries = selected.map(|entry| self.store.with_visibility(entry));
        Ok((entries.collect::<Result<_, _>>()?, end))
    }

    pub fn is_current(&self, seq: u64) -> bool {
        !self.hidden.contains(seq) && self.is_sound(seq)
    }

    fn is_sound(&self, seq: u64) -> bool {
        self.damaged.as_ref().is_none_or(|damaged| !damaged.contains(seq))
    }

    /// The values that a field has had, in any entry.
    pub fn values(&self, field: Field) -> Result<BTreeSet<String>> {
        let (snapshot, unindexed) = self.sources()?;
        let mut values = snapshot.values(field)?;
        values.extend(unindexed.iter().flat_map(|entry| field.values(entry)).map(Into::into));
        Ok(values)
    }

    fn shows(&self, selection: &Selection, seq: u64) -> bool {
        seq <= self.head
            && match selection.reach {
                Reach::Current => self.is_current(seq),
                Reach::History => !self.erased.contains(seq) && self.is_sound(seq),
                Reach::Erased => true,
            }
    }

    fn sources(&self) -> Result<&(Arc<IndexSnapshot>, Vec<Entry>)> {
        if let Some(sources) = self.sources.get() {
            return Ok(sources);
        }
        let mut snapshot = self.store.index.snapshot();
        let (mut records, mut bytes) = (Vec::new(), 0);
        while let next = snapshot.seq + 1 + records.len() as u64
            && next <= self.head
        {
            if bytes > UNINDEXED_BYTES || self.head - snapshot.seq > UNINDEXED_ENTRIES {
                (snapshot, records) = (self.store.index.snapshot_at(self.head)?, Vec::new());
                break;
            }
            let read = self.store.records_after(next - 1)?;
            bytes += read.iter().map(Record::size).sum::<usize>();
            records.extend(read.into_iter().take_while(|record| record.seq <= self.head));
        }
        let unindexed = records.iter().map(Record::entry).collect::<Result<_, _>>()?;
        Ok(self.sources.get_or_init(|| (snapshot, unindexed)))
    }

    fn read_after(&self, seq: u64) -> Result<Vec<Entry>> {
        if seq >= self.head {
            return Ok(Vec::new());
        }
        let records = self.store.records_after(seq)?;
        records
            .iter()
            .take_while(|record| record.seq <= self.head)
            .map(|record| Ok(record.entry()?))
            .collect()
    }
}
