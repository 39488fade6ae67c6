//! The swarm's branch, and the commits of its attempts.
//!
//! Merges are made without a checkout, so nothing here touches the user's files or index, and no hook runs.

use std::{
    fs::File,
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Output, Stdio},
};

use loom_client::{Name, TurnId, board::Task};
use loom_schemas::board::TaskRecord;
use rustix::process::Signal;
use tokio::{process::Command, task::spawn_blocking};

use crate::{Agent, Error, Result};

/// Git syncs neither new objects nor refs by default, and the board must not name a commit that a power cut loses.
const SETTINGS: [&str; 4] = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsync=all"];

pub(super) struct Repository {
    checkout: PathBuf,
    /// The git folder that all its worktrees share.
    pub(super) common: PathBuf,
    /// Where this home keeps the swarm's worktrees of it.
    pub(super) worktrees: PathBuf,
    branch: String,
    author: Name,
}

/// Two commits, merged.
pub(super) struct Merge {
    /// Files that conflict have markers in it.
    pub(super) tree: String,
    pub(super) conflicts: Vec<String>,
}

impl Repository {
    /// Starts the branch at the checkout's commit, or merges that into it.
    pub(super) async fn open(agent: &Agent, branch: &str) -> Result<Self> {
        let mut repository = Self {
            checkout: agent.executor().root().path().to_owned(),
            common: PathBuf::new(),
            worktrees: PathBuf::new(),
            branch: format!("refs/heads/{branch}"),
            author: agent.entity().clone(),
        };
        let needs = |what: &'static str| {
            move |error| Error::setting(format!("a swarm needs {what} ({error})"))
        };
        let common =
            repository.git(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await;
        let common = common.map_err(needs("a git repository"))?;
        let head = repository
            .git(&["rev-parse", "--verify", "HEAD"])
            .await
            .map_err(needs("a first commit"))?;
        repository.merge(&head, &head).await.map_err(needs("git 2.38 or later"))?;
        if !repository.holds(&["check-ref-format", &repository.branch]).await? {
            return Err(Error::setting(format!("{branch:?} is no name for a branch")));
        }
        repository.worktrees =
            agent.client().home().join("worktrees").join(TurnId::derive(&[&common]).as_str());
        repository.common = common.into();

        let lock = repository.lock().await?;
        repository.check_branch_is_free().await?;
        let exists =
            repository.holds(&["show-ref", "--verify", "--quiet", &repository.branch]).await?;
        if !exists {
            let made = repository.git(&["update-ref", &repository.branch, &head]).await;
            made.map_err(|error| {
                Error::setting(format!(
                    "{branch} cannot be made; name another with --branch ({error})"
                ))
            })?;
        }
        drop(lock);
        let conflicts = repository.land(&head, "Merge the checkout's new commits").await?;
        if !conflicts.is_empty() {
            return Err(Error::setting(format!(
                "{branch} conflicts with your HEAD, in {}. Merge it, delete it, or name another with --branch",
                conflicts.join(", ")
            )));
        }
        Ok(repository)
    }

    pub(super) async fn tip(&self) -> Result<String> {
        self.git(&["rev-parse", "--verify", &self.branch]).await
    }

    pub(super) async fn has_merged(&self, commit: &str) -> Result<bool> {
        self.is_ancestor(commit, &self.branch).await
    }

    /// Whether the branch is without a commit's work, which it may also have got by a squash or a rebase.
    /// `commit` may be any writer's text.
    pub(super) async fn lacks(&self, commit: &str) -> Result<bool> {
        let is_id = commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !(is_id
            && self
                .run(&self.checkout, &["merge-base", commit, &self.branch])
                .await?
                .status
                .success())
        {
            return Ok(true);
        }
        let tip = self.tip().await?;
        let Merge { tree, conflicts } = self.merge(&tip, commit).await?;
        if conflicts.is_empty() {
            return Ok(!self.holds(&["diff-tree", "--quiet", &tip, &tree]).await?);
        }
        // Squashed work that has been changed since conflicts with itself. So may work that is still on another branch.
        Ok(!self.git(&["for-each-ref", "--contains", commit, "refs/heads"]).await?.is_empty())
    }

    /// The commits of the attempts at a task that were made in this clone, the oldest first.
    pub(super) async fn attempts(&self, task: &Task) -> Result<Vec<String>> {
        let listed = self
            .git(&[
                "for-each-ref",
                "--sort=version:refname",
                "--format=%(objectname)",
                &refs_of(task),
            ])
            .await?;
        Ok(listed.lines().map(Into::into).collect())
    }

    /// Commits a tree, under a ref that keeps git from removing it.
    pub(super) async fn save_attempt(
        &self,
        task: &Task,
        tree: &str,
        parent: &str,
        message: &str,
    ) -> Result<String> {
        let commit = self.commit(tree, &[parent], message).await?;
        self.git(&["update-ref", &format!("{}/{}", refs_of(task), task.step), &commit]).await?;
        Ok(commit)
    }

