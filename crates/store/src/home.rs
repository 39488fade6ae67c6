//! Opens the record that a home goes with: its own log, or a database of which it keeps a copy.

use std::{fs, io, path::Path, sync::Arc};

use loom_disk::RealDisk;

use crate::{
    catalog::saved_catalog_head,
    derived_files::IndexError,
    index::saved_index_head,
    log::{Database, Link, Log, LogError, PostgresLog, SegmentLog},
};

const COPY: &str = "index/record";
/// A long first copy says how far it is this often.
const REPORTED_ENTRIES: u64 = 100_000;

/// Why a store could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "this home's record is in a database; name it with --database-url, LOOM_DATABASE_URL or database_url in loom.toml. To start a new loom here instead, delete index/"
    )]
    NeedsDatabase,
    #[error(
        "this home has a log of its own, which no redaction in the database would reach; use another home, or move log/ away. `loom restore` moves a loom into a database"
    )]
    HasOwnLog,
    #[error(
        "this home has had {0} entries, and its log/ is missing or empty; put that back, or use `loom restore`. To start a new loom here instead, delete index/"
    )]
    LogIsGone(u64),
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("the index folder cannot be used: {0}")]
    Io(#[from] io::Error),
}

pub fn follows_a_database(home: &Path) -> bool {
    home.join(COPY).exists()
}

pub fn has_entries(home: &Path) -> io::Result<bool> {
    SegmentLog::has_entries(&RealDisk, &home.join("log"))
}

/// The last `seq` that any of a home's indexes has saved, which was durable by then. Nothing is changed.
pub fn last_indexed(home: &Path) -> u64 {
    let saved =
        [saved_index_head(&home.join("index/search")), saved_catalog_head(&home.join("index/ids"))];
    saved.into_iter().flatten().map(|head| head.seq).max().unwrap_or(0)
}

/// `known` is the last `seq` that the caller knows the log to have had.
pub(super) fn open_own(home: &Path, known: u64) -> Result<SegmentLog, OpenError> {
    if follows_a_database(home) {
        // Else a forgotten setting would serve an empty loom, open to all, and flush the queues into it.
        if !has_entries(home)? {
            return Err(OpenError::NeedsDatabase);
        }
        forget(home)?;
    }
    let known = if has_entries(home)? {
        known.max(last_indexed(home))
    } else {
        // Else a lost disk would serve an empty loom, and the queues would be flushed into that.
        match last_indexed(home) {
            0 => 0,
            entries => return Err(OpenError::LogIsGone(entries)),
        }
    };
    Ok(SegmentLog::open_reaching(Arc::new(RealDisk), &home.join("log"), known)?)
}

/// Brings the copy up to date, or if the database is away and `may_wait`, leaves that for later.
pub(super) fn open_shared(
    home: &Path,
    database: &Database,
    may_wait: bool,
) -> Result<(PostgresLog, Link), OpenError> {
    if has_entries(home)? {
        return Err(OpenError::HasOwnLog);
    }
    if !follows_a_database(home) {
        forget(home)?;
    }
    let open = || {
        let log = PostgresLog::open(database, &home.join(COPY))?;
        let mut feed = log.feed()?;
        match copy_all(&log, &mut feed) {
            Err(error @ LogError::Away(_)) if may_wait => {
                tracing::warn!(%error, "starting without the database");
            }
            copied => copied?,
        }
        Ok((log, feed))
    };
    match open() {
        Err(
            error @ (LogError::Diverged { .. }
            | LogError::Damaged { .. }
            | LogError::NewerFormat { .. }),
        ) => {
            let cause = if matches!(error, LogError::Diverged { .. }) {
                error.to_string()
            } else {
                "this server's copy of the record cannot be read".into()
            };
            tracing::warn!(cause, "rebuilding the index from the database");
            forget(home)?;
            Ok(open()?)
        }
        opened => Ok(opened?),
    }
}

fn copy_all(log: &PostgresLog, feed: &mut Link) -> Result<(), LogError> {
    let mut reported = log.head().seq;
    while !log.pull(feed)? {
        if log.head().seq >= reported + REPORTED_ENTRIES {
            reported = log.head().seq;
            tracing::info!(done = reported, "copying the record from the database");
        }
    }
    Ok(())
}

/// The copy goes last, since it marks what kind of home this is.
fn forget(home: &Path) -> io::Result<()> {
    for folder in ["index/ids", "index/search", "index/vectors", COPY] {
        match fs::remove_dir_all(home.join(folder)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
