use std::{borrow::Cow, str::FromStr};

use derive_more::Display;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de, de::DeserializeOwned};
use serde_with::skip_serializing_none;

use crate::{
    Json, Line, LineKind, Name, NewEntry, Object, ThreadContext, TurnId, WEAVER, hash::Hash, text,
};

/// The `runtime` of the entries that `loom import --git` makes of a repository's commits.
pub const GIT_RUNTIME: &str = "loom-git";

/// The event types that Loom itself gives a meaning. The vocabulary is open.
pub mod event_type {
    /// Whether derived entries have this level and type. That is all that tells one once it is erased.
    pub fn is_derived(level: super::Level, event_type: &str) -> bool {
        level == super::Level::THREAD && event_type == THREAD
    }

    /// The types by which Loom's own parts signal to each other. They are no memories, so neither a
    /// thread nor a lens quotes them as such.
    pub const SIGNALS: [&str; 9] = [
        JOB,
        JOB_RUN,
        QUESTION,
        ANSWER,
        PROPOSAL,
        SETTLEMENT,
        TRAINING,
        REMOTE_STATUS,
        REMOTE_INPUT,
    ];

    /// The default.
    pub const NOTE: &str = "note";
    /// What a person asked.
    pub const PROMPT: &str = "prompt";
    /// What a model answered.
    pub const MODEL_RESPONSE: &str = "model_response";
    /// A tool call with its result.
    pub const TOOL_CALL: &str = "tool_call";
    /// A message between agents.
    pub const COORDINATION: &str = "coordination";
    /// A scheduled job ran.
    pub const CRON_TICK: &str = "cron_tick";
    /// A session loaded its anchor.
    pub const REANCHOR: &str = "reanchor";
    /// A turn was cut short.
    pub const INTERRUPT: &str = "interrupt";
    /// Tokens that no reply accounts for.
    pub const USAGE: &str = "usage";
    /// A stretch of work, distilled.
    pub const THREAD: &str = "thread";
    /// Where a session stands, for its successor.
    pub const WORKING_COPY: &str = "working_copy";
    /// Entries that a full queue could not deliver.
    pub const GAP: &str = "gap";
    /// An entity has strayed from its anchor.
    pub const DRIFT: &str = "drift";
    /// An entity needs its operator now.
    pub const DISTRESS: &str = "distress";
    /// A distress call or a gap has been dealt with.
    pub const RESOLVED: &str = "resolved";
    /// A lasting piece of knowledge, as the server stores it.
    pub const LESSON: &str = "lesson";
    /// A request for a lesson that was queued while the server was away.
    pub const LESSON_REQUEST: &str = "lesson_request";
    /// A fact that `loom agent` keeps, and that becomes a lesson as it is.
    pub const LEARNING: &str = "learning";
    /// A commit of a repository's history.
    pub const COMMIT: &str = "commit";
    /// A job was scheduled, or removed.
    pub const JOB: &str = "schedule.job";
    /// How a job's latest run stands.
    pub const JOB_RUN: &str = "schedule.run";
    /// A question for the entity in `context.to`.
    pub const QUESTION: &str = "peer.question";
    /// The answer to the question in `refs`, for the entity in `context.to`.
    pub const ANSWER: &str = "peer.answer";
    /// A small model's answers to one question, for some items.
    pub const PROPOSAL: &str = "decide.proposal";
    /// A reviewer's answers for the items of the proposal in `refs`.
    pub const SETTLEMENT: &str = "decide.settlement";
    /// How a candidate for that model did.
    pub const TRAINING: &str = "decide.training";
    /// Whether a session takes input from the dashboard, and what it wants approved.
    pub const REMOTE_STATUS: &str = "remote.status";
    /// A person's signed prompt or answer for a session.
    pub const REMOTE_INPUT: &str = "remote.input";
}

/// How distilled an entry is: 0 raw event, 1 thread, 2 group knowledge, 3 fleet knowledge,
/// 4 knowledge base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "u8")]
#[schemars(inline, extend("maximum" = 4))]
pub struct Level(u8);

impl Level {
    /// A raw event.
    pub const RAW: Self = Self(0);
    /// A thread, or an entity's reflection on threads.
    pub const THREAD: Self = Self(1);
    /// A group's knowledge.
    pub const GROUP: Self = Self(2);
    /// The fleet's knowledge.
    pub const FLEET: Self = Self(3);
    /// The knowledge base.
    pub const BASE: Self = Self(4);

    const INVALID: &str = "must be a whole number from 0 to 4";

    /// The level's number.
    pub fn get(self) -> u8 {
        self.0
    }
}

impl TryFrom<u8> for Level {
    type Error = &'static str;

    fn try_from(level: u8) -> Result<Self, Self::Error> {
        if level <= Self::BASE.0 { Ok(Self(level)) } else { Err(Self::INVALID) }
    }
}

impl FromStr for Level {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        text.strip_suffix(".0").unwrap_or(text).parse::<u8>().map_err(|_| Self::INVALID)?.try_into()
    }
}

