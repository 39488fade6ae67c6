//! What the search index knows of words: which entries have them, and where.

use std::collections::{BTreeMap, HashMap};

use roaring::RoaringTreemap;
use tantivy::{
    DocAddress, DocId, DocSet, Searcher, Term,
    columnar::Column,
    postings::Postings as _,
    query::{
        Bm25StatisticsProvider, BooleanQuery, BoostQuery, ConstScoreQuery, EmptyQuery,
        EnableScoring, PhraseQuery, Query, TermQuery, TermSetQuery,
    },
    schema::{Field, IndexRecordOption},
    tokenizer::Token,
};

use super::{
    Finder, IndexError, Kind, Position, Predicate,
    fields::{self, TEXT_FIELD},
};

/// One word, or several in a row, each with its distance from the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Phrase(Vec<(usize, String)>);

impl Phrase {
    pub(crate) fn of(words: &[Token]) -> Self {
        Self(words.iter().map(|it| (it.position - words[0].position, it.text.clone())).collect())
    }

    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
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
pub(crate) struct Document {
    address: DocAddress,
    pub(crate) position: Position,
    /// The same for the entries of one session on one day, and 0 if there is no session.
    pub(crate) sitting: u64,
    /// The same for entries that repeat each other.
    pub(crate) gist: u64,
    pub(crate) kind: Kind,
}

struct Columns {
    times: Column<i64>,
    seqs: Column<u64>,
    sittings: Column<u64>,
    gists: Column<u64>,
    kinds: Column<u64>,
}

/// The entries that one search may see. Nothing here returns any other.
pub(crate) struct Postings<'a> {
    searcher: &'a Searcher,
    columns: Vec<Columns>,
    filter: Box<dyn Query>,
    is_shown: &'a dyn Fn(u64) -> bool,
}

impl<'a> Postings<'a> {
    pub(crate) fn of(
        Finder { searcher, .. }: &'a Finder,
        predicate: &Predicate,
        is_shown: &'a dyn Fn(u64) -> bool,
    ) -> Result<Self, IndexError> {
        let columns = searcher.segment_readers().iter().map(|segment| {
            let fast = segment.fast_fields();
            Ok(Columns {
                times: fast.i64(fields::TIME)?,
                seqs: fast.u64(fields::SEQ)?,
                sittings: fast.u64(fields::SITTING)?,
                gists: fast.u64(fields::GIST)?,
                kinds: fast.u64(fields::KIND)?,
            })
        });
        let columns = columns.collect::<tantivy::Result<_>>()?;
        Ok(Self { searcher, columns, filter: predicate.query(searcher)?, is_shown })
    }

    /// The `limit` best by plain BM25 that also pass `within`. With `distinct`, only the best of
    /// each set of repeats, so that a noisy job cannot take every place.
    pub(crate) fn best<'p>(
        &self,
        phrases: impl Iterator<Item = (&'p Phrase, f32)>,
        within: &Predicate,
        limit: usize,
        distinct: bool,
    ) -> Result<Vec<Document>, IndexError> {
        let weighted = |(phrase, weight): (&Phrase, _)| -> Box<dyn Query> {
            Box::new(BoostQuery::new(phrase.query(), weight))
        };
        let mut parts = vec![self.filter.box_clone()];
        if !matches!(within, Predicate::All(conditions) if conditions.is_empty()) {
            parts.push(within.query(self.searcher)?);
        }
        let unscored = |part| -> Box<dyn Query> { Box::new(ConstScoreQuery::new(part, 0.0)) };
        let mut parts: Vec<_> = parts.into_iter().map(unscored).collect();
        let words: Vec<_> = phrases.map(weighted).collect();
        parts.extend((!words.is_empty()).then(|| Box::new(BooleanQuery::union(words)) as _));
        let weight = BooleanQuery::intersection(parts)
            .weight(EnableScoring::enabled_from_searcher(self.searcher))?;

        let mut best = BTreeMap::new();
        let mut ranks = HashMap::new();
        for (segment, reader) in (0..).zip(self.searcher.segment_readers()) {
            let seqs = &self.columns[segment as usize].seqs;
            weight.for_each(reader, &mut |id, score| {
                // The bits of positive floats are ordered as the floats are. Ties go to the newer.
                let rank = (score.max(0.0).to_bits(), seqs.first(id).unwrap_or_default());
                if best.len() == limit && best.keys().next().is_some_and(|bar| rank < *bar) {
                    return;
                }
                let Some(document) = self.document(segment, id) else { return };
                if distinct {
                    match ranks.get(&document.gist) {
                        Some(repeat) if rank < *repeat => return,
                        repeat => drop(repeat.map(|repeat| best.remove(repeat))),
                    }
                    ranks.insert(document.gist, rank);
                }
                best.insert(rank, document);
                if best.len() > limit {
                    best.pop_first().map(|(_, worst)| ranks.remove(&worst.gist));
                }
            })?;
        }
        Ok(best.into_values().rev().collect())
    }

    /// Every entry.
    pub(crate) fn seqs(&self) -> Result<RoaringTreemap, IndexError> {
        let mut seqs = RoaringTreemap::new();
        self.each(&*self.filter, |segment, id| {
            seqs.extend(
                self.columns[segment as usize].seqs.first(id).filter(|it| (self.is_shown)(*it)),
            );
        })?;
        Ok(seqs)
    }

