//! A second look at the best hits for a question, by a model that reads the two together.

use loom_store::StoreError;

use super::{Found, Search, query::Query, snippet::excerpt};

/// The model takes some 25 ms of a core for each.
pub(super) const RERANKED: usize = 40;
const EXCERPT_BYTES: usize = 400;
/// The model's favourite gains this much, and one that it scores lower by the range gains nothing.
const WEIGHT: f32 = 3.0;
const RANGE: f32 = 12.0;

impl Search<'_> {
    /// `found` is in order, and stays so. Keywords and exact matches need no second look.
    pub(super) fn rerank(&self, query: &Query, found: &mut [Found]) -> Result<(), StoreError> {
        let is_exact = found.first().is_some_and(|best| best.why.exact > 0.0);
        let Some(semantic) =
            self.semantic.filter(|_| query.is_sentence && !is_exact && found.len() > 1)
        else {
            return Ok(());
        };
        let count = found.len().min(RERANKED);
        let passages = found[..count].iter().map(|hit| {
            let entry = self.store.shared_entry(hit.seq)?;
            Ok(format!("{}: {}", entry.source, excerpt(query, &entry, hit, EXCERPT_BYTES)))
        });
        let passages = passages.collect::<Result<_, StoreError>>()?;
        let scores = semantic.rerank(query.text(), passages).unwrap_or_default();
        let best = scores.iter().copied().fold(f32::MIN, f32::max);
        for (hit, score) in found.iter_mut().zip(scores) {
            let why = &mut hit.why;
            why.reranked = WEIGHT * (1.0 - (best - score) / RANGE).max(0.0);
            hit.score += why.reranked * why.kind * why.source * why.date * why.recency;
        }
        found.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(())
    }
}
