//! Lists, single entries and the tail.

use loom_schemas::{Entry, Filter, ListQuery, Order, Page, QueryError, TurnId, text::shorten};
use loom_store::{Field, Position, Predicate, Selection, SharedEntry, Sort, View, is_erased};
use roaring::RoaringTreemap;
use schemars::JsonSchema;
use serde::Serialize;

use super::Entries;
use crate::{
    Error, Result,
    access::{Caller, awaiting_span, is_settled},
};

const PAGE_ENTRIES: usize = 50;
const START_BYTES: usize = 1000;
const AROUND_ENTRIES: usize = 11;
/// A reply ends early once its entries hold this much.
pub(crate) const REPLY_BYTES: usize = 8 << 20;

/// A [`Page`] that has the same JSON, and shares its entries with the cache.
#[derive(Serialize, JsonSchema)]
#[schemars(with = "Page")]
pub(crate) struct Listing {
    pub(crate) entries: Vec<SharedEntry>,
    pub(crate) next_cursor: Option<String>,
}

impl From<Listing> for Page {
    fn from(Listing { entries, next_cursor }: Listing) -> Self {
        Self { entries: entries.into_iter().map(SharedEntry::into_owned).collect(), next_cursor }
    }
}

impl Entries {
    pub(crate) fn list(&self, caller: &Caller, query: &ListQuery) -> Result<Listing> {
        if query.filter.wants_bookkeeping() {
            self.readers.record()?;
        }
        self.list_where(caller, query, &Predicate::All(Vec::new()))
    }

    pub(crate) fn list_where(
        &self,
        caller: &Caller,
        query: &ListQuery,
        condition: &Predicate,
    ) -> Result<Listing> {
        let head = self.store.head().seq;
        let mut listing =
            self.store.despite_damage(|| self.page(caller, query, condition.clone()))?;
        for thread in
            listing.entries.iter_mut().filter(|it| it.retracted_utc.is_some() && it.is_derived())
        {
            *thread = self.with_successor(Entry::clone(thread))?.into();
        }
        // An export is made of lists, and has no record that would end these waits in another loom.
        for entry in listing.entries.iter_mut().filter(|entry| is_settled(&self.store, entry)) {
            *entry = Entry::clone(entry).without_awaited_span().into();
        }
        for entry in listing.entries.iter_mut().filter(|_| query.compact) {
            *entry = compact(Entry::clone(entry)).into();
        }
        // A session that reads itself back, to sum up or to resume, learns nothing.
        let Filter { source, session_id, .. } = &query.filter;
        if session_id.is_empty()
            || source.is_empty()
            || source.iter().any(|source| Some(source) != caller.named_entity())
        {
            self.readers.note(caller, head, listing.entries.iter().filter_map(|it| place_of(it)));
        }
        Ok(listing)
    }

    fn page(&self, caller: &Caller, query: &ListQuery, condition: Predicate) -> Result<Listing> {
        let (view, mut selection) = self.open(caller, &query.filter)?;
        selection.predicate = selection.predicate.and(condition);
        if let Some(id) = &query.citing {
            selection.predicate = selection.predicate.and(Field::Ref.is(id));
        }
        if let Some(id) = &query.around {
            if query.after.is_some() || query.cursor.is_some() {
                return Err(Error::parameter(
                    "around",
                    "gives one page; leave after and cursor out",
                ));
            }
            let middle = self.readable_entry(caller, id)?;
            if !caller.users_named(&self.store, &query.filter.user_id)?.holds(&middle) {
                return Err(Error::unknown(id));
            }
            let entries = self.around(&view, selection, middle, query.limit)?;
            return Ok(Listing { entries, next_cursor: None });
        }
        let sort = match (query.after, query.order) {
            (Some(_), Some(Order::NewestFirst)) => {
                return Err(Error::parameter(
                    "order",
                    "after lists in order of arrival; leave order out",
                ));
            }
            (Some(seq), _) => {
                selection.predicate = selection.predicate.and(Predicate::After(seq));
                Sort::FirstArrived
            }
            (None, Some(Order::OldestFirst)) => Sort::OldestFirst,
            (None, _) => Sort::NewestFirst,
        };
        let cursor = query.cursor.as_deref().filter(|cursor| !cursor.is_empty());
        let (sort, passed) = match cursor.map(|cursor| read_cursor(cursor, sort)).transpose()? {
            Some((sort, position)) => (sort, Some(sort.key(position))),
            None => (sort, None),
        };
        let limit = query.limit.unwrap_or(PAGE_ENTRIES);
        let positions = view
            .positions(&selection, sort, limit + 1, |position| Some(sort.key(position)) > passed)?;
        let mut entries = self.load(positions.iter().take(limit).map(|position| position.seq))?;
        let last = entries.last().filter(|_| entries.len() < positions.len());
        let next_cursor = last.map(|last| write_cursor(sort, Position::of(last)));
        // An erasure may have overtaken this read.
        entries.retain(|entry| !is_erased(entry));
        Ok(Listing { entries, next_cursor })
    }

