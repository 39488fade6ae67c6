//! How near in meaning a query's vector is to entries' passages.

use std::{collections::HashMap, sync::Arc};

use loom_store::{Near, Postings, Store, StoreError, Vector};
use roaring::RoaringTreemap;

/// Texts with a smaller cosine have nothing to do with each other, and it takes the larger to be
/// as good as the best match of words.
const UNRELATED: f32 = 0.15;
const RELATED: f32 = 0.4;
/// How many entries of one nearness are kept.
const EQUALS: usize = 5;

/// How near in meaning the entries of one search are.
pub(super) struct Nearness {
    /// The nearest, each scaled from 0 to 1, with its passage.
    nearest: HashMap<u64, (f32, usize)>,
    embedded: Arc<RoaringTreemap>,
}

impl Nearness {
    pub(super) fn of(
        store: &Store,
        postings: &Postings,
        query: &Vector,
        limit: usize,
    ) -> Result<Self, StoreError> {
        let embedded = store.vectors().entries();
        let mut near = store.vectors().nearest(query, postings.may_see()?)?;
        near.retain(|near| near.cosine > UNRELATED);
        // Repeats are exactly as near as each other, and must not take every place.
        let equals = near.chunk_by(|a, b| a.cosine.total_cmp(&b.cosine).is_eq());
        let near: Vec<_> = equals.flat_map(|equal| equal.iter().take(EQUALS)).take(limit).collect();
        let top = near.first().map_or(RELATED, |first| first.cosine.max(RELATED));
        let floor = near.get(limit - 1).map_or(UNRELATED, |last| last.cosine);
        let scaled = |&Near { seq, cosine, passage }| {
            (seq, ((cosine - floor) / (top - floor).max(f32::EPSILON), passage))
        };
        Ok(Self { nearest: near.into_iter().map(scaled).collect(), embedded })
    }

    pub(super) fn seqs(&self) -> impl Iterator<Item = u64> {
        self.nearest.keys().copied()
    }

    /// `None` for an entry that has no vector.
    pub(super) fn at(&self, seq: u64) -> Option<(f32, Option<usize>)> {
        let near = self.nearest.get(&seq).map(|(nearness, passage)| (*nearness, Some(*passage)));
        near.or_else(|| self.embedded.contains(seq).then_some((0.0, None)))
    }
}
