//! The numbers that one segment of the search index keeps for each entry.

use std::{
    cmp::Reverse,
    ops::{Range, RangeInclusive},
    sync::{Arc, OnceLock},
};

use fixedbitset::FixedBitSet;
use tantivy::{
    DocId, SegmentReader,
    columnar::{ColumnValues, column_values::VecColumn},
};

use super::{
    fields::{self, Kind, Numbers},
    id_set::IdSet,
    inverter::count,
    snapshot::{Position, Sort},
};

const BLOCK_ENTRIES: usize = 1024;

type Column<T> = Arc<dyn ColumnValues<T>>;

/// Entries whose `seq`s follow on from a first.
type Run = (u64, Range<DocId>);

pub(super) struct Columns {
    times: Column<i64>,
    seqs: Column<u64>,
    session_days: Column<u64>,
    gists: Column<u64>,
    kinds: Column<u64>,
    blocks: OnceLock<Vec<Block>>,
    /// In the order of `seq`. A merge or an erasure makes more than one.
    runs: OnceLock<Vec<Run>>,
}

/// Entries that are next to each other in a segment, and so mostly in time too.
pub(super) struct Block {
    pub(super) ids: Range<DocId>,
    lowest: Position,
    highest: Position,
    /// Whether each is known to have the `seq` after the one before it.
    is_consecutive: bool,
    /// Whether they are also known to be in the order of time.
    pub(super) is_sorted: bool,
}

impl Block {
    /// No entry in it comes before this key.
    pub(super) fn best(&self, sort: Sort) -> (i64, u64) {
        sort.key(self.lowest).min(sort.key(self.highest))
    }

    pub(super) fn last_seq(&self) -> u64 {
        self.highest.seq
    }
}

impl Columns {
    /// Every entry has each number, so an entry's id is its place in a column.
    pub(super) fn of(segment: &SegmentReader) -> tantivy::Result<Self> {
        let fast = segment.fast_fields();
        Ok(Self {
            times: fast.i64(fields::TIME)?.values,
            seqs: fast.u64(fields::SEQ)?.values,
            session_days: fast.u64(fields::SESSION_DAY)?.values,
            gists: fast.u64(fields::GIST)?.values,
            kinds: fast.u64(fields::KIND)?.values,
            blocks: OnceLock::new(),
            runs: OnceLock::new(),
        })
    }

