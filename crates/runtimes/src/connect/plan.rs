//! Changes to files, made up before any is made.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::Serialize;
use tempfile::NamedTempFile;

use super::{Error, Result};

/// All that would change.
#[derive(Debug, Default)]
pub struct Plan {
    /// One for each file. None, if all is as it should be.
    pub changes: Vec<Change>,
    /// What was left as it is, and why.
    pub remarks: Vec<String>,
    /// Loom's tools that the runtime would then call without asking.
    pub allowed_tools: Vec<&'static str>,
}

/// A change to one file.
#[derive(Debug, Serialize)]
pub struct Change {
    /// The file.
    pub path: PathBuf,
    /// Each edit in words. They quote nothing of the user's.
    pub edits: Vec<String>,
    #[serde(skip)]
    before: Option<String>,
    #[serde(skip)]
    after: Option<String>,
}

impl Plan {
    /// Makes the changes. Each file is replaced whole or not at all.
    pub fn apply(&self) -> Result<()> {
        for Change { path, before, after, .. } in &self.changes {
            // A runtime that is open writes its settings too.
            if read(path)? != *before {
                return Err(Error::file(path, "it has just changed; run the command again"));
            }
            let done = after.as_ref().map_or_else(|| remove(path), |it| write(path, it));
            done.map_err(|error| Error::file(path, error))?;
        }
        Ok(())
    }

    /// Has it remove each file that it would leave with no setting. A link is the user's own, and stays.
    pub(super) fn without_empty_files(mut self) -> Self {
        let is_empty =
            |text: &mut String| matches!(&*text.split_whitespace().collect::<String>(), "" | "{}");
        for change in self.changes.iter_mut().filter(|change| !change.path.is_symlink()) {
            change.after.take_if(is_empty);
        }
        self
    }

    /// `None` stands for no file.
    pub(super) fn add(
        &mut self,
        path: PathBuf,
        [before, after]: [Option<String>; 2],
        edits: Vec<String>,
    ) {
        self.changes.extend((before != after).then_some(Change { path, edits, before, after }));
    }
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|error| Error::file(path, error)),
    }
}

/// With each folder in the user's home that it leaves empty.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    let home = std::env::home_dir();
    let is_within = |dir: &&Path| home.as_ref().is_some_and(|it| dir.starts_with(it) && dir != it);
    // The first that is not empty ends it.
    let _ = path.ancestors().skip(1).take_while(is_within).try_for_each(fs::remove_dir);
    Ok(())
}

/// A link stays a link, and a file keeps its permissions. A new one is private.
pub(crate) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let dir = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(dir)?;
    let mut draft = NamedTempFile::new_in(dir)?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(bytes.as_ref())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
