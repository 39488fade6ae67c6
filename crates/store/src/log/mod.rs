//! The record: the one place where facts are kept. `docs/format.md` specifies its bytes.

mod audit;
mod frame;
mod masks;
mod pack;
pub(crate) mod postgres;
mod record;
mod recovery;
mod segment;
mod segment_log;
mod tail;
mod tombstones;
mod visibility_change;

use std::{
    io,
    path::{Path, PathBuf},
};

use loom_schemas::Head;
use roaring::RoaringTreemap;

pub use self::{
    audit::{Audit, audit},
    masks::Masks,
    postgres::{Database, Filling, InvalidDatabase, audit_database},
    record::{Header, PendingEntry, Record, is_default, is_erased},
    segment_log::SegmentLog,
    tombstones::{DigestKey, Disposition, Tombstones, event_digest},
    visibility_change::{Seqs, VisibilityChange},
};
pub(crate) use self::{
    postgres::{Link, PostgresLog},
    segment_log::files_of,
    tombstones::id_digest,
};

/// An append-only sequence of records, numbered from 1.
pub trait Log: Send + Sync {
    /// The last durable record.
    fn head(&self) -> Head;
    /// Waits until no other server can append, and brings the head up to date. The next append ends the turn.
    fn take_turn(&self) -> Result<()> {
        Ok(())
    }
    /// Adds any records that continue from the head, and returns once they and all before them are durable.
    fn append(&self, records: &[Record]) -> Result<()>;
    /// Records from `seq` on: at least one if there is one, and not much over `bytes` of them.
    fn scan(&self, seq: u64, bytes: usize) -> Result<Vec<Record>>;
    /// Destroys these records' bodies in every file, durably. It holds up no append.
    fn erase(&self, seqs: &RoaringTreemap) -> Result<()>;
    /// Makes a little of the log smaller. Returns whether there may be more to do.
    fn compact(&self) -> Result<bool>;
    /// Removes what crashes left unfinished, in which no text can be sought out and erased.
    fn discard_torn(&self) -> Result<()>;
    /// Marks a clean stop. Any later damage, even to the last record, counts as corruption.
    fn seal(&self) -> Result<()>;

    /// The record at `seq`, which is at most the head's.
    fn read(&self, seq: u64) -> Result<Record> {
        self.scan(seq, 0)?
            .pop()
            .ok_or(LogError::Unreadable { seq, cause: "it is past the end".into() })
    }
}

type Result<T, E = LogError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    /// Acknowledged history is not as it was written.
    #[error("the log is damaged in {} at offset {offset}: {problem}. Nothing was changed; `loom verify` says what can be saved", path.display())]
    Damaged { path: PathBuf, offset: u64, problem: String },
    #[error("entry {seq} cannot be read: {cause}")]
    Unreadable { seq: u64, cause: String },
    #[error(
        "{} is in format {found}, and this loom reads format {known}; upgrade loom. Nothing was changed. (If no newer loom has used it, its FORMAT file is damaged, and should say `loom-log {known}`.)",
        dir.display()
    )]
    NewerFormat { dir: PathBuf, found: u32, known: u32 },
    /// After a failed sync, a second one can succeed although the bytes are gone.
    #[error(
        "the disk failed to sync ({0}), so writing has stopped; check the disk and restart the server"
    )]
    Halted(String),
    #[error("the database is away ({0})")]
    Away(String),
    #[error("the database did not confirm the commit ({0}); is its standby running?")]
    Unconfirmed(String),
    /// Waiting will not mend it.
    #[error("the database cannot be used: {0}")]
    Refused(String),
    /// Making one would have this server discard what may be the last copy of another.
    #[error(
        "the database holds no loom, and this server has entries of one; name the right database, restore the loom into it, or delete index/ to start afresh"
    )]
    NoSchema,
    /// After a restore, or a failover that lost commits.
    #[error("the database, which ends at entry {there}, does not have this server's entry {here}")]
    Diverged { here: u64, there: u64 },
    #[error("{} is damaged; stop the server and delete index/, which it rebuilds from the database", .0.display())]
    DamagedCopy(PathBuf),
}

impl From<LogError> for io::Error {
    fn from(error: LogError) -> Self {
        Self::other(error)
    }
}

/// Names the file in an I/O error.
fn at(path: &Path) -> impl FnOnce(io::Error) -> LogError {
    move |cause| LogError::Io { path: path.to_owned(), cause }
}

#[cfg(test)]
mod tests;
