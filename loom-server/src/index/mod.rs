//! Views of the log. Each can be deleted, and is then rebuilt from the log alone.

pub(crate) mod analyzer;
mod backlog;
mod catalog;
mod columns;
mod draft;
mod fields;
mod finder;
mod follower;
mod having_seq;
mod ids;
mod indexer;
mod inverter;
mod keyring;
mod postings;
mod predicate;
pub(crate) mod roster;
mod run;
mod spending;
mod standing;
mod stems;
mod vectors;

use std::{fs, io, path::Path};

use loom_schemas::Head;

pub(crate) use self::{
    analyzer::mentions,
    backlog::{Backlog, Pending},
    catalog::Catalog,
    fields::{Field, Kind, blocks_of, time_key},
    finder::{Finder, Position, Sort},
    follower::Follower,
    ids::IdKey,
    keyring::{DAY_SECONDS, Keyring},
    postings::{Document, Phrase, Postings, Sittings},
    predicate::Predicate,
    standing::Standing,
    vectors::{Vector, Vectors},
};
use crate::log::{Log, LogError};

/// Views written in another layout are rebuilt, not migrated.
const LAYOUT: u32 = 6;
/// The catalog has its own, since it changes most and is the quickest to rebuild.
const CATALOG_LAYOUT: u32 = 7;

const CHECKED_BYTES: u64 = 128 << 20;

/// The least that tantivy accepts for a writer of documents, which is never given any.
const UNUSED_ARENA_BYTES: usize = 15_000_000;

/// How much of the log a view reads at a time.
const SCAN_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum IndexError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("the search index failed: {0}")]
    Search(#[from] tantivy::TantivyError),
    #[error("the index folder cannot be used: {0}")]
    Io(#[from] io::Error),
    #[error("the index {0}")]
    Unusable(String),
}

/// Opens a view in `dir`. One that cannot be opened is deleted and opened afresh.
fn open_or_rebuild<T>(
    dir: &Path,
    open: impl Fn() -> Result<T, IndexError>,
) -> Result<T, IndexError> {
    use loom_disk::Disk;
    loom_disk::RealDisk.create_dir(dir)?;
    // A library that meets nonsense in its own files may panic rather than fail.
    let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&open));
    match opened.unwrap_or_else(|_| Err(IndexError::Unusable("is damaged".into()))) {
        Err(error) if !matches!(error, IndexError::Log(_)) => {
            tracing::warn!(dir = %dir.display(), %error, "rebuilding an index from the log");
            fs::remove_dir_all(dir)?;
            loom_disk::RealDisk.create_dir(dir)?;
            open()
        }
        opened => opened,
    }
}

/// Whether a view is small enough for all its checksums to be tested without slowing a start.
fn is_quick_to_check(dir: &Path) -> io::Result<bool> {
    let sizes = fs::read_dir(dir)?.map(|file| Ok(file?.metadata()?.len()));
    Ok(sizes.sum::<io::Result<u64>>()? <= CHECKED_BYTES)
}

/// The last `seq` that any view in `dir` has saved, which was durable by then. Nothing is changed.
pub(crate) fn last_indexed(dir: &Path) -> u64 {
    let search = || {
        let meta: serde_json::Value =
            serde_json::from_slice(&fs::read(dir.join("search/meta.json")).ok()?).ok()?;
        serde_json::from_str::<Checkpoint>(meta["payload"].as_str()?).ok()
    };
    let catalog = || {
        let saved = ids::IdTable::saved(&loom_disk::RealDisk, &dir.join("ids"))?;
        Some(serde_json::from_slice::<(Checkpoint, serde::de::IgnoredAny)>(&saved).ok()?.0)
    };
    search().into_iter().chain(catalog()).map(|it| it.head.seq).max().unwrap_or(0)
}

/// How far a view has followed the log.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
struct Checkpoint {
    layout: u32,
    head: Head,
}

impl Checkpoint {
    fn at(head: Head) -> Self {
        Self { layout: LAYOUT, head }
    }

    /// The head, if the view is of this layout and of this very log.
    fn confirm(self, log: &dyn Log) -> Result<Head, IndexError> {
        self.confirm_layout(LAYOUT, log)
    }

    fn confirm_layout(self, wanted: u32, log: &dyn Log) -> Result<Head, IndexError> {
        let Self { layout, head } = self;
        if layout != wanted {
            return Err(IndexError::Unusable(format!("is in layout {layout}, not {wanted}")));
        }
        if head.seq > log.head().seq || (head.seq > 0 && log.read(head.seq)?.head()? != head) {
            return Err(IndexError::Unusable("belongs to another history than the log's".into()));
        }
        Ok(head)
    }
}
