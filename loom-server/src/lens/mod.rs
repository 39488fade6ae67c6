//! The lens: what reaches an entity's context on one *tick*, which is one request for it.
//!
//! A session's first tick is its briefing, and later ones bring only what is new. A tick goes in stages:
//!
//! 1. `history` recalls what the session has been shown.
//! 2. `filter` says what may be shown at all: what the entity may read, in its project or watched.
//! 3. `pool` gathers the newest of that, and what fits the focus.
//! 4. `candidates` folds entries into the threads that quote them, drops repeats, and ranks the rest.
//! 5. Each of the `sections` takes its share of the `page`, and `quote` makes its words safe for a prompt.
//! 6. The tick is recorded in the log, as ids and reasons, so that a taking-back knows whom to tell.
//!
//! # Invariants
//!
//! - The text never exceeds its budget, and says what it had to leave out.
//! - A lens draws on what its *entity* may read, whoever asks for the tick.
//! - Stored words reach the text only as quotations. The anchor, which the operator wrote, is the exception.
//! - A session is shown an entry once, unless it says that it has lost its context, or never got the tick.
//! - Whatever is shown is recorded before anything more is taken back. A peek changes nothing in the lens.
//!
//! # Locks
//!
//! A tick shares `Readers::showing`, which a taking-back holds alone, and then takes its entity's history.
//! So one entity's ticks take turns, and different entities' run side by side. Other servers are not bound by
//! these, so a tick's id is derived from its number, and its record is refused if a taking-back came first.

mod candidates;
mod filter;
mod history;
mod page;
mod pool;
mod quote;
mod sections;
mod tick;

use std::sync::Arc;

use loom_schemas::{
    CaptureRules, LensReply, LensRequest, ListQuery, Name, PastTicks, limits, text::one_line,
};
use loom_store::{Field, Store, SystemRecord, until_current};

pub(crate) use self::history::{Histories, TickRecord};
use self::{
    history::past_tick,
    tick::{Tick, try_tick},
};
use crate::{
    Error, Result,
    access::{Access, Caller},
    entries::Entries,
    error::check_label,
    fleet::FleetMonitor,
    masking::Masking,
    projects::ProjectIndex,
    readers::Readers,
    search::Searcher,
};

const PAST_TICKS: usize = 10;
const SUMMARY_BYTES: usize = 120;

pub(crate) struct Lens {
    pub(crate) store: Arc<Store>,
    pub(crate) access: Arc<Access>,
    pub(crate) masking: Arc<Masking>,
    pub(crate) projects: Arc<ProjectIndex>,
    pub(crate) readers: Arc<Readers>,
    pub(crate) entries: Arc<Entries>,
    pub(crate) search: Arc<Searcher>,
    pub(crate) fleet: Arc<FleetMonitor>,
    pub(crate) histories: Histories,
}

impl Lens {
    pub(crate) fn tick(
        &self,
        caller: &Caller,
        entity: &Name,
        request: LensRequest,
    ) -> Result<LensReply> {
        caller.require_entity(entity)?;
        if self.projects.ignores(request.project.as_deref()) {
            return Err(Error::Forbidden(CaptureRules::IGNORED.into()));
        }
        let mut config = self.fleet.files.lens(entity)?;
        let budget_tokens = match request.budget_tokens {
            Some(0) => return Err(Error::parameter("budget_tokens", "give a number from 1 up")),
            given => given.unwrap_or(config.budget_tokens),
        };
        let session =
            check_label("session_id", request.session_id)?.map(|id| self.masking.text(id));
        // An entry's words reach a prompt only through the filter.
        let alerts = self.store.despite_damage(|| {
            self.fleet.view(&|group| group.is_none()).of(entity).alerts_for(session.as_deref())
        })?;
        let (readable, peek) = (self.access.readable_by(entity), request.peek.unwrap_or(false));
        let project = check_label("project", request.project)?
            .filter(|name| name != "*")
            .map(|name| self.masking.text(name));
        let checkout = self.projects.check_checkout(request.checkout)?;
        let is_noted = !peek && !caller.identity().read_only;
        let entries_of = |project| {
            let find = || self.projects.entries_of(project, checkout.as_ref(), &readable, is_noted);
            self.store.despite_damage(find)
        };
        let of_project = project.as_deref().map(entries_of).transpose()?;
        let names = self.projects.names()?;
        config.watch.projects =
            config.watch.projects.iter().flat_map(|project| names.names_of(project)).collect();
        let tick = Tick {
            entity,
            alerts: alerts.into_iter().map(|alert| alert.quoting(None)).collect(),
            anchor: self.fleet.anchor_of(entity, session.as_deref())?,
            memory_only: request.memory_only == Some(true),
            session,
            project,
            of_project,
            focus: request.focus.filter(|focus| !focus.trim().is_empty()),
            bytes: budget_tokens
                .saturating_mul(limits::BYTES_PER_TOKEN)
                .min(request.max_bytes.unwrap_or(usize::MAX)),
            peek,
            received: request.received,
            show: request.show,
            explain: request.explain.unwrap_or(false),
            config,
            readable,
            now: self.store.now(),
        };
        self.readers.record_if_taken_back()?;
        let (_showing, head) = (self.readers.showing.read(), self.store.head().seq);
        let history = self.histories.of(entity, tick.now);
        let mut history = history.lock();
        let mut attempt =
            || try_tick(&mut history, &self.store, self.search.semantic.as_ref(), &tick);
        let (reply, seen) = self.store.despite_damage(|| until_current(&mut attempt))?;
        if tick.peek {
            self.readers.note(caller, head, seen);
        }
        Ok(reply)
    }

    /// What an entity's lens has shown, and why.
    pub(crate) fn past_ticks(
        &self,
        caller: &Caller,
        entity: &Name,
        mut query: ListQuery,
    ) -> Result<PastTicks> {
        caller.require_entity(entity)?;
        query.filter.source = vec![Name::bookkeeper()];
        query.filter.event_type = vec![Name::known(TickRecord::TYPE)];
        query.limit = Some(query.limit.unwrap_or(PAST_TICKS).min(10 * PAST_TICKS));
        let page = self.entries.list_where(caller, &query, &Field::Subject.is(entity))?;
        let mut ticks: Vec<_> = page.entries.iter().filter_map(|entry| past_tick(entry)).collect();
        for item in ticks.iter_mut().flat_map(|tick| &mut tick.shown) {
            let entry = self
                .entries
                .readable_entry(caller, &item.turn_id)
                .ok()
                .filter(|entry| entry.retracted_utc.is_none());
            // A thread that is no longer current may quote what has been taken back since.
            let hidden = Arc::clone(&self.store.visibility().hidden);
            let entry = entry.filter(|entry| !(entry.is_derived() && hidden.contains(entry.seq)));
            item.summary = entry.map(|entry| {
                format!(
                    "{}: {}",
                    entry.source,
                    one_line(&entry.gist().unwrap_or_default(), SUMMARY_BYTES)
                )
            });
        }
        Ok(PastTicks { ticks, next_cursor: page.next_cursor })
    }
}
