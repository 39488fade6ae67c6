//! Gives a span's entries to its end user, who may be named only on a span that is exported later.
//!
//! An entry whose user depends on such a span notes that span in its provenance, which keeps it and its thread from
//! every read that names a user. If its program is known to have end users, the entry is also held back from all
//! other reads, under a placeholder for a `user_id`. When the span comes, to any server, the entry is found in
//! the index and replaced by a revision that has the right user, or none, or the next span up to wait for.
//!
//! A program that has never named a user is not held back, since its parent spans may never be sent here. When its
//! run ends with none, a record settles the entries in place of a revision.

use std::collections::{BTreeMap, BTreeSet};

use loom_schemas::{Entry, Filter, Name, NewEntry};
use loom_store::{Field, Selection, Seqs, is_erased};

use super::{
    genai::ids_of_span,
    record::{Kind, Record},
};
use crate::{
    Result,
    access::awaiting_span,
    app::App,
    take_back::is_revised,
    telemetry::{Owner, Trace},
};

/// What a batch of records has told of one trace.
#[derive(Default)]
struct News {
    /// The spans that entries may be waiting for.
    spans: BTreeSet<String>,
    names_user: bool,
}

/// What the spans that have come mean for the entries that waited.
#[derive(Default)]
pub(super) struct Corrections {
    pub(super) revisions: Vec<NewEntry>,
    /// Those of each source that are right as they are.
    pub(super) settled: BTreeMap<Name, Seqs>,
}

pub(super) struct Users<'a> {
    app: &'a App,
    news: BTreeMap<Trace, News>,
    /// Whether each source has an end user's entry.
    sources: BTreeMap<Name, bool>,
}

impl<'a> Users<'a> {
    pub(super) fn new(app: &'a App) -> Self {
        Self { app, news: BTreeMap::new(), sources: BTreeMap::new() }
    }

    pub(super) fn note(
        &mut self,
        trace: &Trace,
        span: &str,
        record: &Record,
        user: Option<String>,
    ) {
        let owner = match (user, &record.parent) {
            (Some(user), _) => Owner::User(user),
            // A log says nothing of its span's parent.
            (None, _) if record.kind == Kind::Logs => return,
            (None, Some(parent)) => Owner::Awaiting(parent.clone()),
            (None, None) => Owner::Nobody,
        };
        let news = self.news.entry(trace.clone()).or_default();
        news.names_user |= matches!(owner, Owner::User(_));
        news.spans.insert(span.to_owned());
        let mut ancestry = self.app.telemetry.ancestry.lock();
        if let (Kind::RootSpan, Owner::User(_)) = (record.kind, &owner) {
            ancestry.note(trace, Trace::ROOT, owner.clone());
        }
        ancestry.note(trace, span, owner);
    }

    /// Gives a new entry its user, as far as that is known.
    pub(super) fn assign(
        &mut self,
        entry: NewEntry,
        service: &Name,
        trace: &Trace,
        span: &str,
    ) -> Result<NewEntry> {
        if self.owner(trace, span) == Owner::Awaiting(span.to_owned()) {
            self.recall(trace, span)?;
        }
        let owner = self.owner(trace, span);
        let mut is_held = false;
        if let Owner::Awaiting(awaited) = &owner {
            self.look_again(trace, awaited);
            is_held = self.app.telemetry.has_users(service) || self.has_users(&entry)?;
        }
        Ok(given(entry, &owner, is_held))
    }

    /// Goes by the spans that were noted since the last call.
    pub(super) fn corrections(&mut self) -> Result<Corrections> {
        let (store, mut corrections) = (&self.app.store, Corrections::default());
        let view = store.view();
        for (trace, news) in std::mem::take(&mut self.news) {
            let owners = news.spans.iter().map(|span| (span, self.owner(&trace, span)));
            let known: Vec<_> =
                owners.filter(|(span, it)| *it != Owner::Awaiting((*span).clone())).collect();
            let names_user =
                news.names_user || known.iter().any(|(_, it)| matches!(it, Owner::User(_)));
            let mut waiting = awaiting_span(store).and(Field::Trace.is(&trace.id));
            if !names_user {
                waiting =
                    waiting.and(Field::AwaitedSpan.one_of(known.iter().map(|(span, _)| span)));
            }
            if let Some(writer) = &trace.writer {
                waiting = waiting.and(Field::Source.is(writer));
            }
            let may_return = |seq| view.is_current(seq) || store.visibility().is_retracted(seq);
            for seq in &view.all_where(Selection::with_history(waiting), may_return)? {
                let stored = store.entry(seq)?;
                if stored.superseded_by.is_none() && !is_revised(store, &stored.turn_id)? {
                    self.correct(stored, &trace, names_user, &mut corrections);
                }
            }
        }
        Ok(corrections)
    }