    /// An entry amid its neighbours of the same level, in the order of time.
    fn around(
        &self,
        view: &View,
        mut selection: Selection,
        middle: Entry,
        limit: Option<usize>,
    ) -> Result<Vec<SharedEntry>> {
        let company = match &middle.session_id {
            Some(session) => Field::Session.is(session),
            None => Field::Source.is(&middle.source),
        };
        let project = middle.project.as_deref().unwrap_or(Filter::NO_PROJECT);
        selection.predicate = (selection.predicate.and(company))
            .and(self.projects.names()?.entries_of(project))
            .and(Field::Level.is(&middle.level));
        let (at, others) = (Position::of(&middle), limit.unwrap_or(AROUND_ENTRIES) - 1);
        let before = view.positions(&selection, Sort::NewestFirst, others, |it| it < at)?;
        let after = view.positions(&selection, Sort::OldestFirst, others, |it| it > at)?;
        // The nearest first, from each side in turn, so that a reply that ends early keeps them.
        let turns = (0..others).flat_map(|nth| [before.get(nth), after.get(nth)]).flatten();
        let mut entries = self.load(turns.take(others).map(|position| position.seq))?;
        entries.retain(|entry| !is_erased(entry));
        entries.push(middle.into());
        entries.sort_by_key(|entry| Position::of(entry));
        Ok(entries)
    }

    pub(crate) fn get(&self, caller: &Caller, id: &TurnId) -> Result<Entry> {
        let head = self.store.head().seq;
        let entry = self.readable_entry(caller, id)?;
        self.readers.note(caller, head, place_of(&entry));
        if entry.retracted_utc.is_some() && entry.is_derived() {
            self.with_successor(entry)
        } else {
            Ok(entry)
        }
    }

    /// A thread that quotes something retracted, with the one that was woven without that.
    fn with_successor(&self, mut thread: Entry) -> Result<Entry> {
        let citing = Field::Ref.one_of(&thread.refs).and(Predicate::After(thread.seq));
        let is_thread = |seq| self.store.is_derived(seq);
        if let Some(seq) = self.store.view().seqs(citing, 1, is_thread)?.min() {
            thread.superseded_by = Some(self.store.header(seq)?.turn_id);
        }
        Ok(thread)
    }

    pub(crate) fn readable_entry(&self, caller: &Caller, id: &TurnId) -> Result<Entry> {
        let entry = match self.store.seq_of(id)? {
            Some(seq) => Some(self.store.entry(seq)?),
            None => match id.as_short().filter(|seq| (1..=self.store.head().seq).contains(seq)) {
                Some(seq) => Some(self.store.entry(seq)?).filter(|it| !it.source.is_bookkeeper()),
                None => self.store.bookkeeping(id)?,
            },
        };
        let entry = entry
            .filter(|entry| caller.readable_of_any_user().holds(entry))
            .ok_or_else(|| Error::unknown(id))?;
        let visibility = self.store.visibility();
        if visibility.erased.contains(entry.seq) {
            let how = if visibility.redacted.contains(entry.seq) {
                "was redacted"
            } else {
                "has expired"
            };
            let successor = entry
                .superseded_by
                .map(|id| format!("; {:?} has taken its place", id.as_str()))
                .unwrap_or_default();
            return Err(Error::Gone(format!("the entry {:?} {how}{successor}", id.as_str())));
        }
        Ok(entry)
    }

