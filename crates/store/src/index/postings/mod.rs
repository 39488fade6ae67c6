//! What the search index knows of words: which entries have them, and where.

mod best;
mod session_days;

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
    sync::Arc,
};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use tantivy::{DocAddress, DocId, Term, postings::TermInfo, tokenizer::Token};

pub use self::session_days::SessionDays;
use super::{
    fields::{self, Kind, TEXT_FIELD},
    id_set::IdSet,
    inverter::count,
    predicate::Predicate,
    segment::{Segment, Words},
    snapshot::{IndexSnapshot, Position},
};
use crate::derived_files::Result;

/// One word, or several in a row, each with its distance from the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Phrase(Vec<(usize, String)>);

impl Phrase {
    pub fn of(words: &[Token]) -> Self {
        Self(words.iter().map(|it| (it.position - words[0].position, it.text.clone())).collect())
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, word)| word.as_str())
    }

    /// Each word, with its distance from the first.
    pub(super) fn terms(&self) -> impl Iterator<Item = (u32, Term)> {
        self.0
            .iter()
            .map(|(offset, word)| (count(*offset), Term::from_field_text(TEXT_FIELD, word)))
    }
}

/// An entry, as the index has it.
#[derive(Clone, Copy, Debug)]
pub struct Document {
    address: DocAddress,
    pub position: Position,
    /// Shared by the entries of one session on one day, and 0 if there is no session.
    pub session_day: u64,
    /// Shared by entries that repeat each other.
    pub gist: u64,
    pub kind: Kind,
}

/// Where an entry is, in the index and in time.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    address: DocAddress,
    pub position: Position,
}

/// A word's list in each segment that has one.
type Lists = Rc<[Option<TermInfo>]>;

/// The entries that one search may see. Nothing here returns any other.
pub struct Postings<'a> {
    segments: &'a [Arc<Segment>],
    predicate: &'a Predicate,
    is_shown: &'a dyn Fn(u64) -> bool,
    /// For each segment that has been needed, the entries that pass `predicate`.
    passing: Vec<OnceCell<IdSet>>,
    /// A search asks about each of its words many times.
    lists: RefCell<HashMap<Term, Lists>>,
}

impl<'a> Postings<'a> {
    pub(crate) fn of(
        index: &'a IndexSnapshot,
        predicate: &'a Predicate,
        is_shown: &'a dyn Fn(u64) -> bool,
    ) -> Self {
        let passing = vec![OnceCell::new(); index.segments.len()];
        Self { segments: &index.segments, predicate, is_shown, passing, lists: RefCell::default() }
    }

    /// A test of whether the search may see an entry, that is quick enough for millions.
    #[expect(clippy::cast_possible_truncation, reason = "each entry takes some memory")]
    pub fn may_see(&self) -> Result<impl Fn(u64) -> bool> {
        let last = self.segments.iter().map(|segment| segment.columns.whole().last_seq()).max();
        let mut seqs = FixedBitSet::with_capacity(last.unwrap_or(0) as usize + 1);
        for (number, segment) in (0..).zip(self.segments) {
            segment.columns.add_seqs(self.passing(number)?, &mut seqs);
        }
        Ok(move |seq| seqs.contains(seq as usize) && (self.is_shown)(seq))
    }

    pub fn with_seqs(&self, seqs: &[u64]) -> Result<Vec<Document>> {
        let mut seqs = seqs.to_vec();
        seqs.sort_unstable();
        seqs.dedup();
        self.among(|segment| Ok(segment.columns.ids_of(&seqs)))
    }

    /// How many entries have this gist.
    pub fn with_gist(&self, gist: u64) -> Result<usize> {
        let term = fields::gist_term(gist);
        let alike = self.among(|segment| {
            let mut ids = segment.terms.holders(&term)?;
            ids.retain(|id| segment.columns.gist(*id) == gist);
            Ok(ids)
        })?;
        Ok(alike.len())
    }

    pub fn document(&self, Place { address, position }: Place) -> Document {
        let (columns, id) = (&self.segment(address.segment_ord).columns, address.doc_id);
        Document {
            address,
            position,
            session_day: columns.session_day(id),
            gist: columns.gist(id),
            kind: columns.kind(id),
        }
    }

    /// Whether each of these passes a predicate.
    pub fn which(&self, documents: &[Document], predicate: &Predicate) -> Result<Vec<bool>> {
        for_each_segment(documents, |number, ids| {
            let mut passing = ids.to_vec();
            predicate.retain(self.segment(number), &mut passing, true)?;
            Ok(ids.iter().map(|id| passing.binary_search(id).is_ok()).collect())
        })
    }

