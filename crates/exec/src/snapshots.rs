//! Where snapshots are kept, for how long, and how they are restored.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use loom_client::{SnapshotConfig, TurnId};
use loom_contain::{
    Root, Sandbox, Script, job,
    snapshot::{self, Extent, Snapshot},
};
use loom_disk::{Disk, RealDisk, blocking};
use loom_schemas::text::{count, one_line, shell_word};

use crate::{Executor, Request, command_env::CommandEnv};

const KEPT_FOR: Duration = Duration::from_hours(14 * 24);
/// How long an operator's snapshot command may take.
const COMMAND_LIMIT: Duration = Duration::from_mins(10);
const ERROR_BYTES: usize = 400;

impl Executor {
    /// Returns what to say of it.
    pub(crate) async fn snapshot(
        &self,
        request: &Request,
        root: &Root,
        extent: Extent,
        command_env: &CommandEnv,
    ) -> Result<String, String> {
        let (own_root, archive) = (root.clone(), self.new_snapshot("tar").await?);
        let reader = command_env.read_only();
        let take = move || {
            let git = |words: &[&str]| {
                reader
                    .command(&words.iter().map(OsString::from).collect::<Vec<_>>(), own_root.path())
            };
            snapshot::take(&own_root, &extent, &archive, git).map_err(|error| error.to_string())
        };
        let Some(snapshot) = blocking(take).await? else {
            return Ok("there is no uncommitted work to save".into());
        };
        let restore = restoring(&snapshot, root);
        let mut saved = count(snapshot.files, "file");
        if let [first, rest @ ..] = snapshot.left_out.as_slice() {
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            saved = format!("{saved}, but NOT {}{more} (too large)", first.display());
        }
        self.announce(request, &saved, &restore).await
    }

    /// Saves one file's contents.
    pub(crate) async fn snapshot_file(
        &self,
        request: &Request,
        path: &Path,
        contents: &[u8],
    ) -> Result<String, String> {
        let (copy, contents) = (self.new_snapshot("file").await?, contents.to_vec());
        let restore = format!("cp {} {}", word(&copy), word(path));
        blocking(move || RealDisk.replace(&copy, &contents)).await.map_err(|it| it.to_string())?;
        let request = Request { command: vec!["write".into(), path.into()], ..request.clone() };
        self.announce(&request, "what was there", &restore).await
    }

    /// Runs each of the operator's snapshot commands that is due before this one.
    pub(crate) async fn snapshot_targets(
        &self,
        request: &Request,
        script: &Script,
        sandbox: Option<&Sandbox>,
    ) -> Result<Vec<String>, String> {
        let mut notes = Vec::new();
        for (name, target) in &self.operator.file.snapshots {
            if target.before.iter().any(|command| script.runs(command)) {
                let file = self.new_snapshot("dump").await?;
                let dumped = self.dump(target, &file, sandbox).await;
                dumped.inspect_err(|_| drop(fs::remove_file(&file))).map_err(|why| {
                    format!("no snapshot of {name} could be taken: {}", one_line(&why, ERROR_BYTES))
                })?;
                let (root, command) = (word(self.root.path()), shell_word(&target.restore));
                let restore = format!("LOOM_ROOT={root} sh -c {command} < {}", word(&file));
                notes.push(self.announce(request, name, &restore).await?);
            }
        }
        Ok(notes)
    }

    /// It needs the operator's keys, and so runs outside the sandbox, away from all that commands can change.
    async fn dump(
        &self,
        target: &SnapshotConfig,
        file: &Path,
        sandbox: Option<&Sandbox>,
    ) -> Result<(), String> {
        let is_safe = |dir: &PathBuf| {
            dir.is_absolute() && !sandbox.is_some_and(|it| it.may_have_planted(dir))
        };
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(env::split_paths(&path).filter(is_safe)).unwrap_or_default();
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", r#"umask 077; exec /bin/sh -ec "$1" > "$2""#, "sh", &target.command])
            .arg(file);
        shell.current_dir(&self.operator.home).env("PATH", path).env("LOOM_ROOT", self.root.path());
        let ran = job::fed(shell, &[], COMMAND_LIMIT).await.map_err(|error| error.to_string())?;
        if !ran.status.success() {
            return Err(format!("{}: {}", ran.status, String::from_utf8_lossy(&ran.stderr)));
        }
        let file = file.to_owned();
        blocking(move || fs::File::open(file)?.sync_all()).await.map_err(|error| error.to_string())
    }

    /// The path for another, among those that are not too old.
    async fn new_snapshot(&self, extension: &'static str) -> Result<PathBuf, String> {
        let dir = self.operator.home.join("snapshots");
        blocking(move || {
            let failed = |error| format!("no snapshot could be taken: {}: {error}", dir.display());
            RealDisk.create_dir(&dir).map_err(failed)?;
            remove_older_than(KEPT_FOR, &dir);
            Ok(dir.join(format!("{}.{extension}", TurnId::generate())))
        })
        .await
    }

    /// Records a snapshot, and returns what to say of it.
    async fn announce(
        &self,
        request: &Request,
        saved: &str,
        restore: &str,
    ) -> Result<String, String> {
        let text = format!("saved {saved}; to restore: {restore}");
        match self.record_snapshot(request, &text, restore).await {
            Ok(()) | Err(loom_client::Error::Withheld(_)) => Ok(text),
            Err(error) => Err(format!("the snapshot could not be recorded: {error}")),
        }
    }
}

fn word(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into_owned()
}

fn restoring(snapshot: &Snapshot, root: &Root) -> String {
    let root = word(root.path());
    // The patch does not apply to an index that has survived.
    let staged = snapshot.staged.as_deref().map(|patch| {
        let apply = format!("git -C {root} apply --cached {}", word(patch));
        format!(" && {{ {apply} -R --check 2>/dev/null || {apply}; }}")
    });
    format!("tar -xf {} -C {root}{}", word(&snapshot.archive), staged.unwrap_or_default())
}

pub(crate) fn remove_older_than(limit: Duration, dir: &Path) {
    for file in fs::read_dir(dir).into_iter().flatten().flatten() {
        let age = file.metadata().and_then(|file| file.modified()).map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > limit) {
            let _ = fs::remove_file(file.path()).or_else(|_| fs::remove_dir_all(file.path()));
        }
    }
}
