//! Replies to reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Entry, Hash, Name};

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Page {
    /// The entries, in the order asked for.
    pub entries: Vec<Entry>,
    /// Pass this as `cursor` for the next page. Null on the last.
    pub next_cursor: Option<String>,
}

/// What a search found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hits {
    /// The best first.
    pub hits: Vec<Hit>,
    /// Whether meaning counted, as well as words.
    #[serde(default)]
    pub semantic: bool,
    /// On a server with semantic search, what kept that from counting in full.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// One entry that a search found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hit {
    /// How well it matches. Comparable only within one search.
    pub score: f32,
    /// The text around the match.
    pub snippet: String,
    /// How many other entries say the same, and are left out.
    #[serde(default)]
    pub repeats: u64,
    /// Whether it is a call or a request that failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// Why it ranks as it does, if that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explain: Option<Explanation>,
    /// The entry.
    pub entry: Entry,
}

/// A hit's score is (`text` + `meaning` + `reranked` + `neighbours` + `session` + `named`) × `kind` × `source`
/// × `date` × `recency` + 100 × `exact`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Explanation {
    /// The words and identifiers of the query that the entry has.
    pub words: Vec<String>,
    /// What those give.
    pub text: f32,
    /// What its meaning gives.
    pub meaning: f32,
    /// What the reranker gives it.
    pub reranked: f32,
    /// What the two entries on each side of it in its session give.
    pub neighbours: f32,
    /// What the best matches near it, and in its session, give.
    pub session: f32,
    /// What it has for being of a source or a date that the query names.
    pub named: f32,
    /// Less than 1 if it is itself a short question.
    pub kind: f32,
    /// More than 1 if the query names its source.
    pub source: f32,
    /// More than 1 if the query names its date.
    pub date: f32,
    /// Less than 1 if it is older than the newest good match.
    pub recency: f32,
    /// How much it has of the whole query, its quoted parts and its lines; half more if to the letter.
    pub exact: f32,
}

/// The end of the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Head {
    /// The last entry's `seq`, or 0 for an empty log.
    pub seq: u64,
    /// The last entry's `hash`, or zeros for an empty log.
    pub hash: Hash,
}

/// How a loom stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// The server's version. Empty from one that does not say.
    #[serde(default)]
    pub version: String,
    /// Whether its program has been replaced since it started. Null from one that cannot tell.
    #[serde(default)]
    pub needs_restart: Option<bool>,
    /// How many entries are stored, bookkeeping aside.
    pub entries: u64,
    /// The end of the log, bookkeeping included.
    pub head: Head,
    /// The `seq` at which anything was last taken back. If it changes, read again what you show.
    #[serde(default)]
    pub last_take_back: u64,
    /// Work still to do.
    pub behind: Behind,
    /// Semantic search: `off`, `on`, or why its model is not there.
    #[serde(default)]
    pub semantic: String,
    /// What has come by OpenTelemetry since this server started.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub telemetry: Vec<TelemetrySource>,
}

/// What one source has sent by OpenTelemetry. The logs of one request to a model count as one span.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TelemetrySource {
    /// The token's entity, or else the service.
    pub source: Name,
    /// Its spans and logs.
    pub received: u64,
    /// Those that gave no entry.
    pub passed_over: u64,
    /// Those that gave a prompt, a reply or a call, and not only a count of tokens.
    pub with_content: u64,
}

/// Entries that background work has yet to reach.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Behind {
    /// Entries still to weave.
    pub weave: u64,
    /// Entries still to embed. Always 0 without semantic search.
    pub embeddings: u64,
}

/// What one run of the weave did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WeaveReport {
    /// Entries that were in no thread before.
    pub entries: u64,
    /// Threads written.
    pub threads: u64,
    /// Older threads that these replace.
    pub superseded: u64,
}

/// An error, as an RFC 9457 problem document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// Always `about:blank`: the status says what kind of problem it is.
    pub r#type: String,
    /// The status's name.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// What went wrong, and what to do about it.
    pub detail: String,
}