    /// For each of these, the positions at which a phrase begins.
    pub fn places(&self, documents: &[Document], phrase: &Phrase) -> Result<Vec<Vec<u32>>> {
        let words = self.locate(phrase)?;
        for_each_segment(documents, |number, ids| match &words[number as usize] {
            Some(words) => Ok(self.segment(number).starts(words, ids)?),
            None => Ok(Vec::new()),
        })
    }

    /// How much a phrase tells: as much as its rarest word.
    pub fn rarity(&self, phrase: &Phrase) -> Result<f32> {
        let rarities = phrase.terms().map(|(_, word)| self.rarity_of(word));
        Ok(rarities.collect::<Result<Vec<_>>>()?.into_iter().fold(0.0, f32::max))
    }

    /// In words, of all entries.
    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    pub fn average_length(&self) -> f32 {
        let words: u64 = self.segments.iter().map(|segment| segment.words).sum();
        words.max(1) as f32 / self.entries().max(1) as f32
    }

    /// In words.
    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    pub fn length(&self, Document { address, .. }: &Document) -> f32 {
        self.segment(address.segment_ord).lengths.fieldnorm(address.doc_id) as f32
    }

    /// BM25's inverse document frequency.
    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    fn rarity_of(&self, word: Term) -> Result<f32> {
        let having: u64 = self.lists(word)?.iter().flatten().map(|it| u64::from(it.doc_freq)).sum();
        Ok(((self.entries().saturating_sub(having) as f32 + 0.5) / (having as f32 + 0.5)).ln_1p())
    }

    fn entries(&self) -> u64 {
        self.segments.iter().map(|segment| u64::from(segment.lengths.num_docs())).sum()
    }

    fn lists(&self, word: Term) -> Result<Lists> {
        if let Some(known) = self.lists.borrow().get(&word) {
            return Ok(Rc::clone(known));
        }
        let lists = self.segments.iter().map(|segment| segment.terms.find(&word));
        let lists = lists.collect::<Result<Lists, _>>()?;
        self.lists.borrow_mut().insert(word, Rc::clone(&lists));
        Ok(lists)
    }

    /// A phrase, in each segment that has all its words.
    fn locate(&self, phrase: &Phrase) -> Result<Vec<Option<Words>>> {
        let lists = phrase.terms().map(|(offset, word)| Ok((offset, self.lists(word)?)));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let words =
            |at: usize| Words::of(lists.iter().map(|(offset, it)| (*offset, it[at].clone())));
        Ok((0..self.segments.len()).map(words).collect())
    }

    /// Those that the search may see, of the entries that `find` gives for each segment.
    fn among(&self, find: impl Fn(&Segment) -> Result<Vec<DocId>>) -> Result<Vec<Document>> {
        let mut documents = Vec::new();
        for (number, segment) in (0..).zip(self.segments) {
            for id in find(segment)? {
                documents
                    .extend(self.place(DocAddress::new(number, id))?.map(|it| self.document(it)));
            }
        }
        Ok(documents)
    }

    fn segment(&self, number: u32) -> &Segment {
        &self.segments[number as usize]
    }

    fn passing(&self, number: u32) -> Result<&IdSet> {
        let known = &self.passing[number as usize];
        if let Some(passing) = known.get() {
            return Ok(passing);
        }
        let passing = self.predicate.matches(self.segment(number))?;
        Ok(known.get_or_init(|| passing))
    }

    /// `None` if the search may not see the entry.
    fn place(&self, address: DocAddress) -> Result<Option<Place>> {
        let DocAddress { segment_ord, doc_id } = address;
        let passes = self.passing(segment_ord)?.contains(doc_id);
        let position = passes.then(|| self.segment(segment_ord).columns.position(doc_id));
        Ok(position
            .filter(|it| (self.is_shown)(it.seq))
            .map(|position| Place { address, position }))
    }
}

/// An answer for each of these. `ask` is given those of one segment in order, since lists are read forwards.
fn for_each_segment<T: Clone + Default>(
    documents: &[Document],
    ask: impl Fn(u32, &[DocId]) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let mut order: Vec<(_, usize)> = documents.iter().map(|it| it.address).zip(0..).collect();
    order.sort_unstable();
    let mut answers = vec![T::default(); documents.len()];
    for run in order.chunk_by(|a, b| a.0.segment_ord == b.0.segment_ord) {
        let ids: Vec<_> = run.iter().map(|(address, _)| address.doc_id).collect();
        for ((_, at), answer) in run.iter().zip(ask(run[0].0.segment_ord, &ids)?) {
            answers[*at] = answer;
        }
    }
    Ok(answers)
}
