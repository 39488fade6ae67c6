//! How near in meaning a query's vector is to entries' passages.

use std::collections::HashMap;

use loom_store::{IndexError, Postings, Store, StoreError, Vector};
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
    embedded: RoaringTreemap,
}

impl Nearness {
    pub(super) fn of(
        store: &Store,
        postings: &Postings,
        query: &Vector,
        limit: usize,
    ) -> Result<Self, StoreError> {
        let (mut near, mut embedded) = (Vec::new(), RoaringTreemap::new());
        let keep_nearest = |near: &mut Vec<(f32, u64, usize)>| {
            near.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
            // Repeats are exactly as near as each other, and must not take every place.
            let equals = near.chunk_by(|a, b| a.0.total_cmp(&b.0).is_eq());
            *near = equals.flat_map(|equal| equal.iter().take(EQUALS)).copied().collect();
            near.truncate(limit);
        };
        let among = postings.seqs()?;
        let compared = store.vectors().read().compare(query, &among, |seq, cosine, passage| {
            embedded.insert(seq);
            near.extend((cosine > UNRELATED).then_some((cosine, seq, passage)));
            if near.len() > 8 * limit {
                keep_nearest(&mut near);
            }
        });
        compared.map_err(IndexError::from)?;
        keep_nearest(&mut near);
        let top = near.first().map_or(RELATED, |first| first.0.max(RELATED));
        let floor = near.get(limit - 1).map_or(UNRELATED, |last| last.0);
        let scaled = |(cosine, seq, passage): (f32, _, _)| {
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
