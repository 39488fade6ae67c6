//! Tells whether the server's program has been replaced since it started, as an upgrade does.

use std::{
    env,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// The program's file, as it was at the start.
pub(crate) struct Program(Option<(PathBuf, FileId)>);

/// The inode, and the time of the last change.
type FileId = (u64, i64, i64);

impl Program {
    pub(crate) fn running() -> Self {
        Self(env::current_exe().ok().and_then(|path| Some((path.clone(), id_of(&path)?))))
    }

    pub(crate) fn is_replaced(&self) -> bool {
        self.0.as_ref().is_some_and(|(path, id)| id_of(path) != Some(*id))
    }
}

fn id_of(path: &Path) -> Option<FileId> {
    path.metadata().ok().map(|file| (file.ino(), file.mtime(), file.mtime_nsec()))
}
