//! Turns the terms of each entry into the entries of each term, for one field of a new segment.
//!
//! Mentions are only noted as they come, and sorted once. Keeping a list for each term up to date
//! would wait on the memory for nearly every word.

use std::io;

use smallvec::SmallVec;
use tantivy::{DocId, postings::FieldSerializer};

/// Most are short, and are then compared without following a pointer.
pub(super) type Key = SmallVec<[u8; 16]>;
pub(super) type TermId = u32;

/// A term's share of the tables that hold it and its spellings.
const TERM_BYTES: usize = 150;

#[derive(Default)]
pub(super) struct Inverter {
    terms: foldhash::HashMap<Key, TermId>,
    /// Each with its position, in the order of the entries.
    mentions: Vec<(TermId, u32)>,
    /// Where each entry's mentions end, for those that have any.
    ends: Vec<(DocId, usize)>,
}

impl Inverter {
    pub(super) fn term(&mut self, key: &[u8]) -> TermId {
        if let Some(known) = self.terms.get(key) {
            return *known;
        }
        let new = TermId::try_from(self.terms.len()).expect("a segment is far smaller");
        self.terms.insert(key.into(), new);
        new
    }

    /// Neither `entry` nor, within one, `position` may go back.
    pub(super) fn mention(&mut self, entry: DocId, term: TermId, position: u32) {
        self.mentions.push((term, position));
        match self.ends.last_mut() {
            Some((last, end)) if *last == entry => *end += 1,
            _ => self.ends.push((entry, self.mentions.len())),
        }
    }

    pub(super) fn mentions(&self) -> usize {
        self.mentions.len()
    }

    /// About the most that it will take, which is while it is written.
    pub(super) fn bytes(&self) -> usize {
        2 * size_of_val(&*self.mentions) + size_of_val(&*self.ends) + self.terms.len() * TERM_BYTES
    }

    pub(super) fn write(self, mut field: FieldSerializer, with_positions: bool) -> io::Result<()> {
        let mut terms: Vec<_> = self.terms.into_iter().collect();
        terms.sort_unstable();

        // A counting sort. `next` has each term's count at first, and then its next free place.
        let mut next = vec![0_u32; terms.len()];
        for (term, _) in &self.mentions {
            next[*term as usize] += 1;
        }
        let mut start = 0;
        for (_, term) in &terms {
            start += std::mem::replace(&mut next[*term as usize], start);
        }
        let (mut sorted, mut start) = (vec![(0, 0); self.mentions.len()], 0);
        for (entry, end) in self.ends {
            for (term, position) in &self.mentions[start..end] {
                sorted[next[*term as usize] as usize] = (entry, *position);
                next[*term as usize] += 1;
            }
            start = end;
        }
        drop(self.mentions);

        let (mut start, mut gaps) = (0, Vec::new());
        for (key, term) in terms {
            let end = next[term as usize] as usize;
            let entries = sorted[start..end].chunk_by(|a, b| a.0 == b.0);
            field.new_term(&key, count(entries.clone().count()), with_positions)?;
            for mentions in entries {
                let mut last = 0;
                gaps.clear();
                gaps.extend(mentions.iter().map(|(_, at)| at - std::mem::replace(&mut last, *at)));
                field.write_doc(mentions[0].0, count(gaps.len()), &gaps);
            }
            field.close_term()?;
            start = end;
        }
        field.close()
    }
}

pub(super) fn count(number: usize) -> u32 {
    number.try_into().expect("a segment is far smaller")
}
