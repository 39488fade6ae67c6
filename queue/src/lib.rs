//! The offline queue: entries that wait on disk for the server.
//!
//! Each entity has a folder, and writers append lines to `YYYY-MM-DD.jsonl` in it. Shell scripts
//! do so without a lock, so no file is ever rewritten. To send a file, or to give up its oldest
//! lines, it is first *claimed*: renamed to a name that is never used again. That name and a
//! line's offset give the line a lasting id, and one offset per file says how far it is done.
//! What was read from a transcript has files of its own, so that it can be given up first.
//!
//! This crate knows nothing of HTTP: a [`Sender`] hands out batches and is told their results.

mod cap;
mod erase;
mod files;
mod sender;
mod set_aside;
mod state;

use std::{
    fs::{self, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp, tz::Offset};
use loom_disk::{Disk, RealDisk};
use loom_schemas::{Hash, Json, Masker, Name, NewEntry, turn::Reading};
use serde::Serialize;

pub use crate::{
    cap::Cap,
    sender::{Batch, Sender},
    state::Failure,
};

/// A queue's file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("the offline queue at {} cannot be used: {cause}", dir.display())]
pub struct Error {
    dir: PathBuf,
    cause: io::Error,
}

/// The folder that holds every entity's queue.
#[derive(Clone, Debug)]
pub struct Queues {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    cap: Cap,
    masker: Masker,
}

impl Queues {
    /// The queues under `dir`, which is created when first written to.
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self {
            disk: Arc::new(RealDisk),
            dir: dir.into(),
            cap: Cap::default(),
            masker: Masker::default(),
        }
    }

    /// Sets the cap of each queue.
    pub fn with_cap(self, cap: Cap) -> Self {
        Self { cap, ..self }
    }

    /// Sets other rules for masking than the built-in ones.
    pub fn with_masker(self, masker: Masker) -> Self {
        Self { masker, ..self }
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// One entity's queue.
    pub fn of(&self, entity: &Name) -> Queue {
        self.queue(entity.clone(), &entity.to_file_name())
    }

    /// Every queue that has a folder.
    pub fn all(&self) -> Result<Vec<Queue>, Error> {
        let folders =
            self.disk.list(&self.dir).map_err(|cause| Error { dir: self.dir.clone(), cause })?;
        let queues = folders
            .iter()
            .filter(|folder| !folder.starts_with('.') && !self.dir.join(folder).is_file());
        Ok(queues
            .filter_map(|folder| Some(self.queue(Name::from_file_name(folder).ok()?, folder)))
            .collect())
    }

    fn queue(&self, entity: Name, folder: &str) -> Queue {
        Queue {
            disk: Arc::clone(&self.disk),
            dir: self.dir.join(folder),
            cap: self.cap,
            masker: self.masker.clone(),
            entity,
        }
    }
}

/// One entity's queue. Any number of processes may use it at once.
#[derive(Clone, Debug)]
pub struct Queue {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    cap: Cap,
    masker: Masker,
    entity: Name,
}

/// What came of queueing, beside the entries being safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pushed {
    /// How many credentials were masked.
    pub masked: u64,
    /// How many older entries the cap made the queue give up.
    pub undelivered: u64,
}

/// How a queue stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Whose queue it is.
    pub entity: Name,
    /// Entries that wait to be sent.
    pub queued: u64,
    /// Their size.
    pub bytes: u64,
    /// Lines that were refused, and are kept with the reason.
    pub set_aside: u64,
    /// Entries given up past the cap, of which the server has yet to hear.
    pub undelivered: u64,
    /// Why entries are waiting, if sending them has failed.
    pub failure: Option<Failure>,
}

impl Queue {
    /// Whose queue it is.
    pub fn entity(&self) -> &Name {
        &self.entity
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Masks entries, appends them and syncs them.
    ///
    /// Give each entry its `turn_id` first if it may already have reached the server.
    pub fn push(&self, mut entries: Vec<NewEntry>, now: Timestamp) -> Result<Pushed, Error> {
        let masked = entries.iter_mut().map(|entry| self.masker.mask_entry(entry)).sum();
        let (copies, originals): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_copy);
        self.run(|| {
            self.disk.create_dir(&self.dir)?;
            let _lock = self.lock()?;
            for (entries, name) in [(copies, copies_file(now)), (originals, day_file(now))] {
                if !entries.is_empty() {
                    self.append(&name, Json::lines(&entries).as_bytes())?;
                }
            }
            // The entries are safe. If the cap cannot be applied now, the next push applies it.
            Ok(Pushed { masked, undelivered: self.apply_cap(now).unwrap_or(0) })
        })
    }

    /// Whether there is nothing to send.
    pub fn is_empty(&self) -> Result<bool, Error> {
        self.run(|| {
            let state = self.load_state()?;
            let files = self.files(&state)?;
            Ok(state.undelivered() == 0 && files.iter().all(|file| file.done >= file.size))
        })
    }

    /// The entries of one session that wait, the oldest first.
    pub fn of_session(&self, session: &str) -> Result<Vec<NewEntry>, Error> {
        self.read_session(session, true)
    }

    /// A session's queued entries without their `raw`, which is most of their size.
    pub fn outline_of_session(&self, session: &str) -> Result<Vec<NewEntry>, Error> {
        self.read_session(session, false)
    }

