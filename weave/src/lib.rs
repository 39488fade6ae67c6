//! The weave: raw entries in, threads out.
//!
//! A [`Weaver`] takes the entries of one [`Stretch`] in time order. Where a thread ends depends
//! only on the entries up to that point, and what it says only on the entries in it. So weaving
//! again from the start of any thread gives what weaving the whole stretch would.
//!
//! A [`Card`] is a thread in a few lines, and a [`Workaround`] is what got round a failure. [`lessons`] reads
//! what is worth keeping for good.
//!
//! Nothing here stores anything or reads a clock.

mod card;
mod event;
mod excerpt;
pub mod lessons;
mod likeness;
mod lines;
mod prose;
mod render;
mod signature;
pub mod step;
pub mod subject;
mod workaround;

use std::mem;

use jiff::{SignedDuration, Timestamp, civil::Date, tz::Offset};
use loom_schemas::{
    Entry, Hash, Json, Level, Line, Name, NewEntry, Spend, TurnId, WEAVER, event_type, limits,
};
use serde::Serialize;

use crate::event::{Event, Role};
pub use crate::{
    card::Card, likeness::likeness, prose::leaves_work, render::render_lines,
    signature::Signatures, workaround::Workaround,
};

/// Rises when the same entries come to give other threads. It is a thread's `provenance.version`.
const VERSION: u32 = 3;

/// After this long, even "go on" starts a new thread.
const LONG_PAUSE: SignedDuration = SignedDuration::from_hours(6);

/// What the entries of a thread have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Stretch {
    source: Name,
    session_id: Option<String>,
    /// Stands in for a missing session.
    day: Option<Date>,
    project: Option<String>,
    group: Option<String>,
    verified: bool,
}

impl Stretch {
    /// The stretch of a raw entry, or of a thread.
    pub fn of(entry: &Entry) -> Self {
        Self {
            source: entry.source.clone(),
            session_id: entry.session_id.clone(),
            day: entry.session_id.is_none().then(|| Offset::UTC.to_datetime(entry.ts_utc).date()),
            project: entry.project.clone(),
            group: entry.group.clone(),
            verified: entry.verified,
        }
    }

    /// A key that stands for the stretch and holds none of its text.
    pub fn key(&self) -> u128 {
        Hash::of(&[Json::of(self).text().as_bytes()]).short()
    }
}

/// One stretch of work, distilled.
#[derive(Clone, Debug, PartialEq)]
pub struct Thread {
    stretch: Stretch,
    user: Option<String>,
    awaited_span: Option<String>,
    awaiting: Vec<TurnId>,
    runtime: Name,
    started: Timestamp,
    ended: Timestamp,
    /// The time of the last entry, but no later than the entries arrived.
    happened: Timestamp,
    branch: Option<String>,
    checkout: Option<String>,
    spent: Vec<Spend>,
    refs: Vec<TurnId>,
    lines: Vec<Line>,
    content: String,
    by_operator: bool,
}

impl Thread {
    /// Every entry that it covers, in time order.
    pub fn refs(&self) -> &[TurnId] {
        &self.refs
    }

    /// All that it quotes.
    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// What it says.
    pub fn content(&self) -> &str {
        &self.content
    }

    /// The entity whose work it is.
    pub fn source(&self) -> &Name {
        &self.stretch.source
    }

    /// Whether its entries are verified.
    pub fn verified(&self) -> bool {
        self.stretch.verified
    }

    /// Whether all its entries are an operator's own.
    pub fn by_operator(&self) -> bool {
        self.by_operator
    }

    /// When its first entry happened.
    pub fn started(&self) -> Timestamp {
        self.started
    }

    /// The branch that the work ended on.
    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref()
    }

    /// Whether a stored thread covers and says the same.
    pub fn is_stored_as(&self, entry: &Entry) -> bool {
        entry.refs == self.refs
            && entry.user_id() == self.user
            && entry.content.as_ref() == Some(&self.content)
            && entry.thread().is_some_and(|stored| {
                stored.lines == self.lines
                    && stored.spent.len() == self.spent.len()
                    && (stored.arrived_utc.is_some() || self.happened >= self.ended)
            })
    }

    /// The entry that stores it, without an id.
    pub fn into_entry(self) -> NewEntry {
        let mut entry = NewEntry::default()
            .with_source(self.stretch.source)
            .with_event_type(Name::known(event_type::THREAD))
            .with_level(Level::THREAD)
            .with_runtime(self.runtime)
            .with_ts_utc(self.ended)
            .with_session_id(self.stretch.session_id)
            .with_project(self.stretch.project)
            .with_group(self.stretch.group)
            .with_user_id(self.user)
            .with_awaited_span(self.awaited_span.as_deref())
            .with_awaiting_entries(&self.awaiting)
            .with_refs(self.refs);
        entry.context.set("started_utc", &self.started);
        self.branch.inspect(|branch| entry.context.set("branch", branch));
        self.checkout.inspect(|checkout| entry.provenance.set("checkout", checkout));
        if !self.spent.is_empty() {
            entry.context.set("spent", &self.spent);
        }
        if self.happened < self.ended {
            entry.context.set("arrived_utc", &self.happened);
        }
        entry.provenance.set("version", &VERSION);
        sign(&mut entry, self.content, &self.lines);
        entry
    }
}

