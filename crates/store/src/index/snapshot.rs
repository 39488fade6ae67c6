//! Lists the entries in one state of the search index.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, HashMap},
    sync::Arc,
};

use loom_schemas::Entry;
use tantivy::{SegmentReader, index::SegmentId};

use super::{
    columns::Block, fields, fields::Field, predicate::Predicate, segment::Segment, set_cache::Sets,
};
use crate::derived_files::Result;

/// A segment with fewer matches than this is read in one go.
const FEW_MATCHES: usize = 200;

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
    pub(super) segments: Vec<Arc<Segment>>,
    /// The first of them, which are on the disk.
    ids: Vec<SegmentId>,
    sets: Sets,
    pub seq: u64,
}

impl IndexSnapshot {
    /// It shares what it can with an earlier one, since opening a segment takes a while.
    pub(super) fn new(readers: &[SegmentReader], seq: u64, earlier: Option<&Self>) -> Result<Self> {
        let sets = earlier.map_or_else(Sets::default, |it| it.sets.clone());
        let known: HashMap<_, _> =
            earlier.iter().flat_map(|it| it.ids.iter().zip(&it.segments)).collect();
        let segments = readers.iter().map(|reader| match known.get(&reader.segment_id()) {
            Some(segment) => Ok(Arc::clone(segment)),
            None => Segment::on_disk(reader, &sets).map(Arc::new),
        });
        let ids = readers.iter().map(SegmentReader::segment_id).collect();
        Ok(Self { segments: segments.collect::<Result<_, _>>()?, ids, sets, seq })
    }

    /// With more segments, which reach `seq`.
    pub(super) fn with(&self, more: Vec<Arc<Segment>>, seq: u64) -> Self {
        let segments = self.segments.iter().cloned().chain(more).collect();
        Self { segments, ids: self.ids.clone(), sets: self.sets.clone(), seq }
    }

    /// An index of just these entries, with a segment of each kind, however that may have been made.
    #[cfg(test)]
    pub(crate) fn of_entries(entries: &[Entry]) -> Self {
        use super::{in_memory::InMemory, segment_builder::SegmentBuilder, stems::Stems};
        let (half, stems) = (entries.len() / 2, &mut Stems::default());
        let (index, mut builder) =
            (fields::builder().create_in_ram().unwrap(), SegmentBuilder::default());
        entries[..half].iter().for_each(|entry| builder.add(entry));
        let files = SegmentReader::open(&index.segment(builder.write(&index).unwrap().unwrap()));
        let (older, newer) = entries.split_at(half + half / 2);
        let joined = InMemory::of(older, stems).and(InMemory::of(newer, stems));
        let memory = Arc::new(joined.after(entries[half - 1].seq)).segment().unwrap();
        let last = entries[entries.len() - 1].seq;
        Self::new(&[files.unwrap()], 0, None).unwrap().with(vec![Arc::new(memory)], last)
    }

    pub(crate) fn values(&self, field: Field) -> Result<BTreeSet<String>> {
        let mut values = BTreeSet::new();
        for segment in &self.segments {
            values.extend(segment.terms.values(field, &|_| true)?);
        }
        Ok(values)
    }

    /// The first `limit` positions that pass both `predicate` and `keep`.
    pub(crate) fn list(
        &self,
        predicate: &Predicate,
        sort: Sort,
        limit: usize,
        keep: impl Fn(Position) -> bool,
    ) -> Result<Vec<Position>> {
        let mut segments: Vec<_> =
            self.segments.iter().map(|it| (it, [it.columns.whole()])).collect();
        segments.retain(|(_, [whole])| whole.last_seq() > predicate.after());
        segments.sort_unstable_by_key(|(_, [whole])| whole.best(sort));

        let is_of_newest_work = sort == Sort::NewestFirst && predicate.shuns_bookkeeping();
        let mut found = Best::<((i64, u64), Position)>::new(limit);
        let is_beaten = |found: &Best<_>, block: &Block| {
            found.bar().is_some_and(|(bar, _)| block.best(sort) > *bar)
        };
        for (segment, whole) in &segments {
            if is_beaten(&found, &whole[0]) {
                break;
            }
            if let Some((_, last)) = found.bar().filter(|_| is_of_newest_work)
                && segment.latest_work()? < last.time
            {
                continue;
            }
            let matches = predicate.matches(segment)?;
            let blocks =
                if matches.has_fewer_than(FEW_MATCHES) { whole } else { segment.columns.blocks() };
            let mut next: BinaryHeap<_> =
                blocks.iter().zip(0..).map(|(it, at)| Reverse((it.best(sort), at))).collect();
            while let Some(Reverse((_, at))) = next.pop() {
                let block: &Block = &blocks[at];
                if is_beaten(&found, block) {
                    break;
                }
                // With the likely best offered first, one comparison turns away each of the rest.
                let mut ids = matches.within(block.ids.clone());
                if matches!(sort, Sort::NewestFirst | Sort::LastArrived) {
                    ids.reverse();
                }
                for position in ids.into_iter().map(|id| segment.columns.position(id)) {
                    let item = (sort.key(position), position);
                    if found.bar().is_none_or(|bar| item < *bar) {
                        if keep(position) {
                            found.add(item);
                        }
                    } else if block.is_sorted {
                        break;
                    }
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

    fn add(&mut self, item: T) {
        self.heap.push(item);
        if self.heap.len() > self.limit {
            self.heap.pop();
        }
    }

    fn into_sorted(self) -> impl Iterator<Item = T> {
        self.heap.into_sorted_vec().into_iter()
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use loom_schemas::{Name, NewEntry};

    use super::*;
    use crate::records::complete;

    #[test]
    fn a_list_is_the_start_of_all_in_order_though_some_came_late() {
        let entry = |seq: u64| {
            let second = if (1500..1600).contains(&seq) { seq * 37 % 7000 } else { seq / 2 * 2 };
            let (source, second) = match seq % 700 {
                0 => (Name::bookkeeper(), 20_000 - seq),
                _ => (Name::known("w"), second),
            };
            let new = NewEntry::new(source.clone(), "x").with_project((seq % 3).to_string());
            Entry {
                seq,
                ..complete(new, source, Timestamp::from_second(second.cast_signed()).unwrap())
            }
        };
        let entries: Vec<_> = (1..=6000).map(entry).collect();
        let index = IndexSnapshot::of_entries(&entries);
        let late = Predicate::Since(Timestamp::from_second(2501).unwrap());
        let keep = |position: Position| !position.seq.is_multiple_of(5);
        let work = !Predicate::bookkeeping();
        for predicate in
            [work, Field::Project.is("1"), !late.clone(), late.and(Predicate::After(1550))]
        {
            for sort in
                [Sort::NewestFirst, Sort::OldestFirst, Sort::FirstArrived, Sort::LastArrived]
            {
                let passing = entries.iter().filter(|it| predicate.holds(it));
                let mut all: Vec<_> = passing.map(Position::of).filter(|it| keep(*it)).collect();
                all.sort_by_key(|position| sort.key(*position));
                for limit in [1, 50, 900] {
                    assert_eq!(index.list(&predicate, sort, limit, keep).unwrap(), all[..limit]);
                }
            }
        }
    }
}
