//! A session's sign of life, and what it is told in return.

use derive_setters::Setters;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Alert, Completeness, Discipline, Json, Notice};

/// What a session says of itself. A field that is left out keeps its last value.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Heartbeat {
    /// The session.
    pub session_id: Option<String>,
    /// The hash of the anchor that it holds.
    pub identity_hash: Option<String>,
    /// What it is doing. An empty text says that it is idle.
    pub task: Option<String>,
    /// The share of its context window that is full, from 0 to 1.
    pub context_used: Option<f64>,
    /// How the offline queue on its machine stands.
    pub queue: Option<QueueReport>,
    /// Its machine's vitals, as any JSON. `host` in it tells one machine's queue from another's.
    pub health: Option<Json>,
    /// The model that it uses, and how that is doing, as any JSON.
    pub route: Option<Json>,
    /// Whether this is the session's last word.
    pub ended: Option<bool>,
}

/// How an offline queue stands.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct QueueReport {
    /// Entries that wait to be sent.
    pub queued: u64,
    /// Lines that were refused.
    pub set_aside: u64,
    /// Entries given up past the cap, of which no `gap` has yet told.
    pub undelivered: u64,
    /// Since when sending has failed.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub failing_since: Option<Timestamp>,
    /// Why it last failed.
    pub error: Option<String>,
}

/// Whether a session holds the anchor that it should.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IdentityCheck {
    /// Its hash is that of the session's anchor.
    Ok,
    /// It is another.
    Mismatch,
    /// No hash was given, or there is no anchor to compare it with.
    #[default]
    Unknown,
}

/// What a heartbeat is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeartbeatReply {
    /// How its `identity_hash` compares.
    pub identity: IdentityCheck,
    /// Every discipline of the entity.
    pub disciplines: Vec<Discipline>,
    /// The entity's alerts, but for those of its other sessions.
    pub alerts: Vec<Alert>,
    /// Notices that no heartbeat of the entity has been given yet.
    pub notices: Vec<Notice>,
    /// How much of what the entity wrote the loom has.
    pub completeness: Completeness,
}
