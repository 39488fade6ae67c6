//! The entries that change how earlier entries stand.
//!
//! A visibility change holds numbers and no text, so it is never erased. That lets the views be rebuilt, and
//! lets every missing body be accounted for. The reason for it goes in an entry of its own.

use std::collections::BTreeMap;

use derive_more::{Deref, DerefMut};
use loom_schemas::Name;
use roaring::RoaringTreemap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{masks::Masks, tombstones::Tombstones};
use crate::records::SystemRecord;

/// Far past the end of any log. A range up to the largest number would take all the memory that there is.
const LAST_SEQ: u64 = 1 << 36;

/// The `context` of a bookkeeping entry of type `change`.
#[serde_with::apply(Seqs => #[serde(skip_serializing_if = "RoaringTreemap::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VisibilityChange {
    /// Hidden, and no longer superseding anything.
    pub retracted: Seqs,
    /// Those of `retracted` that were only built on what was asked for.
    pub cascaded: Seqs,
    /// Built on something that was taken back.
    pub flagged: Seqs,
    /// No longer retracted or flagged.
    pub restored: Seqs,
    /// Threads that are no longer current.
    pub withdrawn: Seqs,
    /// Threads that outlive their entries.
    pub sealed: Seqs,
    /// Erased on request.
    pub redacted: Seqs,
    /// Erased for their age.
    pub expired: Seqs,
    /// What is to stay gone if it comes again.
    #[serde(skip_serializing_if = "Tombstones::is_empty")]
    pub tombstones: Tombstones,
    /// What may come again, now that its retraction is undone.
    #[serde(skip_serializing_if = "Tombstones::is_empty")]
    pub lifted: Tombstones,
    /// For those of `redacted` that have a masked copy, by `seq`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub masks: BTreeMap<u64, Masks>,
    pub by_operator: bool,
}

impl SystemRecord for VisibilityChange {
    const TYPE: &str = "ruling";

    fn describe(&self, _: &Name) -> String {
        "earlier entries stand otherwise from here on".into()
    }
}

impl VisibilityChange {
    /// Whether it is more than an expiry.
    pub fn takes_back(&self) -> bool {
        [&self.retracted, &self.restored, &self.redacted].iter().any(|seqs| !seqs.is_empty())
            || !(self.tombstones.is_empty() && self.lifted.is_empty())
    }

    pub fn erased(&self) -> RoaringTreemap {
        &*self.redacted | &*self.expired
    }
}

/// A set of `seq`s, written as a list of inclusive ranges.
#[derive(Clone, Debug, Default, PartialEq, Deref, DerefMut)]
pub struct Seqs(pub RoaringTreemap);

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
            if last > LAST_SEQ {
                return Err(de::Error::custom("a seq is past the end of any log"));
            }
            seqs.insert_range(first..=last);
        }
        Ok(Self(seqs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_that_no_log_could_hold_is_refused() {
        let read = |last: u64| serde_json::from_str::<Seqs>(&format!("[[1,{last}]]"));
        assert_eq!(read(5).unwrap().len(), 5);
        assert!(read(u64::MAX).is_err());
    }
}
