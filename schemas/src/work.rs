//! The sessions and the files that work was done in.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Name;

/// A list of sessions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sessions {
    /// In the order asked for.
    pub sessions: Vec<SessionSummary>,
    /// Whether there are others, beyond the limit.
    pub has_more: bool,
}

/// One session of one entity, as far as the caller may read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SessionSummary {
    /// Its id.
    pub session_id: String,
    /// The entity.
    pub source: Name,
    /// The project of the entry by which it is listed.
    pub project: Option<String>,
    /// The time of its first entry.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started_utc: Timestamp,
    /// The time of its last.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_utc: Timestamp,
    /// How many entries it has, the weave's threads aside.
    pub entries: u64,
    /// The start of its first prompt that names a subject, or else of its first entry.
    pub title: String,
}

/// The files that were changed most.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFiles {
    /// At most 100, the most changed first.
    pub files: Vec<ChangedFile>,
    /// How many tasks were counted: the last 500 at most.
    pub tasks: u64,
}

/// One file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    /// From the top of its repository.
    pub path: String,
    /// How many of the tasks changed it.
    pub tasks: u64,
    /// When the last of those ended.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_utc: Timestamp,
}
