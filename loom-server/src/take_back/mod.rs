//! Taking memory back: retraction, its reversal, and redaction.
//!
//! A request becomes a [`Plan`], in stages that only read:
//!
//! 1. `select` finds what was asked for, with `scrub` where that is a text or all secrets, and `revisions`
//!    finds its other readings.
//! 2. `cascade` finds what was built on that, and `sessions` what sums it up.
//! 3. `copies` makes the masked copies, and rewrites threads that have outlived their entries.
//! 4. `readers` finds who was shown any of it.
//!
//! A dry run stops there. Otherwise one append makes the plan true. It holds the reason, the notices and the
//! copies, and ends in a [`VisibilityChange`] that hides everything at once. The threads are then woven again
//! without what is gone. A redaction also waits until the bodies are erased from every file. `retention` makes
//! the same kind of change on a timer.
//!
//! # Invariants
//!
//! - A plan is stored whole or not at all. If a change, a thread or a showing that bears on it has come since
//!   its view, the append is refused and the plan is made again.
//! - Every entity that was shown any of it gets a notice.
//! - A caller takes back only its own entries, unless it is an operator. What others built on them is flagged.
//! - The change holds numbers and keyed digests and no text, so it never has to be erased itself.
//! - Its tombstones hold against entries that arrive later, so no queue, fork or import brings anything back.
//! - Erasure can be repeated, and a start finishes what a crash cut short. The ledger outlives a restore.
//!
//! # Locks
//!
//! `Weave::appending` is held from planning until the change is in, so that the weave does not outdate the plan.
//! `Readers::showing` is held alone only for the append: those who were shown something while the plan was made
//! are sought under it. Other servers are bound by neither lock, so their readers are sought again after it.

mod cascade;
mod copies;
mod pending;
mod readers;
mod reasons;
mod retention;
mod revisions;
mod scrub;
mod select;
mod sessions;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use loom_schemas::{
    Entry, Filter, Leak, Masker, Name, TakeBack, TakenBack, TurnId, event_type, text::shorten,
};
use loom_store::{
    Header, Masks, Store, SystemRecord, Tombstones, View, Visibility, VisibilityChange,
    until_current,
};
use parking_lot::RwLock;
use roaring::RoaringTreemap;

pub(crate) use self::pending::is_revised;
use self::{
    readers::Audience,
    scrub::{Holders, Scrub},
};
use crate::{
    Error, Result,
    access::Caller,
    ledger::Ledger,
    masking::Masking,
    options::Options,
    projects::ProjectIndex,
    readers::{NoticeKind, Readers, TakeBackRecord},
    weave::Weave,
};

const REASON_BYTES: usize = 1000;
/// How many ids the readable record of a taking-back lists. Its ruling has them all.
const IDS_RECORDED: usize = 100;

const ADVICE: [&str; 2] = [
    "Copies may remain in agents' transcripts and contexts, in backups, exports and files that `loom lessons --write` keeps, and until they are sent in other machines' offline queues.",
    "If this was a secret, change it now.",
];

const DATABASE_ADVICE: &str = "PostgreSQL may keep copies too, in dead rows and its write-ahead log; so may a stopped server, until it starts.";

/// In the order of [`TakeBackRecord::TYPES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    Retract,
    Restore,
    Redact,
}

/// What one request comes to.
struct Plan<'a> {
    store: &'a Store,
    projects: &'a ProjectIndex,
    view: View<'a>,
    caller: &'a Caller,
    action: Action,
    /// What to mask, in a redaction by text or of secrets.
    scrub: Option<&'a Scrub>,
    /// The filter, if entries were asked for by one.
    filter: Option<Filter>,
    /// The threads that were asked for, and stand for their entries.
    named_threads: Vec<TurnId>,
    /// Those that it leaves, or in an undoing lifts.
    tombstones: Tombstones,
    /// What was asked for.
    targets: BTreeMap<u64, Header>,
    /// The end users of those, with `None` for an entry that has none.
    users: HashSet<Option<String>>,
    /// Knowledge that goes, or returns, with it.
    knowledge: BTreeMap<u64, Header>,
    /// Others' knowledge, which is only flagged, or cleared.
    flagged: BTreeMap<u64, Header>,
    /// Entries that return, and still rest on something that does not.
    still_flagged: RoaringTreemap,
    /// Every version of every thread that covers a target or `knowledge`.
    threads: BTreeMap<u64, Header>,
    /// Masked copies of entries, and copies of sealed threads with other lines.
    copies: Vec<Entry>,
    masks: BTreeMap<u64, Masks>,
    advice: Vec<String>,
}

