//! Names the project that a folder belongs to. It reads git's files, since starting git would take
//! longer than a whole write.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use loom_schemas::{Checkout, FormerName, Hash, encoding::text_of, turn::project_of_remote};

use crate::capture::Aliases;

/// How many clones of clones on one machine are followed.
const CLONE_DEPTH: usize = 8;

/// The project of the git repository around `dir`: its remote as `host/owner/name`, or else the
/// path of its main checkout. All worktrees of a repository get the same.
pub fn repository_of(dir: &Path) -> Option<String> {
    dir.ancestors().find_map(Repository::at)?.project()
}

/// The project of a folder: its repository's name, or outside any its own path.
pub fn project_of(dir: &Path) -> String {
    repository_of(dir).unwrap_or_else(|| dir.to_string_lossy().into())
}

/// The top of the worktree that a path lies in, from which `context.files` starts, or else the path itself.
pub fn top_of(path: &Path) -> PathBuf {
    Repository::around(path).next().map_or_else(|| path.to_owned(), |repository| repository.root)
}

/// A git repository, as one of its worktrees shows it.
pub struct Repository {
    /// The addresses of its remotes, `origin` first.
    pub(crate) remotes: Vec<String>,
    /// The path of its main checkout.
    pub(crate) main: Option<String>,
    pub(crate) config: String,
    pub(crate) is_submodule: bool,
    /// The top folder of the worktree.
    pub root: PathBuf,
    /// Git's folder for this worktree, and the one for them all.
    own_dir: PathBuf,
    shared_dir: PathBuf,
}

impl Repository {
    /// Those that `path` lies in, the nearest first.
    pub fn around(path: &Path) -> impl Iterator<Item = Self> {
        path.ancestors().filter(|dir| dir.is_absolute()).filter_map(Self::at)
    }

    /// Its remote as `host/owner/name`, or else the path of its main checkout.
    pub fn project(&self) -> Option<String> {
        let chain = std::iter::successors(self.cloned_from(), Self::cloned_from);
        let first = chain.take(CLONE_DEPTH).last();
        let first = first.as_ref().unwrap_or(self);
        let remote = first.remotes.first();
        remote
            .and_then(|url| Aliases::default().project_of(url, &first.config))
            .or_else(|| first.main.clone())
    }

    /// `None` if no branch is checked out.
    pub fn branch(&self) -> Option<String> {
        let head = fs::read_to_string(self.own_dir.join("HEAD")).ok()?;
        // A repository in the reftable format has this in place of the real name.
        head.trim().strip_prefix("ref: refs/heads/").filter(|it| *it != ".invalid").map(Into::into)
    }

    /// Tells this clone from every other, a copy of it and a later one at the same path too. It
    /// stays the same when the clone is moved, or gets another remote.
    pub fn id(&self) -> Option<String> {
        let inode = self.shared_dir.metadata().ok()?.ino();
        let parts =
            [&inode.to_le_bytes()[..], &born(&self.shared_dir)?.as_nanosecond().to_le_bytes()];
        Some(format!("{:.16}", Hash::of(&parts).to_string()))
    }

    /// With the names under which its work was stored if that has no id: before `git init`, or by an older Loom.
    pub(crate) fn checkout(&self) -> Option<Checkout> {
        // What was in the folder before a clone was some other work.
        let is_clone = Reflog::read(&self.shared_dir).is_of_clone();
        let paths = self.main.iter().map(PathBuf::from).chain([self.root.clone()]);
        let paths = paths.filter_map(|path| {
            let since = born(if is_clone { &self.shared_dir } else { &path })?;
            Some(FormerName { name: path.to_str()?.to_owned(), since_utc: Some(since) })
        });
        let as_written = self.remotes.first().and_then(|url| project_of_remote(url));
        let mut former_names: Vec<_> =
            paths.chain(as_written.map(|name| FormerName { name, since_utc: None })).collect();
        former_names.dedup();
        let project = self.project();
        former_names.retain(|former| Some(&former.name) != project.as_ref());
        Some(Checkout { id: self.id()?, former_names })
    }

    /// Whether it came to its folder after `time`, with a history of its own. What was done in that
    /// folder before may then have been any other project's work. A first commit alone is no such
    /// history: it only puts under git what the folder held.
    pub fn came_after(&self, time: Timestamp) -> bool {
        let is_older = |path: &Path| born(path).is_some_and(|born| born <= time);
        // A worktree within its main checkout is that project's folder in any case.
        let is_within = self.main.as_ref().is_some_and(|main| self.root.starts_with(main));
        let git_dir = if is_within { &self.shared_dir } else { &self.own_dir };
        if is_older(git_dir) {
            return false;
        }
        let reflog = Reflog::read(git_dir);
        let began_as_folder = reflog.first_commit().is_some() && is_older(&self.root);
        // A copy from another disk is new here, but its reflog is not.
        reflog.has_history() && !began_as_folder && reflog.began().is_some_and(|began| began > time)
    }

