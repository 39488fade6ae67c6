//! What the writer must know to decide an append: which ids are taken, and how each entry stands.
//!
//! The catalog has two parts. `ids` maps the digest of each id to its `seq`. The [`CatalogState`] holds the
//! counts, the [`Visibility`] and every feature's [`Projection`]. Both follow the log one entry at a time,
//! in memory. Now and then a *checkpoint* saves them both, and `file` keeps the state in redb. A start
//! replays the log from the last checkpoint.
//!
//! # Invariants
//!
//! - It changes only after the log's sync and before the writer's reply. So it has every acknowledged entry,
//!   and none that a crash could take away.
//! - A group of entries is applied under one lock, so a reader sees all of it or none. Only the projections may
//!   lag, after a change of many entries, until [`Catalog::settle`] has told them of each.
//! - A checkpoint saves the ids and the state of one head, all or nothing. Losing it loses only time.
//! - A body is erased from the log only after a checkpoint that is past its erasure. An earlier one would
//!   need that body to replay what followed.
//! - If an entry cannot be applied, the catalog refuses all others, since it could miss a duplicate.
//!
//! # Locks
//!
//! `checkpointing` admits one checkpoint at a time, and `settling` one turn. Either is taken before `inner`,
//! which guards all that is in memory.
//! `inner` is not reentrant: whoever holds it, even to read, must not take it again, or a
//! waiting writer stops them both. Only the log and the table of ids are read under it.

mod file;
mod ids;
mod projection;
mod retractions;
mod run;
mod state;
mod table;
mod visibility;

use std::{
    collections::HashMap,
    mem,
    path::{Path, PathBuf},
    sync::Arc,
    thread::{self, JoinHandle},
};

use loom_disk::RealDisk;
use loom_schemas::{Entry, TurnId};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use roaring::RoaringTreemap;
use tokio::sync::watch;

pub(crate) use self::file::saved_catalog_head;
use self::ids::IdTable;
pub use self::{
    ids::IdKey,
    projection::{Event, History, Past, Projection, Projections},
    retractions::{Retraction, Retractions},
    state::{CatalogState, Counts},
    table::{AnyTable, Table},
    visibility::{Derived, Visibility},
};
use crate::{
    derived_files::{IndexError, Result, SCAN_BYTES, is_quick_to_check, open_or_rebuild},
    log::{Log, Record},
};

/// Ids held in memory between checkpoints. More makes writing cheaper, and a start after a kill longer.
const RECENT_IDS: usize = 1 << 16;

/// How many deferred events are told in one turn of the lock. Each id that an entry cites counts as one more.
const EVENTS_PER_TURN: usize = 64;

#[derive(Default)]
struct Inner {
    state: CatalogState,
    ids: RecentIds,
    /// Set if an entry could not be taken in, after which duplicates could go unnoticed.
    broken: Option<String>,
}

impl Inner {
    fn check(&self) -> Result<()> {
        let broken = |cause| {
            Err(IndexError::Unusable(format!(
                "cannot follow the log ({cause}); restart the server"
            )))
        };
        self.broken.as_ref().map_or(Ok(()), broken)
    }
}

#[derive(Debug, Default)]
struct RecentIds {
    /// Since the last checkpoint.
    new: HashMap<IdKey, u64>,
    /// On their way into the table.
    saving: Arc<HashMap<IdKey, u64>>,
}

/// The catalog, to one who holds its lock already.
struct Lookup<'a> {
    catalog: &'a Catalog,
    ids: &'a RecentIds,
}

impl Lookup<'_> {
    fn seq_of(&self, key: IdKey) -> Result<Option<u64>> {
        match self.ids.new.get(&key).or_else(|| self.ids.saving.get(&key)) {
            Some(seq) => Ok(Some(*seq)),
            None => Ok(self.catalog.table.get(key)?),
        }
    }
}

impl History for Lookup<'_> {
    fn entry(&self, seq: u64) -> Result<Entry> {
        Ok(self.catalog.log.read(seq)?.entry()?)
    }

    fn bookkeeping(&self, id: &TurnId) -> Result<Option<Entry>> {
        self.seq_of(IdKey::of_bookkeeping(id))?.map(|seq| self.entry(seq)).transpose()
    }

    fn resolve(&self, ids: &[TurnId]) -> Result<RoaringTreemap> {
        ids.iter().filter_map(|id| self.seq_of(IdKey::of(id)).transpose()).collect()
    }
}