    pub(super) fn of_numbers<'a>(all: &(impl Iterator<Item = &'a Numbers> + Clone)) -> Self {
        let column = |number: fn(&Numbers) -> u64| {
            Arc::new(VecColumn::from(all.clone().map(number).collect::<Vec<_>>()))
        };
        Self {
            times: Arc::new(VecColumn::from(all.clone().map(|it| it.time).collect::<Vec<_>>())),
            seqs: column(|it| it.seq),
            session_days: column(|it| it.session_day),
            gists: column(|it| it.gist),
            kinds: column(|it| it.kind),
            blocks: OnceLock::new(),
            runs: OnceLock::new(),
        }
    }

    /// The latest time of any entry but these.
    pub(super) fn latest_but(&self, others: &IdSet) -> i64 {
        let (mut latest, mut blocks) = (i64::MIN, Vec::from_iter(self.blocks()));
        blocks.sort_unstable_by_key(|block| Reverse(block.highest.time));
        for block in blocks {
            if block.highest.time <= latest {
                break;
            }
            let ids = block.ids.clone().filter(|id| !others.contains(*id));
            latest = ids.map(|id| self.times.get_val(id)).fold(latest, i64::max);
        }
        latest
    }

    /// From its lowest `seq` to its highest.
    pub(super) fn seqs(&self) -> RangeInclusive<u64> {
        self.seqs.min_value()..=self.seqs.max_value()
    }

    /// The whole segment as one block.
    pub(super) fn whole(&self) -> Block {
        Block {
            ids: 0..self.seqs.num_vals(),
            lowest: Position { time: self.times.min_value(), seq: self.seqs.min_value() },
            highest: Position { time: self.times.max_value(), seq: self.seqs.max_value() },
            is_consecutive: false,
            is_sorted: false,
        }
    }

    pub(super) fn blocks(&self) -> &[Block] {
        let block = |start: DocId| {
            let ids = start..self.seqs.num_vals().min(start + count(BLOCK_ENTRIES));
            let (mut times, mut seqs) = (vec![0; ids.len()], vec![0; ids.len()]);
            self.times.get_range(start.into(), &mut times);
            self.seqs.get_range(start.into(), &mut seqs);
            let is_consecutive = seqs.is_sorted_by(|a, b| a + 1 == *b);
            let ((first, last), (earliest, latest)) = (bounds(&seqs), bounds(&times));
            Block {
                ids,
                lowest: Position { time: earliest, seq: first },
                highest: Position { time: latest, seq: last },
                is_consecutive,
                is_sorted: is_consecutive && times.is_sorted(),
            }
        };
        self.blocks
            .get_or_init(|| (0..self.seqs.num_vals()).step_by(BLOCK_ENTRIES).map(block).collect())
    }

    /// The entries that are late enough. `is_late` must hold for all that comes after one for which it does.
    pub(super) fn ids_from(&self, is_late: impl Fn(Position) -> bool) -> IdSet {
        let whole = [self.whole()];
        if !is_late(whole[0].highest) {
            return IdSet::List(Arc::default());
        }
        let mut ids = FixedBitSet::with_capacity(whole[0].ids.len());
        let is_divided = |block: &Block| is_late(block.lowest) != is_late(block.highest);
        for block in if is_divided(&whole[0]) { self.blocks() } else { &whole } {
            if is_divided(block) {
                let late = block.ids.clone().filter(|id| is_late(self.position(*id)));
                ids.extend(late.map(|id| id as usize));
            } else if is_late(block.lowest) {
                ids.insert_range(block.ids.start as usize..block.ids.end as usize);
            }
        }
        ids.into()
    }

    /// The entries that have one of `seqs`. Both are in order.
    pub(super) fn ids_of(&self, seqs: &[u64]) -> Vec<DocId> {
        let Block { lowest, highest, .. } = self.whole();
        let seqs = &seqs[seqs.partition_point(|seq| *seq < lowest.seq)..];
        let id_of = |seq: &u64| {
            let runs = self.runs();
            let (first, ids) = runs[..runs.partition_point(|(first, _)| first <= seq)].last()?;
            ids.clone().nth(usize::try_from(seq - first).ok()?)
        };
        let mut ids: Vec<_> =
            seqs.iter().take_while(|seq| **seq <= highest.seq).filter_map(id_of).collect();
        ids.sort_unstable();
        ids
    }

    fn runs(&self) -> &[Run] {
        self.runs.get_or_init(|| {
            let mut runs = Vec::<Run>::new();
            let mut add = |first, ids: Range<DocId>| match runs.last_mut() {
                Some((start, last)) if *start + last.len() as u64 == first => last.end = ids.end,
                _ => runs.push((first, ids)),
            };
            for block in self.blocks() {
                if block.is_consecutive {
                    add(block.lowest.seq, block.ids.clone());
                } else {
                    block.ids.clone().for_each(|id| add(self.seq(id), id..id + 1));
                }
            }
            runs.sort_unstable_by_key(|(first, _)| *first);
            runs
        })
    }

    /// Adds the `seq`s of these entries to a set that has room for them.
    #[expect(clippy::cast_possible_truncation, reason = "each entry takes some memory")]
    pub(super) fn add_seqs(&self, ids: &IdSet, seqs: &mut FixedBitSet) {
        const WORD: usize = usize::BITS as usize;
        for block in if ids.is_empty() { &[] } else { self.blocks() } {
            let (IdSet::Bits(bits), true) = (ids, block.is_consecutive) else {
                seqs.extend(ids.within(block.ids.clone()).iter().map(|id| self.seq(*id) as usize));
                continue;
            };
            // A block begins at a word, so its bits need only be shifted.
            let (start, end) = (block.ids.start as usize, block.ids.end as usize);
            let (first, shift) =
                (block.lowest.seq as usize / WORD, block.lowest.seq as usize % WORD);
            for (at, word) in (first..).zip(&bits.as_slice()[start / WORD..end.div_ceil(WORD)]) {
                seqs.as_mut_slice()[at] |= word << shift;
                if let carried @ 1.. = word.unbounded_shr((WORD - shift) as u32) {
                    seqs.as_mut_slice()[at + 1] |= carried;
                }
            }
        }
    }

    pub(super) fn position(&self, id: DocId) -> Position {
        Position { time: self.times.get_val(id), seq: self.seq(id) }
    }

    pub(super) fn times(&self, ids: &[DocId]) -> Vec<i64> {
        let mut times = vec![0; ids.len()];
        self.times.get_vals(ids, &mut times);
        times
    }

    pub(super) fn seq(&self, id: DocId) -> u64 {
        self.seqs.get_val(id)
    }

    pub(super) fn session_day(&self, id: DocId) -> u64 {
        self.session_days.get_val(id)
    }

    pub(super) fn gist(&self, id: DocId) -> u64 {
        self.gists.get_val(id)
    }

    pub(super) fn kind(&self, id: DocId) -> Kind {
        let number = usize::try_from(self.kinds.get_val(id)).ok();
        number.and_then(|number| Kind::ALL.get(number).copied()).unwrap_or(Kind::Statement)
    }
}

/// The least and the greatest of one or more.
fn bounds<T: Copy + Ord>(all: &[T]) -> (T, T) {
    all.iter().fold((all[0], all[0]), |(least, most), it| (least.min(*it), most.max(*it)))
}
