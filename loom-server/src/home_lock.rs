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
    #[error("it is in use by {0}; stop that first, or use another folder")]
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
        let file = loom_disk::open_private(&home.join(LOCK_FILE))?;
        let lock = Self::granted(file.try_lock(), file, home)?;
        lock.describe("another loom process");
        Ok(lock)
    }

    /// Keeps servers out while a folder is read, and changes nothing in it. A backup has no lock.
    pub(crate) fn share(home: &Path) -> Result<Option<Self>, LockError> {
        match File::open(home.join(LOCK_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => file
                .map_err(Into::into)
                .and_then(|file| Self::granted(file.try_lock_shared(), file, home))
                .map(Some),
        }
    }

    fn granted(
        attempt: Result<(), TryLockError>,
        file: File,
        home: &Path,
    ) -> Result<Self, LockError> {
        match attempt {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(home.join(LOCK_FILE))?;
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
