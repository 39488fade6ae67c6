//! Joins the log, the catalog, the indexes and the writer.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use jiff::Timestamp;
use loom_schemas::{Entry, Head, TurnId};
use parking_lot::MappedRwLockReadGuard;
use roaring::RoaringTreemap;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    cache::{EntryCache, SharedEntry},
    catalog::{Catalog, CatalogState, IdKey, Projection, Projections, Visibility},
    clock::Clock,
    derived_files::IndexError,
    health::Health,
    home,
    home::OpenError,
    index::IndexWorker,
    log::{Database, DigestKey, Header, Log, LogError, PendingEntry, Record, files_of},
    replicator::Replicator,
    vectors::{Vector, Vectors},
    view::View,
    writer::{AppendHandle, Condition, Preconditions, Writer},
};

/// How much of the log is read at a time. Each subscriber to the tail holds about this much.
const SCAN_BYTES: usize = 128 << 10;
const FLOOD_ENTRIES: u64 = 2000;
/// The longest that a bulk writer pauses at a time.
const GIVE_WAY: Duration = Duration::from_millis(500);

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The entries may or may not be stored. Sending them again, with their ids, is safe.
    #[error("the write could not be made durable: {0}")]
    NotWritten(String),
    /// What the append depended on no longer holds. Nothing of it was stored.
    #[error("the log changed in the meantime")]
    Outdated,
    /// Another server may be.
    #[error("this server is not ready: {0}")]
    NotReady(&'static str),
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

/// Where a store is, and what it keeps.
pub struct StoreOptions<'a> {
    pub home: &'a Path,
    /// Holds the log, in place of the home's `log/`.
    pub database: Option<&'a Database>,
    /// Whether the store opens even if that is away.
    pub waits_for_database: bool,
    /// The last `seq` that the log is known to have had. A shorter log has lost its end.
    pub last_known: u64,
    pub clock: Clock,
    pub projections: fn() -> Projections,
}

/// The log and its views. Its methods wait on the disk, unless they are `async`.
pub struct Store {
    pub(super) log: Arc<dyn Log>,
    cache: EntryCache,
    pub(super) clock: Clock,
    pub(super) catalog: Arc<Catalog>,
    pub(super) index: IndexWorker,
    /// Kept without a model too, since an erasure must reach those of an earlier run.
    vectors: Vectors,
    writer: Writer,
    /// Set once the record has been reached, before anything is served.
    digest_key: Arc<OnceLock<DigestKey>>,
    /// `None` if the log is this server's alone.
    pub(super) replicator: Option<Replicator>,
    purging: parking_lot::Mutex<()>,
    /// All that was marked as erased up to this `seq` is gone from every file.
    pub(super) purged: watch::Sender<u64>,
    pub(super) health: Health,
    stopping: CancellationToken,
}