pub(crate) struct Retractor {
    pub(crate) store: Arc<Store>,
    pub(crate) options: Arc<Options>,
    pub(crate) masking: Arc<Masking>,
    pub(crate) projects: Arc<ProjectIndex>,
    pub(crate) readers: Arc<Readers>,
    pub(crate) weave: Arc<Weave>,
    pub(crate) ledger: Arc<Ledger>,
}

impl Retractor {
    pub(crate) fn retract(&self, caller: &Caller, request: &TakeBack) -> Result<TakenBack> {
        if request.text.is_some() || request.secrets {
            return Err(Error::Invalid("only a redaction can go by text or secrets".into()));
        }
        self.take_back(
            caller,
            if request.undo { Action::Restore } else { Action::Retract },
            request,
        )
    }

    pub(crate) fn redact(&self, caller: &Caller, request: &TakeBack) -> Result<TakenBack> {
        if request.undo {
            return Err(Error::parameter("undo", "a redaction is for good"));
        }
        let taken = self.take_back(caller, Action::Redact, request)?;
        if !request.dry_run {
            // Even if nothing was left to redact: this may be the retry of one that was cut short.
            self.store.discard_torn().and_then(|()| self.store.purge()).map_err(|error| {
                Error::Unavailable(format!(
                    "the entries are hidden, but not yet erased ({error}); the server keeps trying"
                ))
            })?;
        }
        Ok(taken)
    }

    fn take_back(&self, caller: &Caller, action: Action, request: &TakeBack) -> Result<TakenBack> {
        caller.require_write("take anything back")?;
        let scrub = self.scrub_for(caller, request)?;
        let mut holders = Holders::default();
        // The long part of a search for a text is done before the weave is held up.
        scrub.iter().try_for_each(|scrub| holders.search(&self.store, scrub))?;
        self.readers.record()?;
        let reason = request.reason.as_deref().map(|reason| self.cleaned(reason, scrub.as_ref()));
        let reason = reason.as_deref().filter(|reason| !reason.is_empty());
        let appending = self.weave.appending.write();
        // That lock binds no other server, so the plan is made again if one has disturbed it.
        let (plan, mut told, reason, mut reply) = until_current(|| {
            self.store.settle()?;
            let mut plan = Plan::new(self, caller, action, scrub.as_ref());
            plan.select(request, holders.clone())?;
            plan.cascade()?;
            plan.copy()?;
            plan.leave_tombstones();
            let reason = plan.reason_to_keep(reason)?;
            let mut readers = plan.readers()?;
            let mut reply = plan.reply(readers.keys().cloned().collect(), request.dry_run);
            let is_done = request.dry_run
                || plan.is_empty()
                || plan.enact(&self.readers.showing, &mut readers, reason, &mut reply)?;
            Ok::<_, Error>(is_done.then_some((plan, readers, reason, reply)))
        })?;
        if request.dry_run || plan.is_empty() {
            return Ok(reply);
        }
        if self.store.is_shared() {
            self.store.append(plan.notices_to_late_readers(&mut told, reason)?).wait()?;
            reply.shown_to = told.into_keys().collect();
            reply.advice.extend((action == Action::Redact).then(|| DATABASE_ADVICE.to_owned()));
        }
        self.store.settle()?;
        drop(appending);
        // The log has it, so a failure here is only tried again.
        let _ = self.ledger.update();
        tracing::info!(
            ?action,
            entries = plan.targets.len(),
            told = reply.shown_to.len(),
            "took back"
        );

        // The old threads are hidden already. If the new ones fail now, the next weave makes them.
        if let Err(error) = self.weave.weave_again(&plan.to_weave()?) {
            reply
                .advice
                .push(format!("The threads are not yet woven again ({error}); run `loom weave`."));
        }
        Ok(reply)
    }

