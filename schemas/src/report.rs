//! What agents did in some period, and what it cost.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cost, Lesson, Name, TurnId, Usage};

/// The work of a period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// When the period began.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since_utc: Timestamp,
    /// When it ended.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until_utc: Timestamp,
    /// The zone in which days are counted.
    pub time_zone: String,
    /// All of the work.
    pub total: Totals,
    /// By project, with `-` for none.
    pub projects: Vec<Subtotal>,
    /// By entity.
    pub agents: Vec<Subtotal>,
    /// By model, with `-` for what names none.
    pub models: Vec<Subtotal>,
    /// By day.
    pub days: Vec<Subtotal>,
    /// What was asked and how it ended: the last 1,000 at most, the oldest first.
    pub tasks: Vec<TaskSummary>,
    /// The models that have tokens and no price.
    pub unpriced_models: Vec<String>,
    /// The rules and pitfalls of these projects that have ever been told, those that work worst first.
    #[serde(default)]
    pub lessons: Vec<Lesson>,
}

/// The totals of one project, agent, model or day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subtotal {
    /// Which one.
    pub name: String,
    /// Its figures.
    #[serde(flatten)]
    pub totals: Totals,
}

/// Counts of some work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// Sessions that were active.
    pub sessions: u64,
    /// Those of them that recorded no tokens, and so are in no cost.
    pub sessions_without_tokens: u64,
    /// Things that were asked for. A prompt that only urges the work on is none.
    pub tasks: u64,
    /// Tool calls.
    pub calls: u64,
    /// Calls and requests that failed.
    pub failures: u64,
    /// Commits that git confirmed.
    pub commits: u64,
    /// Tokens.
    pub tokens: Usage,
    /// The share of the prompts' tokens that were read from a cache. Null if there were none.
    pub cache_hit_rate: Option<f64>,
    /// What the tokens cost.
    pub cost: Cost,
}

/// One thing that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskSummary {
    /// The entry that asked for it.
    pub turn_id: TurnId,
    /// When the work began.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started_utc: Timestamp,
    /// The project, or `-`.
    pub project: String,
    /// The branch, if it is known.
    pub branch: Option<String>,
    /// The entity.
    pub agent: Name,
    /// The session.
    pub session_id: Option<String>,
    /// The start of the prompt.
    pub asked: String,
    /// The start of the last reply. Null if the work stopped without one.
    pub ended: Option<String>,
    /// Its commits, each as its hash and its subject.
    pub commits: Vec<String>,
    /// How many of its calls failed.
    pub failures: u64,
}
