//! Locks on files. The system lets go of one whose holder dies, and a waiter breaks one whose holder is suspended.
//!
//! A holder keeps touching its file. A waiter that sees no touch for a lease removes the file, and locks a new one.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{LEASE, RENEWAL};

const POLL: Duration = Duration::from_millis(10);

pub(super) struct Lock {
    file: Arc<File>,
    _touching: AbortOnDropHandle<()>,
}

impl Lock {
    pub(super) async fn exclusive(path: PathBuf) -> io::Result<Self> {
        Self::any_of([path], File::try_lock).await
    }

    pub(super) async fn shared(path: PathBuf) -> io::Result<Self> {
        Self::any_of([path], File::try_lock_shared).await
    }

    /// One of so many.
    pub(super) async fn slot(dir: &Path, slots: u32) -> io::Result<Self> {
        Self::any_of((0..slots).map(|number| dir.join(format!("slot-{number}"))), File::try_lock)
            .await
    }

    async fn any_of(
        paths: impl IntoIterator<Item = PathBuf>,
        lock: fn(&File) -> Result<(), TryLockError>,
    ) -> io::Result<Self> {
        let mut watched: Vec<_> =
            paths.into_iter().map(|path| (path, None, Instant::now())).collect();
        loop {
            for (path, touched, since) in &mut watched {
                let file = open(path)?;
                match lock(&file) {
                    Ok(()) => return Ok(Self::of(file)),
                    Err(TryLockError::WouldBlock) => {}
                    Err(TryLockError::Error(error)) => return Err(error),
                }
                let last = Some(file.metadata()?.modified()?);
                if std::mem::replace(touched, last) != last {
                    *since = Instant::now();
                } else if since.elapsed() > LEASE {
                    // Another waiter may have been first.
                    let _ = fs::remove_file(&*path);
                }
            }
            sleep(POLL).await;
        }
    }

    fn of(file: File) -> Self {
        let file = Arc::new(file);
        let own = file.clone();
        let _ = own.set_modified(SystemTime::now());
        let touching = tokio::spawn(async move {
            loop {
                sleep(RENEWAL).await;
                let _ = own.set_modified(SystemTime::now());
            }
        });
        Self { file, _touching: AbortOnDropHandle::new(touching) }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // The task has the file open for a moment longer.
        let _ = self.file.unlock();
    }
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}