impl Store {
    pub fn open(options: StoreOptions) -> Result<Self, OpenError> {
        let StoreOptions { home, database, waits_for_database, last_known, clock, projections } =
            options;
        let (log, shared): (Arc<dyn Log>, _) = match database {
            None => (Arc::new(home::open_own(home, last_known)?), None),
            Some(database) => {
                let (log, feed) = home::open_shared(home, database, waits_for_database)?;
                let log = Arc::new(log);
                (Arc::clone(&log) as _, Some((log, feed)))
            }
        };
        let catalog = Catalog::open(&home.join("index/ids"), &log, projections)?;
        let index = IndexWorker::start(&home.join("index/search"), &log)?;
        let vectors = Vectors::open(&home.join("index/vectors"), &*log)?;
        let digest_key = Arc::default();
        let writer =
            Writer::start(Arc::clone(&log), Arc::clone(&catalog), Arc::clone(&digest_key))?;
        let replicator = shared
            .map(|(log, feed)| Replicator::start(log, feed, Arc::clone(&catalog)))
            .transpose()?;
        Ok(Self {
            log,
            cache: EntryCache::new(),
            clock,
            catalog,
            index,
            vectors,
            writer,
            digest_key,
            replicator,
            purging: parking_lot::Mutex::default(),
            purged: watch::Sender::new(0),
            health: Health::default(),
            stopping: CancellationToken::new(),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Is cancelled when the server begins to stop, so that long work ends early.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Takes the key that the servers share, or else this one's own. Returns the one that it took.
    pub fn agree_on_key(&self, own: DigestKey) -> Result<DigestKey> {
        let key =
            self.replicator.as_ref().map_or(Ok(own), |replicator| replicator.log.digest_key(own));
        let key = key.map_err(|error| StoreError::NotWritten(error.to_string()))?;
        Ok(*self.digest_key.get_or_init(|| key))
    }

    pub fn digest_key(&self) -> Option<DigestKey> {
        self.digest_key.get().copied()
    }

    /// Whether the log has this entry, in this very history.
    pub fn has(&self, head: Head) -> Result<bool> {
        Ok((1..=self.log.head().seq).contains(&head.seq)
            && self.log.read(head.seq)?.head()? == head)
    }

    pub fn seq_of_digest(&self, id: u128) -> Result<Option<u64>> {
        Ok(self.catalog.seq_of(IdKey(id))?)
    }

    /// Finishes the appends under way, and leaves the files ready for a quick start.
    pub fn close(&self) -> Result<(), IndexError> {
        let _purging = self.purging.lock();
        self.writer.stop();
        self.replicator.iter().for_each(Replicator::stop);
        let sealed = self.log.seal();
        self.index.stop();
        self.catalog.close()?;
        Ok(sealed?)
    }

    /// Hands entries to the writer. They are appended whether or not the handle is kept.
    pub fn append(&self, entries: Vec<Entry>) -> AppendHandle {
        self.submit(entries, Preconditions::default())
    }

    /// Appends entries, of which each may supersede only its own source's.
    pub fn append_own(&self, entries: Vec<Entry>) -> AppendHandle {
        self.submit(entries, Preconditions { own_only: true, ..Preconditions::default() })
    }

    /// Appends all of the entries, if `condition` holds at that moment, or none.
    pub fn append_if(&self, entries: Vec<Entry>, condition: Condition) -> AppendHandle {
        // The writer refuses it while the projections lag, and so also if this fails.
        let _ = self.settle();
        self.submit(
            entries,
            Preconditions { condition: Some(condition), ..Preconditions::default() },
        )
    }

    /// Returns once the projections know of every change. They may lag after one of many entries.
    pub fn settle(&self) -> Result<()> {
        Ok(self.catalog.settle()?)
    }

    /// Appends the server's own records for a read. A full disk is noted, and does not fail the read.
    pub fn append_best_effort(&self, entries: Vec<Entry>) -> Result<()> {
        let appended = self.wait_for_bookkeeping(self.append(entries));
        match appended.inspect_err(|error| self.note_failed_write(error)) {
            Ok(_) | Err(StoreError::NotWritten(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn submit(&self, entries: Vec<Entry>, preconditions: Preconditions) -> AppendHandle {
        self.writer.submit(entries.into_iter().map(PendingEntry::new).collect(), preconditions)
    }

    /// Returns once all that has been marked as erased is gone from every file. Callers who come
    /// together share one rewrite.
    pub fn purge(&self) -> Result<()> {
        let _alone = self.purging.lock();
        let state = self.state();
        let (head, last_erasure) = (state.head.seq, state.visibility.last_erasure);
        drop(state);
        self.catalog.purge()?;
        let erased = Arc::clone(&self.visibility().erased);
        self.cache.retain(|seq| !erased.contains(seq));
        self.vectors.erase(&erased).map_err(IndexError::from)?;
        self.index.purge_to(last_erasure)?;
        self.purged.send_replace(head);
        Ok(())
    }

    /// Compresses the log's older part, until that is done or there is more pressing work.
    pub fn compact(&self) -> Result<()> {
        while self.log.compact()? && !self.stopping.is_cancelled() && !self.index_is_behind() {}
        Ok(())
    }

    /// Whether writers are well ahead of the search index, so that it needs the processors most.
    pub fn index_is_behind(&self) -> bool {
        self.log.head().seq > self.index.committed_seq() + FLOOD_ENTRIES
    }

    /// Pauses a bulk writer for readers who wait for the search index, which it would outrun.
    pub fn give_way_to_readers(&self) {
        self.index.wait_for_readers(GIVE_WAY);
    }

    pub fn discard_torn(&self) -> Result<()> {
        Ok(self.log.discard_torn()?)
    }

    /// Gives `emit` the name and bytes of each file of a copy of the log.
    pub fn copy_log<E: From<LogError>>(
        &self,
        emit: impl FnMut(&str, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let head = self.head().seq;
        // A body that is erased meanwhile is missing from the copy, so the copy needs that change too.
        files_of(&*self.log, || head.max(self.visibility().last_erasure), emit)
    }

    pub fn vectors(&self) -> &Vectors {
        &self.vectors
    }

    /// Stores the vectors of the entries that are now `done`, but for those that have been erased.
    pub fn add_vectors(&self, mut added: Vec<(u64, Vector)>, done: RoaringTreemap) -> Result<()> {
        // One that is erased after this is either left out by `add`, or reached by its purge.
        let erased = Arc::clone(&self.visibility().erased);
        added.retain(|(seq, _)| !erased.contains(*seq));
        Ok(self.vectors.add(added, done, self.head()).map_err(IndexError::from)?)
    }

    /// Tells of each new head.
    pub fn follow(&self) -> watch::Receiver<u64> {
        self.catalog.follow()
    }

    /// The last acknowledged entry.
    pub fn head(&self) -> Head {
        self.state().head
    }

    /// The catalog's state. The guard holds up the writer, and no other method may be called while it is kept.
    pub fn state(&self) -> MappedRwLockReadGuard<'_, CatalogState> {
        self.catalog.state()
    }

    /// Which entries are current, under the guard of [`Self::state`].
    pub fn visibility(&self) -> MappedRwLockReadGuard<'_, Visibility> {
        self.catalog.visibility()
    }

    /// Whether the entry is one that a projection has adopted, such as a thread.
    pub fn is_derived(&self, seq: u64) -> bool {
        self.visibility().derived.contains(seq)
    }

    /// Whether it is a derived entry that outlives its sources.
    pub fn is_sealed(&self, seq: u64) -> bool {
        self.visibility().derived.sealed.contains(seq)
    }

    /// One projection, under the guard of [`Self::state`].
    pub fn projection<P: Projection>(&self) -> MappedRwLockReadGuard<'_, P> {
        MappedRwLockReadGuard::map(self.state(), CatalogState::projection)
    }

    /// A reader's view of all that is acknowledged by now.
    pub fn view(&self) -> View<'_> {
        View::of(self)
    }

    /// A view that also has all the bookkeeping that reads have handed over without waiting for it.
    pub fn settled_view(&self) -> View<'_> {
        // If that could not be written, there is nothing to wait for.
        let _ = self.wait_for_bookkeeping(self.append(Vec::new()));
        View::of(self)
    }

    pub fn seq_of(&self, id: &TurnId) -> Result<Option<u64>> {
        Ok(self.catalog.seq_of(IdKey::of(id))?)
    }

    pub fn bookkeeping(&self, id: &TurnId) -> Result<Option<Entry>> {
        self.catalog.seq_of(IdKey::of_bookkeeping(id))?.map(|seq| self.entry(seq)).transpose()
    }

    pub fn entry(&self, seq: u64) -> Result<Entry> {
        self.shared_entry(seq).map(SharedEntry::into_owned)
    }

    /// Reads an entry, with no copy made unless something has since happened to the entry.
    pub fn shared_entry(&self, seq: u64) -> Result<SharedEntry> {
        let visibility = self.visibility();
        let (is_erased, is_as_written) =
            (visibility.erased.contains(seq), visibility.is_as_written(seq));
        drop(visibility);
        if is_erased {
            return self.entry_once(seq).map(Into::into);
        }
        let entry = self.checked(seq, self.cache.read(&*self.log, seq))?;
        if is_as_written {
            Ok(entry)
        } else {
            self.with_visibility(entry.into_owned()).map(Into::into)
        }
    }

    /// As [`Self::entry`], less a large `raw` beside its `content`. What that would cost is paid only once.
    pub fn abridged_entry(&self, seq: u64) -> Result<Entry> {
        if self.visibility().erased.contains(seq) {
            return self.entry_once(seq);
        }
        self.with_visibility(
            self.checked(seq, self.cache.read_abridged(&*self.log, seq))?.into_owned(),
        )
    }

    /// Reads, past the cache, an entry that will not soon be read again.
    pub fn entry_once(&self, seq: u64) -> Result<Entry> {
        self.with_visibility(self.checked(seq, self.log.read(seq))?.entry()?)
    }

    /// What is kept of an entry for ever. Cheaper than reading all of it.
    pub fn header(&self, seq: u64) -> Result<Header> {
        Ok(self.checked(seq, self.log.read(seq))?.header()?)
    }

    /// The last `seq` that arrived before a time.
    pub fn last_arrived_before(&self, head: u64, time: Timestamp) -> Result<u64> {
        let (mut old, mut young) = (0, head + 1);
        while young - old > 1 {
            let middle = old.midpoint(young);
            // A damaged entry arrived no later than the next.
            let arrival = (middle..young).find_map(|seq| match self.header(seq) {
                Err(_) if self.is_damaged(seq) => None,
                header => Some(header.map(|header| header.received_utc)),
            });
            let is_old = arrival.transpose()?.is_some_and(|arrival| arrival < time);
            *if is_old { &mut old } else { &mut young } = middle;
        }
        Ok(old)
    }

    /// The places of those of `ids` that are stored.
    pub fn places(&self, ids: &[TurnId]) -> Result<RoaringTreemap> {
        ids.iter().filter_map(|id| self.seq_of(id).transpose()).collect()
    }

    /// The next stretch of the log, as it is stored.
    pub fn records_after(&self, seq: u64) -> Result<Vec<Record>> {
        let next = seq.saturating_add(1);
        self.checked(next, self.log.scan(next, SCAN_BYTES))
    }

    pub(super) fn with_visibility(&self, mut entry: Entry) -> Result<Entry> {
        let visibility = self.visibility();
        entry.retracted_utc = visibility.retracted.get(entry.seq).map(|retraction| retraction.at);
        entry.flagged_utc = visibility.flagged.get(&entry.seq).copied();
        entry.sources_expired = visibility.derived.sealed.contains(entry.seq);
        let successor = visibility.superseder(entry.seq);
        let may_quote_retracted = visibility.derived.retired.contains(entry.seq)
            && !visibility.retracted.all().is_empty();
        drop(visibility);
        if may_quote_retracted {
            let (covered, visibility) = (self.places(&entry.refs)?, self.visibility());
            let retractions = covered
                .iter()
                .filter_map(|seq| visibility.retracted.get(visibility.latest_copy(seq)));
            entry.retracted_utc = retractions.map(|it| it.at).chain(entry.retracted_utc).min();
        }
        // Whoever may read the entry may not be able to read a successor in some other group.
        let is_as_public =
            |successor: &Header| successor.group.is_none() || successor.group == entry.group;
        let successor = successor.map(|seq| self.header(seq)).transpose()?.filter(is_as_public);
        entry.superseded_by = successor.map(|successor| successor.turn_id);
        Ok(entry)
    }
}
