//! The numbers that one segment of the search index keeps for each entry.

use std::{ops::Range, sync::OnceLock};

use roaring::RoaringBitmap;
use tantivy::{DocId, SegmentReader, columnar::Column};

use super::{
    fields,
    fields::Kind,
    snapshot::{Position, Sort},
};

const BLOCK_ENTRIES: usize = 1024;

/// Opening these takes a while, so they are kept for as long as their segment is.
pub(super) struct Columns {
    times: Column<i64>,
    seqs: Column<u64>,
    session_days: Column<u64>,
    gists: Column<u64>,
    kinds: Column<u64>,
    blocks: OnceLock<Vec<Block>>,
    /// The last two bytes of each session day, which is a hash.
    session_day_ends: OnceLock<Option<RoaringBitmap>>,
}

/// Entries that are next to each other in a segment, and so mostly in time too.
pub(super) struct Block {
    pub(super) ids: Range<DocId>,
    lowest: Position,
    highest: Position,
}

impl Block {
    /// No entry in it comes before this key.
    pub(super) fn best(&self, sort: Sort) -> (i64, u64) {
        sort.key(self.lowest).min(sort.key(self.highest))
    }

    pub(super) fn seqs(&self) -> std::ops::RangeInclusive<u64> {
        self.lowest.seq..=self.highest.seq
    }
}

impl Columns {
    pub(super) fn of(segment: &SegmentReader) -> tantivy::Result<Self> {
        let fast = segment.fast_fields();
        Ok(Self {
            times: fast.i64(fields::TIME)?,
            seqs: fast.u64(fields::SEQ)?,
            session_days: fast.u64(fields::SESSION_DAY)?,
            gists: fast.u64(fields::GIST)?,
            kinds: fast.u64(fields::KIND)?,
            blocks: OnceLock::new(),
            session_day_ends: OnceLock::new(),
        })
    }

    /// A session day is in few segments, and this is far cheaper than to seek it in the others.
    pub(super) fn may_have_session_day(&self, segment: &SegmentReader, session_day: u64) -> bool {
        let ends = self.session_day_ends.get_or_init(|| session_day_ends(segment).ok());
        ends.as_ref().is_none_or(|ends| ends.contains(end_of(&session_day.to_be_bytes())))
    }

    /// The whole segment as one block.
    pub(super) fn whole(&self) -> Block {
        Block {
            ids: 0..self.seqs.num_docs(),
            lowest: Position { time: self.times.min_value(), seq: self.seqs.min_value() },
            highest: Position { time: self.times.max_value(), seq: self.seqs.max_value() },
        }
    }

    pub(super) fn blocks(&self) -> &[Block] {
        let block = |start: DocId| {
            let positions =
                (start..self.seqs.num_docs()).take(BLOCK_ENTRIES).map(|id| self.position(id));
            let first = self.position(start);
            positions.fold(
                Block { ids: start..start, lowest: first, highest: first },
                |block, position| Block {
                    ids: start..block.ids.end + 1,
                    lowest: Position {
                        time: block.lowest.time.min(position.time),
                        seq: block.lowest.seq.min(position.seq),
                    },
                    highest: Position {
                        time: block.highest.time.max(position.time),
                        seq: block.highest.seq.max(position.seq),
                    },
                },
            )
        };
        self.blocks
            .get_or_init(|| (0..self.seqs.num_docs()).step_by(BLOCK_ENTRIES).map(block).collect())
    }

    pub(super) fn position(&self, id: DocId) -> Position {
        Position { time: self.times.first(id).unwrap_or_default(), seq: self.seq(id) }
    }

    pub(super) fn times(&self, ids: &[DocId]) -> impl Iterator<Item = i64> + use<> {
        let mut times = vec![None; ids.len()];
        self.times.first_vals(ids, &mut times);
        times.into_iter().map(Option::unwrap_or_default)
    }

    pub(super) fn seq(&self, id: DocId) -> u64 {
        self.seqs.first(id).unwrap_or_default()
    }

    pub(super) fn session_day(&self, id: DocId) -> u64 {
        self.session_days.first(id).unwrap_or_default()
    }

    pub(super) fn gist(&self, id: DocId) -> u64 {
        self.gists.first(id).unwrap_or_default()
    }

    pub(super) fn kind(&self, id: DocId) -> Kind {
        let number = self.kinds.first(id).and_then(|number| usize::try_from(number).ok());
        number.and_then(|number| Kind::ALL.get(number).copied()).unwrap_or(Kind::Statement)
    }
}

fn session_day_ends(segment: &SegmentReader) -> tantivy::Result<RoaringBitmap> {
    let index = segment.inverted_index(fields::SESSION_DAY_FIELD)?;
    let mut terms = index.terms().stream()?;
    Ok(std::iter::from_fn(|| terms.next().map(|(session_day, _)| end_of(session_day))).collect())
}

/// The index keeps a number with its high bytes first.
fn end_of(session_day: &[u8]) -> u32 {
    session_day.last_chunk().map_or(0, |end| u16::from_be_bytes(*end).into())
}
