//! A segment in memory: one sorted list of every mention of every term.
//!
//! It costs little more to make than cutting the texts into words does, however few they are. Two can be joined,
//! and one cut short, without reading any entry again.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    io,
    ops::Range,
    sync::{Arc, LazyLock, OnceLock},
};

use loom_schemas::Entry;
use tantivy::{
    DocId, Term, directory::FileSlice, fieldnorm::FieldNormReader, postings::TermInfo, schema,
};

use super::{
    analyzer,
    columns::Columns,
    fields::{self, Field, Numbers, TEXT_FIELD},
    inverter::count,
    segment::{Segment, Terms},
    stems::Stems,
};

/// Its key is secret, so nobody can make two terms meet.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mention {
    /// The hash of the term.
    term: u64,
    id: DocId,
    position: u32,
}

#[derive(Clone, Default)]
pub(super) struct InMemory {
    /// Of each entry, with how many words it has.
    entries: Vec<(Numbers, u32)>,
    mentions: Vec<Mention>,
    /// The values that can be listed, each with the `seq` of the last entry that has it.
    values: BTreeMap<(Field, String), u64>,
}

fn hash(field: schema::Field, value: &[u8]) -> u64 {
    HASHER.hash_one((field.field_id(), value))
}

impl InMemory {
    pub(super) fn of(entries: &[Entry], stems: &mut Stems) -> Self {
        let (mut new, mut form) = (Self::default(), String::new());
        for (id, entry) in (0..).zip(entries) {
            let texts: Vec<_> = entry.texts().collect();
            let numbers = Numbers::of(entry, &texts);
            for term in fields::terms(entry, &numbers) {
                let term = hash(term.field(), term.serialized_value_bytes());
                new.mentions.push(Mention { term, id, position: 0 });
            }
            for field in Field::LISTED {
                let values = field.values(entry).map(|value| ((field, value.into()), entry.seq));
                new.values.extend(values);
            }
            let length = analyzer::number_words(&texts, |spelling, position| {
                let is_word = analyzer::form(stems, spelling, &mut form);
                let term = hash(TEXT_FIELD, form.as_bytes());
                new.mentions.extend(is_word.then_some(Mention { term, id, position }));
                is_word
            });
            new.entries.push((numbers, length));
        }
        new.mentions.sort_unstable();
        new
    }

    /// With `later`'s entries after its own.
    pub(super) fn and(&self, later: Self) -> Self {
        let before = count(self.entries.len());
        let moved = later.mentions.iter().map(|it| Mention { id: it.id + before, ..*it });
        let mut mentions: Vec<_> = self.mentions.iter().copied().chain(moved).collect();
        // This sort merges two runs in one pass.
        mentions.sort_by_key(|mention| mention.term);
        let mut values = self.values.clone();
        values.extend(later.values);
        Self { entries: [&self.entries[..], &later.entries].concat(), mentions, values }
    }

    /// With only the entries after `seq`.
    pub(super) fn after(&self, seq: u64) -> Self {
        let gone = self.entries.partition_point(|(numbers, _)| numbers.seq <= seq);
        let moved = |it: &Mention| Some(Mention { id: it.id.checked_sub(count(gone))?, ..*it });
        let mut values = self.values.clone();
        values.retain(|_, last| *last > seq);
        let mentions = self.mentions.iter().filter_map(moved).collect();
        Self { entries: self.entries[gone..].to_vec(), mentions, values }
    }

    /// `None` if it has no entry.
    pub(super) fn segment(self: &Arc<Self>) -> Option<Segment> {
        if self.entries.is_empty() {
            return None;
        }
        let lengths = self.entries.iter().map(|(_, length)| *length);
        let norms: Vec<u8> = lengths.clone().map(FieldNormReader::fieldnorm_to_id).collect();
        Some(Segment {
            terms: Arc::clone(self) as _,
            columns: Columns::of_numbers(&self.entries.iter().map(|(numbers, _)| numbers)),
            lengths: FieldNormReader::open(FileSlice::from(norms)).expect("it is in memory"),
            words: lengths.map(u64::from).sum(),
            sets: None,
            latest_work: OnceLock::new(),
        })
    }

    fn range(&self, term: &Term) -> Range<usize> {
        let term = hash(term.field(), term.serialized_value_bytes());
        let start = self.mentions.partition_point(|it| it.term < term);
        start..start + self.mentions[start..].partition_point(|it| it.term == term)
    }

    /// These mentions of one term, by entry.
    fn by_entry(&self, range: Range<usize>) -> impl Iterator<Item = &[Mention]> {
        self.mentions[range].chunk_by(|a, b| a.id == b.id)
    }

    /// Each of these entries' mentions of a word.
    fn of_each(&self, word: &TermInfo, ids: &[DocId]) -> impl Iterator<Item = &[Mention]> {
        let all = &self.mentions[word.postings_range.clone()];
        ids.iter().map(|id| {
            let rest = &all[all.partition_point(|it| it.id < *id)..];
            &rest[..rest.iter().take_while(|it| it.id == *id).count()]
        })
    }
}

impl Terms for InMemory {
    fn holders(&self, term: &Term) -> io::Result<Vec<DocId>> {
        Ok(self.by_entry(self.range(term)).map(|mentions| mentions[0].id).collect())
    }

    fn values(&self, field: Field, keep: &dyn Fn(&str) -> bool) -> io::Result<Vec<String>> {
        debug_assert!(Field::LISTED.contains(&field));
        let values = self.values.keys().filter(|(of, value)| *of == field && keep(value));
        Ok(values.map(|(_, value)| value.clone()).collect())
    }

    fn find(&self, word: &Term) -> io::Result<Option<TermInfo>> {
        let postings_range = self.range(word);
        let doc_freq = count(self.by_entry(postings_range.clone()).count());
        Ok((doc_freq > 0).then_some(TermInfo { doc_freq, postings_range, positions_range: 0..0 }))
    }

    fn scan(&self, word: &TermInfo, visit: &mut dyn FnMut(&[DocId], &[u32])) -> io::Result<()> {
        let entries = self.by_entry(word.postings_range.clone());
        let (ids, counts): (Vec<_>, Vec<_>) = entries.map(|it| (it[0].id, count(it.len()))).unzip();
        visit(&ids, &counts);
        Ok(())
    }

    fn counts(&self, word: &TermInfo, ids: &[DocId]) -> io::Result<Vec<u32>> {
        Ok(self.of_each(word, ids).map(|mentions| count(mentions.len())).collect())
    }

    fn positions(&self, word: &TermInfo, ids: &[DocId]) -> io::Result<Vec<Vec<u32>>> {
        let positions = |mentions: &[Mention]| mentions.iter().map(|it| it.position).collect();
        Ok(self.of_each(word, ids).map(positions).collect())
    }
}