    fn correct(&mut self, stored: Entry, trace: &Trace, names_user: bool, into: &mut Corrections) {
        // An entity's entry must not come back as an operator's.
        let is_writers = stored.by_operator || stored.verified == trace.writer.is_some();
        let Some(awaited) = stored.awaited_span().filter(|_| is_writers) else { return };
        let owner = self.owner(trace, &awaited);
        let (id, was_held) = (stored.turn_id.clone(), stored.user_id().is_some());
        let is_held = was_held || names_user;
        match &owner {
            Owner::Nobody if !was_held => {
                into.settled.entry(stored.source).or_default().insert(stored.seq);
                return;
            }
            Owner::Awaiting(next) => {
                self.look_again(trace, next);
                if *next == awaited && is_held == was_held {
                    return;
                }
            }
            Owner::Nobody | Owner::User(_) => {}
        }
        // A correction keeps the user of what it corrects, unless it says that it has none.
        let entry = NewEntry::from(stored).with_user_id(Filter::NO_USER.to_owned());
        let revision = given(entry, &owner, is_held).with_turn_id(id.of_revision());
        into.revisions.push(revision.with_supersedes(vec![id]));
    }

    /// Another export may bring an awaited span while the entry that waits for it is being written.
    fn look_again(&mut self, trace: &Trace, span: &str) {
        self.news.entry(trace.clone()).or_default().spans.insert(span.to_owned());
    }

    /// Learns a span's owner from its stored entry. A log may follow its span to another server.
    fn recall(&self, trace: &Trace, span: &str) -> Result<()> {
        let store = &self.app.store;
        let Some(first) = store.places(&ids_of_span(&trace.id, span))?.max() else { return Ok(()) };
        let mut stored = store.entry(first)?;
        while let Some(seq) = store.seq_of(&stored.turn_id.of_revision())? {
            stored = store.entry(seq)?;
        }
        let awaited = stored.awaited_span().filter(|_| awaiting_span(store).holds(&stored));
        let owner = match (awaited, stored.user_id()) {
            (Some(awaited), _) => Owner::Awaiting(awaited),
            (None, user) => user.map_or(Owner::Nobody, Owner::User),
        };
        // An erased entry no longer says whose it was.
        if !is_erased(&stored) && trace.writer.as_ref().is_none_or(|it| *it == stored.source) {
            self.app.telemetry.ancestry.lock().note(trace, span, owner);
        }
        Ok(())
    }

    fn owner(&self, trace: &Trace, span: &str) -> Owner {
        self.app.telemetry.ancestry.lock().owner(trace, span)
    }

    fn has_users(&mut self, entry: &NewEntry) -> Result<bool> {
        let Some(source) = &entry.source else { return Ok(false) };
        if let Some(known) = self.sources.get(source) {
            return Ok(*known);
        }
        let of_users = Field::Source.is(source).and(Field::HasUser.is("yes"));
        let has_users = self.app.store.view().has_had(of_users)?;
        self.sources.insert(source.clone(), has_users);
        Ok(has_users)
    }
}

fn given(entry: NewEntry, owner: &Owner, is_held: bool) -> NewEntry {
    let (user, span) = match owner {
        Owner::User(user) => (Some(user.as_str()), None),
        Owner::Nobody => (None, None),
        Owner::Awaiting(span) => (is_held.then_some(Filter::PENDING_USER), Some(span.as_str())),
    };
    entry.with_user_id(user.map(String::from)).with_awaited_span(span)
}
