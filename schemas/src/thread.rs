//! The `context` of a thread from the weave.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Name, Spend, TurnId};

/// The `provenance.written_by` of threads from the weave.
pub const WEAVER: &str = "loom-weave";

/// The `context` of a thread from the weave.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ThreadContext {
    /// When the first entry happened. The thread's `ts_utc` is that of the last.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started_utc: Timestamp,
    /// All that the thread quotes, in time order.
    pub lines: Vec<Line>,
    /// The branch that the work ended on.
    pub branch: Option<String>,
    /// What its entries spent, by model.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spent: Vec<Spend>,
    /// When its entries had all arrived, if they are dated later than that.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub arrived_utc: Option<Timestamp>,
}

/// The part that a line plays in its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LineKind {
    /// What was asked.
    Asked,
    /// A task that another agent or the runtime set, such as a plan to carry out.
    Assigned,
    /// A step that was taken.
    Did,
    /// A file that was changed.
    Changed,
    /// A call that failed.
    Failed,
    /// What the failed call on the line before reported.
    Error,
    /// The step after which a failed call passed.
    Fixed,
    /// A call that passed after it had failed.
    Passed,
    /// A commit or a pull request, as git or the forge confirmed it.
    Published,
    /// A cause that the model found, or a choice that it made.
    Decided,
    /// Something that the model said along the way.
    Said,
    /// The model's last word.
    Ended,
    /// Any other event.
    #[serde(other)]
    Event,
}

/// A quotation from one entry.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    /// The part that it plays.
    pub kind: LineKind,
    /// A verbatim part of a string in the entry.
    pub text: String,
    /// The entry.
    pub turn_id: TurnId,
    /// The entry's type.
    pub event_type: Name,
    /// Whether the entry's text goes on past the quotation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
    /// How many entries said the same, if more than one.
    pub count: Option<u32>,
    /// Whether those entries differ in their times, counters or ids.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub varies: bool,
    /// The entry's `drift_delta` as JSON, if it is not a string, which is quoted in a line.
    pub delta: Option<String>,
}
