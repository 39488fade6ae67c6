//! The namespaces and mounts of `t2` and `t3`. Landlock applies inside them too.

use std::{
    env,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Error, Sandbox, Tier, git, helper::SHIELD, paths::homes};

/// Without dropping its capabilities, root could mount the host writable again.
const BASE: &str = "--die-with-parent --unshare-user --unshare-pid --unshare-ipc --cap-drop ALL \
    --ro-bind / / --dev /dev --proc /proc";

/// Has `bwrap`, the first helper, start bubblewrap, with all that comes before the second's arguments.
pub(crate) fn around(
    bwrap: &mut Command,
    sandbox: &Sandbox,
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
    // As a mount of its own, a git folder cannot be moved aside for another.
    mounts.extend(git::folders(sandbox).into_iter().map(|dir| (dir, Mount::Writable)));
    mounts.extend(git::settings(sandbox).into_iter().map(|path| (path, Mount::ReadOnly)));
    let mut hidden = Vec::new();
    if sandbox.tier() == Tier::T3 {
        // The sockets of the machine's daemons are in /run.
        hidden = [homes(), sandbox.unreadable.clone(), vec!["/run".into()]].concat();
        hidden.retain(|dir| dir.parent().is_some() && dir.is_dir());
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let shown = sandbox.readable.iter().filter(|path| !sandbox.may_write(path));
        mounts.extend(shown.map(|path| (path.clone(), Mount::ReadOnly)));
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
    for (copy, file) in &sandbox.overlays {
        bwrap.arg("--ro-bind").args([copy, file]);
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

/// A process that succeeds if this machine allows the namespaces. Nothing in the root has a part in it, so
/// no command can make it fail.
pub(crate) fn trial(sandbox: &Sandbox, helper: &Path) -> Result<Command, Error> {
    let mut bwrap = Command::new(find(sandbox)?);
    bwrap.args(BASE.split_whitespace()).arg("--").arg(helper).arg(SHIELD).current_dir("/");
    Ok(bwrap)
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
    let is_program = |file: &PathBuf| {
        file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let files = env::split_paths(&path).filter(|dir| dir.is_absolute()).map(|it| it.join("bwrap"));
    files.filter(|file| !sandbox.may_have_planted(file)).find(is_program).ok_or_else(|| {
        let tier = sandbox.tier();
        Error::Unenforceable(format!(
            "{tier} needs bubblewrap, and bwrap is not on the PATH; install it"
        ))
    })
}