/// A stored entry (schema 0.2).
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(transform = crate::user::describe_user_id)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Entry {
    /// The entry's id.
    pub turn_id: TurnId,
    /// Its place in the order of arrival, from 1, with no gaps.
    pub seq: u64,
    /// The entity that it came from.
    pub source: Name,
    /// What kind of event it is.
    pub event_type: Name,
    /// The runtime that wrote it.
    pub runtime: Name,
    /// When it happened.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub ts_utc: Timestamp,
    /// How distilled it is.
    pub level: Level,
    /// The instance that wrote it.
    pub session_id: Option<String>,
    /// The SHA-256 of that instance's anchor.
    pub identity_hash: Option<String>,
    /// The repository or workstream.
    pub project: Option<String>,
    /// The group that it belongs to.
    pub group: Option<String>,
    /// Short readable text.
    pub content: Option<String>,
    /// The full payload, as sent.
    pub raw: Option<Json>,
    /// Structured detail.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub context: Object,
    /// Who and what wrote it.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub provenance: Object,
    /// The entries that it is built on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refs: Vec<TurnId>,
    /// The entries that it corrects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub supersedes: Vec<TurnId>,
    /// Fields that the schema does not know, as sent.
    #[serde(flatten)]
    pub extra: Object,
    /// When the server stored it.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub received_utc: Timestamp,
    /// Whether it was written with its source's own token.
    pub verified: bool,
    /// Whether it is verified, and that token is an operator's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_operator: bool,
    /// Whether it is a prompt that Loom's own hook, import or agent saw a person type.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_person: bool,
    /// The hash chain up to and including this entry.
    pub hash: Hash,
    /// The entry that has since corrected it.
    pub superseded_by: Option<TurnId>,
    /// When it was retracted.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub retracted_utc: Option<Timestamp>,
    /// When something that it is built on was taken back. It may no longer hold.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub flagged_utc: Option<Timestamp>,
    /// Whether it is a thread whose entries have expired, so that only its own lines remain.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sources_expired: bool,
}

impl Entry {
    /// The searchable text: `content`, each string in `raw`, and the words of a thread that `content` leaves out.
    pub fn texts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let content = self.content.as_deref().map(Cow::from);
        let is_unsaid = |line: &Line| {
            matches!(
                line.kind,
                LineKind::Asked
                    | LineKind::Assigned
                    | LineKind::Said
                    | LineKind::Ended
                    | LineKind::Decided
            ) && self.content.as_ref().is_none_or(|content| !content.contains(&line.text))
        };
        let lines = self.thread().into_iter().flat_map(|thread| thread.lines).filter(is_unsaid);
        let raw = self.raw.iter().flat_map(Json::strings);
        content.into_iter().chain(raw).chain(lines.map(|line| line.text.into()))
    }

    /// Its source, and how far that is known, as in `cairn (verified)`. It is safe in a prompt.
    pub fn attribution(&self) -> String {
        let trust = match (self.verified, self.by_operator) {
            (true, true) => "verified, the operator's own",
            (true, false) => "verified",
            (false, _) => "unverified",
        };
        format!("{} ({trust})", text::label(&self.source))
    }

    /// The value that it had for one of the server's fields in the loom that it was exported from.
    pub fn exported_with(&self, field: &str) -> Option<Json> {
        given(&self.provenance, field)
    }

    /// Whether it is the entry with this id, or a masked copy that has taken that one's place.
    pub fn stands_for(&self, id: &TurnId) -> bool {
        const EXPORTED_GENERATIONS: usize = 32;
        let copies = std::iter::successors(Some(id.clone()), |id| Some(id.of_copy()));
        // An export leaves out what was erased, so an imported copy no longer names its original.
        let generations = match self.exported_with("hash") {
            Some(_) => EXPORTED_GENERATIONS,
            None if self.supersedes.contains(id) => self.supersedes.len(),
            None => 0,
        };
        copies.take(1 + generations).any(|id| id == self.turn_id)
    }

    /// Whether it is a working copy that only repeats the entries that it names.
    pub fn is_recap(&self) -> bool {
        self.event_type == event_type::WORKING_COPY
            && !self.refs.is_empty()
            && self.context.get("recap") == Some(true)
    }

    /// Whether it stands for a model's work that had no words, and only called tools.
    pub fn is_calls_only(&self) -> bool {
        [event_type::MODEL_RESPONSE, event_type::USAGE].contains(&self.event_type.as_str())
            && self.context.get("calls_only") == Some(true)
    }

    /// Whether it is of one of the [`event_type::SIGNALS`].
    pub fn is_signal(&self) -> bool {
        event_type::SIGNALS.contains(&self.event_type.as_str())
    }

    /// When it happened, as far as that can be believed: no later than it arrived.
    pub fn happened_utc(&self) -> Timestamp {
        let of_thread = (self.level == Level::THREAD).then(|| self.context.get("arrived_utc"));
        self.ts_utc.min(self.received_utc).min(of_thread.flatten().unwrap_or(Timestamp::MAX))
    }

    /// Whether it is the task of a run with nobody at it.
    pub fn is_from_script(&self) -> bool {
        self.context.get("sender") == Some(crate::turn::Sender::Script)
    }

    /// Whether a hook or an import made it of a runtime's record.
    pub fn is_from_runtime(&self) -> bool {
        let writer = self.provenance.get::<String>("written_by");
        matches!(writer.as_deref(), Some("loom hook" | "loom import"))
    }

    /// The git branch that the work was done on.
    pub fn branch(&self) -> Option<String> {
        self.context.get("branch")
    }

    /// The id of the clone that the work was done in.
    pub fn checkout(&self) -> Option<String> {
        self.provenance.get("checkout")
    }

    /// The files that it says were changed.
    pub fn files(&self) -> Vec<String> {
        let Some(thread) = self.thread() else {
            return self.context.get("files").unwrap_or_default();
        };
        let changed = thread.lines.into_iter().filter(|line| line.kind == LineKind::Changed);
        changed.map(|line| line.text).collect()
    }

    /// What the entry says: its `content`, or failing that the longest string in `raw`.
    /// Text that a lens wrote is left out.
    pub fn gist(&self) -> Option<Cow<'_, str>> {
        if let Some(content) = &self.content {
            return text::own_words(content).map(Cow::from);
        }
        let raw = self.raw.as_ref()?;
        let longest = raw.strings().max_by_key(|string| string.len())?;
        text::own_words(&longest).map(|words| words.to_owned().into())
    }

    /// Whether a server made the entry from those in its `refs`, as the weave makes a thread. A copy with
    /// other words is not derived.
    pub fn is_derived(&self) -> bool {
        event_type::is_derived(self.level, &self.event_type)
            && self.provenance.get::<String>("written_by").as_deref() == Some(WEAVER)
            && self.provenance.get("content_hash")
                == self.content.as_ref().map(|text| Hash::of(&[text.as_bytes()]))
    }

    /// Whether it has the form in which a server stores a lesson. Only the server's own records make it one.
    pub fn is_lesson(&self) -> bool {
        self.event_type == event_type::LESSON && self.runtime == crate::LESSON_RUNTIME
    }

    /// The discipline that the entry marks as done.
    pub fn discipline(&self) -> Option<Name> {
        self.context.get("discipline")
    }

    /// The lines and span of a thread from the weave.
    pub fn thread(&self) -> Option<ThreadContext> {
        self.is_derived().then(|| Json::of(&self.context).to())?
    }
}