    pub(crate) fn with_seqs(&self, seqs: &[u64]) -> Result<Vec<Document>, IndexError> {
        self.having(fields::SEQ_FIELD, seqs)
    }

    pub(crate) fn in_sittings(&self, sittings: &[u64]) -> Result<Vec<Document>, IndexError> {
        self.having(fields::SITTING_FIELD, sittings)
    }

    pub(crate) fn with_gists(&self, gists: &[u64]) -> Result<Vec<Document>, IndexError> {
        self.having(fields::GIST_FIELD, gists)
    }

    /// Whether each of these passes a predicate.
    pub(crate) fn which(
        &self,
        documents: &[Document],
        predicate: &Predicate,
    ) -> Result<Vec<bool>, IndexError> {
        let scoring = EnableScoring::disabled_from_searcher(self.searcher);
        let weight = predicate.query(self.searcher)?.weight(scoring)?;
        let mut passes = vec![false; documents.len()];
        for run in in_index_order(documents).chunk_by(|a, b| a.0.segment_ord == b.0.segment_ord) {
            let mut passing =
                weight.scorer(self.searcher.segment_reader(run[0].0.segment_ord), 1.0)?;
            for (address, at) in run {
                passes[*at] = reaches(&mut passing, address.doc_id);
            }
        }
        Ok(passes)
    }

    /// For each of these, the positions at which a phrase begins.
    pub(crate) fn places(
        &self,
        documents: &[Document],
        phrase: &Phrase,
    ) -> Result<Vec<Vec<u32>>, IndexError> {
        let mut places = vec![Vec::new(); documents.len()];
        let mut positions = Vec::new();
        for run in in_index_order(documents).chunk_by(|a, b| a.0.segment_ord == b.0.segment_ord) {
            let index =
                self.searcher.segment_reader(run[0].0.segment_ord).inverted_index(TEXT_FIELD)?;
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
    pub(crate) fn rarity(&self, phrase: &Phrase) -> Result<f32, IndexError> {
        let all = self.searcher.total_num_docs()?;
        let counts = phrase.words().map(|word| self.searcher.doc_freq(&term(word)));
        let having = counts.collect::<Result<Vec<_>, _>>()?.into_iter().min().unwrap_or(all);
        Ok(((all.saturating_sub(having) as f32 + 0.5) / (having as f32 + 0.5)).ln_1p())
    }

    /// The length of each of these, as a multiple of the average.
    #[expect(clippy::cast_precision_loss, reason = "a score needs no more")]
    pub(crate) fn lengths(&self, documents: &[Document]) -> Result<Vec<f32>, IndexError> {
        let words = self.searcher.total_num_tokens(TEXT_FIELD)?.max(1);
        let average = words as f32 / self.searcher.total_num_docs()?.max(1) as f32;
        let readers = self.searcher.segment_readers().iter();
        let norms = readers.map(|it| it.get_fieldnorms_reader(TEXT_FIELD));
        let norms = norms.collect::<Result<Vec<_>, _>>()?;
        let length = |Document { address, .. }: &Document| {
            norms[address.segment_ord as usize].fieldnorm(address.doc_id) as f32 / average
        };
        Ok(documents.iter().map(length).collect())
    }

    fn having(&self, field: Field, values: &[u64]) -> Result<Vec<Document>, IndexError> {
        let any = TermSetQuery::new(values.iter().map(|it| Term::from_field_u64(field, *it)));
        let query = BooleanQuery::intersection(vec![Box::new(any), self.filter.box_clone()]);
        let mut documents = Vec::new();
        self.each(&query, |segment, id| documents.extend(self.document(segment, id)))?;
        Ok(documents)
    }

    fn each(&self, query: &dyn Query, mut visit: impl FnMut(u32, DocId)) -> Result<(), IndexError> {
        let weight = query.weight(EnableScoring::disabled_from_searcher(self.searcher))?;
        for (segment, reader) in (0..).zip(self.searcher.segment_readers()) {
            weight.for_each_no_score(reader, &mut |ids| {
                for id in ids {
                    visit(segment, *id);
                }
            })?;
        }
        Ok(())
    }

    fn document(&self, segment: u32, id: DocId) -> Option<Document> {
        let columns = &self.columns[segment as usize];
        let seq = columns.seqs.first(id).filter(|seq| (self.is_shown)(*seq))?;
        Some(Document {
            address: DocAddress::new(segment, id),
            position: Position { time: columns.times.first(id)?, seq },
            sitting: columns.sittings.first(id)?,
            gist: columns.gists.first(id)?,
            kind: *Kind::ALL.get(usize::try_from(columns.kinds.first(id)?).ok()?)?,
        })
    }
}

/// Each one's address and its place in the slice. Lists of postings can only be read forwards.
fn in_index_order(documents: &[Document]) -> Vec<(DocAddress, usize)> {
    let mut order: Vec<_> = documents.iter().map(|it| it.address).zip(0..).collect();
    order.sort_unstable();
    order
}

fn reaches(list: &mut impl DocSet, id: DocId) -> bool {
    list.doc() == id || (list.doc() < id && list.seek(id) == id)
}

fn term(word: &str) -> Term {
    Term::from_field_text(TEXT_FIELD, word)
}
