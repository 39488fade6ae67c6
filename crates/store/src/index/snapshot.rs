//! Lists the entries in one committed state of the search index.

use std::{
    collections::{BTreeSet, BinaryHeap, HashMap},
    sync::Arc,
};

use loom_schemas::Entry;
use tantivy::{DocSet, IndexWriter, Searcher, query::EnableScoring};

use super::{
    UNUSED_ARENA_BYTES, columns::Columns, fields, fields::Field, predicate::Predicate,
    segment_builder::SegmentBuilder,
};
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

/// The index as it was when it had reached `seq`.
pub(crate) struct IndexSnapshot {
    pub(super) searcher: Searcher,
    /// One for each segment.
    pub(super) columns: Vec<Arc<Columns>>,
    pub seq: u64,
}

impl IndexSnapshot {
    pub(super) fn new(searcher: Searcher, seq: u64, earlier: Option<&Self>) -> Result<Self> {
        let known =
            earlier.iter().flat_map(|it| it.searcher.segment_readers().iter().zip(&it.columns));
        let known: HashMap<_, _> =
            known.map(|(segment, columns)| (segment.segment_id(), columns)).collect();
        let columns = searcher.segment_readers().iter().map(|segment| {
            match known.get(&segment.segment_id()) {
                Some(columns) => Ok(Arc::clone(columns)),
                None => Columns::of(segment).map(Arc::new),
            }
        });
        Ok(Self { columns: columns.collect::<Result<_, _>>()?, searcher, seq })
    }

    /// An index of just these entries, in memory.
    pub(crate) fn of_entries(entries: &[Entry]) -> Result<Self> {
        let index = fields::builder().create_in_ram()?;
        let mut builder = SegmentBuilder::default();
        for entry in entries {
            builder.add(entry);
        }
        let mut writer: IndexWriter = index.writer_with_num_threads(1, UNUSED_ARENA_BYTES)?;
        builder.write(&index)?.map(|segment| writer.add_segment(segment)).transpose()?;
        writer.commit()?;
        let reader =
            index.reader_builder().reload_policy(tantivy::ReloadPolicy::Manual).try_into()?;
        Self::new(reader.searcher(), entries.last().map_or(0, |entry| entry.seq), None)
    }

    pub(crate) fn values(&self, field: Field) -> Result<BTreeSet<String>> {
        Ok(field.indexed_values(&self.searcher, |_| true)?)
    }

    /// The first `limit` positions that pass both `predicate` and `keep`.
    pub(crate) fn list(
        &self,
        predicate: &Predicate,
        sort: Sort,
        limit: usize,
        keep: impl Fn(Position) -> bool,
    ) -> Result<Vec<Position>> {
        let weight = predicate
            .query(&self.searcher)?
            .weight(EnableScoring::disabled_from_searcher(&self.searcher))?;
        let mut segments: Vec<_> =
            self.searcher.segment_readers().iter().zip(&self.columns).collect();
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
