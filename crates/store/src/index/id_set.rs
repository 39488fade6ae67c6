//! Some of a segment's entries, as a list if they are few and else with a bit for each.
//!
//! A segment is small enough for that to beat compressed bitmaps, which change their form at every step.

use std::{ops::Range, sync::Arc};

use fixedbitset::FixedBitSet;
use tantivy::DocId;

/// It is cheap to clone.
#[derive(Clone)]
pub(super) enum IdSet {
    /// In order.
    List(Arc<[DocId]>),
    Bits(Arc<FixedBitSet>),
}

impl IdSet {
    /// These, which may come in any order and more than once, of a segment that has `all`.
    pub(super) fn of(mut ids: Vec<DocId>, all: usize) -> Self {
        if ids.len() * DocId::BITS as usize > all {
            let mut bits = FixedBitSet::with_capacity(all);
            bits.extend(ids.into_iter().map(|id| id as usize));
            return bits.into();
        }
        ids.sort_unstable();
        ids.dedup();
        Self::List(ids.into())
    }

    /// Those of a segment that are in all of `wanted` and in none of `unwanted`.
    pub(super) fn intersection(mut wanted: Vec<Self>, unwanted: &[Self], all: usize) -> Self {
        wanted.sort_by_key(|set| if let Self::List(ids) = set { ids.len() } else { usize::MAX });
        let mut bits = match &wanted[..] {
            [only] if unwanted.is_empty() => return only.clone(),
            [Self::List(fewest), others @ ..] => {
                let passes = |id: &DocId| {
                    others.iter().all(|set| set.contains(*id))
                        && !unwanted.iter().any(|set| set.contains(*id))
                };
                return Self::List(fewest.iter().copied().filter(passes).collect());
            }
            _ => FixedBitSet::with_capacity(all),
        };
        bits.insert_range(..);
        for set in &wanted {
            if let Self::Bits(other) = set {
                bits.intersect_with(other);
            }
        }
        for set in unwanted {
            match set {
                Self::List(ids) => ids.iter().for_each(|id| bits.remove(*id as usize)),
                Self::Bits(other) => bits.difference_with(other),
            }
        }
        bits.into()
    }

    pub(super) fn union(mut sets: Vec<Self>, all: usize) -> Self {
        sets.retain(|set| !set.is_empty());
        if sets.len() <= 1 {
            return sets.pop().unwrap_or_else(|| Self::List(Arc::default()));
        }
        let mut bits = FixedBitSet::with_capacity(all);
        for set in sets {
            match set {
                Self::List(ids) => bits.extend(ids.iter().map(|id| *id as usize)),
                Self::Bits(other) => bits.union_with(&other),
            }
        }
        bits.into()
    }

    #[inline]
    pub(super) fn contains(&self, id: DocId) -> bool {
        match self {
            Self::List(ids) => ids.binary_search(&id).is_ok(),
            Self::Bits(bits) => bits.contains(id as usize),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::List(ids) => ids.is_empty(),
            Self::Bits(bits) => bits.is_clear(),
        }
    }

    pub(super) fn has_fewer_than(&self, number: usize) -> bool {
        match self {
            Self::List(ids) => ids.len() < number,
            Self::Bits(bits) => {
                let mut ones = 0;
                bits.as_slice().iter().filter(|word| **word != 0).all(|word| {
                    ones += word.count_ones() as usize;
                    ones < number
                })
            }
        }
    }

    /// Those in a range, in order.
    pub(super) fn within(&self, range: Range<DocId>) -> Vec<DocId> {
        match self {
            Self::List(ids) => {
                let [start, end] =
                    [range.start, range.end].map(|id| ids.partition_point(|it| *it < id));
                ids[start..end].to_vec()
            }
            Self::Bits(bits) => {
                let (first, mut ids) = (range.start / usize::BITS, Vec::new());
                let starts = (first * usize::BITS..range.end).step_by(usize::BITS as usize);
                for (start, mut word) in
                    starts.zip(bits.as_slice()[first as usize..].iter().copied())
                {
                    while word != 0 {
                        ids.push(start + word.trailing_zeros());
                        word &= word - 1;
                    }
                }
                ids.retain(|id| range.contains(id));
                ids
            }
        }
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::List(ids) => size_of_val(&**ids),
            Self::Bits(bits) => size_of_val(bits.as_slice()),
        }
    }
}

impl From<FixedBitSet> for IdSet {
    fn from(bits: FixedBitSet) -> Self {
        Self::Bits(bits.into())
    }
}