pub(crate) struct Catalog {
    log: Arc<dyn Log>,
    /// `None` in a test that keeps nothing on a real disk.
    dir: Option<PathBuf>,
    table: IdTable,
    inner: RwLock<Inner>,
    published: watch::Sender<u64>,
    settler: Mutex<Option<JoinHandle<()>>>,
    settling: Mutex<()>,
    checkpointer: Mutex<Option<JoinHandle<()>>>,
    /// Whether the file has all but the rows that have changed since. After a failure it may not.
    checkpointing: Mutex<bool>,
}

impl Catalog {
    /// Opens the catalog and brings it up to the log's head.
    pub(crate) fn open(
        dir: &Path,
        log: &Arc<dyn Log>,
        projections: fn() -> Projections,
    ) -> Result<Arc<Self>> {
        open_or_rebuild(dir, || {
            let (state, runs) = file::load(dir, &**log, projections())?;
            let table = IdTable::open(Arc::new(RealDisk), dir, runs, is_quick_to_check(dir)?)?;
            Self::following(Some(dir), log, table, state)
        })
    }

    /// A catalog that keeps nothing on any disk.
    #[cfg(test)]
    pub(crate) fn in_memory(log: &Arc<dyn Log>) -> Result<Arc<Self>> {
        let (disk, dir) = (loom_disk::sim::SimDisk::new(0), Path::new("ids"));
        loom_disk::Disk::create_dir(&disk, dir)?;
        Self::following(
            None,
            log,
            IdTable::open(Arc::new(disk), dir, Vec::new(), false)?,
            CatalogState::default(),
        )
    }

    fn following(
        dir: Option<&Path>,
        log: &Arc<dyn Log>,
        table: IdTable,
        state: CatalogState,
    ) -> Result<Arc<Self>> {
        let published = watch::Sender::new(state.head.seq);
        let catalog = Self {
            log: Arc::clone(log),
            dir: dir.map(Into::into),
            table,
            checkpointing: Mutex::new(state.head.seq > 0),
            inner: RwLock::new(Inner { state, ..Inner::default() }),
            published,
            settler: Mutex::default(),
            settling: Mutex::default(),
            checkpointer: Mutex::default(),
        };
        while catalog.advance()? {
            if catalog.inner.read().ids.new.len() >= RECENT_IDS {
                let done = catalog.state().head.seq;
                tracing::info!(done, of = catalog.log.head().seq, "indexing the log");
                catalog.checkpoint(false)?;
            }
        }
        catalog.settle()?;
        Ok(Arc::new(catalog))
    }

    /// Takes in what other servers have added to the log.
    pub(crate) fn catch_up(self: &Arc<Self>) -> Result<()> {
        while self.advance()? {
            self.settle_soon();
            self.checkpoint_if_due();
        }
        self.inner.read().check()
    }

    /// Returns whether there was anything to take in.
    fn advance(&self) -> Result<bool> {
        let next = self.state().head.seq + 1;
        let records = self.log.scan(next, SCAN_BYTES)?;
        if !records.is_empty() {
            self.apply(&records.iter().map(Record::entry).collect::<Result<Vec<_>, _>>()?)?;
        }
        Ok(!records.is_empty())
    }

    /// Tells of each new head.
    pub(crate) fn follow(&self) -> watch::Receiver<u64> {
        self.published.subscribe()
    }

