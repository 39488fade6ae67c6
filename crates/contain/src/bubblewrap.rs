//! The namespaces and mounts of `t2` and `t3`. Landlock applies inside them too.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Error, Sandbox, Tier, helper::SHIELD, paths::homes};

/// Without dropping its capabilities, root could mount the host writable again.
const BASE: &str = "--die-with-parent --unshare-user --unshare-pid --unshare-ipc --cap-drop ALL \
    --ro-bind / / --dev /dev --proc /proc";
/// How deep submodules' folders are looked for in a git folder.
const MODULE_DEPTH: usize = 8;

/// Has `bwrap`, the first helper, start bubblewrap, with all that comes before the second's arguments.
pub(crate) fn around(
    bwrap: &mut Command,
    sandbox: &Sandbox,
    also_hidden: &[PathBuf],
    helper: &Path,
    dir: Option<&Path>,
) -> Result<(), Error> {
    bwrap.arg(SHIELD).arg(find(sandbox)?).args(BASE.split_whitespace());
    let root = sandbox.root().path();
    let mut mounts: Vec<_> =
        sandbox.writable().map(|path| (path.to_owned(), Mount::Writable)).collect();
    if !sandbox.may_write(root) {
        mounts.push((root.to_owned(), Mount::ReadOnly));
    }
    for place in sandbox.writable().chain([root]) {
        // A symlink there must not bring anything from elsewhere into view.
        mounts
            .extend(git_mounts(sandbox, place).into_iter().filter(|(it, _)| sandbox.may_write(it)));
    }
    let mut hidden = Vec::new();
    if sandbox.tier() == Tier::T3 {
        // The sockets of the machine's daemons are in /run.
        hidden = [homes(), also_hidden.to_vec(), vec!["/run".into()]].concat();
        hidden.retain(|dir| dir.parent().is_some() && dir.is_dir());
    }
    mounts.extend(hidden.into_iter().map(|dir| (dir, Mount::Empty)));
    mounts.push((helper.to_owned(), Mount::ReadOnly));

    // A mount covers those made before it further down, so parents go first.
    mounts.sort();
    mounts.dedup();
    for (path, mount) in &mounts {
        match mount {
            Mount::Writable => bwrap.arg("--bind").args([path, path]),
            Mount::ReadOnly => bwrap.arg("--ro-bind").args([path, path]),
            Mount::Empty => bwrap.arg("--tmpfs").arg(path),
        };
    }
    if sandbox.tier() == Tier::T3 {
        bwrap.arg("--unshare-net");
    }
    if let Some(dir) = dir {
        bwrap.arg("--chdir").arg(dir);
    }
    bwrap.arg("--").arg(helper);
    Ok(())
}

/// Of two at one path, the later wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mount {
    Writable,
    ReadOnly,
    Empty,
}

/// A `bwrap` that a command could have put on the `PATH` is passed over.
fn find(sandbox: &Sandbox) -> Result<PathBuf, Error> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let is_planted = |dir: &Path| {
        let mut steps = dir.ancestors().filter_map(|step| step.canonicalize().ok());
        steps.any(|step| sandbox.may_write(&step) || step == sandbox.root().path())
    };
    let is_program = |file: &PathBuf| {
        file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let files = env::split_paths(&path).filter(|dir| dir.is_absolute()).map(|it| it.join("bwrap"));
    files.filter(|file| !is_planted(file)).find(is_program).ok_or_else(|| {
        let tier = sandbox.tier();
        Error::Unenforceable(format!(
            "{tier} needs bubblewrap, and bwrap is not on the PATH; install it"
        ))
    })
}

/// Git runs what its hooks and settings name, and the next git to run here may not be contained.
fn git_mounts(sandbox: &Sandbox, place: &Path) -> Vec<(PathBuf, Mount)> {
    let git = if is_git_dir(place) { place.to_owned() } else { place.join(".git") };
    let Ok(git) = git.canonicalize() else { return Vec::new() };
    if !git.is_dir() {
        // A worktree's, which says where its settings are.
        return vec![(git, Mount::ReadOnly)];
    }
    let mut dirs = vec![git.clone()];
    let mut modules =
        walkdir::WalkDir::new(git.join("modules")).max_depth(MODULE_DEPTH).into_iter();
    while let Some(found) = modules.next() {
        match found {
            Ok(dir) if dir.file_name() == "objects" && dir.file_type().is_dir() => {
                modules.skip_current_dir();
            }
            Ok(dir) if dir.file_type().is_dir() && is_git_dir(dir.path()) => {
                dirs.push(dir.into_path());
            }
            _ => {}
        }
    }
    let mut mounts = Vec::new();
    for dir in dirs.into_iter().filter(|dir| sandbox.may_write(dir)) {
        // What is missing cannot be made read-only. If this fails, so would the command's attempt.
        let _ = fs::create_dir(dir.join("hooks"));
        let kept = ["hooks", "config", "config.worktree"].map(|name| dir.join(name).canonicalize());
        mounts.extend(kept.into_iter().flatten().map(|path| (path, Mount::ReadOnly)));
        // As a mount of its own, it cannot be moved aside for another.
        mounts.push((dir, Mount::Writable));
    }
    mounts
}

fn is_git_dir(dir: &Path) -> bool {
    dir.join("HEAD").is_file() && dir.join("objects").is_dir()
}
