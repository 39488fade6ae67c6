//! A worktree for one session. A lock beside it tells whether its swarm still lives.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use loom_contain::Root;
use loom_disk::{Disk, RealDisk};

use super::repository::{Repository, blocking};
use crate::{Error, Result};

pub(super) struct Worktree {
    path: PathBuf,
    _lock: File,
}

impl Worktree {
    pub(super) fn root(&self) -> Result<Root> {
        Root::new(&self.path).map_err(|error| Error::Git(error.to_string()))
    }

    /// Leaves it for a person. Without a lock beside it, no swarm takes it for abandoned.
    pub(super) fn keep(self) -> PathBuf {
        let _ = fs::remove_file(self.path.with_extension("lock"));
        self.path
    }

    /// Fails if another has it.
    fn hold(path: &Path) -> std::io::Result<Self> {
        path.parent().map_or(Ok(()), |dir| RealDisk.create_dir(dir))?;
        let lock = File::create(path.with_extension("lock"))?;
        lock.try_lock()?;
        Ok(Self { path: path.to_owned(), _lock: lock })
    }
}

impl Repository {
    /// One that is on no branch, at `commit`, with the files of `tree`.
    pub(super) async fn add_worktree(
        &self,
        name: &str,
        commit: &str,
        tree: &str,
    ) -> Result<Worktree> {
        let lock = self.lock().await?;
        let worktree = blocking(self.worktrees.join(name), Worktree::hold).await?;
        let path = worktree.path.to_string_lossy();
        self.git(&["worktree", "add", "--quiet", "--detach", "--no-checkout", &path, commit])
            .await?;
        drop(lock);
        self.git_in(&worktree.path, &["read-tree", "--reset", "-u", tree]).await?;
        Ok(worktree)
    }

    /// What cannot be removed now is tried again when a swarm next starts.
    pub(super) async fn remove_worktree(&self, worktree: Worktree) -> Result<()> {
        // Git would first read what the session has left there.
        let record =
            self.common.join("worktrees").join(worktree.path.file_name().unwrap_or_default());
        let lock = self.lock().await?;
        let _ = fs::remove_dir_all(record);
        drop(lock);
        let _ = blocking(worktree.path.clone(), |path| {
            if path.exists() {
                fs::remove_dir_all(path)?;
            }
            fs::remove_file(path.with_extension("lock"))
        })
        .await;
        Ok(())
    }

    pub(super) async fn remove_abandoned_worktrees(&self) -> Result<()> {
        let lock = self.lock().await?;
        let paths =
            fs::read_dir(&self.worktrees).into_iter().flatten().flatten().map(|it| it.path());
        let locks = paths.filter(|path| path.extension().is_some_and(|it| it == "lock"));
        let abandoned: Vec<_> =
            locks.filter_map(|it| Worktree::hold(&it.with_extension("")).ok()).collect();
        drop(lock);
        for worktree in abandoned {
            self.remove_worktree(worktree).await?;
        }
        Ok(())
    }
}
