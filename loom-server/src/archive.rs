//! Checking, unpacking and restoring a loom's files, with no server running.
//!
//! A backup is a folder laid out as a home is, with `log/` and `entities/`.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use loom_disk::{Disk, RealDisk};
use loom_schemas::{Entry, Head, Name};
use serde::Serialize;

use crate::{
    Clock,
    home_lock::{HomeLock, LockError},
    index::Keyring,
    log::{Audit, Log, LogError, Record, Ruling, SegmentLog, Seqs, Unchained, audit},
    store::{bookkeeping, ruling_entry},
};

const BATCH_BYTES: usize = 4 << 20;
const ENTITY_FILES: [&str; 3] = ["anchor.json", "lens.json", "entity.json"];

/// Why a folder could not be checked, unpacked or restored.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ArchiveError(#[from] Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{} holds no loom: it has no log folder. Give a home, or a backup's folder", .0.display())]
    NoLoom(PathBuf),
    #[error("{} already holds something; give a new folder, or move that one away", .0.display())]
    Occupied(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    InUse(PathBuf, LockError),
    #[error("{}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    #[error(transparent)]
    Log(#[from] LogError),
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> Cause {
    move |error| Cause::Io(path.to_owned(), error)
}

/// What was found in a log.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many entries are intact, bookkeeping included.
    pub entries: u64,
    /// How many of them have been erased.
    pub erased: u64,
    /// How many cannot be read.
    pub lost: u64,
    /// The last intact entry; after a restore, the new home's head.
    pub head: Head,
    /// Each thing that is damaged, with its file and offset. Empty if all is well.
    pub damage: Vec<String>,
    /// What is not damage, and yet worth knowing.
    pub notes: Vec<String>,
}

impl From<Audit> for Report {
    fn from(audit: Audit) -> Self {
        let Audit { head, last_seq, intact, erased, damage, notes, .. } = audit;
        Self { entries: intact, erased: erased.len(), lost: last_seq - intact, head, damage, notes }
    }
}

/// Checks every byte of the log in a home or a backup, and that it holds a head noted earlier.
/// `progress` is told the size of each record.
pub fn verify(
    dir: &Path,
    noted: Option<Head>,
    progress: impl Fn(u64),
) -> Result<Report, ArchiveError> {
    let _idle = open_source(dir)?;
    let mut found = noted.filter(|noted| noted.seq == 0).map(|_| Head::default());
    let mut visit = |record: Record| {
        progress(record.size() as u64);
        if noted.is_some_and(|noted| noted.seq == record.seq) {
            found = Some(record.head()?);
        }
        Ok(())
    };
    let mut report =
        Report::from(audit(&RealDisk, &dir.join("log"), &mut visit).map_err(Cause::Log)?);
    if let Some(Head { seq, .. }) = noted.filter(|_| found != noted) {
        report.damage.push(match found {
            Some(found) => format!(
                "entry {seq} has the hash {}, not the one noted: this is another history",
                found.hash
            ),
            None => format!("entry {seq}, which was noted, is not in the log"),
        });
    }
    Ok(report)
}

/// Unpacks a server's backup into a new or empty folder. Its files appear only if it verifies.
pub fn unpack(tar: impl Read, dir: &Path) -> Result<Report, ArchiveError> {
    if dir.exists() && !RealDisk.list(dir).is_ok_and(|names| names.is_empty() && dir.is_dir()) {
        return Err(Cause::Occupied(dir.to_owned()).into());
    }
    let staged = Staged::inside(dir)?;
    let unpack = || -> io::Result<()> {
        for file in tar::Archive::new(tar).entries()? {
            let (mut file, mut bytes) = (file?, Vec::new());
            file.read_to_end(&mut bytes)?;
            let path = file.path()?;
            if !path.components().all(|part| matches!(part, std::path::Component::Normal(_))) {
                return Err(io::Error::other("the backup names a file outside its folder"));
            }
            write_file(&staged.path.join(path), &bytes)?;
        }
        Ok(())
    };
    unpack().map_err(at(dir))?;
    let report = verify(&staged.path, None, drop)?;
    if report.damage.is_empty() {
        staged.finish()?;
    }
    Ok(report)
}

/// Copies a backup or a stopped home into a home that has no entries, keeping `seq` and the chain.
///
/// If the source is damaged, nothing is copied, unless `salvage` is set. Then every intact entry
/// keeps its `seq`, a note takes the place of each lost one, and the hashes change from there on.
pub fn restore(
    from: &Path,
    home: &Path,
    entities_dir: &Path,
    salvage: bool,
    progress: impl Fn(u64),
) -> Result<Report, ArchiveError> {
    let log_dir = home.join("log");
    let has_entries = |name: &String| {
        let path = log_dir.join(name);
        path.extension().is_some_and(|it| it == "seg")
            && path.metadata().is_ok_and(|file| file.len() > 0)
    };
    let check_vacant = || {
        let is_occupied = RealDisk.list(&log_dir).map_err(at(&log_dir))?.iter().any(has_entries);
        if is_occupied { Err(Cause::Occupied(home.to_owned())) } else { Ok(()) }
    };
    check_vacant()?;
    let _idle = open_source(from)?;
    let _lock = HomeLock::take(home).map_err(|error| Cause::InUse(home.to_owned(), error))?;
    check_vacant()?;

    let staged = Staged::inside(home)?;
    let report =
        copy_log(&from.join("log"), &staged.path.join("log"), &progress).map_err(Cause::Log)?;
    if report.damage.is_empty() || salvage {
        for (path, bytes) in entity_files(&from.join("entities")).map_err(at(from))? {
            let path = entities_dir.join(path.components().skip(1).collect::<PathBuf>());
            // A file that is there already is the operator's newer word.
            if !path.exists() {
                write_file(&path, &bytes).map_err(at(&path))?;
            }
        }
        staged.finish()?;
    }
    Ok(report)
}

fn copy_log(from: &Path, to: &Path, progress: &dyn Fn(u64)) -> Result<Report, LogError> {
    let mut copy = Copy {
        log: SegmentLog::open(Arc::new(RealDisk), to)?,
        head: Head::default(),
        batch: Vec::new(),
        bytes: 0,
    };
    let audit = audit(&RealDisk, from, &mut |record| {
        progress(record.size() as u64);
        copy.fill_to(record.seq - 1)?;
        copy.push(record.relinked(copy.head.hash)?)
    })?;
    copy.fill_to(audit.last_seq)?;
    let unaccounted = &audit.erased - &audit.ruled_erased;
    if !unaccounted.is_empty() {
        let ruling = Ruling { redacted: Seqs(unaccounted), by_operator: true, ..Ruling::default() };
        copy.add(ruling_entry(&ruling, &Name::bookkeeper(), Clock::default().now()))?;
    }
    if audit.had_tokens && audit.intact < audit.last_seq {
        copy.add(Keyring::lock(Clock::default().now()))?;
    }
    copy.log.append(&copy.batch)?;
    copy.log.seal()?;
    Ok(Report { head: copy.head, ..audit.into() })
}

struct Copy {
    log: SegmentLog,
    head: Head,
    batch: Vec<Record>,
    bytes: usize,
}

impl Copy {
    fn fill_to(&mut self, seq: u64) -> Result<(), LogError> {
        while self.head.seq < seq {
            self.add(bookkeeping(
                "lost",
                &Name::bookkeeper(),
                "the entry in this place was lost to damage".into(),
                Clock::default().now(),
            ))?;
        }
        Ok(())
    }

    fn add(&mut self, entry: Entry) -> Result<(), LogError> {
        self.push(Unchained::new(entry).chain(self.head).1)
    }

    fn push(&mut self, record: Record) -> Result<(), LogError> {
        self.head = record.head()?;
        self.bytes += record.size();
        self.batch.push(record);
        if self.bytes >= BATCH_BYTES {
            self.bytes = 0;
            self.log.append(&std::mem::take(&mut self.batch))?;
        }
        Ok(())
    }
}

/// Each entity's files, under the path that it has in a backup.
pub(crate) fn entity_files(dir: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut files = Vec::new();
    for entity in RealDisk.list(dir)? {
        for file in RealDisk
            .list(&dir.join(&entity))?
            .iter()
            .filter(|file| ENTITY_FILES.contains(&file.as_str()))
        {
            files.push((
                Path::new("entities").join(&entity).join(file),
                fs::read(dir.join(&entity).join(file))?,
            ));
        }
    }
    Ok(files)
}

/// Checks that `dir` is a loom's, and keeps a server from starting there while it is read.
fn open_source(dir: &Path) -> Result<Option<HomeLock>, Cause> {
    if !dir.join("log").is_dir() {
        return Err(Cause::NoLoom(dir.to_owned()));
    }
    HomeLock::share(dir).map_err(|error| Cause::InUse(dir.to_owned(), error))
}

fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), |dir| RealDisk.create_dir(dir))?;
    RealDisk.replace(path, bytes)
}

/// A hidden folder whose contents move up into its parent when it is finished, and are otherwise removed.
struct Staged {
    destination: PathBuf,
    path: PathBuf,
}

impl Staged {
    fn inside(destination: &Path) -> Result<Self, Cause> {
        let path = destination.join(format!(".partial-{}", std::process::id()));
        RealDisk.create_dir(&path).map_err(at(&path))?;
        Ok(Self { destination: destination.to_owned(), path })
    }

    /// The caller has checked that whatever this replaces holds nothing of worth.
    fn finish(self) -> Result<(), Cause> {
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
