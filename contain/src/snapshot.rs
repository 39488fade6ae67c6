//! Saves a root's work before a command destroys it.
//!
//! A snapshot is a plain tar archive outside the root, so that restoring it takes no special tool,
//! and no contained command can reach it.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Component, Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{Error, Root, sandbox::TEMP_DIR};

const MOST_BYTES: u64 = 2 << 30;

/// How much to save.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// What git could not bring back, but for folders that it ignores. Outside a checkout, everything.
    Uncommitted,
    /// The whole root, git's own folder too, but for caches.
    Everything,
}

/// Work that has been saved and synced.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// The archive.
    pub archive: PathBuf,
    /// How many files it holds.
    pub files: u64,
    /// A patch of what was staged, if anything was.
    pub staged: Option<PathBuf>,
}

/// Saves a root's work in a new `archive`. Returns `None` if there is none.
///
/// `git` makes a process from git's arguments. Give one that is contained: a repository's settings
/// can name programs, and an earlier command may have written them.
pub fn take(
    root: &Root,
    extent: Extent,
    archive: &Path,
    git: impl Fn(&[&str]) -> Result<Command, Error>,
) -> Result<Option<Snapshot>, Error> {
    let ask = |arguments: &str| {
        let words: Vec<_> = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false"]
            .into_iter()
            .chain(arguments.split(' '))
            .collect();
        let output = git(&words).ok()?.stdin(Stdio::null()).output().ok()?;
        output.status.success().then_some(output.stdout)
    };
    let is_checkout = extent == Extent::Uncommitted && root.path().join(".git").exists();
    let listed = || {
        let status =
            ask("status --porcelain -z --untracked-files=all --ignored=matching --no-renames")?;
        let options =
            "--binary --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/";
        Some((changed(&status), ask(&format!("diff --cached {options}"))?))
    };
    // Whatever git cannot answer for is saved whole.
    let (paths, staged) =
        is_checkout.then(listed).flatten().unwrap_or_else(|| (vec![PathBuf::new()], Vec::new()));

    let patch = archive.with_extension("staged.patch");
    let save = || {
        let files = files_under(root.path(), &paths)?;
        if files.is_empty() && staged.is_empty() {
            return Ok(None);
        }
        write_new(archive, |out| pack(root.path(), &files, out))?;
        if !staged.is_empty() {
            write_new(&patch, |out| out.write_all(&staged))?;
        }
        archive.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())?;
        let staged = (!staged.is_empty()).then(|| patch.clone());
        Ok(Some(Snapshot { archive: archive.to_owned(), files: files.len() as u64, staged }))
    };
    save().map_err(|error: io::Error| Error::Snapshot(error.to_string()))
}

/// The paths in `git status`. An ignored file may be a `.env`; an ignored folder is a build's.
fn changed(status: &[u8]) -> Vec<PathBuf> {
    let lines = status.split(|byte| *byte == 0);
    let kept = lines.filter(|line| !(line.starts_with(b"!!") && line.ends_with(b"/")));
    let paths = kept.filter_map(|line| Some(Path::new(OsStr::from_bytes(line.get(3..)?))));
    let is_inside = |path: &&Path| path.components().all(|it| matches!(it, Component::Normal(_)));
    paths.filter(is_inside).map(Into::into).collect()
}

/// The files and symlinks at or under `paths`, from the root.
fn files_under(root: &Path, paths: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let is_cache = |entry: &walkdir::DirEntry| {
        entry.file_name() == TEMP_DIR
            || (entry.depth() > 0
                && entry.file_type().is_dir()
                && (entry.file_name() == "node_modules"
                    || entry.path().join("CACHEDIR.TAG").exists()))
    };
    let (mut files, mut bytes) = (Vec::new(), 0);
    for start in paths.iter().map(|path| root.join(path)) {
        // One that has been deleted, or now lies behind a symlink, is not there to be saved.
        let is_there = start.symlink_metadata().is_ok()
            && start.parent().is_some_and(|dir| dir.canonicalize().is_ok_and(|real| real == dir));
        let walk = walkdir::WalkDir::new(&start).follow_root_links(false).into_iter();
        for entry in walk.filter_entry(|entry| !is_cache(entry)).take_while(|_| is_there) {
            let entry = entry?;
            if entry.file_type().is_file() || entry.file_type().is_symlink() {
                bytes += entry.metadata()?.len();
                files.extend(entry.path().strip_prefix(root).map(Path::to_owned));
            }
            if bytes > MOST_BYTES {
                return Err(io::Error::other(
                    "there is over 2 GiB to save; commit or ignore some of it",
                ));
            }
        }
    }
    Ok(files)
}

fn pack(root: &Path, files: &[PathBuf], out: &mut impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(out);
    archive.follow_symlinks(false);
    for file in files {
        archive.append_path_with_name(root.join(file), file).map_err(|error| at(file, &error))?;
    }
    archive.finish()
}

fn write_new(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    let file = file.map_err(|error| at(path, &error))?;
    let mut out = BufWriter::new(&file);
    let written = write(&mut out).and_then(|()| out.flush()).and_then(|()| file.sync_all());
    written.inspect_err(|_| drop(fs::remove_file(path)))
}

fn at(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