    fn read_session(&self, session: &str, keeps_raw: bool) -> Result<Vec<NewEntry>, Error> {
        let name = Json::of(session);
        let name = memchr::memmem::Finder::new(name.text());
        self.run(|| {
            let mut entries = Vec::new();
            for file in self.files(&self.load_state()?)? {
                for piece in file.pieces() {
                    let bytes = piece?.bytes;
                    if name.find(&bytes).is_some()
                        && let Ok(mut entry) = NewEntry::parse(&bytes)
                        && entry.session_id.as_deref() == Some(session)
                    {
                        entry.raw = entry.raw.filter(|_| keeps_raw);
                        entries.push(entry);
                    }
                }
            }
            Ok(entries)
        })
    }

    /// Counts what the queue holds.
    pub fn status(&self) -> Result<Status, Error> {
        self.run(|| {
            let state = self.load_state()?;
            let files = self.files(&state)?;
            let queued =
                files.iter().map(files::QueueFile::count_entries).sum::<io::Result<u64>>()?;
            Ok(Status {
                entity: self.entity.clone(),
                queued,
                bytes: files.iter().map(files::QueueFile::bytes_left).sum(),
                set_aside: self.read_set_aside()?.len() as u64,
                undelivered: state.undelivered(),
                failure: state.failure.filter(|_| queued > 0),
            })
        })
    }

    /// Why entries are waiting, if sending them has failed.
    pub fn failure(&self) -> Result<Option<Failure>, Error> {
        self.run(|| Ok(self.load_state()?.failure))
    }

    /// Puts the next try off to no sooner than the server has asked.
    pub fn put_off(&self, until: Timestamp) -> Result<(), Error> {
        self.update(|state| {
            if let Some(failure) = &mut state.failure {
                failure.next_try = failure.next_try.max(until);
            }
        })
    }

    /// Notes that a write could not reach the server. It leaves a retry already planned alone.
    pub fn note_outage(&self, error: &str, now: Timestamp) -> Result<(), Error> {
        self.update(|state| {
            state.failure.get_or_insert_with(|| Failure::first(error, now));
        })
    }

    /// Notes that a try to send the queue failed, and plans the next.
    pub fn note_failed_try(&self, error: &str, now: Timestamp) -> Result<(), Error> {
        self.update(|state| {
            state.failure = Some(match state.failure.take() {
                Some(failure) => failure.again(error, now),
                None => Failure::first(error, now),
            });
        })
    }

    /// Notes that the server answers again, so that a drainer need wait no longer.
    pub fn note_answer(&self, now: Timestamp) -> Result<(), Error> {
        self.update(|state| {
            if let Some(failure) = &mut state.failure {
                failure.answered = Some(now);
            }
        })
    }

    /// Takes the lock that a drainer holds for as long as it lives, unless one holds it already.
    /// The lock follows the file into a child process.
    ///
    /// Each `destination` has its own, so that a drainer with a wrong address keeps out no better one.
    pub fn lock_drainer(&self, destination: Hash) -> Result<Option<fs::File>, Error> {
        self.run(|| {
            let file = loom_disk::open_private(
                &self.dir.join(format!(".drainer-{:.8}.lock", destination.to_string())),
            )?;
            match file.try_lock() {
                Ok(()) => Ok(Some(file)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        })
    }

    /// The lock on appending, claiming and the state. It is never held across the network.
    fn lock(&self) -> io::Result<loom_disk::Lock> {
        self.disk.lock(&self.dir.join(".write.lock"))
    }

    fn append(&self, file_name: &str, lines: &[u8]) -> io::Result<()> {
        let mut file = self.disk.open_to_append(&self.dir.join(file_name))?;
        if files::is_utf16(&*file)? && self.claim_name(file_name)?.is_some() {
            // PowerShell began that file, and UTF-8 cannot follow in it.
            file = self.disk.open_to_append(&self.dir.join(file_name))?;
        }
        let mut last = [b'\n'];
        if let Some(offset) = file.size()?.checked_sub(1) {
            file.read_at(&mut last, offset)?;
        }
        // Half a line, left by a writer that died, must not swallow the next one.
        let separator: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
        file.append(&[separator, lines].concat())?;
        file.sync()?;
        self.disk.sync_dir(&self.dir)
    }

    fn update(&self, change: impl FnOnce(&mut state::State)) -> Result<(), Error> {
        self.run(|| {
            let _lock = self.lock()?;
            let mut state = self.load_state()?;
            let before = state.clone();
            change(&mut state);
            if state == before { Ok(()) } else { self.save_state(&state) }
        })
    }

    fn run<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Result<T, Error> {
        work().map_err(|cause| Error { dir: self.dir.clone(), cause })
    }
}

impl Failure {
    /// Whether sending has failed for long enough that the user should hear of it.
    pub fn is_alarming(&self, now: Timestamp) -> bool {
        now.duration_since(self.since) >= SignedDuration::from_mins(30)
    }
}

/// Whether an entry was read from a runtime's transcript, from which an import can read it again.
fn is_copy(entry: &NewEntry) -> bool {
    entry.provenance.get("reading") == Some(Reading::Transcript)
}

/// It sorts before the day's other files, whose entries may be built on these.
fn copies_file(now: Timestamp) -> String {
    format!("{}{}.jsonl", Offset::UTC.to_datetime(now).date(), files::COPIES)
}

fn day_file(now: Timestamp) -> String {
    format!("{}.jsonl", Offset::UTC.to_datetime(now).date())
}

#[cfg(test)]
mod tests;
