//! The one writer. It takes all that is waiting, decides each entry, syncs once, and only then
//! publishes and replies.

use std::{
    collections::HashMap,
    io, mem,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
};

use loom_schemas::{Entry, Head, TurnId};
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use super::StoreError;
use crate::{
    index::{Catalog, IdKey, Standing},
    log::{Log, Record, Unchained},
};

/// A group that reaches this size is synced without waiting for more.
const GROUP_BYTES: usize = 4 << 20;

/// What must still be true when an append is made.
pub(crate) type Condition = Box<dyn FnOnce(&Standing) -> bool + Send>;

/// What became of one entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Appended {
    Stored(u64),
    Duplicate(u64),
    /// The id is stored at `seq` with another value in `field`.
    Conflict {
        seq: u64,
        field: &'static str,
    },
    /// It supersedes an entry that is not stored.
    Dangling(TurnId),
}

type Reply = Result<Vec<Appended>, StoreError>;

/// The promise of an append's result, which comes once it is durable.
#[derive(Debug)]
pub(crate) struct Ticket(oneshot::Receiver<Reply>);

impl Ticket {
    pub(crate) fn wait(self) -> Reply {
        self.0
            .blocking_recv()
            .unwrap_or_else(|_| Err(StoreError::NotWritten("the server is stopping".into())))
    }
}

struct Submission {
    entries: Vec<Unchained>,
    condition: Option<Condition>,
    reply: oneshot::Sender<Reply>,
}

pub(super) struct Writer {
    /// `None` asks the thread to stop.
    submissions: mpsc::Sender<Option<Submission>>,
    published: watch::Receiver<u64>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Writer {
    pub(super) fn start(log: Arc<dyn Log>, catalog: Arc<Catalog>) -> io::Result<Self> {
        let (submissions, waiting) = mpsc::channel();
        let (publish, published) = watch::channel(log.head().seq);
        let committer = Committer { log, catalog, publish, group: Group::default(), broken: None };
        let thread =
            thread::Builder::new().name("writer".into()).spawn(move || committer.run(&waiting))?;
        Ok(Self { submissions, published, thread: Mutex::new(Some(thread)) })
    }

    pub(super) fn submit(&self, entries: Vec<Unchained>, condition: Option<Condition>) -> Ticket {
        let (reply, ticket) = oneshot::channel();
        // If the thread has stopped, the reply's sender is dropped and the ticket says so.
        let _ = self.submissions.send(Some(Submission { entries, condition, reply }));
        Ticket(ticket)
    }

    pub(super) fn follow(&self) -> watch::Receiver<u64> {
        self.published.clone()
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
    entries: Vec<Entry>,
    records: Vec<Record>,
    /// Indexes into `entries`.
    ids: HashMap<IdKey, usize>,
    bytes: usize,
    /// Even a duplicate waits for the sync, since its first copy may be in this group.
    replies: Vec<(oneshot::Sender<Reply>, Reply)>,
}

struct Committer {
    log: Arc<dyn Log>,
    catalog: Arc<Catalog>,
    publish: watch::Sender<u64>,
    group: Group,
    /// Set if the catalog could not follow the log, after which duplicates could go unnoticed.
    broken: Option<StoreError>,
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

    fn take(&mut self, Submission { entries, condition, reply }: Submission) {
        // A condition is tested against the catalog, which must first know all that is decided.
        let holds = condition.is_none_or(|holds| {
            self.commit();
            holds(&self.catalog.standing())
        });
        let result = match &self.broken {
            Some(error) => Err(error.clone()),
            None if holds => entries.into_iter().map(|entry| self.decide(entry)).collect(),
            None => Err(StoreError::Outdated),
        };
        self.group.replies.push((reply, result));
    }

    fn decide(&mut self, new: Unchained) -> Result<Appended, StoreError> {
        let key = IdKey::of_entry(&new.entry);
        if let Some(&at) = self.group.ids.get(&key) {
            return Ok(compare(&self.group.entries[at], &new.entry));
        }
        if let Some(seq) = self.catalog.seq_of(key)? {
            return Ok(compare(&self.log.read(seq)?.entry()?, &new.entry));
        }
        for target in &new.entry.supersedes {
            let key = IdKey::of(target);
            if !self.group.ids.contains_key(&key) && self.catalog.seq_of(key)?.is_none() {
                return Ok(Appended::Dangling(target.clone()));
            }
        }

        let group = &mut self.group;
        let previous = group
            .entries
            .last()
            .map_or_else(|| self.log.head(), |last| Head { seq: last.seq, hash: last.hash });
        group.bytes += new.body_bytes();
        let (entry, record) = new.chain(previous);
        group.ids.insert(key, group.entries.len());
        group.entries.push(entry);
        group.records.push(record);
        Ok(Appended::Stored(previous.seq + 1))
    }

    fn commit(&mut self) {
        let group = mem::take(&mut self.group);
        let committed = self.make_durable(&group);
        if let Err(error) = &committed {
            tracing::error!(%error, entries = group.entries.len(), "a write failed");
        }
        for (reply, result) in group.replies {
            let _ = reply.send(committed.clone().and(result));
        }
    }

    fn make_durable(&mut self, group: &Group) -> Result<(), StoreError> {
        let Some(last) = group.entries.last() else {
            return Ok(());
        };
        self.log
            .append(&group.records)
            .map_err(|error| StoreError::NotWritten(error.to_string()))?;
        if let Err(error) = self.catalog.apply(&group.entries) {
            let error = StoreError::NotWritten(format!("{error}; restart the server"));
            return Err(self.broken.insert(error).clone());
        }
        self.publish.send_replace(last.seq);
        self.catalog.checkpoint_if_due();
        Ok(())
    }
}

fn compare(stored: &Entry, new: &Entry) -> Appended {
    let differences = [
        ("source", stored.source != new.source),
        ("event_type", stored.event_type != new.event_type),
        ("content", stored.content != new.content),
        ("raw", stored.raw != new.raw),
    ];
    match differences.into_iter().find(|(_, differs)| *differs) {
        Some((field, _)) => Appended::Conflict { seq: stored.seq, field },
        None => Appended::Duplicate(stored.seq),
    }
}
