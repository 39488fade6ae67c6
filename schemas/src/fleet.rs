//! How the fleet stands.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Alert, Class, Cost, Entry, Hash, Json, Name, QueueReport, TurnId, Usage};

/// Every entity that the caller may know of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fleet {
    /// The server's time, from which ages count.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub now_utc: Timestamp,
    /// By name.
    pub entities: Vec<EntityStatus>,
    /// Alerts about the loom itself.
    pub alerts: Vec<Alert>,
    /// Whether every entity's alerts are here. An entity's token sees only its own.
    pub complete: bool,
    /// To an operator, the folder in which the server looks for entities' files.
    pub entities_dir: Option<String>,
}

/// How one entity stands. To another entity, only what it may read is counted, and the rest is empty.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EntityStatus {
    /// Its name.
    pub name: Name,
    /// How it lives. Null to another entity.
    pub class: Option<Class>,
    /// The most urgent first.
    pub alerts: Vec<Alert>,
    /// How much of what it wrote the loom has.
    #[serde(flatten)]
    pub completeness: Completeness,
    /// What it must do regularly.
    pub disciplines: Vec<Discipline>,
    /// Its sessions that are under way, the last active first.
    pub sessions: Vec<SessionStatus>,
    /// The machines whose heartbeats have told of a queue or of vitals in the last day.
    pub hosts: Vec<HostStatus>,
    /// The time of the first drift that no reanchor has followed.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub drifting_since_utc: Option<Timestamp>,
    /// How much it has written.
    pub activity: Activity,
    /// The tokens of its current entries, to date.
    #[serde(default)]
    pub tokens: Usage,
    /// What those cost.
    #[serde(default)]
    pub cost: Cost,
}

/// How much of what an entity wrote the loom has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Completeness {
    /// Entries that it has written, the weave's threads aside.
    pub stored: u64,
    /// Entries that wait in its queues, as last reported.
    pub queued: u64,
    /// Entries that full queues have given up.
    pub undelivered: u64,
    /// Lines that its queues have set aside, as last reported.
    pub set_aside: u64,
    /// Raw entries that are in no thread yet.
    pub unwoven: u64,
    /// The time of its last entry or stored heartbeat.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_seen_utc: Option<Timestamp>,
}

/// Something that an entity must do regularly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Discipline {
    /// Its name.
    pub name: Name,
    /// How often it is due.
    pub every_seconds: i64,
    /// When it was last done, if ever.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_done_utc: Option<Timestamp>,
    /// How long ago that is.
    pub age_seconds: Option<i64>,
    /// Whether it is due.
    pub overdue: bool,
}

/// A session that is under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SessionStatus {
    /// Null for all that the entity does outside any session.
    pub session_id: Option<String>,
    /// Its last sign of life.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_seen_utc: Timestamp,
    /// When it last loaded its anchor.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub anchor_loaded_utc: Option<Timestamp>,
    /// What it is doing, by its heartbeat.
    pub task: Option<String>,
    /// The share of its context that is full.
    pub context_used: Option<f64>,
    /// Its model, and how that is doing.
    pub route: Option<Json>,
}

/// What an entity's heartbeats last said of one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HostStatus {
    /// Its name, if they gave one.
    pub host: Option<String>,
    /// When they said it.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub reported_utc: Timestamp,
    /// The entity's queue there.
    pub queue: Option<QueueReport>,
    /// Its vitals.
    pub health: Option<Json>,
}

/// Counts of entries by when they happened, the oldest first. The last of each is under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Activity {
    /// In each of 48 hours.
    pub hours: Vec<u64>,
    /// In each of 30 days, in UTC.
    pub days: Vec<u64>,
}

/// One entity, with its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EntityDetail {
    /// The server's time, from which ages count.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub now_utc: Timestamp,
    /// How it stands.
    pub status: EntityStatus,
    /// What its operator has written.
    pub files: EntityFiles,
}

/// An entity's files, each as its JSON, or as its text if it is not JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EntityFiles {
    /// Their folder, on the server's machine.
    pub dir: String,
    /// `anchor.json`.
    pub anchor: Option<Json>,
    /// The SHA-256 of that file.
    pub identity_hash: Option<Hash>,
    /// `lens.json`.
    pub lens: Option<Json>,
    /// `entity.json`.
    pub entity: Option<Json>,
    /// What is wrong with them, by file and field.
    pub problems: Vec<String>,
}

/// One page of the drift log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DriftLog {
    /// In the order asked for.
    pub drifts: Vec<Drift>,
    /// Pass this as `cursor` for the next page. Null on the last.
    pub next_cursor: Option<String>,
}

/// A drift, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// The entry of type `drift`.
    pub entry: Entry,
    /// The entity's first `reanchor` after it.
    pub reanchor: Option<TurnId>,
    /// When that was.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub reanchored_utc: Option<Timestamp>,
}
