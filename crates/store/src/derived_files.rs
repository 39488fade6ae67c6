//! What the folders under `index/` have in common: each says how far it has followed the log, and is
//! rebuilt from the log if it cannot be used.

use std::{fs, io, path::Path};

use loom_schemas::Head;

use crate::log::{Log, LogError};

/// Views written in another layout are rebuilt, not migrated.
pub(crate) const LAYOUT: u32 = 8;
/// The catalog has its own, since it changes most and is the quickest to rebuild.
pub(crate) const CATALOG_LAYOUT: u32 = 12;

pub(crate) const CHECKED_BYTES: u64 = 128 << 20;

/// How much of the log a view reads at a time.
pub(crate) const SCAN_BYTES: usize = 1 << 20;

pub(crate) type Result<T, E = IndexError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum IndexError {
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
pub(crate) fn open_or_rebuild<T>(dir: &Path, open: impl Fn() -> Result<T>) -> Result<T> {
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
pub(crate) fn is_quick_to_check(dir: &Path) -> io::Result<bool> {
    let sizes = fs::read_dir(dir)?.map(|file| Ok(file?.metadata()?.len()));
    Ok(sizes.sum::<io::Result<u64>>()? <= CHECKED_BYTES)
}

/// How far a view has followed the log.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Checkpoint {
    pub layout: u32,
    pub head: Head,
}

impl Checkpoint {
    pub(crate) fn at(head: Head) -> Self {
        Self { layout: LAYOUT, head }
    }

    /// The head, if the view is of this layout and of this very log.
    pub(crate) fn confirm(self, log: &dyn Log) -> Result<Head> {
        self.confirm_layout(LAYOUT, log)
    }

    pub(crate) fn confirm_layout(self, wanted: u32, log: &dyn Log) -> Result<Head> {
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
