//! Tells an entity that something it was shown has been taken back.
//!
//! A notice is due on the entity's next tick, in whichever session, and also in each session that
//! saw the thing: it is those contexts that hold it.

use std::collections::BTreeSet;

use loom_schemas::{Json, Name, Notice, TurnId, text::count, text::label};
use loom_store::{Header, Seqs, SystemRecord};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

const IDS_KEPT: usize = 100;
const SOURCES_NAMED: usize = 3;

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

impl SystemRecord for NoticeRecord {
    const TYPE: &str = "notice";

    fn describe(&self, _: &Name) -> String {
        self.message()
    }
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

    fn message(&self) -> String {
        let entries = count(self.count, "entry");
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

    /// Whether it is about something that a session has seen.
    pub(crate) fn concerns(&self, seen: &RoaringTreemap) -> bool {
        self.any_session || !self.seqs.is_disjoint(seen)
    }

    pub(crate) fn into_notice(self) -> Notice {
        let (kind, message) = (Json::of(&self.kind).to().unwrap_or_default(), self.message());
        let turn_ids = self.turn_ids.into_iter().chain(self.threads).take(IDS_KEPT).collect();
        Notice { kind, turn_ids, reason: self.reason, message }
    }
}
