//! Lists the entries in one state of the search index.

use std::{
    collections::{BTreeSet, BinaryHeap, HashMap},
    sync::Arc,
};

use loom_schemas::Entry;
use tantivy::{
    DocSet, Searcher, SegmentReader, Term,
    query::{Bm25StatisticsProvider, EnableScoring, Query, Weight},
    schema,
};

use super::{columns::Columns, fields, fields::Field, predicate::Predicate, recent::Segment};
use crate::derived_files::Result;

/// A segment with no more matches than about this is read in one go.
const FEW_MATCHES: u32 = 1000;

/// Where an entry stands in time. Entries of one moment stand in their order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub time: i64,
    pub seq: u64,
}

impl Position {
    pub fn of(entry: &Entry) -> Self {
        Self { time: fields::time_key(entry.ts_utc), seq: entry.seq }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    NewestFirst,
    OldestFirst,
    FirstArrived,
    LastArrived,
}

impl Sort {
    /// Positions come in the rising order of this key.
    pub fn key(self, Position { time, seq }: Position) -> (i64, u64) {
        match self {
            Self::NewestFirst => (!time, !seq),
            Self::OldestFirst => (time, seq),
            Self::FirstArrived => (0, seq),
            Self::LastArrived => (0, !seq),
        }
    }
}

/// The index as it was when it had reached `seq`: a commit, and any segments in memory after it.
pub(crate) struct IndexSnapshot {
    /// Of the commit alone. tantivy's queries want one, whichever segments they then read.
    searcher: Searcher,
    pub(super) segments: Vec<SegmentReader>,
    /// One for each segment.
    pub(super) columns: Vec<Arc<Columns>>,
    pub seq: u64,
}

impl Bm25StatisticsProvider for IndexSnapshot {
    fn total_num_tokens(&self, field: schema::Field) -> tantivy::Result<u64> {
        self.segments.iter().map(|it| Ok(it.inverted_index(field)?.total_num_tokens())).sum()
    }

    fn total_num_docs(&self) -> tantivy::Result<u64> {
        Ok(self.segments.iter().map(|it| u64::from(it.max_doc())).sum())
    }

    fn doc_freq(&self, term: &Term) -> tantivy::Result<u64> {
        let count =
            |it: &SegmentReader| Ok(u64::from(it.inverted_index(term.field())?.doc_freq(term)?));
        self.segments.iter().map(count).sum()
    }
}

impl IndexSnapshot {
    pub(super) fn new(searcher: Searcher, seq: u64, earlier: Option<&Self>) -> Result<Self> {
        let known = earlier.iter().flat_map(|it| it.segments.iter().zip(&it.columns));
        let known: HashMap<_, _> =
            known.map(|(segment, columns)| (segment.segment_id(), columns)).collect();
        let segments = searcher.segment_readers().to_vec();
        let columns = segments.iter().map(|segment| match known.get(&segment.segment_id()) {
            Some(columns) => Ok(Arc::clone(columns)),
            None => Columns::of(segment).map(Arc::new),
        });
        Ok(Self { columns: columns.collect::<Result<_, _>>()?, segments, searcher, seq })
    }

    /// With more segments, which reach `seq`.
    pub(super) fn with(&self, more: &[&Segment], seq: u64) -> Self {
        let segments = self.segments.iter().chain(more.iter().map(|it| &it.reader));
        let columns = self.columns.iter().chain(more.iter().map(|it| &it.columns));
        let (segments, columns) = (segments.cloned().collect(), columns.cloned().collect());
        Self { searcher: self.searcher.clone(), segments, columns, seq }
    }

    /// An index of just these entries, in memory.
    #[cfg(test)]
    pub(crate) fn of_entries(entries: &[loom_schemas::Entry]) -> Result<Self> {
        let empty = Self::new(fields::builder().create_in_ram()?.reader()?.searcher(), 0, None)?;
        let segment = Segment::of(entries)?;
        Ok(empty.with(&Vec::from_iter(&segment), entries.last().map_or(0, |entry| entry.seq)))
    }