    /// The repository on this machine that is its remote.
    fn cloned_from(&self) -> Option<Self> {
        let url = self.remotes.first()?;
        let path = Path::new(url.strip_prefix("file://").unwrap_or(url));
        let path = Some(path).filter(|path| path.is_absolute())?;
        let path = if path.ends_with(".git") { path.parent()? } else { path };
        Self::at(path).or_else(|| {
            // A bare repository is where its clones meet, whatever it was itself cloned from.
            let bare = Self::with_dir(path, path.to_owned());
            path.join("objects").is_dir().then_some(Self { remotes: Vec::new(), ..bare })
        })
    }

    fn at(root: &Path) -> Option<Self> {
        Some(Self::with_dir(root, git_dir(root)?))
    }

    fn with_dir(root: &Path, own_dir: PathBuf) -> Self {
        let linked_to = pointed_to(&own_dir.join("commondir"), "");
        let shared_dir = linked_to.clone().unwrap_or_else(|| own_dir.clone());
        let config = text_of(&fs::read(shared_dir.join("config")).unwrap_or_default()).into_owned();
        let main = shared_dir.canonicalize().ok().and_then(|shared| {
            let main = match linked_to {
                _ if shared.ends_with(".git") || shared.ends_with(".bare") => shared.parent()?,
                Some(_) => &shared,
                None => root,
            };
            Some(main.to_string_lossy().into_owned())
        });
        let mut remotes: Vec<_> = git_settings(&config, "remote", "url").collect();
        remotes.sort_by_key(|(name, _)| *name != "origin");
        let remotes = remotes.into_iter().map(|(_, url)| url.to_owned()).collect();
        let is_submodule = shared_dir.to_string_lossy().contains(".git/modules/");
        Self { remotes, main, config, is_submodule, root: root.to_owned(), own_dir, shared_dir }
    }
}

/// Git's log of where `HEAD` has been. A line is `OLD NEW NAME <EMAIL> SECONDS ZONE`, a tab, and the reason.
struct Reflog(String);

impl Reflog {
    fn read(git_dir: &Path) -> Self {
        Self(text_of(&fs::read(git_dir.join("logs/HEAD")).unwrap_or_default()).into_owned())
    }

    fn lines(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once('\t'))
    }

    fn is_of_clone(&self) -> bool {
        self.lines().next().is_some_and(|(_, reason)| reason.starts_with("clone: "))
    }

    fn began(&self) -> Option<Timestamp> {
        let (facts, _) = self.lines().next()?;
        Timestamp::from_second(facts.rsplit(' ').nth(1)?.parse().ok()?).ok()
    }

    /// The commit with which the repository was begun here, if it was.
    fn first_commit(&self) -> Option<&str> {
        let (facts, reason) = self.lines().next()?;
        facts.split(' ').nth(1).filter(|_| reason.starts_with("commit (initial)"))
    }

    /// Whether it has been at any other commit.
    fn has_history(&self) -> bool {
        self.lines().any(|(facts, _)| facts.split(' ').nth(1) != self.first_commit())
    }
}

fn born(path: &Path) -> Option<Timestamp> {
    path.metadata().ok()?.created().ok()?.try_into().ok()
}

fn git_dir(checkout: &Path) -> Option<PathBuf> {
    let git = checkout.join(".git");
    if git.is_dir() { Some(git) } else { pointed_to(&git, "gitdir:") }
}

/// The path that a file holds after `prefix`, taken from the file's own folder.
fn pointed_to(file: &Path, prefix: &str) -> Option<PathBuf> {
    Some(file.parent()?.join(fs::read_to_string(file).ok()?.strip_prefix(prefix)?.trim()))
}

/// Each value of `key` in the sections of one kind, with the name of its section.
pub(crate) fn git_settings<'a>(
    config: &'a str,
    kind: &'static str,
    key: &'static str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let mut section = None;
    config.lines().map(str::trim).filter_map(move |line| {
        if let Some(header) = line.strip_prefix('[') {
            let named = header.split_once(' ').filter(|(name, _)| name.eq_ignore_ascii_case(kind));
            section = named.and_then(|(_, name)| name.split('"').nth(1));
            return None;
        }
        let (name, value) = line.split_once('=')?;
        Some((section?, value.trim().trim_matches('"')))
            .filter(|_| name.trim().eq_ignore_ascii_case(key))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worktree_shares_its_repositorys_project() {
        let root = tempfile::TempDir::new().unwrap();
        let [main, linked] =
            ["main", "linked"].map(|name| root.path().canonicalize().unwrap().join(name));
        let private = main.join(".git/worktrees/linked");
        fs::create_dir_all(&private).unwrap();
        fs::create_dir_all(linked.join("src")).unwrap();
        fs::write(private.join("commondir"), "../..\n").unwrap();
        fs::write(linked.join(".git"), format!("gitdir: {}\n", private.display())).unwrap();
        assert_eq!(repository_of(&linked.join("src")).as_deref(), main.to_str());

        let config = "[remote \"fork\"]\n\turl = git@example.com:me/edge\n[remote \"origin\"]\n\turl = git@example.com:acme/edge\n";
        fs::write(main.join(".git/config"), config).unwrap();
        assert_eq!(repository_of(&linked).unwrap(), "example.com/acme/edge");
    }
}
