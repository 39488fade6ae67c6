//! The entries of each segment that have a value in a field, or a phrase. Most reads ask for the same few.

use std::{io, sync::Arc};

use quick_cache::{Weighter, sync::Cache};
use tantivy::index::SegmentId;

use super::{fields::Field, id_set::IdSet};

const BYTES: u64 = 24 << 20;
const USUAL_SET_BYTES: u64 = 1000;
/// What a set takes beside its members.
const OVERHEAD_BYTES: usize = 200;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum SetKey {
    Is(Field, String),
    Like(Field, String),
    Mentions(String),
}

type Key = (SegmentId, SetKey);

#[derive(Clone)]
struct Size;

impl Weighter<Key, IdSet> for Size {
    fn weight(&self, (_, key): &Key, set: &IdSet) -> u64 {
        let (SetKey::Is(_, text) | SetKey::Like(_, text) | SetKey::Mentions(text)) = key;
        (OVERHEAD_BYTES + text.len() + set.bytes()) as u64
    }
}

/// The sets of all segments, within one budget.
#[derive(Clone)]
pub(super) struct Sets(Arc<Cache<Key, IdSet, Size>>);

impl Default for Sets {
    fn default() -> Self {
        Self(Arc::new(Cache::with_weighter((BYTES / USUAL_SET_BYTES) as usize, BYTES, Size)))
    }
}

impl Sets {
    pub(super) fn of(&self, segment: SegmentId) -> SetCache {
        SetCache { all: self.clone(), segment }
    }
}

/// One segment's share.
pub(super) struct SetCache {
    all: Sets,
    segment: SegmentId,
}

impl SetCache {
    pub(super) fn get_or_find(
        &self,
        key: SetKey,
        find: impl FnOnce() -> io::Result<IdSet>,
    ) -> io::Result<IdSet> {
        self.all.0.get_or_insert_with(&(self.segment, key), find)
    }
}
