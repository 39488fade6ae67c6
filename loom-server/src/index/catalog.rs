//! What the writer must know to decide an append: which ids are taken, and how each entry stands.
//!
//! It changes only after a sync and before the reply, so it is never behind an acknowledged write.

use std::{
    collections::HashMap,
    mem,
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
};

use loom_disk::RealDisk;
use loom_schemas::{Entry, Json, TurnId};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use roaring::RoaringTreemap;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::{
    CATALOG_LAYOUT, Checkpoint, IndexError, SCAN_BYTES,
    ids::{IdKey, IdTable},
    is_quick_to_check, open_or_rebuild,
    standing::{Earlier, Standing},
};
use crate::log::{Log, Record};

/// Ids held in memory between checkpoints. More makes writing cheaper, and a start after a kill longer.
const RECENT_IDS: usize = 1 << 16;

#[derive(Debug, Default)]
struct State {
    standing: Standing,
    ids: RecentIds,
    /// Set if an entry could not be taken in, after which duplicates could go unnoticed.
    broken: Option<String>,
}

impl State {
    fn check(&self) -> Result<(), IndexError> {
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
    fn seq_of(&self, key: IdKey) -> Result<Option<u64>, IndexError> {
        match self.ids.new.get(&key).or_else(|| self.ids.saving.get(&key)) {
            Some(seq) => Ok(Some(*seq)),
            None => Ok(self.catalog.table.get(key)?),
        }
    }
}

impl Earlier for Lookup<'_> {
    fn entry(&self, seq: u64) -> Result<Entry, IndexError> {
        Ok(self.catalog.log.read(seq)?.entry()?)
    }

    fn bookkeeping(&self, id: &TurnId) -> Result<Option<Entry>, IndexError> {
        self.seq_of(IdKey::of_bookkeeping(id))?.map(|seq| self.entry(seq)).transpose()
    }

    fn resolve(&self, ids: &[TurnId]) -> Result<RoaringTreemap, IndexError> {
        ids.iter().filter_map(|id| self.seq_of(IdKey::of(id)).transpose()).collect()
    }
}

pub(crate) struct Catalog {
    log: Arc<dyn Log>,
    table: IdTable,
    state: RwLock<State>,
    published: watch::Sender<u64>,
    checkpointer: Mutex<Option<JoinHandle<()>>>,
    checkpointing: Mutex<()>,
}

impl Catalog {
    /// Opens the catalog and brings it up to the log's head.
    pub(crate) fn open(dir: &Path, log: &Arc<dyn Log>) -> Result<Arc<Self>, IndexError> {
        open_or_rebuild(dir, || {
            let (table, summary) = IdTable::open(Arc::new(RealDisk), dir, is_quick_to_check(dir)?)?;
            let mut state = State::default();
            if let Some(summary) = summary {
                let unreadable =
                    |error| IndexError::Unusable(format!("has an unreadable summary: {error}"));
                let (checkpoint, standing): (Checkpoint, &RawValue) =
                    serde_json::from_slice(&summary).map_err(unreadable)?;
                checkpoint.confirm_layout(CATALOG_LAYOUT, &**log)?;
                state.standing = serde_json::from_str(standing.get()).map_err(unreadable)?;
            }
            Self::following(log, table, state)
        })
    }

    /// A catalog that keeps nothing on any disk.
    #[cfg(test)]
    pub(crate) fn in_memory(log: &Arc<dyn Log>) -> Result<Arc<Self>, IndexError> {
        let (disk, dir) = (loom_disk::sim::SimDisk::new(0), Path::new("ids"));
        loom_disk::Disk::create_dir(&disk, dir)?;
        Self::following(log, IdTable::open(Arc::new(disk), dir, false)?.0, State::default())
    }

