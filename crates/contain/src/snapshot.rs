//! Saves a root's work before a command destroys it.
//!
//! A snapshot is a plain tar archive outside the root, so that restoring it takes no special tool,
//! and no contained command can reach it.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufWriter, Write},
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Component, Path, PathBuf},
    process::{Command, Stdio},
};

use crate::{Error, Root, sandbox::TEMP_DIR};

const MOST_BYTES: u64 = 2 << 30;
/// For each file or folder that is ignored or committed, which must not stop a command.
const MOST_BYTES_OF_AN_EXTRA: u64 = 256 << 20;

/// How much to save. By default, what git could not bring back, but for folders that it ignores;
/// outside a checkout, everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// Whether git's own folder is saved too.
    pub(crate) history: bool,
    /// More paths to save, from the root, whatever git makes of them.
    pub(crate) named: BTreeSet<PathBuf>,
}

impl Extent {
    /// Whether the command names, or may name, anything in the root.
    pub fn is_reached(&self) -> bool {
        !self.named.is_empty()
    }

    pub(crate) fn everything() -> Self {
        Self { history: true, named: [PathBuf::new()].into() }
    }
}

/// Work that has been saved and synced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// The archive.
    pub archive: PathBuf,
    /// How many files it holds.
    pub files: u64,
    /// A patch of what was staged, if anything was.
    pub staged: Option<PathBuf>,
    /// The ignored or committed paths that were too large to save.
    pub left_out: Vec<PathBuf>,
}

/// Saves a root's work in a new `archive`. Returns `None` if there is none.
///
/// `git` makes a process from git's arguments. Give one that is contained: a repository's settings
/// can name programs, and an earlier command may have written them.
pub fn take(
    root: &Root,
    extent: &Extent,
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
    let is_checkout = root.path().join(".git").exists();
    let listed = || {
        let status =
            ask("status --porcelain -z --untracked-files=all --ignored=matching --no-renames")?;
        let options =
            "--binary --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/";
        Some((status, ask(&format!("diff --cached {options}"))?))
    };
    // Whatever git cannot answer for is saved whole.
    let listed = is_checkout.then(listed).flatten();
    let (needed, extras) = match &listed {
        Some((status, _)) => wanted(root.path(), status, extent),
        None => (vec![PathBuf::new()], Vec::new()),
    };
    let staged = listed.map(|(_, staged)| staged).unwrap_or_default();

    let patch = archive.with_extension("staged.patch");
    let save = || {
        let (files, left_out) = gather(root.path(), &needed, extras)?;
        if files.is_empty() && staged.is_empty() && left_out.is_empty() {
            return Ok(None);
        }
        write_new(archive, |out| pack(root.path(), &files, out))?;
        if !staged.is_empty() {
            write_new(&patch, |out| out.write_all(&staged))?;
        }
        archive.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())?;
        let staged = (!staged.is_empty()).then(|| patch.clone());
        let files = files.len() as u64;
        Ok(Some(Snapshot { archive: archive.to_owned(), files, staged, left_out }))
    };
    save().map_err(|error: io::Error| Error::Snapshot(error.to_string()))
}

/// The paths that must be saved, and those that are if they are small.
fn wanted(root: &Path, status: &[u8], extent: &Extent) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut needed, mut extras) = (Vec::new(), Vec::new());
    for line in status.split(|byte| *byte == 0) {
        let path = line.get(3..).map(|path| Path::new(OsStr::from_bytes(path)));
        let path = path.filter(|it| it.components().all(|it| matches!(it, Component::Normal(_))));
        match line {
            // An ignored folder is a build's, but an ignored file may be a `.env`.
            [b'!', b'!', .., b'/'] => {}
            [b'!', b'!', ..] => extras.extend(path.map(Into::into)),
            _ => needed.extend(path.map(Into::into)),
        }
    }
    needed.extend(extent.history.then(|| ".git".into()));
    for path in &extent.named {
        if path.as_os_str().is_empty() {
            let names = fs::read_dir(root).into_iter().flatten().flatten().map(|it| it.file_name());
            extras.extend(names.filter(|name| name != ".git").map(PathBuf::from));
        } else if !path.starts_with(".git") {
            extras.push(path.clone());
        }
    }
    (needed, extras)
}

/// The files to save, and the extras that there is no room for.
fn gather(
    root: &Path,
    needed: &[PathBuf],
    extras: Vec<PathBuf>,
) -> io::Result<(BTreeSet<PathBuf>, Vec<PathBuf>)> {
    let (mut files, mut space, mut left_out) = (BTreeSet::new(), MOST_BYTES, Vec::new());
    for path in needed {
        if let Err(file) = add(&mut files, root, path, &mut space)? {
            let file = file.display();
            return Err(io::Error::other(format!(
                "with {file} there is over 2 GiB to save; commit, ignore or move some of it"
            )));
        }
    }
    for path in BTreeSet::from_iter(extras) {
        let allowed = space.min(MOST_BYTES_OF_AN_EXTRA);
        let mut left = allowed;
        match add(&mut files, root, &path, &mut left)? {
            Ok(()) => space -= allowed - left,
            Err(_) => left_out.push(path),
        }
    }
    Ok((files, left_out))
}

/// Adds all the files and symlinks at or under `path`, or none and names the one that does not fit.
fn add(
    files: &mut BTreeSet<PathBuf>,
    root: &Path,
    path: &Path,
    space: &mut u64,
) -> io::Result<Result<(), PathBuf>> {
    let start = root.join(path);
    // One that has been deleted, or now lies behind a symlink, is not there to be saved.
    let is_there = start.symlink_metadata().is_ok()
        && start.parent().is_some_and(|dir| dir.canonicalize().is_ok_and(|real| real == dir));
    if !is_there || path.iter().any(|name| name == TEMP_DIR) {
        return Ok(Ok(()));
    }
    let is_cache = |entry: &walkdir::DirEntry| {
        entry.path() != root
            && entry.file_type().is_dir()
            && ([TEMP_DIR, "node_modules"].iter().any(|name| entry.file_name() == *name)
                || entry.path().join("CACHEDIR.TAG").exists())
    };
    let mut found = Vec::new();
    let walk = walkdir::WalkDir::new(&start).follow_root_links(false).into_iter();
    for entry in walk.filter_entry(|entry| !is_cache(entry)) {
        let entry = entry?;
        let file = entry.path().strip_prefix(root).unwrap_or(entry.path());
        if (entry.file_type().is_file() || entry.file_type().is_symlink()) && !files.contains(file)
        {
            let Some(left) = space.checked_sub(entry.metadata()?.len()) else {
                return Ok(Err(file.to_owned()));
            };
            *space = left;
            found.push(file.to_owned());
        }
    }
    files.extend(found);
    Ok(Ok(()))
}

fn pack(root: &Path, files: &BTreeSet<PathBuf>, out: &mut impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(out);
    archive.follow_symlinks(false);
    // Given a folder's own entry, tar replaces a symlink there. Otherwise it would write through it.
    let mut paths: BTreeSet<_> = files.iter().flat_map(|file| file.ancestors()).collect();
    paths.remove(Path::new(""));
    // Git does not know its own folder without this, even if it is empty.
    for (head, refs) in [(".git/HEAD", ".git/refs"), ("HEAD", "refs")] {
        paths.extend(
            (files.contains(Path::new(head)) && root.join(refs).is_dir())
                .then_some(Path::new(refs)),
        );
    }
    for path in paths {
        archive.append_path_with_name(root.join(path), path).map_err(|error| at(path, &error))?;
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
