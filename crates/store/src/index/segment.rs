//! One part of the search index, in files or in memory. Its entries are numbered from 0.

use std::{
    io,
    sync::{Arc, OnceLock},
};

use tantivy::{DocId, Term, fieldnorm::FieldNormReader, postings::TermInfo};

use super::{
    columns::Columns,
    fields::Field,
    id_set::IdSet,
    inverter::count,
    predicate::Predicate,
    set_cache::{SetCache, SetKey},
};

/// A segment's inverted index. A word is a term of the text, and every list of entries is in order.
pub(super) trait Terms: Send + Sync {
    /// The entries that have a term.
    fn holders(&self, term: &Term) -> io::Result<Vec<DocId>>;

    /// A field's values. Some may be of erased entries alone.
    fn values(&self, field: Field, keep: &dyn Fn(&str) -> bool) -> io::Result<Vec<String>>;

    /// False only if no entry is of this session day. That is in few segments, and to seek it in all takes long.
    fn may_have_session_day(&self, _session_day: u64) -> io::Result<bool> {
        Ok(true)
    }

    /// Where a word's list is, if any entry has the word.
    fn find(&self, word: &Term) -> io::Result<Option<TermInfo>>;

    /// Gives `visit` the entries that have a word, some at a time, with how often each has it.
    fn scan(&self, word: &TermInfo, visit: &mut dyn FnMut(&[DocId], &[u32])) -> io::Result<()>;

    /// How often each of these entries has a word.
    fn counts(&self, word: &TermInfo, ids: &[DocId]) -> io::Result<Vec<u32>>;

    /// Where each of these entries has a word.
    fn positions(&self, word: &TermInfo, ids: &[DocId]) -> io::Result<Vec<Vec<u32>>>;
}

pub(super) struct Segment {
    pub(super) terms: Arc<dyn Terms>,
    pub(super) columns: Columns,
    /// How many words each entry has, and all together.
    pub(super) lengths: FieldNormReader,
    pub(super) words: u64,
    /// `None` for one in memory, which will soon be gone.
    pub(super) sets: Option<SetCache>,
    pub(super) latest_work: OnceLock<i64>,
}

/// A phrase in one segment: each word's distance from the first, and its list. The rarest comes first.
pub(super) struct Words(Vec<(u32, TermInfo)>);

impl Words {
    /// `None` if some word is missing, or there are none.
    pub(super) fn of(words: impl Iterator<Item = (u32, Option<TermInfo>)>) -> Option<Self> {
        let mut words: Vec<_> =
            words.map(|(offset, list)| Some((offset, list?))).collect::<Option<_>>()?;
        words.sort_by_key(|(_, list)| list.doc_freq);
        (!words.is_empty()).then_some(Self(words))
    }

    /// No more entries than this have the phrase.
    pub(super) fn most(&self) -> usize {
        self.0[0].1.doc_freq as usize
    }
}

impl Segment {
    /// How many entries it has.
    pub(super) fn len(&self) -> usize {
        self.lengths.num_docs() as usize
    }

    /// The latest time of any entry but the server's own records. Those are dated as they are written, so after an
    /// import of old entries they would make every segment look new.
    pub(super) fn latest_work(&self) -> io::Result<i64> {
        if let Some(known) = self.latest_work.get() {
            return Ok(*known);
        }
        let records = Predicate::bookkeeping().matches(self)?;
        Ok(*self.latest_work.get_or_init(|| self.columns.latest_but(&records)))
    }

    /// The set of the entries that `find` gives, which is kept for the next time.
    pub(super) fn set(
        &self,
        key: impl FnOnce() -> SetKey,
        find: impl FnOnce() -> io::Result<Vec<DocId>>,
    ) -> io::Result<IdSet> {
        let find = || Ok(IdSet::of(find()?, self.len()));
        match &self.sets {
            Some(sets) => sets.get_or_find(key(), find),
            None => find(),
        }
    }

    /// Gives `visit` each entry that has a phrase, with how often.
    pub(super) fn scan(&self, phrase: &Words, mut visit: impl FnMut(DocId, u32)) -> io::Result<()> {
        let rarest = &phrase.0[0].1;
        if phrase.0.len() == 1 {
            return self.terms.scan(rarest, &mut |ids, counts| {
                ids.iter().zip(counts).for_each(|(id, times)| visit(*id, *times));
            });
        }
        let mut ids = Vec::new();
        self.terms.scan(rarest, &mut |more, _| ids.extend(more))?;
        for (id, starts) in self.occurrences(phrase, ids, 1)? {
            visit(id, count(starts.len()));
        }
        Ok(())
    }

    /// How often each of these entries has a phrase.
    pub(super) fn counts(&self, phrase: &Words, ids: &[DocId]) -> io::Result<Vec<u32>> {
        if let [(_, word)] = &phrase.0[..] {
            return self.terms.counts(word, ids);
        }
        Ok(self.starts(phrase, ids)?.iter().map(|it| count(it.len())).collect())
    }

    /// For each of these entries, the positions at which a phrase begins.
    pub(super) fn starts(&self, phrase: &Words, ids: &[DocId]) -> io::Result<Vec<Vec<u32>>> {
        if let [(_, word)] = &phrase.0[..] {
            return self.terms.positions(word, ids);
        }
        let mut found = self.occurrences(phrase, ids.to_vec(), 0)?.into_iter().peekable();
        Ok(ids.iter().map(|id| found.next_if(|it| it.0 == *id).unwrap_or_default().1).collect())
    }

    /// Those of `ids` that have a phrase, with where it begins. They are known to have its first `known` words.
    fn occurrences(
        &self,
        Words(words): &Words,
        mut ids: Vec<DocId>,
        known: usize,
    ) -> io::Result<Vec<(DocId, Vec<u32>)>> {
        // Positions are costly, and few entries have every word.
        for (_, word) in &words[known..] {
            if ids.is_empty() {
                break;
            }
            let mut counts = self.terms.counts(word, &ids)?.into_iter();
            ids.retain(|_| counts.next() != Some(0));
        }
        let mut found: Vec<(DocId, Vec<u32>)> = ids.iter().map(|id| (*id, Vec::new())).collect();
        for (nth, (offset, word)) in words.iter().enumerate() {
            if found.is_empty() {
                break;
            }
            let ids: Vec<_> = found.iter().map(|(id, _)| *id).collect();
            for ((_, starts), positions) in found.iter_mut().zip(self.terms.positions(word, &ids)?)
            {
                if nth == 0 {
                    starts.extend(positions.iter().filter_map(|at| at.checked_sub(*offset)));
                } else {
                    starts.retain(|start| positions.binary_search(&(start + offset)).is_ok());
                }
            }
            found.retain(|(_, starts)| !starts.is_empty());
        }
        Ok(found)
    }
}
