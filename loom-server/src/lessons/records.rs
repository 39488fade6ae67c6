//! The server's records of its lessons. They hold ids and numbers, and none of a lesson's words.

use jiff::Timestamp;
use loom_schemas::{Entry, FoundBy, Hash, LessonState, Name, TurnId, text::count};
use loom_store::SystemRecord;
use serde::{Deserialize, Serialize};

/// What a pass, a person or an agent has changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct LessonsChanged {
    pub(crate) changes: Vec<Change>,
    /// The last entry that a pass has read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) read_until: Option<u64>,
}

impl SystemRecord for LessonsChanged {
    const TYPE: &str = "lessons_changed";

    fn describe(&self, _: &Name) -> String {
        format!("{} to lessons", count(self.changes.len(), "change"))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) lesson: TurnId,
    #[serde(flatten)]
    pub(crate) what: What,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "change")]
pub(crate) enum What {
    /// The entry is a lesson, `suggested` or `active`.
    Kept {
        state: LessonState,
        found_by: FoundBy,
    },
    Confirmed {
        by_operator: bool,
    },
    Unconfirmed,
    Seen(Sighting),
    MayConflict {
        with: TurnId,
    },
}

/// One session in which a lesson came up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sighting {
    /// The entry that shows it.
    pub(crate) seq: u64,
    pub(crate) session: SessionKey,
    pub(crate) at: Timestamp,
}

/// Stands for a session's id, which may have to be erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SessionKey(u64);

impl SessionKey {
    pub(crate) fn of(session: Option<&str>) -> Self {
        Self((Hash::of(&[session.unwrap_or_default().as_bytes()]).short() >> 80) as u64)
    }
}

impl Sighting {
    pub(crate) fn of(entry: &Entry) -> Self {
        Self {
            seq: entry.seq,
            session: SessionKey::of(entry.session_id.as_deref()),
            at: entry.happened_utc(),
        }
    }

    /// A fork has its parent's entries again, at the same times.
    pub(crate) fn is_apart_from(self, other: Self) -> bool {
        self.session != other.session && self.at != other.at
    }
}

/// The lessons that a tick has told. The tick's own record expires, and the counts must not.
#[derive(Serialize, Deserialize)]
pub(crate) struct LessonsTold {
    pub(crate) lessons: Vec<u64>,
    /// In a briefing, how many rules found no room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) left_out: Option<usize>,
}

impl SystemRecord for LessonsTold {
    const TYPE: &str = "lessons_told";

    fn describe(&self, entity: &Name) -> String {
        format!("{entity} was told {}", count(self.lessons.len(), "lesson"))
    }
}
