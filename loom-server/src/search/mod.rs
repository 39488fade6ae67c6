//! Search: which entries best answer a text?
//!
//! `query` and `dates` read the text, `rank` scores entries by their words and their place in a
//! session, and `snippet` shows the match. If there are models, `semantic` runs them: `nearness` adds each
//! entry's meaning, and `rerank` takes a second look at the best.

mod dates;
mod hits;
mod nearness;
mod passages;
mod query;
mod rank;
mod rerank;
mod semantic;
mod snippet;
mod spelling;

use loom_schemas::Explanation;
use loom_store::{Position, Postings, Selection, Sort, Store, StoreError, View};

pub(crate) use self::{hits::Searcher, query::Query, semantic::Semantic};

/// How many of the newest entries are searched for text that has no words.
const LITERAL_ENTRIES: usize = 10_000;
/// How many more are sought, to take the places of threads that are left out.
const SPARE_HITS: usize = 25;

/// An entry that a search found.
#[derive(Clone, Debug, Default)]
pub(crate) struct Found {
    pub(crate) seq: u64,
    pub(crate) score: f32,
    /// Shared by entries that say the same.
    gist: u64,
    /// How many others do. Only [`Search::hits`] counts them.
    pub(crate) repeats: u64,
    /// Its passage that is nearest in meaning, if any is near.
    pub(crate) passage: Option<usize>,
    pub(crate) why: Explanation,
}

impl Found {
    /// Its score, less what an exact match adds.
    pub(crate) fn fit(&self) -> f32 {
        self.score - rank::EXACT * self.why.exact
    }
}

/// What one search runs against.
pub(crate) struct Search<'a> {
    pub(crate) store: &'a Store,
    pub(crate) view: &'a View<'a>,
    pub(crate) semantic: Option<&'a Semantic>,
    pub(crate) selection: &'a Selection,
}

impl Search<'_> {
    /// The best first.
    pub(crate) fn run(&self, query: &Query, limit: usize) -> Result<Vec<Found>, StoreError> {
        if let Some(literal) = query.literal() {
            return self.literally(literal, limit);
        }
        let meaning = self.semantic.and_then(|semantic| semantic.encode(&query.meaning));
        let rank = |postings: &Postings| rank::rank(self, postings, query, meaning.as_ref(), limit);
        let mut found = self.view.with_postings(self.selection, rank)?;
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        found.truncate(limit);
        Ok(found)
    }

    /// As [`Self::run`], less any thread or recap that matches only through entries that are hits themselves.
    pub(crate) fn hits(&self, query: &Query, limit: usize) -> Result<Vec<Found>, StoreError> {
        let mut found = self.run(query, rerank::RERANKED.max(limit + limit.min(SPARE_HITS)))?;
        self.rerank(query, &mut found)?;
        let mut hits = Vec::new();
        for hit in &found {
            if hits.len() == limit {
                break;
            }
            let entry = self.store.shared_entry(hit.seq)?;
            if entry.is_derived() || entry.is_recap() {
                let sources = self.store.places(&entry.refs)?;
                let sources: Vec<_> = found
                    .iter()
                    .take(limit + 1)
                    .filter(|other| sources.contains(other.seq))
                    .collect();
                let is_told = |word| sources.iter().any(|source| source.why.words.contains(word));
                if !sources.is_empty() && hit.why.words.iter().all(is_told) {
                    continue;
                }
            }
            hits.push(hit.clone());
        }
        if self.selection.has_history() || query.literal().is_some() {
            return Ok(hits);
        }
        self.view.with_postings(self.selection, |postings| {
            for hit in &mut hits {
                hit.repeats = postings.with_gist(hit.gist)?.saturating_sub(1) as u64;
            }
            Ok(hits)
        })
    }

    fn literally(&self, literal: &str, limit: usize) -> Result<Vec<Found>, StoreError> {
        let newest =
            self.view.positions(self.selection, Sort::NewestFirst, LITERAL_ENTRIES, |_| true)?;
        let mut found = Vec::new();
        for Position { seq, .. } in newest {
            if found.len() == limit {
                break;
            }
            if self.store.entry(seq)?.texts().any(|text| text.contains(literal)) {
                let mut why = Explanation::default();
                why.exact = 1.0;
                found.push(Found { seq, score: 1.0, why, ..Found::default() });
            }
        }
        Ok(found)
    }
}
