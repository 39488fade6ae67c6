//! The records of what an entity was given, and of takings-back.

use jiff::Timestamp;
use loom_schemas::{Entry, Json, Name, TurnId, text::count};
use loom_store::{Predicate, Seqs, Sort, SystemRecord, View, bookkeeping, with_context};
use serde::{Deserialize, Serialize};

use crate::Result;

/// What an entity has read by a list, an id, the tail or a peek.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReadRecord {
    pub(super) read: Seqs,
}

impl SystemRecord for ReadRecord {
    const TYPE: &str = "read";

    fn describe(&self, entity: &Name) -> String {
        format!("{entity} read {}", count(self.read.len(), "entry"))
    }
}

/// What a search showed an entity, without the query.
#[derive(Serialize, Deserialize)]
pub(crate) struct SearchRecord {
    turn_ids: Vec<TurnId>,
    seen: Vec<u64>,
}

impl SearchRecord {
    pub(crate) fn of<'a>(hits: impl Iterator<Item = &'a Entry>) -> Option<Self> {
        let hits = hits.filter(|hit| !hit.source.is_bookkeeper());
        let (turn_ids, seen): (_, Vec<_>) = hits.map(|hit| (hit.turn_id.clone(), hit.seq)).unzip();
        (!seen.is_empty()).then_some(Self { turn_ids, seen })
    }
}

impl SystemRecord for SearchRecord {
    const TYPE: &str = "search";

    fn describe(&self, entity: &Name) -> String {
        format!("a search showed {entity} {}", count(self.seen.len(), "entry"))
    }
}

/// A taking-back as a person reads it. Its visibility change has the whole of what was done.
#[derive(Serialize, Deserialize)]
pub(crate) struct TakeBackRecord {
    pub(crate) reason: Option<String>,
    /// The first few.
    pub(crate) turn_ids: Vec<TurnId>,
    pub(crate) count: usize,
    pub(crate) shown_to: Vec<Name>,
}

impl TakeBackRecord {
    pub(crate) const TYPES: [&str; 3] = ["retraction", "restoration", "redaction"];

    pub(crate) fn to_entry(
        &self,
        event_type: &'static str,
        subject: &Name,
        now: Timestamp,
    ) -> Entry {
        let content = format!("{event_type} of {}", count(self.count, "entry"));
        with_context(bookkeeping(event_type, subject, content, now), self)
    }

    /// The reason that was given for the visibility change at `seq`.
    pub(crate) fn reason_for(seq: u64, view: &View) -> Result<Option<String>> {
        let earlier = Predicate::records(&Self::TYPES).and(!Predicate::After(seq));
        let record = view.entries(earlier, Sort::LastArrived, 1)?.pop();
        Ok(record.and_then(|it| Json::of(&it.context).to::<Self>()?.reason))
    }
}
