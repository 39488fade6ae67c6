use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Rejection, TurnId};

/// What became of one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Synced to disk, and visible to every read that starts from now on.
    Stored,
    /// The same entry was already durable.
    Duplicate,
    /// The id is stored with something else. The first write stands.
    Conflict,
    /// Refused; `error` says why.
    Rejected,
}

impl Outcome {
    /// Whether the loom now holds the entry.
    pub fn is_safe(self) -> bool {
        matches!(self, Self::Stored | Self::Duplicate)
    }
}

/// The result for one entry of a write.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WriteResult {
    /// The entry's id, unless it was rejected without one.
    pub turn_id: Option<TurnId>,
    /// The place of the stored entry with this id.
    pub seq: Option<u64>,
    /// What became of the entry.
    pub status: Outcome,
    /// For a conflict or a rejection: the line, the field and the fix.
    pub error: Option<String>,
    /// How many credentials were masked in the entry, if any.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub masked: u64,
    /// Something that was mended in order to store it.
    pub warning: Option<String>,
    /// Whether the id was stored already, from a poorer reading of a runtime's record. `seq` is then the correction's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub corrected: bool,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
pub(crate) fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl WriteResult {
    /// A result with nothing to remark on.
    pub fn new(turn_id: Option<TurnId>, seq: Option<u64>, status: Outcome) -> Self {
        Self { turn_id, seq, status, error: None, masked: 0, warning: None, corrected: false }
    }

    /// The error without its line, for a caller whose lines are not the request's.
    pub fn reason(&self) -> Option<&str> {
        let error = self.error.as_deref()?;
        let placed = error.strip_prefix("line ").and_then(|rest| rest.split_once(": "));
        Some(placed.map_or(error, |(_, reason)| reason))
    }
}

impl From<Rejection> for WriteResult {
    fn from(rejection: Rejection) -> Self {
        let error = Some(rejection.to_string());
        Self { error, ..Self::new(rejection.turn_id, None, Outcome::Rejected) }
    }
}

/// The reply to a write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    /// How many entries are newly stored.
    pub stored: u64,
    /// How many were stored already.
    pub duplicate: u64,
    /// How many have an id that is stored with something else.
    pub conflict: u64,
    /// How many were refused.
    pub rejected: u64,
    /// How many credentials were masked, if any.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub masked: u64,
    /// A result for each entry, in the order of the input.
    pub results: Vec<WriteResult>,
}

impl FromIterator<WriteResult> for Receipt {
    fn from_iter<I: IntoIterator<Item = WriteResult>>(results: I) -> Self {
        let mut receipt = Self::default();
        for result in results {
            *match result.status {
                Outcome::Stored => &mut receipt.stored,
                Outcome::Duplicate => &mut receipt.duplicate,
                Outcome::Conflict => &mut receipt.conflict,
                Outcome::Rejected => &mut receipt.rejected,
            } += 1;
            receipt.masked += result.masked;
            receipt.results.push(result);
        }
        receipt
    }
}
