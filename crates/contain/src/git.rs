//! What of a git repository a command may change.
//!
//! Git runs what its hooks and settings name, and the next git to run here may not be contained.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use crate::{Root, Sandbox, Tier};

/// How deep submodules' folders are looked for in a git folder.
const MODULE_DEPTH: usize = 8;
/// What a worktree's commits and branches are written to, in the main checkout's git folder.
const SHARED: [&str; 6] = ["objects", "refs", "reftable", "logs", "rr-cache", "lfs"];
/// Where that folder keeps branches, tags and the stash.
const REFS: [&str; 4] = ["refs", "packed-refs", "reftable", "logs"];
/// What, in that folder, belongs to the other checkouts.
const OTHERS: [&str; 5] = ["HEAD", "index", "info", "modules", "worktrees"];
/// What names programs, or says where such settings are.
const SETTINGS: [&str; 5] = ["hooks", "config", "config.worktree", "commondir", "gitdir"];

/// A linked worktree's two git folders.
pub(crate) struct Worktree {
    own: PathBuf,
    pub(crate) common: PathBuf,
}

impl Worktree {
    /// A command could make `.git` point anywhere, so the folder that it names must point back.
    pub(crate) fn of(root: &Root) -> Option<Self> {
        let link = read(&root.path().join(".git"))?;
        let own = root.path().join(link.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
        let back = own.join(read(&own.join("gitdir"))?.trim()).canonicalize().ok()?;
        let common = own.parent()?.parent()?.to_owned();
        let is_sound = is_worktrees(&own) && is_git_dir(&common) && !own.starts_with(root.path());
        (is_sound && back == root.path().join(".git")).then_some(Self { own, common })
    }

    /// What git must write to, for work in it. To delete a ref, it makes a lock beside the hooks and the
    /// settings. Only a tier with mounts can allow that and still keep those read-only.
    pub(crate) fn writable(&self, tier: Tier, keeps_refs: bool) -> Vec<PathBuf> {
        let shared = SHARED.iter().filter(|name| !(keeps_refs && REFS.contains(name)));
        let shared = shared.map(|name| self.common.join(name));
        let shared = shared.filter(|dir| dir.is_dir() && !dir.is_symlink()).collect();
        [if tier > Tier::T1 { vec![self.common.clone()] } else { shared }, vec![self.own.clone()]]
            .concat()
    }

    /// The files by which git deletes a ref, for a sandbox that can grant a file which is not there.
    pub(crate) fn packed_refs(&self) -> [PathBuf; 3] {
        ["packed-refs", "packed-refs.lock", "packed-refs.new"].map(|name| self.common.join(name))
    }
}

/// The git folders that a sandbox may write.
pub(crate) fn folders(sandbox: &Sandbox) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for git in entrances(sandbox).filter(|git| git.is_dir()) {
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
        dirs.push(git);
    }
    let others = main_of(sandbox).map(|main| main.join("modules"));
    dirs.retain(|dir| {
        sandbox.may_write(dir) && !others.as_ref().is_some_and(|it| dir.starts_with(it))
    });
    dirs
}

/// What must stay read-only among all that a sandbox may write.
pub(crate) fn settings(sandbox: &Sandbox) -> Vec<PathBuf> {
    // A worktree's `.git` is a file, which says where its settings are.
    let mut kept: Vec<_> = entrances(sandbox).filter(|git| !git.is_dir()).collect();
    for dir in folders(sandbox) {
        let common = if is_worktrees(&dir) { dir.join("../..") } else { dir.clone() };
        let config = read(&common.join("config")).unwrap_or_default();
        // What is missing cannot be made read-only. If this fails, so would the command's attempt.
        if !is_worktrees(&dir) {
            let _ = fs::create_dir(dir.join("hooks"));
        }
        if config.to_lowercase().contains("worktreeconfig") {
            let _ = File::create_new(dir.join("config.worktree"));
        }
        // Whoever works in a worktree outside is not contained.
        let is_outside = |own: &PathBuf| {
            let link = read(&own.join("gitdir")).map(|link| own.join(link.trim()));
            link.is_some_and(|link| {
                !link.starts_with(sandbox.root().path()) && !sandbox.may_write(&link)
            })
        };
        let worktrees = fs::read_dir(dir.join("worktrees")).into_iter().flatten().flatten();
        // A worktree has all the others read-only at once, and one of those may be gone before it is mounted.
        let is_covered = main_of(sandbox).is_some_and(|main| main == dir);
        let worktrees = worktrees.map(|it| it.path()).filter(|it| !is_covered && is_outside(it));
        let paths = SETTINGS.map(|name| dir.join(name)).into_iter().chain(worktrees);
        kept.extend(paths.filter_map(|path| path.canonicalize().ok()));
    }
    if let Some(main) = main_of(sandbox) {
        let names = OTHERS.iter().chain(REFS.iter().filter(|_| sandbox.keeps_refs));
        kept.extend(names.filter_map(|name| main.join(name).canonicalize().ok()));
    }
    // A symlink there must not bring anything from elsewhere into view.
    kept.retain(|path| sandbox.may_write(path) && path != sandbox.root().path());
    kept
}

/// Removes each `commondir` from a folder that is no worktree's, and returns them. It would have git
/// take its settings from elsewhere, and no mount can keep a file from being made.
pub(crate) fn remove_redirections(sandbox: &Sandbox) -> Vec<PathBuf> {
    let own = folders(sandbox).into_iter().filter(|dir| !is_worktrees(dir));
    own.map(|dir| dir.join("commondir")).filter(|file| fs::remove_file(file).is_ok()).collect()
}

/// The `.git` of each place that is writable, or the place itself if it is a git folder.
fn entrances(sandbox: &Sandbox) -> impl Iterator<Item = PathBuf> {
    sandbox.writable().chain([sandbox.root().path()]).filter_map(|place| {
        let is_one =
            is_git_dir(place) || (is_worktrees(place) && place.join("commondir").is_file());
        if is_one { Some(place.to_owned()) } else { place.join(".git").canonicalize().ok() }
    })
}

/// A pipe in its place would hold the reader for ever.
fn read(file: &Path) -> Option<String> {
    file.is_file().then(|| fs::read_to_string(file).ok())?
}

/// The main checkout's git folder, if the root is a worktree and nobody has granted all of that.
fn main_of(sandbox: &Sandbox) -> Option<PathBuf> {
    let main = sandbox.root().main_repository()?;
    let is_granted = sandbox.named().any(|named| main.starts_with(named));
    (!is_granted).then_some(main)
}

fn is_git_dir(dir: &Path) -> bool {
    dir.join("HEAD").is_file() && dir.join("objects").is_dir()
}

/// Whether it is where a repository keeps the git folder of one of its worktrees.
fn is_worktrees(dir: &Path) -> bool {
    dir.parent().is_some_and(|it| it.ends_with("worktrees") && it.parent().is_some_and(is_git_dir))
}