/// The value that input had for a field that a server fills in.
pub(crate) fn given(provenance: &Object, field: &str) -> Option<Json> {
    provenance.get::<Object>("given")?.take(field)
}

/// What its writer gave, without what the server added.
impl From<Entry> for NewEntry {
    fn from(entry: Entry) -> Self {
        Self {
            turn_id: Some(entry.turn_id),
            source: Some(entry.source),
            event_type: Some(entry.event_type),
            runtime: Some(entry.runtime),
            ts_utc: Some(entry.ts_utc),
            level: Some(entry.level),
            session_id: entry.session_id,
            identity_hash: entry.identity_hash,
            project: entry.project,
            group: entry.group,
            content: entry.content,
            raw: entry.raw,
            context: entry.context,
            provenance: entry.provenance,
            refs: entry.refs,
            supersedes: entry.supersedes,
            extra: entry.extra,
        }
    }
}

// `#[serde(flatten)]` would pass every value through a tree that rounds numbers.
impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        fn field<T: DeserializeOwned, E: de::Error>(from: &mut Object, key: &str) -> Result<T, E> {
            let value = from.take(key);
            serde_json::from_str(value.as_ref().map_or("null", Json::text))
                .map_err(|error| E::custom(format_args!("{key}: {error}")))
        }
        let mut fields = Object::deserialize(deserializer)?;
        let from = &mut fields;
        Ok(Self {
            turn_id: field(from, "turn_id")?,
            seq: field(from, "seq")?,
            source: field(from, "source")?,
            event_type: field(from, "event_type")?,
            runtime: field(from, "runtime")?,
            ts_utc: field(from, "ts_utc")?,
            level: field(from, "level")?,
            session_id: field(from, "session_id")?,
            identity_hash: field(from, "identity_hash")?,
            project: field(from, "project")?,
            group: field(from, "group")?,
            content: field(from, "content")?,
            raw: from.take("raw"),
            context: field::<Option<_>, _>(from, "context")?.unwrap_or_default(),
            provenance: field::<Option<_>, _>(from, "provenance")?.unwrap_or_default(),
            refs: field::<Option<_>, _>(from, "refs")?.unwrap_or_default(),
            supersedes: field::<Option<_>, _>(from, "supersedes")?.unwrap_or_default(),
            received_utc: field(from, "received_utc")?,
            verified: field(from, "verified")?,
            hash: field(from, "hash")?,
            superseded_by: field(from, "superseded_by")?,
            by_operator: field::<Option<_>, _>(from, "by_operator")?.unwrap_or(false),
            by_person: field::<Option<_>, _>(from, "by_person")?.unwrap_or(false),
            retracted_utc: field(from, "retracted_utc")?,
            flagged_utc: field(from, "flagged_utc")?,
            sources_expired: field::<Option<_>, _>(from, "sources_expired")?.unwrap_or(false),
            extra: fields,
        })
    }
}
