//! Locks on files, which the system lets go of when their holder dies. A wait for one can be dropped.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

const POLL: Duration = Duration::from_millis(10);

pub(super) async fn exclusive(path: &Path) -> io::Result<File> {
    any_of(&[path.to_owned()], File::try_lock).await
}

pub(super) async fn shared(path: &Path) -> io::Result<File> {
    any_of(&[path.to_owned()], File::try_lock_shared).await
}

/// One of so many.
pub(super) async fn slot(dir: &Path, slots: u32) -> io::Result<File> {
    let paths: Vec<_> = (0..slots).map(|number| dir.join(format!("slot-{number}"))).collect();
    any_of(&paths, File::try_lock).await
}

async fn any_of(
    paths: &[PathBuf],
    lock: fn(&File) -> Result<(), TryLockError>,
) -> io::Result<File> {
    loop {
        for path in paths {
            let file = File::options().read(true).append(true).create(true).open(path)?;
            match lock(&file) {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
