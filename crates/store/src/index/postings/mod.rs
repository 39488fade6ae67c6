//! What the search index knows of words: which entries have them, and where.

mod session_days;

use std::collections::{BTreeMap, HashMap};

use roaring::RoaringTreemap;
use tantivy::{
    DocAddress, DocId, DocSet, SegmentReader, TERMINATED, Term,
    postings::Postings as _,
    query::{
        AllQuery, Bm25StatisticsProvider, BooleanQuery, BoostQuery, EmptyQuery, PhraseQuery, Query,
        TermQuery, Weight,
    },
    schema::IndexRecordOption,
    tokenizer::Token,
};

pub use self::session_days::SessionDays;
use super::{
    columns::Columns,
    fields::{self, Kind, TEXT_FIELD},
    having_seq::ids_of,
    predicate::Predicate,
    snapshot::{IndexSnapshot, Position},
};
use crate::derived_files::Result;

/// A filter that passes less than one entry in this many leads a search, and the words follow it.
const NARROW: u32 = 64;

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

    pub(super) fn query(&self) -> Box<dyn Query> {
        let mut terms: Vec<_> = self.0.iter().map(|(offset, word)| (*offset, term(word))).collect();
        match terms.len() {
            0 => Box::new(EmptyQuery),
            1 => Box::new(TermQuery::new(terms.remove(0).1, IndexRecordOption::WithFreqs)),
            _ => Box::new(PhraseQuery::new_with_offset(terms)),
        }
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

/// The entries that one search may see. Nothing here returns any other.
pub struct Postings<'a> {
    index: &'a IndexSnapshot,
    filter: Box<dyn Weight>,
    is_shown: &'a dyn Fn(u64) -> bool,
}

impl<'a> Postings<'a> {
    pub(crate) fn of(
        index: &'a IndexSnapshot,
        predicate: &Predicate,
        is_shown: &'a dyn Fn(u64) -> bool,
    ) -> Result<Self> {
        Ok(Self { index, filter: index.matcher(predicate)?, is_shown })
    }

    /// The `limit` best by plain BM25 that also pass `within`. With `distinct`, only the best of
    /// each set of repeats, so that a noisy job cannot take every place.
    pub fn best<'p>(
        &self,
        phrases: impl Iterator<Item = (&'p Phrase, f32)>,
        within: &Predicate,
        limit: usize,
        distinct: bool,
    ) -> Result<Vec<Document>> {
        let weighted = |(phrase, weight): (&Phrase, _)| -> Box<dyn Query> {
            Box::new(BoostQuery::new(phrase.query(), weight))
        };
        let words: Vec<_> = phrases.map(weighted).collect();
        let words: Box<dyn Query> = if words.is_empty() {
            Box::new(AllQuery)
        } else {
            Box::new(BooleanQuery::union(words))
        };
        let words = self.index.scorer(&*words)?;
        let within = self.index.matcher(within)?;

        let mut best = Leaders { by_rank: BTreeMap::new(), ranks: HashMap::new(), limit, distinct };
        for (segment, reader) in (0..).zip(&self.index.segments) {
            let mut conditions = [self.filter.scorer(reader, 1.0)?, within.scorer(reader, 1.0)?];
            conditions.sort_by_key(DocSet::size_hint);
            let [narrow, wide] = &mut conditions;
            let bar = best.bar();
            let mut offer = |id, score| {
                if score > best.bar()
                    && let Some(place) = self.place(segment, id)
                {
                    best.offer(score, self.document(place));
                }
                best.bar()
            };
            if narrow.size_hint() > reader.max_doc() / NARROW {
                // This way the index skips whole blocks of entries that cannot pass the bar.
                let mut bar = bar;
                words.for_each_pruning(bar, reader, &mut |id, score| {
                    if reaches(narrow, id) && reaches(wide, id) {
                        bar = offer(id, score);
                    }
                    bar
                })?;
            } else if narrow.doc() != TERMINATED {
                let mut matches = words.scorer(reader, 1.0)?;
                for id in ids(narrow).filter(|id| reaches(wide, *id)) {
                    if reaches(&mut matches, id) {
                        offer(id, matches.score());
                    }
                }
            }
        }
        Ok(best.by_rank.into_values().rev().collect())
    }

