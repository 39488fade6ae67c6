//! The log and its views as one thing: append to it, and read what was acknowledged.
//! It knows nothing of who may do what.

mod view;
mod writer;

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use loom_disk::RealDisk;
use loom_schemas::{Entry, Hash, Level, Name, NewEntry, TurnId, event_type};
use parking_lot::MappedRwLockReadGuard;
use tokio::sync::watch;

use self::writer::Writer;
pub(crate) use self::{
    view::{Selection, View},
    writer::{Appended, Condition, Ticket},
};
use crate::{
    index::{Catalog, Follower, IdKey, IndexError, Standing},
    log::{Log, LogError, SegmentLog, Unchained},
};

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StoreError {
    /// The entries may or may not be stored. Sending them again, with their ids, is safe.
    #[error("the write could not be made durable: {0}")]
    NotWritten(String),
    /// What the append depended on no longer holds. Nothing of it was stored.
    #[error("the log changed in the meantime")]
    Outdated,
    #[error("{0}")]
    Unreadable(String),
}

impl From<IndexError> for StoreError {
    fn from(error: IndexError) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<LogError> for StoreError {
    fn from(error: LogError) -> Self {
        Self::Unreadable(error.to_string())
    }
}

pub(crate) struct Store {
    log: Arc<dyn Log>,
    catalog: Arc<Catalog>,
    follower: Follower,
    writer: Writer,
}

impl Store {
    pub(crate) fn open(home: &Path) -> Result<Self, IndexError> {
        let log: Arc<dyn Log> = Arc::new(SegmentLog::open(Arc::new(RealDisk), &home.join("log"))?);
        let catalog = Catalog::open(&home.join("index/ids"), &log)?;
        let follower = Follower::start(&home.join("index/search"), &log)?;
        let writer = Writer::start(Arc::clone(&log), Arc::clone(&catalog))?;
        Ok(Self { log, catalog, follower, writer })
    }

    /// Finishes the appends under way, and leaves the files ready for a quick start.
    pub(crate) fn close(&self) -> Result<(), IndexError> {
        self.writer.stop();
        let sealed = self.log.seal();
        self.follower.stop();
        self.catalog.close()?;
        Ok(sealed?)
    }

    /// Hands entries to the writer. They are appended whether or not the ticket is kept.
    pub(crate) fn append(&self, entries: Vec<Entry>) -> Ticket {
        self.writer.submit(entries.into_iter().map(Unchained::new).collect(), None)
    }

    /// Appends all of the entries, if `condition` holds at that moment, or none.
    pub(crate) fn append_if(&self, entries: Vec<Entry>, condition: Condition) -> Ticket {
        self.writer.submit(entries.into_iter().map(Unchained::new).collect(), Some(condition))
    }

    /// Tells of each new head.
    pub(crate) fn follow(&self) -> watch::Receiver<u64> {
        self.writer.follow()
    }

    /// Holds up the writer for as long as it is kept.
    pub(crate) fn standing(&self) -> MappedRwLockReadGuard<'_, Standing> {
        self.catalog.standing()
    }

    /// A reader's view of all that is acknowledged by now.
    pub(crate) fn view(&self) -> View<'_> {
        View::of(self)
    }

    /// The same, with all the bookkeeping that reads have handed over without waiting for it.
    pub(crate) fn settled_view(&self) -> View<'_> {
        // If that could not be written, there is nothing to wait for.
        let _ = self.append(Vec::new()).wait();
        let mut view = View::of(self);
        view.searchable = view.head;
        view
    }

    pub(crate) fn seq_of(&self, id: &TurnId) -> Result<Option<u64>, StoreError> {
        Ok(self.catalog.seq_of(IdKey::of(id))?)
    }

    pub(crate) fn bookkeeping(&self, id: &TurnId) -> Result<Option<Entry>, StoreError> {
        self.catalog.seq_of(IdKey::of_bookkeeping(id))?.map(|seq| self.entry(seq)).transpose()
    }

    pub(crate) fn entry(&self, seq: u64) -> Result<Entry, StoreError> {
        self.with_standing(self.log.read(seq)?.entry()?)
    }

    /// When an entry happened. Cheaper than reading all of it.
    pub(crate) fn time_of(&self, seq: u64) -> Result<Timestamp, StoreError> {
        Ok(self.log.read(seq)?.header()?.ts_utc)
    }

    fn with_standing(&self, mut entry: Entry) -> Result<Entry, StoreError> {
        let successor = self.standing().superseded_by.get(&entry.seq).copied();
        if let Some(seq) = successor {
            entry.superseded_by = Some(self.log.read(seq)?.header()?.turn_id);
        }
        Ok(entry)
    }
}

/// Fills in the defaults. The writer fills in `seq` and `hash`.
pub(crate) fn complete(new: NewEntry, source: Name, now: Timestamp) -> Entry {
    Entry {
        turn_id: new.turn_id.unwrap_or_else(TurnId::generate),
        seq: 0,
        source,
        event_type: new.event_type.unwrap_or_else(|| Name::known(event_type::NOTE)),
        runtime: new.runtime.unwrap_or_else(|| Name::known("raw")),
        ts_utc: new.ts_utc.unwrap_or(now),
        level: new.level.unwrap_or(Level::RAW),
        session_id: new.session_id,
        identity_hash: new.identity_hash,
        project: new.project,
        group: new.group,
        content: new.content,
        raw: new.raw,
        context: new.context,
        provenance: new.provenance,
        refs: new.refs,
        supersedes: new.supersedes,
        extra: new.extra,
        received_utc: now,
        verified: false,
        hash: Hash::default(),
        superseded_by: None,
    }
}

/// The loom's own note about an entity.
pub(crate) fn bookkeeping(
    event_type: &'static str,
    subject: &Name,
    content: String,
    now: Timestamp,
) -> Entry {
    let mut new = NewEntry::new(Name::bookkeeper(), content);
    new.event_type = Some(Name::known(event_type));
    new.context.set("entity", subject);
    complete(new, Name::bookkeeper(), now)
}