    pub(super) async fn merge(&self, ours: &str, theirs: &str) -> Result<Merge> {
        let arguments =
            ["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs];
        let output = self.run(&self.checkout, &arguments).await?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let mut fields = printed.split_terminator('\0').map(String::from);
        let tree = fields.next().ok_or_else(|| failure(&output))?;
        let mut conflicts: Vec<_> = fields.collect();
        // Some conflicts, as of a folder that was split, are in no one file.
        if conflicts.is_empty() && !output.status.success() {
            conflicts.push("the layout of its folders".into());
        }
        Ok(Merge { tree, conflicts })
    }

    pub(super) async fn diff(&self, from: &str, to: &str) -> Result<String> {
        self.git(&["diff-tree", "--find-renames", "--stat", "--patch", from, to]).await
    }

    /// Merges a commit onto the branch, unless it is there. Otherwise returns the files that conflict.
    pub(super) async fn land(&self, commit: &str, message: &str) -> Result<Vec<String>> {
        let _lock = self.lock().await?;
        if self.has_merged(commit).await? {
            return Ok(Vec::new());
        }
        self.check_branch_is_free().await?;
        let tip = self.tip().await?;
        let new_tip = if self.is_ancestor(&tip, commit).await? {
            commit.to_owned()
        } else {
            let Merge { tree, conflicts } = self.merge(&tip, commit).await?;
            if !conflicts.is_empty() {
                return Ok(conflicts);
            }
            self.commit(&tree, &[&tip, commit], message).await?
        };
        self.git(&["update-ref", &self.branch, &new_tip, &tip]).await.map(|_| Vec::new())
    }

    /// Held, by any process, to move the branch or to add or remove a worktree. Git does not expect several at once.
    pub(super) async fn lock(&self) -> Result<File> {
        let path = self.common.join("loom-swarm.lock");
        blocking(path, |path| File::create(path).and_then(|file| file.lock().map(|()| file))).await
    }

    /// A checkout whose branch moved under it would seem to undo the work.
    async fn check_branch_is_free(&self) -> Result<()> {
        let place = self.git(&["for-each-ref", "--format=%(worktreepath)", &self.branch]).await?;
        if place.is_empty() {
            return Ok(());
        }
        let name = self.branch.trim_start_matches("refs/heads/");
        Err(Error::setting(format!(
            "the swarm's branch, {name}, is checked out in {place}. Switch to another there"
        )))
    }

    async fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let parents: Vec<_> = parents.iter().flat_map(|parent| ["-p", parent]).collect();
        self.git(
            &[&["commit-tree", "--no-gpg-sign", "-m", message], &*parents, &["--", tree]].concat(),
        )
        .await
    }

    async fn is_ancestor(&self, earlier: &str, later: &str) -> Result<bool> {
        self.holds(&["merge-base", "--is-ancestor", earlier, later]).await
    }

    /// Asks what git answers with its exit status.
    async fn holds(&self, arguments: &[&str]) -> Result<bool> {
        let output = self.run(&self.checkout, arguments).await?;
        match output.status.code() {
            Some(code @ (0 | 1)) => Ok(code == 0),
            _ => Err(failure(&output)),
        }
    }

    pub(super) async fn git(&self, arguments: &[&str]) -> Result<String> {
        self.git_in(&self.checkout, arguments).await
    }

    pub(super) async fn git_in(&self, dir: &Path, arguments: &[&str]) -> Result<String> {
        let output = self.run(dir, arguments).await?;
        if !output.status.success() {
            return Err(failure(&output));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
    }

    async fn run(&self, dir: &Path, arguments: &[&str]) -> Result<Output> {
        let mut git = Command::new("git");
        // In a group of its own, Ctrl-C does not end it halfway.
        git.current_dir(dir).args(SETTINGS).args(arguments).stdin(Stdio::null()).process_group(0);
        for variable in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            git.env_remove(variable);
        }
        for part in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{part}_NAME"), self.author.as_str());
            git.env(format!("GIT_{part}_EMAIL"), format!("{}@loom.invalid", self.author));
        }
        loop {
            let output = git.output().await;
            let output =
                output.map_err(|error| Error::Git(format!("git cannot be run: {error}")))?;
            // Ctrl-C can still reach it on its way to that group, before it has done anything.
            if output.status.signal() != Some(Signal::INT.as_raw()) {
                return Ok(output);
            }
        }
    }
}

/// Works on a path without holding up the other workers.
pub(super) async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: fn(&Path) -> io::Result<T>,
) -> Result<T> {
    let name = path.display().to_string();
    let done = spawn_blocking(move || work(&path)).await.unwrap_or_else(|error| Err(error.into()));
    done.map_err(|error| Error::Git(format!("{name}: {error}")))
}

fn refs_of(Task { key: (number, board), .. }: &Task) -> String {
    format!("refs/loom/{number}-{}", TaskRecord::id(board, *number, 0))
}

fn failure(output: &Output) -> Error {
    let said = String::from_utf8_lossy(&output.stderr);
    Error::Git(format!("git: {}", said.trim().trim_start_matches("fatal: ")))
}
