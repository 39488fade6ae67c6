//! The lens: what reaches an entity's context on one *tick*, which is one request for it.
//!
//! A session's ticks are briefings until one has had room for its anchor and its working copy, and again when
//! it says that it has lost its context. Its other ticks bring only what is new. A tick goes in stages:
//!
//! 1. `history` recalls what the session has been shown.
//! 2. `filter` says what may be shown at all: what the entity may read, in its project or watched.
//!    `lessons` says which lessons reach it, and which of those instruct it.
//! 3. `recall` finds what bears on the prompt, the failure or the file that the request tells of, as `cards`.
//!    `inbox` finds what peers have asked or answered.
//! 4. `handover` chooses a working copy, and `pool` gathers the newest entries, and those that fit the focus.
//! 5. `candidates` folds entries into the threads that quote them, drops repeats, and ranks the rest.
//! 6. Each of the `sections` takes its share of the `page`, and `quote` makes its words safe for a prompt.
//! 7. The tick is recorded in the log, as ids, reasons and an `outline` of its text, so that a taking-back knows
//!    whom to tell.
//!
//! A request for recall alone skips stages 4 and 5, and also 7 if it finds nothing. `past` reads the records.
//!
//! # Invariants
//!
//! - The text never exceeds its budget, and says what it had to leave out.
//! - A lens draws on what its *entity* may read, whoever asks for the tick.
//! - Stored words reach the text only as quotations. The exceptions are the anchor, which the operator
//!   wrote, and the rules of the entity's owner.
//! - A session is shown an entry once, unless it says that it has lost its context, or never got the tick.
//! - Whatever is shown is recorded before anything more is taken back. A peek changes nothing in the lens.
//!
//! # Locks
//!
//! A tick shares `Readers::showing`, which a taking-back holds alone, and takes its entity's history for
//! stage 1, and again from stage 6. So an entity's sessions search side by side, and take turns only to write
//! and record their pages. If its own session had a tick in between, it searches again. Other servers are not
//! bound by these, so a tick's id is derived from its number, and its record is refused if a taking-back came first.

mod candidates;
mod cards;
mod filter;
mod handover;
mod history;
mod inbox;
mod lessons;
mod outline;
mod page;
mod past;
mod pool;
mod quote;
mod recall;
mod sections;
mod tick;

use std::sync::Arc;

use loom_schemas::{CaptureRules, LensReply, LensRequest, Name, Show, limits};
use loom_store::{Store, until_current};

use self::tick::{Cue, Tick, try_tick};
pub(crate) use self::{
    history::{Histories, TickRecord},
    inbox::Inboxes,
};
use crate::{
    Error, Result,
    access::{Access, Caller},
    entries::Entries,
    error::check_label,
    fleet::FleetMonitor,
    lessons::LessonBook,
    masking::Masking,
    projects::ProjectIndex,
    readers::Readers,
    search::Searcher,
};

pub(crate) struct Lens {
    pub(crate) store: Arc<Store>,
    pub(crate) access: Arc<Access>,
    pub(crate) masking: Arc<Masking>,
    pub(crate) projects: Arc<ProjectIndex>,
    pub(crate) readers: Arc<Readers>,
    pub(crate) entries: Arc<Entries>,
    pub(crate) search: Arc<Searcher>,
    pub(crate) fleet: Arc<FleetMonitor>,
    pub(crate) lessons: Arc<LessonBook>,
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
        let subagent = check_label("subagent", request.subagent)?.map(|id| self.masking.text(id));
        let is_recall = request.show == Some(Show::Recall);
        let wants_anchor = !is_recall && (subagent.is_none() || config.moments.subagent);
        let alerts = if is_recall || subagent.is_some() {
            Vec::new()
        } else {
            // An entry's words reach a prompt only through the filter.
            self.store.despite_damage(|| {
                self.fleet.view(&|group| group.is_none()).of(entity).alerts_for(session.as_deref())
            })?
        };
        let users = caller.users_named(&self.store, &check_label("user_id", request.user_id)?)?;
        let readable = self.access.readable_by(entity).and(users);
        let peek = request.peek.unwrap_or(false);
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
            anchor: if wants_anchor {
                self.fleet.anchor_of(entity, session.as_deref())?
            } else {
                None
            },
            memory_only: request.memory_only == Some(true),
            is_headless: request.headless == Some(true),
            has_tools: request.memory_only != Some(true) && request.without_tools != Some(true),
            session,
            project,
            of_project,
            branch: request.branch,
            subagent,
            cue: Cue {
                prompt: request.prompt,
                error: request.error,
                command: request.command,
                files: request.files,
                change: request.change,
            },
            loaded: request.loaded.into_iter().take(limits::LOADED_LINES).collect(),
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
        let mut attempt = || try_tick(&history, self, &tick);
        let (reply, seen) = self.store.despite_damage(|| until_current(&mut attempt))?;
        if tick.peek {
            self.readers.note(caller, head, seen);
        }
        Ok(reply)
    }
}
