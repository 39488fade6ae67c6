//! Makes a git tree of a worktree's files. What is among those may make git run programs.

use std::{
    fs,
    process::{Command, Output},
};

use serde::{Deserialize, Serialize};

use super::Outcome;

/// The mode of an entry that only names a commit of another repository.
const GITLINK: &str = "160000 ";
/// How a conflict begins in a merge of two commits that were given by their ids.
const MARKER: &str = "-G^<{7} [0-9a-f]{40}";

#[derive(Serialize, Deserialize)]
pub(crate) struct Staged {
    /// All that git does not ignore, and can hold.
    pub(crate) tree: String,
    /// Why that is not fit to be handed in.
    pub(crate) problems: Vec<String>,
}

pub(super) fn stage(base: &str) -> Outcome<Staged> {
    // A command that was killed may have left it, and none runs now.
    let _ =
        fs::remove_file(git(&["rev-parse", "--git-path", "index.lock"])?.trim_end_matches('\n'));
    let added = run(&["add", "--all", "--sparse", "--ignore-errors"])?;
    let mut problems = Vec::from_iter((!added.status.success()).then(|| complaint(&added)));
    let entries = git(&["ls-files", "--stage", "-z"])?;
    let links =
        entries.split('\0').filter_map(|it| Some(it.strip_prefix(GITLINK)?.split_once('\t')?.1));
    for path in links.filter(|path| fs::read_dir(path).is_ok_and(|mut it| it.next().is_some())) {
        git(&["reset", "--quiet", base, "--", path])?;
        problems.push(format!(
            "{path} is a submodule or a repository of its own, so its files would be lost. Move them, or remove a .git that you made"
        ));
    }
    let marked = git(&["diff-index", "--cached", "--name-only", "-z", MARKER, base])?;
    problems.extend(
        marked.split_terminator('\0').map(|path| format!("{path} still has conflict markers")),
    );
    Ok(Staged { tree: git(&["write-tree"])?.trim().into(), problems })
}

fn git(arguments: &[&str]) -> Outcome<String> {
    let output = run(arguments)?;
    if !output.status.success() {
        return Err(complaint(&output).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

fn run(arguments: &[&str]) -> Outcome<Output> {
    Ok(Command::new("git")
        .args(["--literal-pathspecs", "-c", "core.fsync=all"])
        .args(arguments)
        .output()?)
}

fn complaint(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).trim().into()
}