    /// Every entry.
    pub fn seqs(&self) -> Result<RoaringTreemap> {
        let mut seqs = RoaringTreemap::new();
        for (reader, columns) in self.index.segments.iter().zip(&self.index.columns) {
            self.filter.for_each_no_score(reader, &mut |ids| {
                seqs.extend(
                    ids.iter().map(|id| columns.seq(*id)).filter(|seq| (self.is_shown)(*seq)),
                );
            })?;
        }
        Ok(seqs)
    }

    pub fn with_seqs(&self, seqs: &[u64]) -> Result<Vec<Document>> {
        let seqs = seqs.iter().collect();
        let places = self.among(|_, columns| Ok(ids_of(columns, &seqs)))?;
        Ok(places.into_iter().map(|place| self.document(place)).collect())
    }

    /// The gist of each entry that has one of these.
    pub fn with_gists(&self, gists: &[u64]) -> Result<Vec<u64>> {
        let terms: Vec<_> = gists.iter().map(|gist| fields::gist_term(*gist)).collect();
        let places = self.among(|reader, columns| {
            let mut ids = Vec::new();
            for (gist, term) in gists.iter().zip(&terms) {
                ids.extend(
                    holders(reader, term)?.into_iter().filter(|id| columns.gist(*id) == *gist),
                );
            }
            ids.sort_unstable();
            Ok(ids)
        })?;
        Ok(places.into_iter().map(|place| self.document(place).gist).collect())
    }

    pub fn document(&self, Place { address, position }: Place) -> Document {
        let (columns, id) = (&self.index.columns[address.segment_ord as usize], address.doc_id);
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
        let weight = self.index.matcher(predicate)?;
        let mut passes = vec![false; documents.len()];
        for run in in_index_order(documents).chunk_by(|a, b| a.0.segment_ord == b.0.segment_ord) {
            let mut passing = weight.scorer(self.segment(run[0].0.segment_ord), 1.0)?;
            for (address, at) in run {
                passes[*at] = reaches(&mut passing, address.doc_id);
            }
        }
        Ok(passes)
    }

    /// For each of these, the positions at which a phrase begins.
    pub fn places(&self, documents: &[Document], phrase: &Phrase) -> Result<Vec<Vec<u32>>> {
        let mut places = vec![Vec::new(); documents.len()];
        let mut positions = Vec::new();
        for run in in_index_order(documents).chunk_by(|a, b| a.0.segment_ord == b.0.segment_ord) {
            let index = self.segment(run[0].0.segment_ord).inverted_index(TEXT_FIELD)?;
            let read =
                |word| index.read_postings(&term(word), IndexRecordOption::WithFreqsAndPositions);
            let Some(mut lists) =
                phrase.words().map(read).collect::<Result<Option<Vec<_>>, _>>()?
            else {
                continue;
            };
            for (address, at) in run {
                if !lists.iter_mut().all(|list| reaches(list, address.doc_id)) {
                    continue;
                }
                lists[0].positions(&mut places[*at]);
                for (list, (offset, _)) in lists.iter_mut().zip(&phrase.0).skip(1) {
                    list.positions(&mut positions);
                    let offset = u32::try_from(*offset).unwrap_or(u32::MAX);
                    places[*at].retain(|start| positions.binary_search(&(start + offset)).is_ok());
                }
            }
        }
        Ok(places)
    }

    /// How much a phrase tells: as much as its rarest word.
    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    pub fn rarity(&self, phrase: &Phrase) -> Result<f32> {
        let all = self.index.total_num_docs()?;
        let counts = phrase.words().map(|word| self.index.doc_freq(&term(word)));
        let having = counts.collect::<Result<Vec<_>, _>>()?.into_iter().min().unwrap_or(all);
        Ok(((all.saturating_sub(having) as f32 + 0.5) / (having as f32 + 0.5)).ln_1p())
    }