    /// The next stretch of the log after `seq`: the entries in it that pass, and where it ends.
    pub(crate) fn tail(
        &self,
        caller: &Caller,
        filter: &Filter,
        seq: u64,
    ) -> Result<(Vec<Entry>, u64)> {
        let (view, selection) = self.open(caller, filter)?;
        let (entries, end) = view.scan(&selection, seq)?;
        self.readers.note(caller, view.head, entries.iter().filter_map(place_of));
        Ok((entries, end))
    }

    /// Where every filtered read begins.
    pub(crate) fn open(&self, caller: &Caller, filter: &Filter) -> Result<(View<'_>, Selection)> {
        let view =
            if filter.wants_bookkeeping() { self.store.settled_view() } else { self.store.view() };
        let predicate = self
            .projects
            .names()?
            .passing(filter)
            .and(caller.readable_for(&self.store, &filter.user_id)?);
        if !filter.history {
            return Ok((view, predicate.into()));
        }
        // What was stored before its user was known has none, and may since have been given to one.
        let mut given_away = RoaringTreemap::new();
        let is_for_all = filter.user_id.iter().any(|user| user == Filter::ANY_USER);
        if !is_for_all && view.has_had(Field::HasUser.is("yes"))? {
            let early = awaiting_span(&self.store).and(!Field::HasUser.is("yes"));
            given_away =
                view.all_where(Selection::with_history(early), |seq| !view.is_current(seq))?;
        }
        Ok((view, Selection::with_history(predicate).without(given_away)))
    }

    pub(crate) fn load(&self, seqs: impl Iterator<Item = u64>) -> Result<Vec<SharedEntry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for seq in seqs {
            if bytes >= REPLY_BYTES {
                break;
            }
            let entry = self.store.shared_entry(seq)?;
            bytes += entry.bytes();
            entries.push(entry);
        }
        Ok(entries)
    }
}

fn compact(entry: Entry) -> Entry {
    let start = || {
        let raw = entry.raw.as_ref()?;
        Some(shorten(&entry.gist().unwrap_or(raw.text().into()), START_BYTES).into_owned())
    };
    let content = entry.content.clone().or_else(start);
    Entry { content, raw: None, refs: Vec::new(), ..entry }
}

/// Nobody is told that bookkeeping was taken back.
fn place_of(entry: &Entry) -> Option<u64> {
    (!entry.source.is_bookkeeper()).then_some(entry.seq)
}

const CURSOR_ORDERS: [(char, Sort); 3] =
    [('d', Sort::NewestFirst), ('a', Sort::OldestFirst), ('s', Sort::FirstArrived)];

fn write_cursor(sort: Sort, Position { time, seq }: Position) -> String {
    let order: String =
        CURSOR_ORDERS.iter().filter(|(_, known)| *known == sort).map(|(mark, _)| mark).collect();
    format!("{order}{time}_{seq}")
}

/// A cursor carries its order, so a caller need not repeat it, and may not change it.
fn read_cursor(cursor: &str, asked: Sort) -> Result<(Sort, Position), QueryError> {
    let read = |(mark, sort): (char, Sort)| {
        let (time, seq) = cursor.strip_prefix(mark)?.split_once('_')?;
        Some((sort, Position { time: time.parse().ok()?, seq: seq.parse().ok()? }))
    };
    let found = CURSOR_ORDERS.into_iter().find_map(read);
    found
        .filter(|(sort, _)| *sort == asked || asked == Sort::NewestFirst)
        .ok_or_else(|| QueryError::new("cursor", "is not the next_cursor of a list in this order"))
}
