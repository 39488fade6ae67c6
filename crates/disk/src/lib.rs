//! The file operations that the log and the queue rest on, behind a trait so that tests can cut
//! the power.
//!
//! Nothing is assumed durable until it is synced: a file's bytes by [`File::sync`], and its name
//! by [`Disk::sync_dir`] on its folder.

mod real;
#[cfg(feature = "sim")]
pub mod sim;

use std::{
    any::Any,
    fmt::Debug,
    io::{self, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

pub use real::{RealDisk, open_private};

/// A large file is synced each time that it has grown by this much. A disk serves one sync after another, so a
/// single one at the end would keep an append to the log waiting until all of the file was written.
pub const BYTES_PER_SYNC: usize = 2 << 20;

/// A file system. Whatever it creates is private to its owner.
pub trait Disk: Debug + Send + Sync {
    /// Creates a folder and any missing ancestors, durably.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a folder, sorted. A folder that does not exist has none.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    /// Opens a file for reading.
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Opens a file for reading and appending, creating it if need be.
    fn open_to_append(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Writes over bytes that a file already has.
    fn overwrite(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Renames a file within its folder, replacing any other of that name.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable.
    fn sync_dir(&self, path: &Path) -> io::Result<()>;
    /// Waits until no other process holds the lock at `path`, and takes it.
    fn lock(&self, path: &Path) -> io::Result<Lock>;
    /// Whether some process may still write to a file that it opened under an earlier name.
    fn may_have_writers(&self, path: &Path) -> bool;

    /// A whole file, or `None` if it does not exist.
    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let file = match self.open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut bytes = Vec::new();
        Reader::new(&*file, 0).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    /// Replaces a file's contents durably. A crash leaves the old contents or the new.
    /// The caller keeps other writers of the file away.
    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.rename(&self.draft(path, bytes)?, path)?;
        self.sync_dir(parent(path))
    }

    /// The first half of [`Disk::replace`]: writes and syncs `PATH.draft`, and returns that path.
    fn draft(&self, path: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
        let draft = path.with_added_extension("draft");
        let file = self.open_to_append(&draft)?;
        let written = file.truncate(0).and_then(|()| {
            let mut parts = bytes.chunks(BYTES_PER_SYNC);
            let write = |part| file.append(part).and_then(|()| file.sync());
            // An empty file is synced too.
            write(parts.next().unwrap_or_default()).and_then(|()| parts.try_for_each(write))
        });
        if written.is_err() {
            // On a full disk, the room is wanted back.
            let _ = self.remove(&draft);
        }
        written.map(|()| draft)
    }
}

/// An open file.
pub trait File: Debug + Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// When it was last written.
    fn modified(&self) -> io::Result<SystemTime>;
    /// Reads from an offset, and returns how many bytes there were: 0 at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Adds bytes at the end. After an error, any first part of them may have been added.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
    /// Cuts it to a length.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes its bytes durable. After an error, unsynced bytes may be gone for good.
    fn sync(&self) -> io::Result<()>;
}

/// A lock, held until this is dropped.
#[derive(Debug)]
pub struct Lock {
    _holder: Box<dyn Any + Send>,
}

/// Reads a [`File`] from an offset on.
#[derive(Debug)]
pub struct Reader<'a> {
    file: &'a dyn File,
    offset: u64,
}

impl<'a> Reader<'a> {
    /// Starts at `offset`.
    pub fn new(file: &'a dyn File, offset: u64) -> Self {
        Self { file, offset }
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Runs work that waits on the disk or on a lock off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and will drop this task too.
        Err(_cancelled) => std::future::pending().await,
    }
}
