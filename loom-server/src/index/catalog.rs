//! What the writer must know to decide an append: which ids are taken, and how each entry stands.
//!
//! It changes only after a sync and before the reply, so it is never behind an acknowledged write.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
};

use loom_schemas::{Entry, Head, Json, Level, Name, TurnId};
use loom_weave::Stretch;
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{
    Checkpoint, IndexError, SCAN_BYTES,
    backlog::Backlog,
    ids::{IdKey, IdTable},
    open_or_rebuild,
};
use crate::log::Log;

/// Ids held in memory between checkpoints. More makes writing cheaper, and a start after a kill longer.
const RECENT_IDS: usize = 1 << 17;

/// How the entries up to `head` stand.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub(crate) head: Head,
    /// Entries other than bookkeeping: how many, the last, and who wrote them.
    pub(crate) entries: u64,
    pub(crate) last_entry: u64,
    pub(crate) sources: BTreeSet<Name>,
    /// Entries that are no longer current. Shared with readers, who need one fixed set per read.
    pub(crate) hidden: Arc<RoaringTreemap>,
    pub(crate) superseded_by: HashMap<u64, u64>,
    pub(crate) backlog: Backlog,
}

#[derive(Debug, Default)]
struct State {
    standing: Standing,
    /// Ids since the last checkpoint.
    recent: HashMap<IdKey, u64>,
    /// Ids on their way into the table.
    saving: Arc<HashMap<IdKey, u64>>,
}

pub(crate) struct Catalog {
    log: Arc<dyn Log>,
    table: IdTable,
    state: RwLock<State>,
    checkpointer: Mutex<Option<JoinHandle<()>>>,
}

impl Catalog {
    /// Opens the catalog and brings it up to the log's head.
    pub(crate) fn open(dir: &Path, log: &Arc<dyn Log>) -> Result<Arc<Self>, IndexError> {
        open_or_rebuild(dir, || {
            let (table, summary) = IdTable::open(&dir.join("ids.redb"))?;
            let mut state = State::default();
            if let Some(summary) = summary {
                let checkpoint: Checkpoint;
                (checkpoint, state.standing) =
                    serde_json::from_slice(&summary).map_err(|error| {
                        IndexError::Unusable(format!("has an unreadable summary: {error}"))
                    })?;
                checkpoint.confirm(&**log)?;
            }
            let state = RwLock::new(state);
            let catalog =
                Self { log: Arc::clone(log), table, state, checkpointer: Mutex::default() };
            catalog.catch_up()?;
            Ok(Arc::new(catalog))
        })
    }

    fn catch_up(&self) -> Result<(), IndexError> {
        loop {
            let next = self.standing().head.seq + 1;
            let records = self.log.scan(next, SCAN_BYTES)?;
            if records.is_empty() {
                return Ok(());
            }
            self.apply(
                &records.iter().map(crate::log::Record::entry).collect::<Result<Vec<_>, _>>()?,
            )?;
            if self.state.read().recent.len() >= RECENT_IDS {
                tracing::info!(done = next, of = self.log.head().seq, "indexing the log");
                self.checkpoint()?;
            }
        }
    }

    pub(crate) fn standing(&self) -> MappedRwLockReadGuard<'_, Standing> {
        RwLockReadGuard::map(self.state.read(), |state| &state.standing)
    }

    pub(crate) fn seq_of(&self, key: IdKey) -> Result<Option<u64>, IndexError> {
        self.look_up(&self.state.read(), key)
    }

    /// Takes in entries that have just become durable. Readers see all of them or none.
    pub(crate) fn apply(&self, entries: &[Entry]) -> Result<(), IndexError> {
        let mut state = self.state.write();
        entries.iter().try_for_each(|entry| self.apply_one(&mut state, entry))
    }

    fn apply_one(&self, state: &mut State, entry: &Entry) -> Result<(), IndexError> {
        assert_eq!(entry.seq, state.standing.head.seq + 1, "the catalog follows the log in order");
        for target in &self.resolve(state, &entry.supersedes)? {
            state.standing.superseded_by.insert(target, entry.seq);
            self.hide(state, target, entry)?;
        }
        state.recent.insert(IdKey::of_entry(entry), entry.seq);
        state.standing.head = Head { seq: entry.seq, hash: entry.hash };
        if entry.source.is_bookkeeper() {
            return Ok(());
        }

        if entry.level == Level::RAW {
            state.standing.backlog.add_entry(
                Stretch::of(entry).key(),
                entry.seq,
                entry.received_utc,
            );
        } else if entry.looks_woven() {
            let covers = self.resolve(state, &entry.refs)?;
            let (stretch, now) = (Stretch::of(entry).key(), entry.received_utc);
            let is_whole = covers.len() == entry.refs.len() as u64;
            let is_current =
                is_whole && state.standing.backlog.add_thread(stretch, entry.seq, &covers, now);
            // An imported thread whose entries this loom weaves for itself is only history.
            if !is_current && !covers.is_empty() {
                Arc::make_mut(&mut state.standing.hidden).insert(entry.seq);
            }
        }
        let standing = &mut state.standing;
        standing.entries += 1;
        standing.last_entry = entry.seq;
        if !standing.sources.contains(&entry.source) {
            standing.sources.insert(entry.source.clone());
        }
        Ok(())
    }

    fn hide(&self, state: &mut State, seq: u64, cause: &Entry) -> Result<(), IndexError> {
        if !Arc::make_mut(&mut state.standing.hidden).insert(seq) {
            return Ok(());
        }
        let entry = self.log.read(seq)?.entry()?;
        let stretch = Stretch::of(&entry).key();
        if entry.level == Level::RAW {
            state.standing.backlog.remove_entry(stretch, seq, cause.received_utc);
        } else if state.standing.backlog.is_thread(seq) {
            let covered = self.resolve(state, &entry.refs)?;
            state.standing.backlog.remove_thread(stretch, seq, &covered, cause.received_utc);
        }
        Ok(())
    }

    /// The places of those of `ids` that are stored.
    fn resolve(&self, state: &State, ids: &[TurnId]) -> Result<RoaringTreemap, IndexError> {
        ids.iter().filter_map(|id| self.look_up(state, IdKey::of(id)).transpose()).collect()
    }

    fn look_up(&self, state: &State, key: IdKey) -> Result<Option<u64>, IndexError> {
        match state.recent.get(&key).or_else(|| state.saving.get(&key)) {
            Some(seq) => Ok(Some(*seq)),
            None => Ok(self.table.get(key)?),
        }
    }

    /// Starts a checkpoint in the background, if enough ids have gathered and none is under way.
    pub(crate) fn checkpoint_if_due(self: &Arc<Self>) {
        let mut running = self.checkpointer.lock();
        if self.state.read().recent.len() < RECENT_IDS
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
        let (ids, standing) = {
            let mut state = self.state.write();
            let mut ids = mem::take(&mut state.recent);
            ids.extend(state.saving.iter());
            state.saving = Arc::new(ids);
            (Arc::clone(&state.saving), state.standing.clone())
        };
        if !ids.is_empty() {
            let summary = Json::of(&(Checkpoint::at(standing.head), standing));
            self.table.checkpoint(&ids, summary.text().as_bytes())?;
            self.state.write().saving = Arc::default();
        }
        Ok(())
    }
}
