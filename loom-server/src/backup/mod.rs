//! Checking, unpacking and restoring a loom's record, with no server. All of it waits on the disk or the
//! database, and is not for an async task.
//!
//! A backup is a folder laid out as a home is, with `log/`, `entities/`, `loom.toml` and `prices.toml`.

mod copy;
mod download;
mod settings;
mod staged;

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use loom_disk::{Disk, RealDisk};
use loom_schemas::Head;
use loom_store::{
    Audit, Database, Filling, Log, LogError, Record, SegmentLog, audit, audit_database,
    follows_a_database, has_entries, last_indexed,
};
use serde::Serialize;

pub(crate) use self::download::Backup;
use self::{copy::copy_record, staged::Staged};
use crate::{
    access::TOKEN_SIGNS,
    home_lock::{HomeLock, LockError},
    ledger::LedgerFile,
};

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
    #[error("{} already holds entries; move its log/ away, and leave the rest, which knows what was taken back since. Or give a new --home, and this one as --later", .0.display())]
    HasLog(PathBuf),
    #[error("the record of {} is in a database; name that instead", .0.display())]
    InDatabase(PathBuf),
    #[error("{} has no ledger; give the home in which the loom ran until now", .0.display())]
    NoLedger(PathBuf),
    #[error("{0} holds no loom")]
    NoSchema(String),
    #[error("{0} already holds entries; give an empty one")]
    Filled(String),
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

/// Where a record is kept.
#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// A stopped server's home, or a backup.
    Folder(&'a Path),
    /// A database, whose servers may be running.
    Database(&'a Database),
}

impl Place<'_> {
    /// Checks that a folder is a loom's, and keeps a server from starting there while it is read.
    fn hold(self) -> Result<Option<HomeLock>, Cause> {
        let Self::Folder(dir) = self else { return Ok(None) };
        if !dir.join("log").is_dir() {
            return Err(if follows_a_database(dir) { Cause::InDatabase } else { Cause::NoLoom }(
                dir.to_owned(),
            ));
        }
        HomeLock::share(dir).map_err(|error| Cause::InUse(dir.to_owned(), error))
    }

    fn audit(self, visit: &mut dyn FnMut(Record) -> Result<(), LogError>) -> Result<Audit, Cause> {
        match self {
            Self::Folder(dir) => {
                let ledger = LedgerFile::at(dir);
                let known = ledger.last_seq().max(last_indexed(dir));
                let mut audit = audit(&RealDisk, &dir.join("log"), known, &TOKEN_SIGNS, visit)?;
                audit.has_sought |= ledger.is_locked();
                Ok(audit)
            }
            Self::Database(database) => audit_database(database, &TOKEN_SIGNS, visit)?
                .ok_or_else(|| Cause::NoSchema(database.to_string())),
        }
    }
}

/// What was found in a log.
#[derive(Clone, Debug, Serialize)]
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
    /// After a restore: how many later takings-back and changes of tokens are known, and will be applied
    /// again. `None` if no record of them is at hand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub later_changes: Option<usize>,
}

impl From<Audit> for Report {
    fn from(audit: Audit) -> Self {
        let Audit { head, last_seq, intact, erased, damage, notes, .. } = audit;
        Self {
            entries: intact,
            erased: erased.len(),
            lost: last_seq - intact,
            head,
            damage,
            notes,
            later_changes: None,
        }
    }
}

/// Checks every byte of a record, and that it holds a head noted earlier.
/// `progress` is told the size of each record.
pub fn verify(
    place: Place,
    noted: Option<Head>,
    progress: impl Fn(u64),
) -> Result<Report, ArchiveError> {
    let _idle = place.hold()?;
    let mut found = noted.filter(|noted| noted.seq == 0).map(|_| Head::default());
    let mut visit = |record: Record| {
        progress(record.size() as u64);
        if noted.is_some_and(|noted| noted.seq == record.seq) {
            found = Some(record.head()?);
        }
        Ok(())
    };
    let mut report = Report::from(place.audit(&mut visit)?);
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
    let staged = stage_backup(dir)?;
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
    let report = verify(Place::Folder(&staged.path), None, drop)?;
    if report.damage.is_empty() {
        staged.finish()?;
    }
    Ok(report)
}

/// The files of a loom that are no part of its record.
#[derive(Clone, Copy, Debug)]
pub struct Home<'a> {
    /// The home, with the settings and the ledger.
    pub dir: &'a Path,
    /// The folder of entities' files.
    pub entities_dir: &'a Path,
}

/// Makes the same backup straight from a database, with this machine's settings and entities' files.
pub fn dump(
    database: &Database,
    home: Home,
    dir: &Path,
    progress: impl Fn(u64),
) -> Result<Report, ArchiveError> {
    let staged = stage_backup(dir)?;
    let report = copy_into(&staged, Place::Database(database), &progress)?;
    if report.damage.is_empty() {
        copy_entities(home.entities_dir, &staged.path.join("entities"))?;
        settings::restore(home.dir, &staged.path).map_err(at(home.dir))?;
        staged.finish()?;
    }
    Ok(report)
}

