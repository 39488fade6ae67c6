//! The entries that change how earlier entries stand.
//!
//! A ruling holds numbers and no text, so it is never erased. That lets the views be rebuilt, and
//! lets every missing body be accounted for. The reason for it goes in an entry of its own.

use std::collections::BTreeMap;

use loom_schemas::{Entry, Json};
use roaring::RoaringTreemap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Masks, Tombstones};

/// The `context` of a bookkeeping entry of type `ruling`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ruling {
    /// Hidden, and no longer superseding anything.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub(crate) retracted: Seqs,
    /// Those of `retracted` that were only built on what was asked for.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub(crate) cascaded: Seqs,
    /// Built on something that was taken back.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub(crate) flagged: Seqs,
    /// No longer retracted or flagged.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub(crate) restored: Seqs,
    /// Threads that are no longer current.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub(crate) withdrawn: Seqs,
    /// Threads that outlive their entries.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub(crate) sealed: Seqs,
    /// Erased on request.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub(crate) redacted: Seqs,
    /// Erased for their age.
    #[serde(skip_serializing_if = "Seqs::is_empty")]
    pub(crate) expired: Seqs,
    /// What is to stay gone if it comes again.
    #[serde(skip_serializing_if = "Tombstones::is_empty")]
    pub(crate) tombstones: Tombstones,
    /// What may come again, now that its retraction is undone.
    #[serde(skip_serializing_if = "Tombstones::is_empty")]
    pub(crate) lifted: Tombstones,
    /// For those of `redacted` that have a masked copy, by `seq`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) masks: BTreeMap<u64, Masks>,
    pub(crate) by_operator: bool,
}

impl Ruling {
    pub(crate) const TYPE: &str = "ruling";

    pub(crate) fn of(entry: &Entry) -> Option<Self> {
        (entry.source.is_bookkeeper() && entry.event_type == Self::TYPE)
            .then(|| Json::of(&entry.context).to())?
    }

    /// Whether it is more than an expiry.
    pub(crate) fn takes_back(&self) -> bool {
        [&self.retracted, &self.restored, &self.redacted].iter().any(|seqs| !seqs.is_empty())
            || !(self.tombstones.is_empty() && self.lifted.is_empty())
    }

    pub(crate) fn erased(&self) -> RoaringTreemap {
        &*self.redacted | &*self.expired
    }
}

/// A set of `seq`s, written as a list of inclusive ranges.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Seqs(pub(crate) RoaringTreemap);

impl Seqs {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl std::ops::Deref for Seqs {
    type Target = RoaringTreemap;

    fn deref(&self) -> &RoaringTreemap {
        &self.0
    }
}

impl std::ops::DerefMut for Seqs {
    fn deref_mut(&mut self) -> &mut RoaringTreemap {
        &mut self.0
    }
}

impl Serialize for Seqs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut ranges: Vec<[u64; 2]> = Vec::new();
        for seq in &self.0 {
            match ranges.last_mut() {
                Some([_, last]) if *last + 1 == seq => *last = seq,
                _ => ranges.push([seq, seq]),
            }
        }
        ranges.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Seqs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut seqs = RoaringTreemap::new();
        for [first, last] in Vec::<[u64; 2]>::deserialize(deserializer)? {
            seqs.insert_range(first..=last);
        }
        Ok(Self(seqs))
    }
}
