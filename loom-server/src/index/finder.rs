//! Lists the entries in one committed state of the search index.

use std::collections::BinaryHeap;

use loom_schemas::Entry;
use tantivy::{Searcher, query::EnableScoring};

use super::{IndexError, Predicate, fields};

/// Where an entry stands in time. Entries of one moment stand in their order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) time: i64,
    pub(crate) seq: u64,
}

impl Position {
    pub(crate) fn of(entry: &Entry) -> Self {
        Self { time: fields::time_key(entry.ts_utc), seq: entry.seq }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sort {
    NewestFirst,
    OldestFirst,
    FirstArrived,
    LastArrived,
}

impl Sort {
    /// Positions come in the rising order of this key.
    pub(crate) fn key(self, Position { time, seq }: Position) -> (i64, u64) {
        match self {
            Self::NewestFirst => (!time, !seq),
            Self::OldestFirst => (time, seq),
            Self::FirstArrived => (0, seq),
            Self::LastArrived => (0, !seq),
        }
    }
}

/// The index as it was when it had reached `seq`.
pub(crate) struct Finder {
    pub(super) searcher: Searcher,
    pub(crate) seq: u64,
}

impl Finder {
    /// An index of just these entries, in memory.
    pub(crate) fn of_entries(entries: &[Entry]) -> Result<Self, IndexError> {
        let index = fields::builder().create_in_ram()?;
        let mut writer = index.writer_with_num_threads(1, 16 << 20)?;
        for entry in entries {
            writer.add_document(fields::document(entry))?;
        }
        writer.commit()?;
        let reader =
            index.reader_builder().reload_policy(tantivy::ReloadPolicy::Manual).try_into()?;
        Ok(Self { searcher: reader.searcher(), seq: entries.last().map_or(0, |entry| entry.seq) })
    }

    /// The first `limit` positions that pass both `predicate` and `keep`.
    pub(crate) fn list(
        &self,
        predicate: &Predicate,
        sort: Sort,
        limit: usize,
        keep: impl Fn(Position) -> bool,
    ) -> Result<Vec<Position>, IndexError> {
        let weight = predicate
            .query(&self.searcher)?
            .weight(EnableScoring::disabled_from_searcher(&self.searcher))?;
        let mut segments = Vec::new();
        for segment in self.searcher.segment_readers() {
            let (times, seqs) =
                (segment.fast_fields().i64(fields::TIME)?, segment.fast_fields().u64(fields::SEQ)?);
            let lowest = Position { time: times.min_value(), seq: seqs.min_value() };
            let highest = Position { time: times.max_value(), seq: seqs.max_value() };
            segments.push((sort.key(lowest).min(sort.key(highest)), segment, times, seqs));
        }
        segments.sort_by_key(|(best, ..)| *best);

        let mut found = Best::new(limit);
        for (best, segment, times, seqs) in segments {
            if found.bar().is_some_and(|(bar, _)| best > *bar) {
                break;
            }
            weight.for_each_no_score(segment, &mut |documents| {
                for &document in documents {
                    if let (Some(time), Some(seq)) = (times.first(document), seqs.first(document)) {
                        let position = Position { time, seq };
                        found.offer((sort.key(position), position), || keep(position));
                    }
                }
            })?;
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
