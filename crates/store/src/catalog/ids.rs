//! The table from ids to places in the log, on disk: a few sorted runs.
//!
//! Ids are random, so a checkpoint would rewrite most pages of a B-tree. Here it writes one run, and
//! takes into it those that are not much larger.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use loom_disk::Disk;
use loom_schemas::{Entry, Hash, Name, TurnId};
use parking_lot::RwLock;

use super::run::Run;
use crate::log::id_digest;

/// Stands for a `turn_id`, so that no text reaches the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IdKey(pub u128);

impl IdKey {
    pub fn of(id: &TurnId) -> Self {
        Self(id_digest(id))
    }

    /// Bookkeeping has ids of its own, so that no client can take one first.
    pub(crate) fn of_bookkeeping(id: &TurnId) -> Self {
        Self(Hash::of(&[b"bookkeeping:", id.as_bytes()]).short())
    }

    pub fn of_entry(entry: &Entry) -> Self {
        Self::written_by(&entry.source, &entry.turn_id)
    }

    pub fn written_by(source: &Name, id: &TurnId) -> Self {
        if source.is_bookkeeper() { Self::of_bookkeeping(id) } else { Self::of(id) }
    }
}

#[derive(Debug)]
pub(super) struct IdTable {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    /// By name, the oldest and largest first.
    runs: RwLock<Vec<(String, Arc<Run>)>>,
}

impl IdTable {
    /// `names` are those that the last checkpoint gave.
    pub(super) fn open(
        disk: Arc<dyn Disk>,
        dir: &Path,
        names: Vec<String>,
        check: bool,
    ) -> io::Result<Self> {
        let mut runs = Vec::new();
        for name in names {
            let run = Run::open(&*disk, &dir.join(&name))?;
            if check {
                run.pairs().try_for_each(|pair| pair.map(drop))?;
            }
            runs.push((name, Arc::new(run)));
        }
        let table = Self { disk, dir: dir.to_owned(), runs: runs.into() };
        table.remove_strays();
        Ok(table)
    }

    pub(super) fn get(&self, key: IdKey) -> io::Result<Option<u64>> {
        self.runs.read().iter().rev().find_map(|(_, run)| run.get(key).transpose()).transpose()
    }

    /// Adds ids, which count once `commit` has saved the names of the runs. The caller makes one at a time.
    pub(super) fn checkpoint<E: From<io::Error>>(
        &self,
        ids: &HashMap<IdKey, u64>,
        commit: impl FnOnce(Vec<String>) -> Result<(), E>,
    ) -> Result<(), E> {
        if ids.is_empty() {
            return commit(self.runs.read().iter().map(|(name, _)| name.clone()).collect());
        }
        let mut new: Vec<_> = ids.iter().map(|(key, seq)| (*key, *seq)).collect();
        new.sort_unstable();
        let (mut runs, mut count, mut merged) = (self.runs.read().clone(), new.len(), Vec::new());
        while let Some((_, run)) = runs.pop_if(|(_, run)| run.len() < 2 * count) {
            count += run.len();
            merged.push(run);
        }
        let mut pairs: Pairs = Box::new(new.into_iter().map(Ok));
        for run in &merged {
            pairs = merge(pairs, Box::new(run.pairs()));
        }
        // Never a name that the state on the disk may hold, even after a checkpoint that half failed.
        let name = format!("{:016x}.run", rand::random::<u64>());
        let run = Run::write(&*self.disk, &self.dir.join(&name), count, pairs)?;
        runs.push((name, Arc::new(run)));
        self.disk.sync_dir(&self.dir)?;
        commit(runs.iter().map(|(name, _)| name.clone()).collect())?;
        *self.runs.write() = runs;
        self.remove_strays();
        Ok(())
    }

    /// Any that is left only takes room, until the next time.
    fn remove_strays(&self) {
        for file in self.disk.list(&self.dir).unwrap_or_default() {
            if file != super::file::FILE && !self.runs.read().iter().any(|(name, _)| *name == file)
            {
                let _ = self.disk.remove(&self.dir.join(file));
            }
        }
    }
}

type Pairs<'a> = Box<dyn Iterator<Item = io::Result<(IdKey, u64)>> + 'a>;

fn merge<'a>(a: Pairs<'a>, b: Pairs<'a>) -> Pairs<'a> {
    let (mut a, mut b) = (a.peekable(), b.peekable());
    Box::new(std::iter::from_fn(move || match (a.peek(), b.peek()) {
        (Some(Ok(first)), Some(Ok(second))) if second < first => b.next(),
        (None, _) | (_, Some(Err(_))) => b.next(),
        _ => a.next(),
    }))
}

#[cfg(test)]
mod tests {
    use loom_disk::sim::{Fault, SimDisk};

    use super::*;

    fn key(seq: u64) -> IdKey {
        IdKey::of(&TurnId::derive(&[&seq.to_string()]))
    }

    #[test]
    fn whenever_the_power_fails_it_holds_exactly_the_ids_that_its_last_commit_claims() {
        for step in 0..120 {
            let (disk, dir) = (SimDisk::new(step), Path::new("ids"));
            disk.create_dir(dir).unwrap();
            disk.create_dir(Path::new("state")).unwrap();
            let commit = Path::new("state/commit");
            let open = || {
                let saved =
                    disk.read(commit).unwrap().map(|bytes| serde_json::from_slice(&bytes).unwrap());
                let (names, reached): (_, u64) = saved.unwrap_or_default();
                (IdTable::open(Arc::new(disk.clone()), dir, names, true).unwrap(), reached)
            };
            let (table, mut promised) = open();
            disk.fail_at(disk.steps() + step, Fault::PowerCut);
            for count in [300, 1, 64, 5, 70, 128, 2, 3, 200] {
                let ids = (promised..promised + count).map(|seq| (key(seq), seq)).collect();
                let save =
                    |names| disk.replace(commit, &serde_json::to_vec(&(names, promised + count))?);
                match table.checkpoint(&ids, save) {
                    Ok(()) => promised += count,
                    Err(_) => break,
                }
            }
            assert!(table.runs.read().len() <= 5);
            disk.reboot();
            let (table, saved) = open();
            assert!(saved >= promised, "step {step}");
            for seq in 0..800 {
                assert_eq!(
                    table.get(key(seq)).unwrap(),
                    (seq < saved).then_some(seq),
                    "step {step}"
                );
            }
        }
    }
}
