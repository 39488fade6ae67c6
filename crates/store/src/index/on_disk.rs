//! Reads a segment's files, which are in tantivy's format.

use std::{
    io, iter,
    sync::{Arc, OnceLock},
};

use fixedbitset::FixedBitSet;
use tantivy::{
    DocId, DocSet, InvertedIndexReader, SegmentReader, Term,
    postings::{BlockSegmentPostings, Postings, TermInfo},
    schema::{self, IndexRecordOption},
};

use super::{
    columns::Columns,
    fields::{Field, SESSION_DAY_FIELD, TEXT_FIELD},
    segment::{Segment, Terms},
    set_cache::Sets,
};

struct OnDisk {
    /// By the field's number.
    fields: Vec<Arc<InvertedIndexReader>>,
    /// The last two bytes of each session day, which is a hash.
    session_day_ends: OnceLock<FixedBitSet>,
}

impl Segment {
    pub(super) fn on_disk(reader: &SegmentReader, sets: &Sets) -> tantivy::Result<Self> {
        let open = |(field, entry): (_, &schema::FieldEntry)| {
            if entry.is_indexed() {
                reader.inverted_index(field)
            } else {
                Ok(Arc::new(InvertedIndexReader::empty(IndexRecordOption::Basic)))
            }
        };
        let fields = reader.schema().fields().map(open).collect::<Result<_, _>>()?;
        let terms = OnDisk { fields, session_day_ends: OnceLock::new() };
        Ok(Self {
            columns: Columns::of(reader)?,
            lengths: reader.get_fieldnorms_reader(TEXT_FIELD)?,
            words: terms.field(TEXT_FIELD).total_num_tokens(),
            sets: Some(sets.of(reader.segment_id())),
            terms: Arc::new(terms),
            latest_work: OnceLock::new(),
        })
    }
}

impl OnDisk {
    fn field(&self, field: schema::Field) -> &InvertedIndexReader {
        &self.fields[field.field_id() as usize]
    }

    fn blocks(&self, word: &TermInfo) -> io::Result<BlockSegmentPostings> {
        self.field(TEXT_FIELD).read_block_postings_from_terminfo(word, IndexRecordOption::WithFreqs)
    }
}

impl Terms for OnDisk {
    fn holders(&self, term: &Term) -> io::Result<Vec<DocId>> {
        let list = self.field(term.field()).read_block_postings(term, IndexRecordOption::Basic)?;
        let Some(mut list) = list else { return Ok(Vec::new()) };
        let mut ids = Vec::with_capacity(list.doc_freq() as usize);
        while !list.docs().is_empty() {
            ids.extend_from_slice(list.docs());
            list.advance();
        }
        Ok(ids)
    }

    fn values(&self, field: Field, keep: &dyn Fn(&str) -> bool) -> io::Result<Vec<String>> {
        let (mut terms, mut values) = (self.field(field.id()).terms().stream()?, Vec::new());
        while let Some((value, _)) = terms.next() {
            values.extend(str::from_utf8(value).ok().filter(|it| keep(it)).map(str::to_owned));
        }
        Ok(values)
    }

    fn may_have_session_day(&self, session_day: u64) -> io::Result<bool> {
        let end_of =
            |term: &[u8]| term.last_chunk().map_or(0, |end| u16::from_be_bytes(*end).into());
        let ends = if let Some(known) = self.session_day_ends.get() {
            known
        } else {
            let mut terms = self.field(SESSION_DAY_FIELD).terms().stream()?;
            let ends = iter::from_fn(|| terms.next().map(|(term, _)| end_of(term))).collect();
            self.session_day_ends.get_or_init(|| ends)
        };
        Ok(ends.contains(end_of(&session_day.to_be_bytes())))
    }

    fn find(&self, word: &Term) -> io::Result<Option<TermInfo>> {
        self.field(TEXT_FIELD).get_term_info(word)
    }

    fn scan(&self, word: &TermInfo, visit: &mut dyn FnMut(&[DocId], &[u32])) -> io::Result<()> {
        let mut list = self.blocks(word)?;
        while !list.docs().is_empty() {
            visit(list.docs(), list.freqs());
            list.advance();
        }
        Ok(())
    }

    fn counts(&self, word: &TermInfo, ids: &[DocId]) -> io::Result<Vec<u32>> {
        let mut list = self.blocks(word)?;
        let count = |id: &DocId| {
            let at = list.seek(*id);
            if list.doc(at) == *id { list.freq(at) } else { 0 }
        };
        Ok(ids.iter().map(count).collect())
    }

    fn positions(&self, word: &TermInfo, ids: &[DocId]) -> io::Result<Vec<Vec<u32>>> {
        let mut list = (self.field(TEXT_FIELD))
            .read_postings_from_terminfo(word, IndexRecordOption::WithFreqsAndPositions)?;
        let positions = |id: &DocId| {
            let mut positions = Vec::new();
            if list.doc() == *id || (list.doc() < *id && list.seek(*id) == *id) {
                list.positions(&mut positions);
            }
            positions
        };
        Ok(ids.iter().map(positions).collect())
    }
}