    fn scrub_for(&self, caller: &Caller, request: &TakeBack) -> Result<Option<Scrub>> {
        let invalid = |field: &str, problem: &str| Error::Invalid(format!("{field}: {problem}"));
        Ok(match (&request.text, request.secrets) {
            (Some(_), true) => return Err(invalid("secrets", "give that or a text, and not both")),
            (Some(text), false) => {
                Some(Scrub::of_text(Leak::new(text).map_err(|problem| invalid("text", problem))?))
            }
            (None, true) => {
                let own = Masker::new(&request.secret_patterns, &request.secret_files);
                let own = own.map_err(|problem| invalid("secret_patterns", &problem))?;
                Some(Scrub::of_secrets(&self.store, caller, own.and(&self.options.masker))?)
            }
            (None, false) => None,
        })
    }

    /// A reason is stored and passed on, so it must not leak what it is about.
    fn cleaned(&self, reason: &str, scrub: Option<&Scrub>) -> String {
        let reason =
            scrub.and_then(|scrub| scrub.leak.mask(reason)).unwrap_or_else(|| reason.to_owned());
        shorten(self.masking.text(reason).trim(), REASON_BYTES).into_owned()
    }
}

impl<'a> Plan<'a> {
    fn new(
        Retractor { store, projects, .. }: &'a Retractor,
        caller: &'a Caller,
        action: Action,
        scrub: Option<&'a Scrub>,
    ) -> Self {
        let [targets, knowledge, flagged, threads] = Default::default();
        let advice =
            if action == Action::Redact { ADVICE.map(Into::into).into() } else { Vec::new() };
        let view = store.settled_view();
        Self {
            store,
            projects,
            view,
            caller,
            action,
            scrub,
            filter: None,
            named_threads: Vec::new(),
            tombstones: Tombstones::default(),
            targets,
            users: HashSet::new(),
            knowledge,
            flagged,
            threads,
            still_flagged: RoaringTreemap::new(),
            copies: Vec::new(),
            masks: BTreeMap::new(),
            advice,
        }
    }

    /// For what passes the filter and is still on its way, and for a text that is written again.
    fn leave_tombstones(&mut self) {
        let own = self.caller.identity().name.as_ref().filter(|_| !self.caller.is_operator());
        if let Some(mut filter) = self.filter.clone() {
            filter.source = own.map_or(filter.source, |name| vec![name.clone()]);
            self.tombstones.add_filter(&filter, self.disposition(), self.store.now());
        }
        if let (Some(scrub), Some(key)) =
            (self.scrub.filter(|scrub| scrub.is_of_text()), self.store.digest_key())
        {
            scrub.leak.words().for_each(|word| self.tombstones.add_word(word, own, key));
        }
    }

    fn is_empty(&self) -> bool {
        self.targets.is_empty() && self.tombstones.is_empty()
    }

    /// The targets and the knowledge that goes with them.
    fn taken(&self) -> impl Iterator<Item = &Header> {
        self.targets.values().chain(self.knowledge.values())
    }

    /// Makes it true, unless a visibility change, a thread or a lesson that bears on it has come since it was made.
    fn enact(
        &mut self,
        showing: &RwLock<()>,
        readers: &mut Audience,
        reason: Option<&str>,
        reply: &mut TakenBack,
    ) -> Result<bool> {
        let subject = self.caller.reader().cloned().unwrap_or_else(Name::bookkeeper);
        // A crash can keep any first part of these. With the change last, no notice is lost.
        let mut entries = self.notices_to_readers(readers, reason);
        entries.extend(self.notices_to_authors(reason));
        entries.append(&mut self.copies);
        entries.push(self.change().to_entry(&subject, self.store.now()));
        let ids: HashSet<_> =
            self.taken().chain(self.threads.values()).map(|it| it.turn_id.clone()).collect();
        let interferes = move |later: &Header, visibility: &Visibility| {
            let is_own = later.source.is_bookkeeper();
            let is_made =
                visibility.derived.contains(later.seq) || later.event_type == event_type::LESSON;
            let is_linked =
                || later.refs.iter().chain(&later.supersedes).any(|id| ids.contains(id));
            (is_own && later.event_type == VisibilityChange::TYPE)
                || ((is_own || is_made) && is_linked())
        };
        // Nothing is shown from here until the change is in, so no reader is missed.
        let _unseen = showing.write();
        let late = self.notices_to_late_readers(readers, reason)?;
        reply.shown_to = readers.keys().cloned().collect();
        entries.splice(..0, [self.record(&subject, reason, reply)].into_iter().chain(late));
        Ok(self.store.append_unless(entries, &self.view, interferes)?)
    }

