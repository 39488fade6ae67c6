//! The one writer: the thread through which every append passes.
//!
//! A caller encodes its entries on its own thread, submits them, and gets an [`AppendHandle`]. The writer
//! takes what is waiting, up to a limit, as one *group*, and then does four things in order:
//!
//! 1. It decides each entry: new, a duplicate, a conflict, a better reading of a stored one (`revision`),
//!    or taken back before it came (`arrivals`). A new one gets the next `seq` and its hash in the chain.
//! 2. It appends the group to the log, with one sync.
//! 3. It applies the group to the catalog, which publishes the new head.
//! 4. It replies.
//!
//! So 64 clients cost one sync and not 64, and a lone client waits for no timer.
//!
//! # Invariants
//!
//! - A reply that says `Stored` comes after the sync and after the catalog has the entry, so every later
//!   read sees it. A duplicate waits for the sync too, since its first copy may be in the same group.
//! - An id is stored once. It is looked up in the group and in the catalog, and only this thread adds ids.
//! - A [`Condition`] is tested against a catalog that has every earlier entry, so the group before it is
//!   committed first. So is a group that holds a [`VisibilityChange`], whose tombstones bind the next entry.
//! - If the append fails, every submission in the group is told so, and may be sent again.
//!
//! # Locks
//!
//! The writer holds no lock of its own. It reads the catalog's state in short turns, and takes its write
//! lock once for each group. With a database, it also holds the log's *turn*, which keeps other servers
//! from appending, from a group's first entry until its commit.

mod arrivals;
mod revision;

use std::{
    collections::HashMap,
    io, mem,
    sync::{Arc, OnceLock, mpsc},
    thread::{self, JoinHandle},
};

use loom_schemas::{Entry, Head, Json, TurnId};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::{arrivals::LateArrivals, revision::Verdict};
use crate::{
    catalog::{Catalog, CatalogState, IdKey},
    log::{DigestKey, Disposition, Log, PendingEntry, Record, VisibilityChange},
    records::SystemRecord,
    store::StoreError,
};

/// A group that reaches this size is synced without waiting for more.
const GROUP_BYTES: usize = 4 << 20;

/// With this many waiting, the disk has stalled, and even those who do not wait for a sync are held up.
const WAITING_SUBMISSIONS: usize = 4096;

/// What must still be true when an append is made.
pub(crate) type Condition = Box<dyn FnOnce(&CatalogState) -> bool + Send>;

/// What became of one entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Appended {
    Stored(u64),
    /// Stored, and at once hidden or erased, since it had been taken back before it came.
    Late(u64, Disposition),
    Duplicate(u64),
    /// Stored as a correction of the entry that has its id.
    Revised(u64),
    /// The id is stored at `seq` with another value in `field`.
    Conflict {
        seq: u64,
        field: &'static str,
        group: Option<String>,
        /// Whether the two differ only in what is masked.
        is_masking: bool,
    },
    /// It supersedes an entry of another source, and may not.
    NotOwn {
        target: TurnId,
        group: Option<String>,
    },
    /// It supersedes an entry that is not stored.
    Dangling(TurnId),
    /// It names no group, and supersedes entries of several.
    AcrossGroups,
}

type Reply = Result<Vec<Appended>, StoreError>;

/// The promise of an append's result, which comes once it is durable.
#[derive(Debug)]
pub struct AppendHandle(oneshot::Receiver<Reply>);

impl AppendHandle {
    pub fn wait(self) -> Reply {
        self.0.blocking_recv().unwrap_or_else(|_| stopped())
    }

