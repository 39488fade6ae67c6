//! One tick of a lens.

use derive_setters::Setters;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Alert, Hash, Json, Level, Name, TurnId, text::RECALL_OPEN};

/// Asks for one tick of an entity's lens.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LensRequest {
    /// The session. Its first tick is a briefing; without one, every tick is.
    pub session_id: Option<String>,
    /// Draw only from this project, from entries with none, and from watched projects.
    pub project: Option<String>,
    /// The end user that the session serves. Their entries are drawn on too, and no other user's.
    pub user_id: Option<String>,
    /// The clone that the session works in. What was done there under another name comes to `project`.
    pub checkout: Option<crate::Checkout>,
    /// Text to be relevant to.
    pub focus: Option<String>,
    /// What the session has just been asked. Earlier work on its subject is recalled, if there is any.
    pub prompt: Option<String>,
    /// What a call has just failed with. How that error was got round before is recalled.
    pub error: Option<String>,
    /// The command that failed, which helps to choose among the ways round its `error`.
    pub command: Option<String>,
    /// A change to shared infrastructure that is about to be made, as in `terraform apply`. The lessons that name
    /// its program are recalled, and the last work that made such a change.
    pub change: Option<String>,
    /// Up to four files that have just been opened, from the project's top folder. What was decided about them is recalled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// The session's git branch. Recalled work names its own if that is another.
    pub branch: Option<String>,
    /// Any name for a subagent of the session, which has a context of its own and so is shown things afresh.
    pub subagent: Option<String>,
    /// The digest of each line of the instruction files that the runtime has loaded. Such lessons are not briefed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loaded: Vec<u64>,
    /// The most that `text` may take, at three bytes a token, in place of the lens's own budget.
    pub budget_tokens: Option<usize>,
    /// A ceiling on `text` whatever the budget, for a runtime that caps what it is given.
    pub max_bytes: Option<usize>,
    /// Show what the tick would give, and change nothing.
    pub peek: Option<bool>,
    /// What to show, in place of all that the session has not been shown.
    pub show: Option<Show>,
    /// Leave out the anchor and the session's own working copy, for a session that keeps those itself.
    pub memory_only: Option<bool>,
    /// Whether nobody is at the session, so that its agent is not invited to keep a rule from its `prompt`.
    pub headless: Option<bool>,
    /// Whether the model lacks Loom's tools, so that `text` names none, and is empty if there is nothing to tell.
    pub without_tools: Option<bool>,
    /// Give each entry of the reply its `ranking`, and say what was `passed_over`.
    pub explain: Option<bool>,
    /// The last `tick` of this session that reached the caller, or 0. If the one before this did not,
    /// what it showed is shown again.
    pub received: Option<u64>,
}

impl LensRequest {
    /// If any of these is given, asks for nothing but what they recall.
    pub fn recalling(
        self,
        prompt: Option<String>,
        error: Option<String>,
        file: Option<String>,
    ) -> Self {
        if prompt.is_none() && error.is_none() && file.is_none() {
            return self;
        }
        Self { prompt, error, files: Vec::from_iter(file), show: Some(Show::Recall), ..self }
    }
}

/// What a tick shows. A session's first is a briefing, unless it asks for `recall`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Show {
    /// The briefing again, for a session whose context was compacted or lost.
    Briefing,
    /// Only what has arrived since the briefing, with notices and surprises.
    News,
    /// What has arrived since the briefing, and the anchor again.
    Anchor,
    /// Only what the `prompt`, the `error` or the `files` recall, with notices. If that is nothing, no tick is taken.
    Recall,
}

/// What one tick shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LensReply {
    /// The tick's number, counted for each entity from 1.
    pub tick: u64,
    /// In a briefing, the anchor. One too large for the budget is cut, and comes as a string.
    pub anchor: Option<Json>,
    /// In a briefing, the SHA-256 of the anchor's file.
    pub identity_hash: Option<Hash>,
    /// The session's working copy, or in a briefing the last session's.
    pub working_copy: Option<LensItem>,
    /// Peers' answers and questions, lessons, and then the memory that passed the filter, the most useful first.
    pub entries: Vec<LensItem>,
    /// What the request's `prompt`, `error` or `files` recalled.
    #[serde(default)]
    pub recalled: Vec<LensItem>,
    /// One line that tells a person what was recalled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recall_summary: Option<String>,
    /// With `explain`, why more was not recalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<PassedOver>,
    /// Entries from outside the filter.
    pub surprises: Vec<LensItem>,
    /// Messages from the loom itself.
    pub notices: Vec<Notice>,
    /// The entity's alerts that the session has not been told of in the last hour.
    #[serde(default)]
    pub alerts: Vec<Alert>,
    /// How many of the entries considered did not fit.
    pub left_out: usize,
    /// All of the above, ready for a prompt. Empty if a later tick has nothing new.
    pub text: String,
}

impl LensReply {
    /// What an empty briefing says.
    pub const NOTHING_YET: &str = "Nothing in the loom concerns you yet.\n";