    fn change(&self) -> VisibilityChange {
        let mut change = VisibilityChange {
            by_operator: self.caller.is_operator(),
            ..VisibilityChange::default()
        };
        let visibility = self.store.visibility();
        let taken: RoaringTreemap = self.taken().map(|header| header.seq).collect();
        let threads: RoaringTreemap = self.threads.keys().collect();
        *change.withdrawn = &threads - &visibility.derived.retired;
        if self.action == Action::Restore {
            *change.restored = taken | self.flagged.keys().collect::<RoaringTreemap>();
            *change.flagged |= &self.still_flagged;
            return VisibilityChange { lifted: self.tombstones.clone(), ..change };
        }
        (change.tombstones, change.masks) = (self.tombstones.clone(), self.masks.clone());
        change.flagged.extend(self.flagged.keys());
        change.cascaded.extend(self.knowledge.keys());
        *change.retracted |= &taken;
        if self.action == Action::Redact {
            *change.redacted = taken | (threads - &*visibility.erased);
        }
        change
    }

    /// The raw entries whose threads must be woven again.
    fn to_weave(&self) -> Result<RoaringTreemap> {
        let mut seqs: RoaringTreemap = self.targets.keys().chain(self.knowledge.keys()).collect();
        let mut corrected = Vec::new();
        for header in self.taken().chain(self.threads.values()) {
            corrected.extend(&self.store.places(&header.supersedes)?);
            seqs.extend(self.store.seq_of(&header.turn_id.of_copy())?);
        }
        // Behind a correction that was taken back earlier, what that one corrected returns or goes.
        while let Some(seq) = corrected.pop() {
            let seq = self.store.visibility().latest_copy(seq);
            if seqs.insert(seq) && self.store.visibility().is_retracted(seq) {
                corrected.extend(&self.store.places(&self.store.header(seq)?.supersedes)?);
            }
        }
        for thread in self.threads.values().filter(|thread| self.view.is_current(thread.seq)) {
            seqs |= self.store.places(&thread.refs)?;
        }
        Ok(seqs)
    }

    fn reply(&self, shown_to: Vec<Name>, dry_run: bool) -> TakenBack {
        let is_told = |header: &&Header| {
            !header.source.is_bookkeeper() && self.caller.may_read_group(header.group.as_ref())
        };
        let ids = |headers: &mut dyn Iterator<Item = &Header>| -> Vec<TurnId> {
            headers.filter(is_told).map(|header| header.turn_id.clone()).collect()
        };
        let mut threads = self.threads.values().filter(|thread| self.view.is_current(thread.seq));
        let masked =
            self.copies.iter().filter(|copy| self.scrub.is_some() && !copy.source.is_bookkeeper());
        let is_clean = self.is_empty()
            && self.caller.is_operator()
            && self.scrub.is_some_and(|scrub| !scrub.is_of_text() && scrub.found.is_empty());
        TakenBack {
            turn_ids: ids(&mut self.targets.values()),
            derived: ids(&mut threads
                .by_ref()
                .chain(self.knowledge.values())
                .chain(self.flagged.values())),
            flagged: ids(&mut self.flagged.values()),
            shown_to,
            dry_run,
            copies: masked.map(|copy| copy.turn_id.clone()).collect(),
            threads: self.named_threads.clone(),
            secrets: self.scrub.map(|scrub| scrub.found.clone()).unwrap_or_default(),
            advice: if is_clean { Vec::new() } else { self.advice.clone() },
        }
    }

    fn record(&self, subject: &Name, reason: Option<&str>, reply: &TakenBack) -> Entry {
        let record = TakeBackRecord {
            reason: reason.map(Into::into),
            turn_ids: reply.turn_ids.iter().take(IDS_RECORDED).cloned().collect(),
            count: reply.turn_ids.len(),
            shown_to: reply.shown_to.clone(),
        };
        record.to_entry(TakeBackRecord::TYPES[self.action as usize], subject, self.store.now())
    }
}

impl From<Action> for NoticeKind {
    fn from(action: Action) -> Self {
        match action {
            Action::Retract => Self::Retracted,
            Action::Restore => Self::Restored,
            Action::Redact => Self::Redacted,
        }
    }
}