    /// In words, of all entries.
    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    pub fn average_length(&self) -> Result<f32> {
        let words = self.index.total_num_tokens(TEXT_FIELD)?.max(1);
        Ok(words as f32 / self.index.total_num_docs()?.max(1) as f32)
    }

    /// In words, of each of these.
    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    pub fn lengths(&self, documents: &[Document]) -> Result<Vec<f32>> {
        let readers = self.index.segments.iter();
        let norms = readers.map(|segment| segment.get_fieldnorms_reader(TEXT_FIELD));
        let norms = norms.collect::<Result<Vec<_>, _>>()?;
        let length = |Document { address, .. }: &Document| {
            norms[address.segment_ord as usize].fieldnorm(address.doc_id) as f32
        };
        Ok(documents.iter().map(length).collect())
    }

    /// Those that the search may see, of the entries that `find` gives in order for each segment.
    fn among(
        &self,
        find: impl Fn(&SegmentReader, &Columns) -> Result<Vec<DocId>>,
    ) -> Result<Vec<Place>> {
        let mut places = Vec::new();
        for ((segment, reader), columns) in (0..).zip(&self.index.segments).zip(&self.index.columns)
        {
            let ids = find(reader, columns)?;
            if !ids.is_empty() {
                let mut filter = self.filter.scorer(reader, 1.0)?;
                let passing = ids.into_iter().filter(|id| reaches(&mut filter, *id));
                places.extend(passing.filter_map(|id| self.place(segment, id)));
            }
        }
        Ok(places)
    }

    fn segment(&self, number: u32) -> &SegmentReader {
        &self.index.segments[number as usize]
    }

    fn place(&self, segment: u32, id: DocId) -> Option<Place> {
        let position = self.index.columns[segment as usize].position(id);
        (self.is_shown)(position.seq)
            .then_some(Place { address: DocAddress::new(segment, id), position })
    }
}

/// The best entries so far.
struct Leaders {
    /// The bits of positive floats are ordered as the floats are. Ties go to the newer.
    by_rank: BTreeMap<(u32, u64), Document>,
    /// By gist.
    ranks: HashMap<u64, (u32, u64)>,
    limit: usize,
    distinct: bool,
}

impl Leaders {
    /// The score to beat.
    fn bar(&self) -> f32 {
        let last = self.by_rank.keys().next().filter(|_| self.by_rank.len() == self.limit);
        last.map_or(f32::MIN, |(bits, _)| f32::from_bits(*bits).next_down())
    }

    fn offer(&mut self, score: f32, document: Document) {
        let rank = (score.max(0.0).to_bits(), document.position.seq);
        if self.distinct {
            match self.ranks.get(&document.gist) {
                Some(repeat) if rank < *repeat => return,
                repeat => drop(repeat.map(|repeat| self.by_rank.remove(repeat))),
            }
            self.ranks.insert(document.gist, rank);
        }
        self.by_rank.insert(rank, document);
        if self.by_rank.len() > self.limit {
            self.by_rank.pop_first().map(|(_, worst)| self.ranks.remove(&worst.gist));
        }
    }
}

fn holders(segment: &SegmentReader, term: &Term) -> Result<Vec<DocId>> {
    let list =
        segment.inverted_index(term.field())?.read_postings(term, IndexRecordOption::Basic)?;
    Ok(list.map(|mut list| ids(&mut list).collect()).unwrap_or_default())
}

fn ids(list: &mut impl DocSet) -> impl Iterator<Item = DocId> {
    std::iter::successors(Some(list.doc()), |id| (*id != TERMINATED).then(|| list.advance()))
        .take_while(|id| *id != TERMINATED)
}

/// Each one's address and its place in the slice. Lists of postings can only be read forwards.
fn in_index_order(documents: &[Document]) -> Vec<(DocAddress, usize)> {
    let mut order: Vec<_> = documents.iter().map(|document| document.address).zip(0..).collect();
    order.sort_unstable();
    order
}

fn reaches(list: &mut impl DocSet, id: DocId) -> bool {
    list.doc() == id || (list.doc() < id && list.seek(id) == id)
}

fn term(word: &str) -> Term {
    Term::from_field_text(TEXT_FIELD, word)
}