/// Copies a record into a home or a database that has no entries, keeping `seq` and the chain. Any
/// settings and entities' files that come with it go to `home`.
///
/// What was taken back or revoked after the source was made is so again once a server starts in `home`,
/// if its ledger knows of that, or the ledger of `later`, another home of the same loom.
///
/// If the source is damaged, nothing is copied, unless `salvage` is set. Then every intact entry
/// keeps its `seq`, a note takes the place of each lost one, and the hashes change from there on.
pub fn restore(
    from: Place,
    to: Place,
    home: Home,
    later: Option<&Path>,
    salvage: bool,
    progress: impl Fn(u64),
) -> Result<Report, ArchiveError> {
    if let Some(dir) = later.filter(|dir| !LedgerFile::at(dir).exists()) {
        return Err(Cause::NoLedger(dir.to_owned()).into());
    }
    let ledger = LedgerFile::at(home.dir);
    let accept = |report: &Report| {
        let is_wanted = report.damage.is_empty() || salvage;
        if let (true, Place::Folder(from)) = (is_wanted, from) {
            copy_entities(&from.join("entities"), home.entities_dir)?;
            settings::restore(from, home.dir).map_err(at(from))?;
            ledger.adopt(&LedgerFile::at(from)).map_err(at(from))?;
        }
        if let (true, Some(later)) = (is_wanted, later) {
            ledger.adopt(&LedgerFile::at(later)).map_err(at(later))?;
        }
        Ok(is_wanted)
    };
    let mut report = match to {
        Place::Folder(home) => fill_home(from, home, accept, &progress),
        Place::Database(database) => fill_database(from, database, accept, &progress),
    }?;
    // A backup has no ledger. A home has, and a database is the loom as it is now.
    let is_old = matches!(from, Place::Folder(dir) if !LedgerFile::at(dir).exists());
    let lines = ledger.read().map_err(at(home.dir))?;
    report.later_changes = ledger
        .exists()
        .then(|| lines.iter().filter(|line| line.head.seq > report.head.seq).count())
        .or((!is_old).then_some(0));
    Ok(report)
}

fn fill_home(
    from: Place,
    home: &Path,
    accept: impl Fn(&Report) -> Result<bool, Cause>,
    progress: &dyn Fn(u64),
) -> Result<Report, Cause> {
    let check_vacant = || {
        if has_entries(home).map_err(at(home))? {
            Err(Cause::HasLog(home.to_owned()))
        } else {
            Ok(())
        }
    };
    check_vacant()?;
    let _idle = from.hold()?;
    let _lock = HomeLock::take(home).map_err(|error| Cause::InUse(home.to_owned(), error))?;
    check_vacant()?;
    let staged = Staged::inside(home)?;
    let report = copy_into(&staged, from, progress)?;
    if accept(&report)? {
        // It knows of entries that the log no longer has, and holds their words.
        remove_index(home).map_err(at(home))?;
        staged.finish()?;
    }
    Ok(report)
}

fn remove_index(home: &Path) -> io::Result<()> {
    // A copy of a database's record may be the last of it, and is left for the server to judge.
    let index = home.join("index");
    if index.exists() && !follows_a_database(home) { fs::remove_dir_all(index) } else { Ok(()) }
}

fn fill_database(
    from: Place,
    database: &Database,
    accept: impl Fn(&Report) -> Result<bool, Cause>,
    progress: &dyn Fn(u64),
) -> Result<Report, Cause> {
    let _idle = from.hold()?;
    let mut filling =
        Filling::begin(database)?.ok_or_else(|| Cause::Filled(database.to_string()))?;
    let report = copy_record(from, &mut |records| filling.append(records), progress)?;
    if accept(&report)? {
        filling.finish()?;
    }
    Ok(report)
}

fn stage_backup(dir: &Path) -> Result<Staged, Cause> {
    if dir.exists() && !RealDisk.list(dir).is_ok_and(|names| names.is_empty() && dir.is_dir()) {
        return Err(Cause::Occupied(dir.to_owned()));
    }
    Staged::inside(dir)
}

fn copy_into(staged: &Staged, from: Place, progress: &dyn Fn(u64)) -> Result<Report, Cause> {
    let log = SegmentLog::open(Arc::new(RealDisk), &staged.path.join("log"))?;
    let report = copy_record(from, &mut |records| log.append(records), progress)?;
    log.seal()?;
    Ok(report)
}

fn copy_entities(from: &Path, to: &Path) -> Result<(), Cause> {
    for (path, bytes) in entity_files(from).map_err(at(from))? {
        let path = to.join(path.components().skip(1).collect::<PathBuf>());
        // A file that is there already is the operator's newer word.
        if !path.exists() {
            write_file(&path, &bytes).map_err(at(&path))?;
        }
    }
    Ok(())
}

/// Each entity's files, under the path that it has in a backup.
fn entity_files(dir: &Path) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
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

fn write_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), |dir| RealDisk.create_dir(dir))?;
    RealDisk.replace(path, bytes)
}
