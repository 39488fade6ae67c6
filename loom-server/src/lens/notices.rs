//! Tells an entity that something it was shown has been taken back.
//!
//! A notice is due on the entity's next tick, in whichever session, and also in each session that
//! saw the thing: it is those contexts that hold it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use loom_schemas::{Entry, Json, Name, Notice, TurnId, text::count, text::label};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::Scene;
use crate::{
    index::{Field, Predicate, Sort, roster::record::NOTICE},
    log::{Header, Seqs},
    store::{StoreError, bookkeeping},
};

const IDS_KEPT: usize = 100;
const SOURCES_NAMED: usize = 3;
const NOTICES_PER_TICK: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NoticeKind {
    Retracted,
    Redacted,
    Restored,
    /// The entity's own entries rest on something that was taken back.
    Flagged,
    /// That has been restored.
    Cleared,
}

/// The `context` of a notice's entry. It says which entries, and never what they said.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NoticeRecord {
    kind: NoticeKind,
    count: usize,
    turn_ids: Vec<TurnId>,
    /// The threads in which the entity saw them.
    threads: Vec<TurnId>,
    sources: BTreeSet<Name>,
    /// What a session must have seen for this to concern it.
    seqs: Seqs,
    /// Whether it was shown outside any session, so that each may have it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    any_session: bool,
    by: Option<Name>,
    reason: Option<String>,
}

/// A notice that is due.
pub(super) struct Due {
    pub(super) seq: u64,
    pub(super) notice: Notice,
}

impl NoticeRecord {
    /// `seqs` is what sessions were shown, or `None` if it is not known which session has it.
    pub(crate) fn new(
        kind: NoticeKind,
        about: &[&Header],
        threads: &[&Header],
        seqs: Option<RoaringTreemap>,
        by: Option<&Name>,
        reason: Option<&str>,
    ) -> Self {
        let ids = |headers: &[&Header]| {
            headers.iter().take(IDS_KEPT).map(|header| header.turn_id.clone()).collect()
        };
        let sources: BTreeSet<_> =
            about.iter().chain(threads).map(|header| &header.source).collect();
        Self {
            kind,
            count: about.len().max(1),
            turn_ids: ids(about),
            threads: ids(threads),
            sources: sources.into_iter().take(SOURCES_NAMED).cloned().collect(),
            any_session: seqs.is_none(),
            seqs: Seqs(seqs.unwrap_or_default()),
            by: by.cloned(),
            reason: reason.map(Into::into),
        }
    }

    pub(crate) fn to_entry(&self, entity: &Name, now: Timestamp) -> Entry {
        let mut entry = bookkeeping(NOTICE, entity, self.message(), now);
        entry.context = Json::of(self).to().unwrap_or_default();
        entry.context.set("entity", entity);
        entry
    }

    fn message(&self) -> String {
        let entries = count(self.count, "entry", "entries");
        let it = if self.count == 1 { "it" } else { "them" };
        let by = self.by.as_deref().map_or_else(|| "An operator".to_owned(), label);
        let sources: Vec<_> = self.sources.iter().map(|source| label(source)).collect();
        let place = if self.threads.is_empty() { "" } else { " in a thread" };
        let seen = format!("{entries} of {} that you were shown{place}", sources.join(", "));
        match self.kind {
            NoticeKind::Retracted => format!(
                "{by} retracted {seen}. Stop relying on {it}, and check what you based on {it}."
            ),
            NoticeKind::Redacted => {
                format!("{by} erased {seen}. Do not use or repeat what you read there.")
            }
            NoticeKind::Restored => format!("{by} restored {seen}. You may rely on {it} again."),
            NoticeKind::Flagged => format!(
                "{by} took back something on which you built {entries}. Check {it}, and supersede or retract what no longer holds."
            ),
            NoticeKind::Cleared => {
                format!("{by} restored what you built {entries} on. The flag is lifted.")
            }
        }
    }

    /// The notice that an entry holds, unless that is erased.
    pub(crate) fn read(entry: &Entry) -> Option<Notice> {
        Json::of(&entry.context).to().map(Self::into_notice)
    }

    fn into_notice(self) -> Notice {
        let (kind, message) = (Json::of(&self.kind).to().unwrap_or_default(), self.message());
        let turn_ids = self.turn_ids.into_iter().chain(self.threads).take(IDS_KEPT).collect();
        Notice { kind, turn_ids, reason: self.reason, message }
    }
}

impl Scene<'_> {
    /// The oldest first. Also returns the `seq` up to which there are no others.
    /// The entity has had its notices up to `notified`.
    pub(super) fn notices(&self, notified: u64) -> Result<(Vec<Due>, u64), StoreError> {
        let told = self
            .session
            .began
            .map_or(notified, |began| began.max(self.session.notified).min(notified));
        let mine = Predicate::is(Field::Subject, self.tick.entity)
            .and(Predicate::is(Field::EventType, NOTICE));
        let mut due: Vec<Due> = Vec::new();
        for position in self.view.positions(
            &mine.and(Predicate::After(told)).into(),
            Sort::FirstArrived,
            usize::MAX,
            |_| true,
        )? {
            if due.len() == NOTICES_PER_TICK {
                return Ok((due, position.seq - 1));
            }
            let record = Json::of(&self.store.entry(position.seq)?.context).to::<NoticeRecord>();
            let concerns = |record: &NoticeRecord| {
                position.seq > notified
                    || record.any_session
                    || !record.seqs.is_disjoint(&self.session.seen)
            };
            due.extend(
                record
                    .filter(concerns)
                    .map(|record| Due { seq: position.seq, notice: record.into_notice() }),
            );
        }
        Ok((due, self.view.head))
    }
}