    /// Whether it shows nothing. An empty briefing has a text all the same, which says so.
    pub fn is_empty(&self) -> bool {
        let has_sections = self
            .text
            .strip_prefix(RECALL_OPEN)
            .is_some_and(|it| !it.starts_with(Self::NOTHING_YET));
        !has_sections
            && self.anchor.is_none()
            && self.working_copy.is_none()
            && self.entries.is_empty()
            && self.surprises.is_empty()
            && self.notices.is_empty()
            && self.alerts.is_empty()
    }
}

/// Why something was not recalled.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PassedOver {
    /// The entry's short id, unless the reason holds for all.
    pub turn_id: Option<TurnId>,
    /// The reason.
    pub reason: String,
}

/// An entry that a tick shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LensItem {
    /// The entry's id.
    pub turn_id: TurnId,
    /// Its place in the log.
    pub seq: u64,
    /// The entity that it came from.
    pub source: Name,
    /// Its type.
    pub event_type: Name,
    /// Its level.
    pub level: Level,
    /// When it happened.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub ts_utc: Timestamp,
    /// Whether it was written with its source's own token.
    pub verified: bool,
    /// Why it is shown.
    pub reason: String,
    /// The part of it that is shown.
    pub content: String,
    /// The files that a lesson names, for a client that can see whether they are still there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names_files: Vec<String>,
    /// Why it ranks as it does, if that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranking: Option<Ranking>,
}

/// An entry's score in a lens is the product of these. Those that are 1 are left out.
#[serde_with::apply(f64 => #[serde(skip_serializing_if = "is_one")])]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Ranking {
    /// How near it is to the entity's own concerns: its project, then what it watches.
    pub perimeter: f64,
    /// The priority of its type.
    pub priority: f64,
    /// Less than 1 for a routine step, and for what a thread sums up.
    pub substance: f64,
    /// More for a thread, and more again for knowledge.
    pub level: f64,
    /// Less with age, and double for what has come since the last tick.
    pub recency: f64,
    /// How well it fits the focus.
    pub focus: f64,
    /// Less for each better entry from the same source.
    pub crowding: f64,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn is_one(factor: &f64) -> bool {
    factor.total_cmp(&1.0).is_eq()
}

impl Default for Ranking {
    fn default() -> Self {
        let [perimeter, priority, substance, level, recency, focus, crowding] = [1.0; _];
        Self { perimeter, priority, substance, level, recency, focus, crowding }
    }
}

impl Ranking {
    /// The product.
    pub fn score(&self) -> f64 {
        self.factors().iter().map(|(_, factor)| factor).product()
    }

    /// Each factor, after its name.
    pub fn factors(&self) -> Vec<(&'static str, f64)> {
        vec![
            ("perimeter", self.perimeter),
            ("priority", self.priority),
            ("substance", self.substance),
            ("level", self.level),
            ("recency", self.recency),
            ("focus", self.focus),
            ("crowding", self.crowding),
        ]
    }
}

/// What an entity's lens has shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastTicks {
    /// In the order asked for.
    pub ticks: Vec<PastTick>,
    /// Pass this as `cursor` for the next page. Null on the last.
    pub next_cursor: Option<String>,
}

/// What one tick showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastTick {
    /// Its number.
    pub tick: u64,
    /// When it was taken.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub ts_utc: Timestamp,
    /// Its session.
    pub session_id: Option<String>,
    /// The subagent that it was for, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subagent: Option<String>,
    /// What had just happened in the session, if the request said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cue: Option<CueKind>,
    /// Its project.
    pub project: Option<String>,
    /// All that it told, less what has been taken back since. Null for a tick of a release that did not keep that.
    #[serde(default)]
    pub text: Option<String>,
    /// The working copy, the entries, what was recalled, and the surprises.
    pub shown: Vec<PastItem>,
    /// How many entries did not fit.
    pub left_out: usize,
}

/// What a tick followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CueKind {
    /// A prompt.
    Prompt,
    /// A call that failed, or opened a file.
    Call,
}

/// An entry that a past tick showed.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastItem {
    /// The entry's id.
    pub turn_id: TurnId,
    /// Its place in the log.
    pub seq: u64,
    /// Why it was shown.
    pub reason: String,
    /// Why it ranked as it did. A working copy and a surprise are not ranked.
    pub ranking: Option<Ranking>,
    /// Its source, and how it begins; unless it has been taken back, or the caller may not read it.
    pub summary: Option<String>,
    /// Its part of the tick's text, on the same terms.
    pub text: Option<String>,
}

/// A message from the loom to an entity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    /// What it is about: `retracted`, `redacted`, `restored`, `flagged`, `cleared` or `replaced`.
    pub kind: String,
    /// The entries that it is about; at most 100 of them.
    pub turn_ids: Vec<TurnId>,
    /// The reason that was given, in the words of whoever gave it.
    pub reason: Option<String>,
    /// What happened, and what to do.
    pub message: String,
}
