//! Keeps a second server out of a home that is in use.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::Path,
};

use loom_disk::{Disk, RealDisk};

const LOCK_FILE: &str = "server.lock";

#[derive(Debug, thiserror::Error)]
pub(crate) enum LockError {
    #[error("it is in use by {0}; stop that one first, or give this one another --home")]
    Held(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Held until dropped, or until the process ends in any way.
#[derive(Debug)]
pub(crate) struct HomeLock(File);

impl HomeLock {
    pub(crate) fn take(home: &Path) -> Result<Self, LockError> {
        RealDisk.create_dir(home)?;
        let path = home.join(LOCK_FILE);
        let file = loom_disk::open_private(&path)?;
        match file.try_lock() {
            Ok(()) => {
                let lock = Self(file);
                lock.describe("another loom process");
                Ok(lock)
            }
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(&path)?;
                let holder = Some(holder.trim()).filter(|holder| !holder.is_empty());
                Err(LockError::Held(holder.unwrap_or("another loom process").to_owned()))
            }
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Says who holds the lock, to whoever is refused it. A full disk does not void the lock.
    pub(crate) fn describe(&self, holder: &str) {
        let _ = self
            .0
            .set_len(0)
            .and_then(|()| writeln!(&self.0, "{holder} (process {})", std::process::id()));
    }
}
