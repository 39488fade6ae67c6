//! Which paths may be made writable.

use std::{
    env,
    path::{Path, PathBuf},
};

use nix::unistd::{Uid, User};

use crate::{Error, git::Worktree};

/// Other programs trust what is in these, so a grant of one would contain nothing.
const SHARED: [&str; 6] = ["/tmp", "/var/tmp", "/dev", "/proc", "/sys", "/run"];

/// A folder that a command works in: absolute, free of symlinks, and narrow enough to mean something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root(PathBuf);

impl Root {
    /// Resolves an absolute path. A relative one would mean whatever the working folder is later.
    pub fn new(path: impl AsRef<Path>) -> Result<Self, Error> {
        let resolved = grantable(path.as_ref())?;
        if !resolved.is_dir() {
            return Err(Error::path(path.as_ref(), "is not a folder"));
        }
        Ok(Self(resolved))
    }

    /// The resolved path.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// If it is a linked worktree, the git folder of its main checkout.
    pub fn main_repository(&self) -> Option<PathBuf> {
        Some(Worktree::of(self)?.common)
    }
}

/// `path` with a leading `~` replaced by the home folder.
pub fn with_home(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    let in_home = path.strip_prefix("~").ok().zip(env::home_dir());
    in_home.map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

/// The home that the environment names, and the one that the user's account does.
pub(crate) fn homes() -> Vec<PathBuf> {
    let account = User::from_uid(Uid::effective()).ok().flatten().map(|user| user.dir);
    let named = env::home_dir().into_iter().chain(account);
    named.filter_map(|home| home.canonicalize().ok()).collect()
}

pub(crate) fn grantable(path: &Path) -> Result<PathBuf, Error> {
    if !path.is_absolute() {
        return Err(Error::path(path, "is relative; give the whole path"));
    }
    let resolved = path.canonicalize().map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => Error::path(path, "does not exist; make it first"),
        _ => Error::path(path, error),
    })?;
    let holds_shared = || {
        let mut shared = SHARED.iter().filter_map(|dir| Path::new(dir).canonicalize().ok());
        shared.any(|dir| dir.starts_with(&resolved))
    };
    let what = if resolved.parent().is_none() {
        "the whole file system"
    } else if homes().iter().any(|home| home.starts_with(&resolved)) {
        "the home folder, or holds it"
    } else if holds_shared() {
        "shared with every other program"
    } else {
        return Ok(resolved);
    };
    Err(Error::path(path, format_args!("is {what}, and cannot be writable; name a folder in it")))
}

/// `path` with its symlinks resolved, as far as it exists.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    let existing =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(existing).unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_is_absolute_and_resolved() {
        let dir = tempfile::TempDir::new().unwrap();
        std::fs::create_dir(dir.path().join("real")).unwrap();
        std::os::unix::fs::symlink("real", dir.path().join("link")).unwrap();
        assert!(Root::new(dir.path().join("link")).unwrap().path().ends_with("real"));
        assert!(Root::new(".").unwrap_err().to_string().contains("is relative"));
    }
}
