//! Reads that see every acknowledged entry, however far behind the search index is. One that must not wait for
//! a rebuild can ask for less.

use std::{cell::OnceCell, collections::BTreeSet, sync::Arc};

use loom_schemas::Entry;
use roaring::RoaringTreemap;

use crate::{
    index::{Field, IndexSnapshot, Position, Postings, Predicate, Sort},
    log::is_erased,
    store::{Result, Store},
};

/// Which entries to read.
#[derive(Clone, Debug)]
pub struct Selection {
    pub predicate: Predicate,
    reach: Reach,
    left_out: RoaringTreemap,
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
        Self { reach: Reach::History, ..predicate.into() }
    }

    pub fn has_history(&self) -> bool {
        self.reach != Reach::Current
    }

    pub fn with_erased(predicate: Predicate) -> Self {
        Self { reach: Reach::Erased, ..predicate.into() }
    }

    #[must_use]
    pub fn without(self, left_out: RoaringTreemap) -> Self {
        Self { left_out, ..self }
    }
}

impl From<Predicate> for Selection {
    fn from(predicate: Predicate) -> Self {
        Self { predicate, reach: Reach::Current, left_out: RoaringTreemap::new() }
    }
}

/// The store at one moment.
pub struct View<'a> {
    store: &'a Store,
    pub head: u64,
    /// How many older entries it cannot find, since it does not wait for the index to be rebuilt.
    pub lacking: u64,
    hidden: Arc<RoaringTreemap>,
    erased: Arc<RoaringTreemap>,
    damaged: Option<Arc<RoaringTreemap>>,
    index: OnceCell<Arc<IndexSnapshot>>,
}

impl<'a> View<'a> {
    pub(super) fn of(store: &'a Store) -> Self {
        let damaged = store.damage().map(|damage| damage.seqs);
        let state = store.state();
        Self {
            store,
            head: state.head.seq,
            lacking: 0,
            hidden: Arc::clone(&state.visibility.hidden),
            erased: Arc::clone(&state.visibility.erased),
            damaged,
            index: OnceCell::new(),
        }
    }

    /// A view that does not wait while the index is rebuilt, and is then [lacking](Self::lacking).
    pub fn without_waiting(self) -> Result<Self> {
        Ok(match self.store.index.partial_snapshot(self.head)? {
            Some((index, lacking)) => Self { lacking, index: index.into(), ..self },
            None => self,
        })
    }

    /// The first `limit` positions in the selection that `keep` accepts.
    pub fn positions(
        &self,
        selection: &Selection,
        sort: Sort,
        limit: usize,
        keep: impl Fn(Position) -> bool,
    ) -> Result<Vec<Position>> {
        let keep = |position: Position| self.shows(selection, position.seq) && keep(position);
        Ok(self.index()?.list(&selection.predicate, sort, limit, keep)?)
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

    /// Whether it holds for any entry, past or current.
    pub fn has_had(&self, predicate: Predicate) -> Result<bool> {
        Ok(!self.seqs(Selection::with_history(predicate), 1, |_| true)?.is_empty())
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
        let is_shown = |seq| self.shows(selection, seq);
        search(&Postings::of(self.index()?, &selection.predicate, &is_shown))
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

    /// Every source, session, project, branch or file that any entry has had.
    pub fn values(&self, field: Field) -> Result<BTreeSet<String>> {
        Ok(self.index()?.values(field)?)
    }

    fn shows(&self, selection: &Selection, seq: u64) -> bool {
        seq <= self.head
            && !selection.left_out.contains(seq)
            && match selection.reach {
                Reach::Current => self.is_current(seq),
                Reach::History => !self.erased.contains(seq) && self.is_sound(seq),
                Reach::Erased => true,
            }
    }

    fn index(&self) -> Result<&IndexSnapshot> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let index = self.store.index.snapshot_at(self.head)?;
        Ok(self.index.get_or_init(|| index))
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