    pub(crate) fn state(&self) -> MappedRwLockReadGuard<'_, CatalogState> {
        RwLockReadGuard::map(self.inner.read(), |inner| &inner.state)
    }

    pub(crate) fn visibility(&self) -> MappedRwLockReadGuard<'_, Visibility> {
        RwLockReadGuard::map(self.inner.read(), |inner| &inner.state.visibility)
    }

    pub(crate) fn seq_of(&self, key: IdKey) -> Result<Option<u64>> {
        Lookup { catalog: self, ids: &self.inner.read().ids }.seq_of(key)
    }

    /// Takes in entries that have just become durable, unless another thread has. Readers see all of them or none.
    pub(crate) fn apply(&self, entries: &[Entry]) -> Result<()> {
        let mut inner = self.inner.write();
        inner.check()?;
        let Inner { state, ids, broken } = &mut *inner;
        for entry in &entries[entries.partition_point(|entry| entry.seq <= state.head.seq)..] {
            let applied = state.apply(entry, &Lookup { catalog: self, ids });
            applied.inspect_err(|error| *broken = Some(error.to_string()))?;
            ids.new.insert(IdKey::of_entry(entry), entry.seq);
        }
        let head = state.head.seq;
        drop(inner);
        self.published.send_modify(|published| *published = head.max(*published));
        Ok(())
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.visibility().deferred.seqs.is_empty()
    }

    /// Returns once the projections know of every change. The log is read with the lock free, so appends go on.
    pub(crate) fn settle(&self) -> Result<()> {
        while !self.is_settled() {
            let _alone = self.settling.lock();
            let next: Vec<_> =
                self.visibility().deferred.seqs.iter().take(EVENTS_PER_TURN).collect();
            let (mut entries, mut work) = (Vec::new(), 0);
            for seq in next {
                let entry = self.log.read(seq)?.entry()?;
                work += 1 + entry.refs.len();
                entries.push(entry);
                if work >= EVENTS_PER_TURN {
                    break;
                }
            }
            let mut inner = self.inner.write();
            inner.check()?;
            let Inner { state, ids, broken } = &mut *inner;
            let told = state.tell_deferred(&entries, &Lookup { catalog: self, ids });
            told.inspect_err(|error| *broken = Some(error.to_string()))?;
        }
        Ok(())
    }

    /// Settles in the background, unless that is done or under way.
    pub(crate) fn settle_soon(self: &Arc<Self>) {
        let mut running = self.settler.lock();
        if !self.is_settled() && running.as_ref().is_none_or(JoinHandle::is_finished) {
            let catalog = Arc::clone(self);
            *running = Some(thread::spawn(move || {
                if let Err(error) = catalog.settle() {
                    tracing::error!(%error, "a large change was not counted in full");
                }
            }));
        }
    }

    /// Erases from the log whatever has been marked as erased and may still be there.
    pub(crate) fn purge(&self) -> Result<()> {
        let seqs = self.visibility().to_purge.clone();
        if !seqs.is_empty() {
            self.settle()?;
            // A checkpoint that knew these entries whole could not replay their erasure without them.
            self.checkpoint(true)?;
            self.log.erase(&seqs)?;
            self.inner.write().state.visibility.to_purge -= seqs;
        }
        Ok(())
    }

    /// Starts a checkpoint in the background, if enough ids have gathered and none is under way.
    pub(crate) fn checkpoint_if_due(self: &Arc<Self>) {
        let mut running = self.checkpointer.lock();
        if self.inner.read().ids.new.len() < RECENT_IDS
            || running.as_ref().is_some_and(|thread| !thread.is_finished())
        {
            return;
        }
        let catalog = Arc::clone(self);
        *running = Some(thread::spawn(move || {
            if let Err(error) = catalog.checkpoint(false) {
                tracing::error!(%error, "a checkpoint failed; its ids stay in memory until the next");
            }
        }));
    }

    /// Saves everything, so that the next start has nothing to replay.
    pub(crate) fn close(&self) -> Result<()> {
        for running in [&self.settler, &self.checkpointer] {
            let _ = running.lock().take().map(JoinHandle::join);
        }
        self.checkpoint(false)
    }

    /// With `afresh`, the state is written anew, so that nothing of what it had before stays in its file.
    fn checkpoint(&self, afresh: bool) -> Result<()> {
        let mut is_saved = self.checkpointing.lock();
        let mut inner = self.inner.write();
        inner.check()?;
        let mut ids = mem::take(&mut inner.ids.new);
        ids.extend(inner.ids.saving.iter());
        if ids.is_empty() && !afresh {
            return Ok(());
        }
        let ids = Arc::new(ids);
        inner.ids.saving = Arc::clone(&ids);
        let is_whole = !mem::take(&mut *is_saved) || afresh;
        let state = inner.state.snapshot(is_whole);
        drop(inner);
        let save =
            |runs| self.dir.as_deref().map_or(Ok(()), |dir| file::save(dir, state, runs, is_whole));
        self.table.checkpoint(&ids, save)?;
        self.inner.write().ids.saving = Arc::default();
        *is_saved = true;
        Ok(())
    }
}