    /// `None` if what the append depended on no longer holds.
    pub(crate) fn wait_if_current(self) -> Result<Option<Vec<Appended>>, StoreError> {
        match self.wait() {
            Err(StoreError::Outdated) => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub async fn result(self) -> Reply {
        self.0.await.unwrap_or_else(|_| stopped())
    }
}

fn stopped() -> Reply {
    Err(StoreError::NotWritten("the server is stopping".into()))
}

/// What an append depends on.
#[derive(Default)]
pub(super) struct Preconditions {
    pub(super) condition: Option<Condition>,
    /// That nothing has been taken back since this `seq`. Unlike a condition, it does not end a group.
    pub(super) shown_at: Option<u64>,
    /// Whether an entry may supersede only its own source's.
    pub(super) own_only: bool,
}

struct Submission {
    entries: Vec<PendingEntry>,
    preconditions: Preconditions,
    reply: oneshot::Sender<Reply>,
}

pub(super) struct Writer {
    /// `None` asks the thread to stop.
    submissions: mpsc::SyncSender<Option<Submission>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Writer {
    pub(super) fn start(
        log: Arc<dyn Log>,
        catalog: Arc<Catalog>,
        key: Arc<OnceLock<DigestKey>>,
    ) -> io::Result<Self> {
        let (submissions, waiting) = mpsc::sync_channel(WAITING_SUBMISSIONS);
        let committer = Committer { log, catalog, key, group: Group::default() };
        let thread =
            thread::Builder::new().name("writer".into()).spawn(move || committer.run(&waiting))?;
        Ok(Self { submissions, thread: Mutex::new(Some(thread)) })
    }

    pub(super) fn submit(
        &self,
        entries: Vec<PendingEntry>,
        preconditions: Preconditions,
    ) -> AppendHandle {
        let (reply, handle) = oneshot::channel();
        // If the thread has stopped, the reply's sender is dropped and the handle says so.
        let _ = self.submissions.send(Some(Submission { entries, preconditions, reply }));
        AppendHandle(handle)
    }

    pub(super) fn stop(&self) {
        let _ = self.submissions.send(None);
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

/// Entries that are decided and not yet durable.
#[derive(Default)]
struct Group {
    /// Where it continues from, or why it cannot. Set by its first entry.
    start: Option<Result<Head, StoreError>>,
    /// Whether it holds the log's turn, which only an append gives back.
    has_turn: bool,
    has_ruling: bool,
    entries: Vec<Entry>,
    records: Vec<Record>,
    /// Indexes into `entries`.
    ids: HashMap<IdKey, usize>,
    bytes: usize,
    /// Even a duplicate waits for the sync, since its first copy may be in this group.
    replies: Vec<(oneshot::Sender<Reply>, Reply)>,
}

impl Group {
    fn truncate(&mut self, entries: usize) {
        self.entries.truncate(entries);
        self.records.truncate(entries);
        self.ids.retain(|_, at| *at < entries);
    }
}

struct Committer {
    log: Arc<dyn Log>,
    catalog: Arc<Catalog>,
    key: Arc<OnceLock<DigestKey>>,
    group: Group,
}

impl Committer {
    fn run(mut self, waiting: &mpsc::Receiver<Option<Submission>>) {
        while let Ok(mut next) = waiting.recv() {
            loop {
                let Some(submission) = next else {
                    return self.commit();
                };
                self.take(submission);
                match (self.group.bytes < GROUP_BYTES).then(|| waiting.try_recv()) {
                    Some(Ok(another)) => next = another,
                    _ => break,
                }
            }
            self.commit();
        }
    }

    fn take(&mut self, Submission { entries, preconditions, reply }: Submission) {
        // Preconditions and tombstones are tested against the catalog, which must first know all that bears on them.
        if preconditions.condition.is_some() || self.group.has_ruling {
            self.commit();
        }
        let result = if entries.is_empty() {
            Ok(Vec::new())
        } else {
            let before = self.group.entries.len();
            // Its caller is told that nothing was stored, so what was decided before the fault must go.
            self.decide_all(entries, preconditions).inspect_err(|_| self.group.truncate(before))
        };
        self.group.replies.push((reply, result));
    }

    fn decide_all(&mut self, entries: Vec<PendingEntry>, preconditions: Preconditions) -> Reply {
        let start = self.group.start.take().unwrap_or_else(|| self.begin());
        let start = self.group.start.insert(start).clone()?;
        // Only the server's own work has a condition.
        let is_from_outside = preconditions.condition.is_none();
        // A condition reads the projections, and no other append is to wait until they have caught up.
        if !is_from_outside && !self.catalog.is_settled() {
            return Err(StoreError::Outdated);
        }
        let state = self.catalog.state();
        if preconditions.shown_at.is_some_and(|seq| state.visibility.last_take_back > seq)
            || preconditions.condition.is_some_and(|holds| !holds(&state))
        {
            return Err(StoreError::Outdated);
        }
        drop(state);
        let now = entries[0].entry.received_utc;
        let mut late = is_from_outside.then(LateArrivals::default);
        let decide = |entry| self.decide(entry, start, preconditions.own_only, late.as_mut());
        let decided = entries.into_iter().map(decide).collect::<Result<Vec<_>, _>>()?;
        for change in late.into_iter().flat_map(|late| late.changes(now)) {
            self.push(IdKey::of_entry(&change), PendingEntry::new(change), start);
        }
        Ok(decided)
    }

    fn begin(&mut self) -> Result<Head, StoreError> {
        self.log.take_turn().map_err(not_written)?;
        self.group.has_turn = true;
        self.catalog.catch_up().map_err(not_written)?;
        Ok(self.catalog.state().head)
    }

    fn is_taken(&self, key: IdKey) -> Result<bool, StoreError> {
        Ok(self.group.ids.contains_key(&key) || self.catalog.seq_of(key)?.is_some())
    }

    /// The entry with this id, be it durable or only decided.
    fn find(&self, key: IdKey) -> Result<Option<Entry>, StoreError> {
        match self.group.ids.get(&key) {
            Some(&at) => Ok(Some(self.group.entries[at].clone())),
            None => {
                self.catalog.seq_of(key)?.map(|seq| Ok(self.log.read(seq)?.entry()?)).transpose()
            }
        }
    }

    fn decide(
        &mut self,
        mut new: PendingEntry,
        start: Head,
        own_only: bool,
        late: Option<&mut LateArrivals>,
    ) -> Result<Appended, StoreError> {
        // Most are new, and need not be encoded again.
        if let Some(late) = late.as_ref()
            && revision::is_reading(&new.entry)
            && (revision::names_others(&new.entry) || self.is_taken(IdKey::of_entry(&new.entry))?)
        {
            match revision::judge(new.entry, self)? {
                Verdict::Known(seq) => return Ok(Appended::Duplicate(seq)),
                Verdict::Plain(entry) => new = PendingEntry::new(entry),
                Verdict::Revision(entry) => return self.revise(entry, start, late),
            }
        }
        let id = IdKey::of_entry(&new.entry);
        if let Some(stored) = self.find(id)? {
            let is_erased = self.catalog.visibility().erased.contains(stored.seq);
            return Ok(compare(stored, &new.entry, is_erased));
        }
        let mut corrected = Vec::new();
        for target in &new.entry.supersedes {
            match self.find(IdKey::of(target))? {
                None => return Ok(Appended::Dangling(target.clone())),
                Some(stored) if own_only && stored.source != new.entry.source => {
                    return Ok(Appended::NotOwn { target: stored.turn_id, group: stored.group });
                }
                Some(stored) => corrected.push(stored),
            }
        }
        let Some(late) = late.filter(|_| !new.entry.source.is_bookkeeper()) else {
            return Ok(Appended::Stored(self.push(id, new, start)));
        };
        if !corrected.is_empty() {
            match arrivals::in_scope_of(new.entry, &corrected) {
                Some(entry) => new = PendingEntry::new(entry),
                None => return Ok(Appended::AcrossGroups),
            }
        }
        Ok(match late.fate_of(&new.entry, &self.catalog, self.key.get().copied())? {
            None => Appended::Stored(self.push(id, new, start)),
            Some(disposition) => {
                let seq = start.seq + self.group.entries.len() as u64 + 1;
                let stored = PendingEntry::new(late.admit(new.entry, seq, disposition));
                Appended::Late(self.push(id, stored, start), disposition)
            }
        })
    }

    fn revise(
        &mut self,
        entry: Entry,
        start: Head,
        late: &LateArrivals,
    ) -> Result<Appended, StoreError> {
        if late.fate_of(&entry, &self.catalog, self.key.get().copied())?.is_some()
            && let Some(stored) = self.find(IdKey::of(&entry.supersedes[0]))?
        {
            return Ok(Appended::Duplicate(stored.seq));
        }
        Ok(Appended::Revised(self.push(IdKey::of_entry(&entry), PendingEntry::new(entry), start)))
    }

    /// Gives an entry the next place, and returns that.
    fn push(&mut self, id: IdKey, new: PendingEntry, start: Head) -> u64 {
        let group = &mut self.group;
        let previous =
            group.entries.last().map_or(start, |last| Head { seq: last.seq, hash: last.hash });
        group.bytes += new.body_bytes();
        let (entry, record) = new.chain(previous);
        group.has_ruling |= VisibilityChange::is(&entry);
        group.ids.insert(id, group.entries.len());
        group.entries.push(entry);
        group.records.push(record);
        previous.seq + 1
    }

    fn commit(&mut self) {
        let group = mem::take(&mut self.group);
        let committed = self.make_durable(&group);
        if let Some(error) =
            committed.as_ref().err().or(group.start.iter().find_map(|start| start.as_ref().err()))
        {
            tracing::error!(%error, entries = group.entries.len(), "a write failed");
        }
        for (reply, result) in group.replies {
            let _ = reply.send(committed.clone().and(result));
        }
    }

    fn make_durable(&mut self, group: &Group) -> Result<(), StoreError> {
        if group.has_turn {
            self.log.append(&group.records).map_err(not_written)?;
            self.catalog.apply(&group.entries).map_err(not_written)?;
            self.catalog.settle_soon();
            self.catalog.checkpoint_if_due();
        }
        Ok(())
    }
}

impl revision::Stored for Committer {
    fn find(&self, id: &TurnId) -> Result<Option<Entry>, StoreError> {
        self.find(IdKey::of(id))
    }

    fn is_taken_back(&self, seq: u64) -> bool {
        let visibility = self.catalog.visibility();
        visibility.erased.contains(seq) || visibility.is_retracted(seq)
    }

    fn is_current(&self, seq: u64) -> bool {
        !self.catalog.visibility().hidden.contains(seq)
    }
}

fn not_written(error: impl std::error::Error) -> StoreError {
    StoreError::NotWritten(error.to_string())
}

fn compare(stored: Entry, new: &Entry, is_erased: bool) -> Appended {
    let differences = [
        ("source", stored.source != new.source),
        ("event_type", !is_erased && stored.event_type != new.event_type),
        ("content", !is_erased && stored.content != new.content),
        ("raw", !is_erased && stored.raw != new.raw),
    ];
    match differences.into_iter().find(|(_, differs)| *differs) {
        Some((field, _)) => {
            let [old, own] = [&stored, new].map(|entry| entry.raw.as_ref().map(Json::text));
            let is_masking = matches!(field, "content" | "raw")
                && revision::is_alike(stored.content.as_deref(), new.content.as_deref())
                && revision::is_alike(old, own);
            Appended::Conflict { seq: stored.seq, field, group: stored.group, is_masking }
        }
        None => Appended::Duplicate(stored.seq),
    }
}

#[cfg(test)]
mod power_loss;
