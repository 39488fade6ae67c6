//! The catalog's state on disk, in redb: a row for each of its parts, and a table for each of its
//! [`Table`](super::Table)s, all as JSON. One transaction saves a checkpoint.
//!
//! The file is open only while it is read or written, so a write that fails leaves nothing to recover.

use std::{fs, os::unix::fs::OpenOptionsExt, path::Path};

use loom_disk::{Disk, RealDisk};
use loom_schemas::{Head, Json};
use redb::{
    Builder, ReadOnlyDatabase, ReadableDatabase, ReadableTable, TableDefinition,
    backends::FileBackend,
};
use serde::{Deserialize, Serialize};

use super::{CatalogState, Projections};
use crate::{
    IndexError, Log,
    derived_files::{CATALOG_LAYOUT, Checkpoint, Result},
};

pub(super) const FILE: &str = "state.redb";
const PARTS: TableDefinition<&str, &str> = TableDefinition::new("parts");
const MANIFEST: &str = "manifest";
const CORE: &str = "core";
/// Each row is read or written once.
const CACHE_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    checkpoint: Checkpoint,
    /// The files of ids that reach the same head.
    runs: Vec<String>,
}

/// How far the state in `dir` has been saved. Nothing is changed.
pub(crate) fn saved_catalog_head(dir: &Path) -> Option<Head> {
    let read = || {
        let parts = open(&dir.join(FILE))?.begin_read()?.open_table(PARTS)?;
        Ok::<_, redb::Error>(parts.get(MANIFEST)?.map(|manifest| manifest.value().to_owned()))
    };
    Some(serde_json::from_str::<Manifest>(&read().ok()??).ok()?.checkpoint.head)
}

/// The saved state and the names of its runs of ids, or else an empty state.
pub(super) fn load(
    dir: &Path,
    log: &dyn Log,
    projections: Projections,
) -> Result<(CatalogState, Vec<String>)> {
    let path = dir.join(FILE);
    if !path.exists() {
        return Ok((CatalogState { projections, ..CatalogState::default() }, Vec::new()));
    }
    // A kill during a checkpoint leaves the one before, which an open for writing goes back to.
    let database =
        open(&path).or_else(|_| Builder::new().open(&path).map(drop).and_then(|()| open(&path)))?;
    let transaction = database.begin_read()?;
    let parts = transaction.open_table(PARTS)?;
    let part = |name: &str| match parts.get(name)? {
        Some(part) => Ok(part.value().to_owned()),
        None => Err(IndexError::Unusable(format!("lacks the state of {name}"))),
    };
    let Manifest { checkpoint, runs } = serde_json::from_str(&part(MANIFEST)?)?;
    checkpoint.confirm_layout(CATALOG_LAYOUT, log)?;
    let mut state = CatalogState { projections, ..serde_json::from_str(&part(CORE)?)? };
    for (name, projection) in &mut state.projections.0 {
        projection.load(&part(name)?)?;
    }
    for (name, table) in state.tables() {
        for row in transaction.open_table(TableDefinition::<&str, &str>::new(&name))?.iter()? {
            let (key, value) = row?;
            table.load(key.value(), value.value())?;
        }
    }
    Ok((state, runs))
}

/// Saves a [snapshot](CatalogState::snapshot). A whole one makes a new file, which has no free pages in
/// which earlier rows linger.
pub(super) fn save(
    dir: &Path,
    mut state: CatalogState,
    runs: Vec<String>,
    is_whole: bool,
) -> Result<()> {
    let path = dir.join(if is_whole { "state.new" } else { FILE });
    let mut options = fs::File::options();
    let file = options
        .read(true)
        .write(true)
        .create(is_whole)
        .truncate(is_whole)
        .mode(0o600)
        .open(&path)?;
    let database =
        Builder::new().set_cache_size(CACHE_BYTES).create_with_backend(FileBackend::new(file))?;
    let transaction = database.begin_write()?;
    let mut parts = transaction.open_table(PARTS)?;
    let checkpoint = Checkpoint { layout: CATALOG_LAYOUT, head: state.head };
    parts.insert(MANIFEST, Json::of(&Manifest { checkpoint, runs }).text())?;
    parts.insert(CORE, Json::of(&state).text())?;
    for (name, projection) in &state.projections.0 {
        parts.insert(name, projection.save().text())?;
    }
    drop(parts);
    for (name, table) in state.tables() {
        let mut saved = transaction.open_table(TableDefinition::<&str, &str>::new(&name))?;
        for (key, value) in table.rows() {
            match value {
                Some(value) => saved.insert(key.text(), value.text())?,
                None => saved.remove(key.text())?,
            };
        }
    }
    transaction.commit()?;
    database.close()?;
    if is_whole {
        fs::rename(path, dir.join(FILE))?;
        RealDisk.sync_dir(dir)?;
    }
    Ok(())
}

fn open(path: &Path) -> Result<ReadOnlyDatabase, redb::DatabaseError> {
    Builder::new()
        .set_cache_size(CACHE_BYTES)
        .set_check_integrity_on_open(true)
        .open_read_only(path)
}

macro_rules! unusable {
    ($($error:ty),*) => {$(
        impl From<$error> for IndexError {
            fn from(error: $error) -> Self {
                Self::Unusable(format!("cannot read or write its state: {error}"))
            }
        }
    )*};
}

unusable!(
    serde_json::Error,
    redb::CommitError,
    redb::DatabaseError,
    redb::StorageError,
    redb::TableError,
    redb::TransactionError
);
