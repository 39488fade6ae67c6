//! A folder that appears whole or not at all.

use std::{
    fs,
    path::{Path, PathBuf},
};

use loom_disk::{Disk, RealDisk};

use super::{Cause, at};

/// A hidden folder whose contents move up into its parent when it is finished, and are otherwise removed.
pub(super) struct Staged {
    destination: PathBuf,
    pub(super) path: PathBuf,
}

impl Staged {
    pub(super) fn inside(destination: &Path) -> Result<Self, Cause> {
        let path = destination.join(format!(".partial-{}", std::process::id()));
        RealDisk.create_dir(&path).map_err(at(&path))?;
        Ok(Self { destination: destination.to_owned(), path })
    }

    /// The caller has checked that whatever this replaces holds nothing of worth.
    pub(super) fn finish(self) -> Result<(), Cause> {
        let finish = || {
            for name in RealDisk.list(&self.path)? {
                let place = self.destination.join(&name);
                if place.exists() {
                    fs::remove_dir_all(&place)?;
                }
                fs::rename(self.path.join(name), place)?;
            }
            RealDisk.sync_dir(&self.destination)
        };
        finish().map_err(at(&self.destination))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}