    fn following(
        log: &Arc<dyn Log>,
        table: IdTable,
        state: State,
    ) -> Result<Arc<Self>, IndexError> {
        let published = watch::Sender::new(state.standing.head.seq);
        let (log, state) = (Arc::clone(log), RwLock::new(state));
        let catalog = Self {
            log,
            table,
            state,
            published,
            checkpointer: Mutex::default(),
            checkpointing: Mutex::default(),
        };
        while catalog.advance()? {
            if catalog.state.read().ids.new.len() >= RECENT_IDS {
                let done = catalog.standing().head.seq;
                tracing::info!(done, of = catalog.log.head().seq, "indexing the log");
                catalog.checkpoint()?;
            }
        }
        Ok(Arc::new(catalog))
    }

    /// Takes in what other servers have added to the log.
    pub(crate) fn catch_up(self: &Arc<Self>) -> Result<(), IndexError> {
        while self.advance()? {
            self.checkpoint_if_due();
        }
        self.state.read().check()
    }

    /// Returns whether there was anything to take in.
    fn advance(&self) -> Result<bool, IndexError> {
        let next = self.standing().head.seq + 1;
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

    pub(crate) fn standing(&self) -> MappedRwLockReadGuard<'_, Standing> {
        RwLockReadGuard::map(self.state.read(), |state| &state.standing)
    }

    pub(crate) fn seq_of(&self, key: IdKey) -> Result<Option<u64>, IndexError> {
        Lookup { catalog: self, ids: &self.state.read().ids }.seq_of(key)
    }

    /// Takes in entries that have just become durable, unless another thread has. Readers see all of them or none.
    pub(crate) fn apply(&self, entries: &[Entry]) -> Result<(), IndexError> {
        let mut state = self.state.write();
        state.check()?;
        let State { standing, ids, broken } = &mut *state;
        for entry in &entries[entries.partition_point(|entry| entry.seq <= standing.head.seq)..] {
            let applied = standing.apply(entry, &Lookup { catalog: self, ids });
            applied.inspect_err(|error| *broken = Some(error.to_string()))?;
            ids.new.insert(IdKey::of_entry(entry), entry.seq);
        }
        let head = standing.head.seq;
        drop(state);
        self.published.send_modify(|published| *published = head.max(*published));
        Ok(())
    }

    /// Erases from the log whatever has been ruled erased and may still be there.
    pub(crate) fn purge(&self) -> Result<(), IndexError> {
        let seqs = self.standing().to_purge.clone();
        if !seqs.is_empty() {
            // A checkpoint that knew these entries whole could not replay their ruling without them.
            self.checkpoint()?;
            self.log.erase(&seqs)?;
            self.state.write().standing.to_purge -= seqs;
        }
        Ok(())
    }

    /// Starts a checkpoint in the background, if enough ids have gathered and none is under way.
    pub(crate) fn checkpoint_if_due(self: &Arc<Self>) {
        let mut running = self.checkpointer.lock();
        if self.state.read().ids.new.len() < RECENT_IDS
            || running.as_ref().is_some_and(|it| !it.is_finished())
        {
            return;
        }
        let catalog = Arc::clone(self);
        *running = Some(thread::spawn(move || {
            if let Err(error) = catalog.checkpoint() {
                tracing::error!(%error, "a checkpoint failed; its ids stay in memory until the next");
            }
        }));
    }

    /// Saves everything, so that the next start has nothing to replay.
    pub(crate) fn close(&self) -> Result<(), IndexError> {
        if let Some(running) = self.checkpointer.lock().take() {
            let _ = running.join();
        }
        self.checkpoint()
    }

    fn checkpoint(&self) -> Result<(), IndexError> {
        let _alone = self.checkpointing.lock();
        let (ids, standing) = {
            let mut state = self.state.write();
            state.check()?;
            let mut ids = mem::take(&mut state.ids.new);
            ids.extend(state.ids.saving.iter());
            state.ids.saving = Arc::new(ids);
            (Arc::clone(&state.ids.saving), state.standing.clone())
        };
        if !ids.is_empty() {
            let checkpoint = Checkpoint { layout: CATALOG_LAYOUT, head: standing.head };
            let summary = Json::of(&(checkpoint, standing));
            self.table.checkpoint(&ids, summary.text().as_bytes())?;
            self.state.write().ids.saving = Arc::default();
        }
        Ok(())
    }
}