/// Whether a thread is from an earlier weave, which may have read its entries otherwise.
pub fn is_outdated(thread: &Entry) -> bool {
    thread.provenance.get::<u32>("version").is_none_or(|version| version < VERSION)
}

/// Gives a thread other lines, for when its entries are gone and it cannot be woven again.
pub fn restate(thread: &mut NewEntry, lines: &[Line]) {
    let covered = loom_schemas::text::count(thread.refs.len(), "entry");
    let content = format!("{}\n({covered}, some taken back)", render_lines(lines));
    sign(thread, content.trim_start().to_owned(), lines);
}

fn sign(thread: &mut NewEntry, content: String, lines: &[Line]) {
    thread.context.set("lines", lines);
    thread.provenance.set("written_by", WEAVER);
    thread.provenance.set("content_hash", &Hash::of(&[content.as_bytes()]));
    thread.content = Some(content);
}

/// Weaves one end user's part of a stretch, or the part that has none. It keeps a few lines of each entry, never the entry itself.
#[derive(Debug, Default)]
pub struct Weaver {
    /// What the open thread takes from its first entry.
    opening: Option<(Stretch, Option<String>, Name)>,
    events: Vec<Event>,
    has_failure: bool,
    awaited_span: Option<String>,
    awaiting: Vec<TurnId>,
}

impl Weaver {
    /// Takes the next entry, and returns the thread that ends before it, if one does.
    pub fn push(&mut self, entry: &Entry) -> Option<Thread> {
        let event = Event::of(entry, self.has_failure);
        let closed = if self.ends_before(&event) { mem::take(self).finish() } else { None };
        self.opening
            .get_or_insert_with(|| (Stretch::of(entry), entry.user_id(), entry.runtime.clone()));
        self.has_failure |= event.failed;
        if let Some(span) = entry.awaited_span() {
            self.awaited_span = Some(span);
            self.awaiting.push(entry.turn_id.clone());
        }
        self.events.push(event);
        closed
    }

    /// Returns the thread still open, if it has any entry.
    pub fn finish(self) -> Option<Thread> {
        let (stretch, user, runtime) = self.opening?;
        let (started, ended) = (self.events.first()?.ts, self.events.last()?.ts);
        let choices = lines::choose(&self.events);
        let branch = self.events.iter().rev().find_map(|event| event.branch.clone());
        let content = render::content(&self.events, &choices, branch.as_deref());
        let happened = self.events.iter().map(|event| event.happened).max()?;
        let mut checkouts = self.events.iter().filter_map(|event| event.checkout.clone());
        let checkout = checkouts.next().filter(|first| checkouts.all(|other| other == *first));
        let mut spent = Vec::new();
        self.events
            .iter()
            .filter_map(|event| event.spend.clone())
            .for_each(|spend| spend.add_to(&mut spent));
        let lines = choices.into_iter().map(|choice| choice.line).collect();
        let by_operator = self.events.iter().all(|event| event.by_operator);
        let refs = self.events.into_iter().map(|event| event.turn_id).collect();
        Some(Thread {
            stretch,
            user,
            awaited_span: self.awaited_span,
            awaiting: self.awaiting,
            runtime,
            started,
            ended,
            happened,
            branch,
            checkout,
            spent,
            refs,
            lines,
            content,
            by_operator,
        })
    }

    fn ends_before(&self, next: &Event) -> bool {
        let Some(last) = self.events.last() else {
            return false;
        };
        if self.events.len() == limits::THREAD_ENTRIES {
            return true;
        }
        let Role::Ask { follows_on } = next.role_in_turn() else {
            return false;
        };
        let work_began =
            || self.events.iter().any(|event| matches!(event.role, Role::Reply | Role::Step));
        next.ts.duration_since(last.ts) >= LONG_PAUSE || (!follows_on && work_began())
    }
}

#[cfg(test)]
mod tests;
