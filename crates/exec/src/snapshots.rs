//! Where snapshots are kept, for how long, and how they are restored.

use std::{ffi::OsString, fs, path::Path, time::Duration};

use loom_client::TurnId;
use loom_contain::{
    Root,
    snapshot::{self, Extent, Snapshot},
};
use loom_disk::{Disk, RealDisk, blocking};
use loom_schemas::text::{count, shell_word};

use crate::{Executor, Request, command_env::CommandEnv};

const KEPT_FOR: Duration = Duration::from_hours(14 * 24);

impl Executor {
    /// Returns what to say of it.
    pub(crate) async fn snapshot(
        &self,
        request: &Request,
        extent: Extent,
        command_env: &CommandEnv,
    ) -> Result<String, String> {
        let (root, dir) = (self.root.clone(), self.operator.home.join("snapshots"));
        let reader = command_env.read_only();
        let take = move || {
            let failed = |error| format!("no snapshot could be taken: {}: {error}", dir.display());
            RealDisk.create_dir(&dir).map_err(failed)?;
            remove_old(&dir);
            let git = |words: &[&str]| {
                reader.command(&words.iter().map(OsString::from).collect::<Vec<_>>(), root.path())
            };
            let archive = dir.join(format!("{}.tar", TurnId::generate()));
            snapshot::take(&root, &extent, &archive, git).map_err(|error| error.to_string())
        };
        let Some(snapshot) = blocking(take).await? else {
            return Ok("there is no uncommitted work to save".into());
        };
        let restore = restoring(&snapshot, &self.root);
        let mut saved = count(snapshot.files, "file");
        if let [first, rest @ ..] = snapshot.left_out.as_slice() {
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            saved = format!("{saved}, but NOT {}{more} (too large)", first.display());
        }
        let text = format!("saved {saved}; to restore: {restore}");
        match self.record_snapshot(request, &text, &restore).await {
            Ok(()) | Err(loom_client::Error::Withheld(_)) => Ok(text),
            Err(error) => Err(format!("the snapshot could not be recorded: {error}")),
        }
    }
}

fn restoring(snapshot: &Snapshot, root: &Root) -> String {
    let word = |path: &Path| shell_word(&path.to_string_lossy()).into_owned();
    let root = word(root.path());
    // The patch does not apply to an index that has survived.
    let staged = snapshot.staged.as_deref().map(|patch| {
        let apply = format!("git -C {root} apply --cached {}", word(patch));
        format!(" && {{ {apply} -R --check 2>/dev/null || {apply}; }}")
    });
    format!("tar -xf {} -C {root}{}", word(&snapshot.archive), staged.unwrap_or_default())
}

fn remove_old(dir: &Path) {
    for file in fs::read_dir(dir).into_iter().flatten().flatten() {
        let age = file.metadata().and_then(|file| file.modified()).map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > KEPT_FOR) {
            let _ = fs::remove_file(file.path());
        }
    }
}