    /// What finds the entries of a predicate, with no scores.
    pub(super) fn matcher(&self, predicate: &Predicate) -> tantivy::Result<Box<dyn Weight>> {
        predicate
            .query(&self.segments)?
            .weight(EnableScoring::disabled_from_searcher(&self.searcher))
    }

    pub(super) fn scorer(&self, query: &dyn Query) -> tantivy::Result<Box<dyn Weight>> {
        query.weight(EnableScoring::enabled_from_statistics_provider(self, &self.searcher))
    }

    pub(crate) fn values(&self, field: Field) -> Result<BTreeSet<String>> {
        Ok(field.indexed_values(&self.segments, |_| true)?)
    }

    /// The first `limit` positions that pass both `predicate` and `keep`.
    pub(crate) fn list(
        &self,
        predicate: &Predicate,
        sort: Sort,
        limit: usize,
        keep: impl Fn(Position) -> bool,
    ) -> Result<Vec<Position>> {
        let weight = self.matcher(predicate)?;
        let mut segments: Vec<_> = self.segments.iter().zip(&self.columns).collect();
        segments.retain(|(_, columns)| *columns.whole().seqs().end() > predicate.after());
        segments.sort_by_cached_key(|(_, columns)| columns.whole().best(sort));

        let mut found = Best::new(limit);
        for (segment, columns) in segments {
            let (whole, mut turn) = (columns.whole(), 2);
            if found.bar().is_some_and(|(bar, _)| whole.best(sort) > *bar) {
                break;
            }
            if !predicate.may_hold_in(segment) {
                continue;
            }
            let mut matches = weight.scorer(segment, 1.0)?;
            let is_sparse =
                matches.size_hint() <= FEW_MATCHES || matches.doc() == tantivy::TERMINATED;
            let mut blocks =
                if is_sparse { vec![&whole] } else { columns.blocks().iter().collect() };
            blocks.sort_by_key(|block| std::cmp::Reverse(block.best(sort)));
            // Matches can only be read forwards, so the best blocks are taken in ever larger turns.
            while !blocks.is_empty() {
                let mut taken = blocks.split_off(blocks.len().saturating_sub(turn));
                taken.sort_by_key(|block| block.ids.start);
                let mut ids = Vec::new();
                for block in taken {
                    let mut id = matches.doc();
                    if id < block.ids.start {
                        id = matches.seek(block.ids.start);
                    }
                    while id < block.ids.end {
                        ids.push(id);
                        id = matches.advance();
                    }
                }
                // With the likely best offered first, one comparison turns away each of the rest.
                if matches!(sort, Sort::NewestFirst | Sort::LastArrived) {
                    ids.reverse();
                }
                for position in ids.into_iter().map(|id| columns.position(id)) {
                    found.offer((sort.key(position), position), || keep(position));
                }
                blocks.retain(|block| found.bar().is_none_or(|(bar, _)| block.best(sort) <= *bar));
                if !blocks.is_empty() {
                    (matches, turn) = (weight.scorer(segment, 1.0)?, turn * 8);
                }
            }
        }
        Ok(found.into_sorted().map(|(_, position)| position).collect())
    }
}

/// The `limit` least of the items offered.
struct Best<T> {
    heap: BinaryHeap<T>,
    limit: usize,
}

impl<T: Ord> Best<T> {
    fn new(limit: usize) -> Self {
        Self { heap: BinaryHeap::new(), limit }
    }

    /// What an item must beat, once there are enough.
    fn bar(&self) -> Option<&T> {
        self.heap.peek().filter(|_| self.heap.len() >= self.limit)
    }

    fn offer(&mut self, item: T, is_wanted: impl FnOnce() -> bool) {
        if self.bar().is_none_or(|bar| item < *bar) && is_wanted() {
            self.heap.push(item);
            if self.heap.len() > self.limit {
                self.heap.pop();
            }
        }
    }

    fn into_sorted(self) -> impl Iterator<Item = T> {
        self.heap.into_sorted_vec().into_iter()
    }
}
