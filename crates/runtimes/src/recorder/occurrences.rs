//! Counts of equal things in a session.

use std::collections::BTreeMap;

use loom_schemas::{Hash, TurnId};
use serde::{Deserialize, Serialize};

/// Counts equal things, so that their ids can differ. It holds only hashes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Occurrences(BTreeMap<u64, u32>);

impl Occurrences {
    /// Counts one more of these, and says how many that makes.
    pub(crate) fn count(&mut self, parts: &[&str]) -> u32 {
        let count = self.0.entry(Self::key(parts)).or_default();
        *count += 1;
        *count
    }

    /// Counts one of these less, if there is one.
    pub(crate) fn take(&mut self, parts: &[&str]) -> bool {
        self.0.remove(&Self::key(parts)).is_some()
    }

    /// The id of the next of these.
    pub(crate) fn id(&mut self, parts: &[&str]) -> TurnId {
        Self::nth_id(parts, self.count(parts))
    }

    pub(crate) fn nth_id(parts: &[&str], nth: u32) -> TurnId {
        let first = TurnId::derive(parts);
        if nth == 1 { first } else { TurnId::derive(&[&first, &nth.to_string()]) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn key(parts: &[&str]) -> u64 {
        let bytes: Vec<_> = parts.iter().flat_map(|part| [part.as_bytes(), b"\0"]).collect();
        (Hash::of(&bytes).short() >> 64) as u64
    }
}
