//! The table from ids to places in the log, on disk.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use loom_schemas::{Entry, Hash, TurnId};
use parking_lot::RwLock;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

const IDS: TableDefinition<u128, u64> = TableDefinition::new("ids");
const SUMMARY: TableDefinition<(), &[u8]> = TableDefinition::new("summary");
const CACHE_BYTES: usize = 64 << 20;

/// Stands for a `turn_id`, so that no text reaches the table's free pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct IdKey(u128);

impl IdKey {
    pub(crate) fn of(id: &TurnId) -> Self {
        Self(Hash::of(&[b"entry:", id.as_bytes()]).short())
    }

    /// Bookkeeping has ids of its own, so that no client can take one first.
    pub(crate) fn of_bookkeeping(id: &TurnId) -> Self {
        Self(Hash::of(&[b"bookkeeping:", id.as_bytes()]).short())
    }

    pub(crate) fn of_entry(entry: &Entry) -> Self {
        if entry.source.is_bookkeeper() {
            Self::of_bookkeeping(&entry.turn_id)
        } else {
            Self::of(&entry.turn_id)
        }
    }
}

#[derive(Debug)]
pub(super) struct IdTable {
    path: PathBuf,
    /// After one failed write, as on a full disk, redb refuses even reads until it is opened again.
    database: RwLock<Option<Database>>,
}

fn open_database(path: &Path, check: bool) -> Result<Database, redb::Error> {
    Ok(Database::builder()
        .set_cache_size(CACHE_BYTES)
        .set_check_integrity_on_open(check)
        .create(path)?)
}

impl IdTable {
    /// Also returns the summary saved with the last checkpoint.
    pub(super) fn open(path: &Path, check: bool) -> Result<(Self, Option<Vec<u8>>), redb::Error> {
        let database = open_database(path, check)?;
        let summary = match database.begin_read()?.open_table(SUMMARY) {
            Err(redb::TableError::TableDoesNotExist(_)) => None,
            summary => summary?.get(())?.map(|bytes| bytes.value().to_vec()),
        };
        Ok((Self { path: path.to_owned(), database: Some(database).into() }, summary))
    }

    #[cfg(test)]
    pub(super) fn in_memory() -> Result<Self, redb::Error> {
        let database =
            Database::builder().create_with_backend(redb::backends::InMemoryBackend::new())?;
        Ok(Self { path: PathBuf::new(), database: Some(database).into() })
    }

    /// Runs `work`, and if that fails, once more on the database opened anew.
    fn with<T>(
        &self,
        work: impl Fn(&Database) -> Result<T, redb::Error>,
    ) -> Result<T, redb::Error> {
        if let Some(Ok(result)) = self.database.read().as_ref().map(&work) {
            return Ok(result);
        }
        let mut database = self.database.write();
        *database = None;
        work(database.insert(open_database(&self.path, false)?))
    }

    pub(super) fn get(&self, key: IdKey) -> Result<Option<u64>, redb::Error> {
        self.with(|database| match database.begin_read()?.open_table(IDS) {
            Err(redb::TableError::TableDoesNotExist(_)) => Ok(None),
            ids => Ok(ids?.get(key.0)?.map(|seq| seq.value())),
        })
    }

    /// Adds ids, and replaces the summary that says how far they reach, in one commit.
    pub(super) fn checkpoint(
        &self,
        ids: &HashMap<IdKey, u64>,
        summary: &[u8],
    ) -> Result<(), redb::Error> {
        let mut sorted: Vec<_> = ids.iter().collect();
        sorted.sort_unstable();
        self.with(|database| {
            let mut transaction = database.begin_write()?;
            // Without this, opening after a kill walks the whole table.
            transaction.set_quick_repair(true);
            let mut table = transaction.open_table(IDS)?;
            for (key, seq) in &sorted {
                table.insert(key.0, *seq)?;
            }
            drop(table);
            transaction.open_table(SUMMARY)?.insert((), summary)?;
            Ok(transaction.commit()?)
        })
    }
}
