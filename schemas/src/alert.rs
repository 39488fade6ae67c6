//! Alerts, and what an operator is sent of them.

use derive_more::Display;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Name, TurnId,
    text::{one_line, shell_word},
};

const DETAIL_BYTES: usize = 500;

/// What an alert is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[derive(Serialize, Deserialize, JsonSchema)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AlertKind {
    /// The entity has called for its operator.
    Distress,
    /// A session has acted under another identity than its anchor's.
    IdentityMismatch,
    /// A drift has waited too long for a reanchor.
    DriftReview,
    /// A cumulative entity shows no sign of life.
    Silent,
    /// A full queue has given up entries.
    Undelivered,
    /// A queue has failed to send for half an hour.
    QueueFailing,
    /// A queue holds lines that were refused.
    SetAside,
    /// One of the entity's files cannot be used as it is.
    BrokenFile,
    /// A session has gone too long without loading its anchor.
    AnchorStale,
    /// A discipline is due.
    DisciplineOverdue,
    /// A scheduled job keeps failing.
    JobFailing,
    /// A scheduled job has been due for a day, and no runner has started it.
    JobOverdue,
    /// A session's context is over 70% full.
    ContextHigh,
    /// Rules have found no room in a briefing.
    RulesOverflow,
    /// Entries wait for a weave that does not run.
    WeaveBehind,
    /// The server cannot store anything.
    WritesFailing,
    /// Some entries cannot be read from the disk.
    LogDamaged,
    /// The server cannot post alerts.
    ObserverFailing,
    /// A kind from a later release.
    #[serde(other)]
    Other,
}

impl AlertKind {
    /// Whether it is about one session, or about what is done outside any, and not the whole entity.
    pub fn is_about_a_session(self) -> bool {
        matches!(self, Self::IdentityMismatch | Self::AnchorStale | Self::ContextHigh)
    }
}

/// Something that needs doing.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Alert {
    /// What it is about.
    pub kind: AlertKind,
    /// What is wrong and what to do, in the loom's own words.
    pub message: String,
    /// It stays the same for as long as its cause does, across restarts too.
    pub id: TurnId,
    /// Since when it holds, if that is known.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub since_utc: Option<Timestamp>,
    /// The session, if it is about one.
    pub session_id: Option<String>,
    /// The entry, if it is about one.
    pub turn_id: Option<TurnId>,
    /// What the entity itself said of it.
    pub detail: Option<String>,
}

impl Alert {
    /// An alert whose id follows from its entity, its kind and its `cause`.
    pub fn new(entity: &Name, kind: AlertKind, cause: &str, message: String) -> Self {
        let id = TurnId::derive(&["alert", entity, &kind.to_string(), cause]);
        Self { kind, message, id, since_utc: None, session_id: None, turn_id: None, detail: None }
    }

    /// The alert for an entry of type `distress`. A client and the server give it the same id.
    pub fn distress(entity: &Name, entry: &TurnId) -> Self {
        let message = format!(
            "{} is in distress: look into it now. When it is over, run `{}`.",
            shell_word(entity),
            resolving(entity, entry)
        );
        let alert = Self::new(entity, AlertKind::Distress, entry, message);
        Self { turn_id: Some(entry.clone()), ..alert }
    }

    /// The alert for an entry of type `gap`.
    pub fn gap(entity: &Name, entry: &TurnId, lost: u64) -> Self {
        let message = format!(
            "A full queue lost {}: import that time's transcripts if there are any, then run `{}`.",
            crate::text::count(lost, "entry"),
            resolving(entity, entry)
        );
        let alert = Self::new(entity, AlertKind::Undelivered, entry, message);
        Self { turn_id: Some(entry.clone()), ..alert }
    }

    /// Says since when the alert holds.
    pub fn since(self, time: impl Into<Option<Timestamp>>) -> Self {
        Self { since_utc: time.into(), ..self }
    }

    /// Adds the start of the entity's own words.
    pub fn quoting(self, words: Option<&str>) -> Self {
        Self { detail: words.map(|words| one_line(words, DETAIL_BYTES)), ..self }
    }
}

fn resolving(entity: &Name, entry: &TurnId) -> String {
    let (entity, entry) = (shell_word(entity), shell_word(entry));
    format!("loom append --source {entity} --type resolved --ref {entry} 'what was done'")
}

/// Whether an alert has begun or ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertState {
    /// It has begun.
    Raised,
    /// It has ended.
    Cleared,
}

/// What a webhook is sent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AlertPost {
    /// Whether the alert has begun or ended.
    pub state: AlertState,
    /// How many times it has been raised under this id, this time included.
    pub occurrence: u32,
    /// Whose it is.
    pub entity: Name,
    /// The alert.
    #[serde(flatten)]
    pub alert: Alert,
    /// All of it in a line or two, where chat services look for it.
    pub text: String,
}

impl AlertPost {
    /// Tells of an alert's first occurrence.
    pub fn new(state: AlertState, entity: Name, alert: Alert) -> Self {
        let mut post = Self { state, occurrence: 1, entity, alert, text: String::new() };
        // In Slack's markup, angle brackets make links and call everyone.
        let text = format!("{}\n{}", post.title(), post.body());
        post.text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        post
    }

    /// Whose alert it is, and of what kind.
    pub fn title(&self) -> String {
        let cleared = if self.state == AlertState::Cleared { " has cleared" } else { "" };
        format!("{}: {}{cleared}", self.entity, self.alert.kind)
    }

    /// What there is to say of it.
    pub fn body(&self) -> String {
        let quoted = self.alert.detail.as_ref().map(|detail| format!("“{detail}”\n"));
        quoted.unwrap_or_default() + &self.alert.message
    }
}
