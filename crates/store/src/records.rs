//! Makes entries: of what a writer sent, and of the server's own records, which the manual calls bookkeeping.

use jiff::Timestamp;
use loom_schemas::{Entry, Hash, Json, Level, Name, NewEntry, TurnId, event_type};
use serde::{Serialize, de::DeserializeOwned};

use crate::log::Seqs;

/// The key in a record's `context` that names the entity which it is about.
const SUBJECT: &str = "entity";

/// The `context` of one type of the server's own entries. Its field names are part of the log's format.
pub trait SystemRecord: Serialize + DeserializeOwned {
    /// The entries' `event_type`.
    const TYPE: &str;

    /// The entry's `content`, for a person who reads the log.
    fn describe(&self, subject: &Name) -> String;

    fn to_entry(&self, subject: &Name, now: Timestamp) -> Entry {
        with_context(bookkeeping(Self::TYPE, subject, self.describe(subject), now), self)
    }

    /// Whether an entry is of this type, even if it is erased.
    fn is(entry: &Entry) -> bool {
        entry.source.is_bookkeeper() && entry.event_type == Self::TYPE
    }

    fn from_entry(entry: &Entry) -> Option<Self> {
        Self::is(entry).then(|| Json::of(&entry.context).to())?
    }
}

/// The entries that a record says its subject was given. A record of any type may have these fields.
pub struct Shown {
    /// Those that a tick or a search showed.
    pub seen: Vec<u64>,
    /// Those that were read in bulk.
    pub read: Seqs,
}

impl Shown {
    pub fn of(record: &Entry) -> Self {
        let seen = record.context.get("seen").unwrap_or_default();
        Self { seen, read: record.context.get("read").unwrap_or_default() }
    }
}

/// The entity that one of the server's own entries is about.
pub fn subject_of(record: &Entry) -> Option<Name> {
    record.source.is_bookkeeper().then(|| record.context.get(SUBJECT))?
}

/// Adds the fields of `context` to a record.
pub fn with_context(mut record: Entry, context: &impl Serialize) -> Entry {
    let subject = subject_of(&record);
    record.context = Json::of(context).to().unwrap_or_default();
    record.context.set(SUBJECT, &subject);
    record
}

/// Fills in the defaults. The writer fills in `seq` and `hash`.
pub fn complete(new: NewEntry, source: Name, now: Timestamp) -> Entry {
    Entry {
        turn_id: new.turn_id.unwrap_or_else(TurnId::generate),
        seq: 0,
        source,
        event_type: new.event_type.unwrap_or_else(|| Name::known(event_type::NOTE)),
        runtime: new.runtime.unwrap_or_else(|| Name::known("raw")),
        ts_utc: new.ts_utc.unwrap_or(now),
        level: new.level.unwrap_or(Level::RAW),
        session_id: new.session_id,
        identity_hash: new.identity_hash,
        project: new.project,
        group: new.group,
        content: new.content,
        raw: new.raw,
        context: new.context,
        provenance: new.provenance,
        refs: new.refs,
        supersedes: new.supersedes,
        extra: new.extra,
        received_utc: now,
        verified: false,
        hash: Hash::default(),
        by_operator: false,
        by_person: false,
        superseded_by: None,
        retracted_utc: None,
        flagged_utc: None,
        sources_expired: false,
    }
}

/// The loom's own note about an entity.
pub fn bookkeeping(
    event_type: &'static str,
    subject: &Name,
    content: String,
    now: Timestamp,
) -> Entry {
    let mut new = NewEntry::new(Name::bookkeeper(), content);
    new.event_type = Some(Name::known(event_type));
    new.context.set(SUBJECT, subject);
    complete(new, Name::bookkeeper(), now)
}

/// `copy` as the entry that takes the place of `original`.
pub fn copy_of(original: &Entry, mut copy: NewEntry, now: Timestamp) -> Entry {
    copy.turn_id = Some(original.turn_id.of_copy());
    copy.supersedes.extend((!original.source.is_bookkeeper()).then(|| original.turn_id.clone()));
    in_place_of(original, copy, now)
}

/// `copy` under the writer and the marks of `original`.
pub fn in_place_of(original: &Entry, copy: NewEntry, now: Timestamp) -> Entry {
    Entry {
        verified: original.verified,
        by_operator: original.by_operator,
        by_person: original.by_person,
        ..complete(copy, original.source.clone(), now)
    }
}
