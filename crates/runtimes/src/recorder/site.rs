//! The project that a session's work belongs to.
//!
//! A session that starts in a repository stays that repository's, wherever it goes. One that starts in
//! a plain folder, such as `~/src`, belongs turn by turn to the repository that it works in. A repository
//! that came to a folder after the session is not taken for the one that it worked in.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use loom_client::{
    capture::{Aliases, owner_of, reached_by},
    project::Repository,
};
use loom_schemas::turn::Call;
use serde::{Deserialize, Serialize};

/// The folders in which tools put a repository's worktrees, and whether each worktree is a single name.
const WORKTREES: [(&str, bool); 2] = [("/.claude/worktrees/", true), ("/.worktrees/", false)];

/// Where some work is done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Site {
    pub(crate) project: String,
    /// The folder that the paths of its files start from.
    pub(crate) root: PathBuf,
    /// The id of its clone, if that is there to ask.
    pub(crate) checkout: Option<String>,
    /// Whether it is a folder that may hold projects, and not one itself.
    pub(crate) is_loose: bool,
}

impl Site {
    /// That of a session's first folder. `remote` is the one that it had at the time, and `time` is
    /// `None` for the present.
    pub(crate) fn of(folder: &str, remote: Option<&str>, time: Option<Timestamp>) -> Self {
        let path = Path::new(folder);
        let is_there = |path: &Path| path.is_absolute() && path.is_dir();
        let worktree = WORKTREES.iter().find_map(|(mark, is_one_name)| {
            let (main, rest) = folder.split_once(mark).filter(|_| !is_there(path))?;
            let name = if *is_one_name { rest.split('/').next()? } else { rest };
            Some((main, PathBuf::from(format!("{main}{mark}{name}"))))
        });
        let (main, root) = worktree.clone().unwrap_or((folder, path.to_owned()));
        let time = time.filter(|_| remote.is_none());
        let repository = is_there(Path::new(main)).then(|| repository_at(Path::new(main), time));
        let mut site = match repository.flatten().as_ref().and_then(Self::of_repository) {
            Some(site) if worktree.is_some() => Self { root, ..site },
            Some(site) => Self { is_loose: owner_of(path).is_none(), ..site },
            None => {
                Self { project: main.to_owned(), root, checkout: None, is_loose: is_there(path) }
            }
        };
        // The folder may hold another repository by now.
        let then = remote.and_then(|url| Aliases::default().project_of(url, ""));
        if let Some(project) = then.filter(|then| *then != site.project) {
            site = Self { project, checkout: None, is_loose: false, ..site };
        }
        site
    }

    /// Its folder, if its repository came there after `time`.
    pub(crate) fn before(&self, time: Timestamp, folder: &str) -> Option<Self> {
        let is_later = self.checkout.is_some() && repository_at(&self.root, Some(time)).is_none();
        is_later.then(|| Self::of(folder, None, Some(time)))
    }

    fn of_repository(repository: &Repository) -> Option<Self> {
        let (project, root) = (repository.project()?, repository.root.clone());
        Some(Self { project, root, checkout: repository.id(), is_loose: false })
    }

    /// That of the repository around a path, unless that is only how a tool was installed.
    pub(crate) fn around(path: &Path, time: Option<Timestamp>) -> Option<Self> {
        owner_of(path)?;
        Self::of_repository(&repository_at(path, time)?)
    }

    /// The repositories that a call of a session in this loose folder works in: those that it edits,
    /// and those within the folder that it names or quotes. The folder itself stands for any other work
    /// that the call reaches, which may be another client's all the same.
    pub(crate) fn visited_by(
        &self,
        call: &Call,
        folder: &Path,
        time: Option<Timestamp>,
    ) -> Vec<Self> {
        let root = self.root.canonicalize().unwrap_or_else(|_| self.root.clone());
        let mut sites: Vec<Self> = Vec::new();
        let edited = call.files.iter().map(|file| (folder.join(file), true));
        let named = reached_by(call, folder).into_iter().map(|path| (path, false));
        for (path, is_edit) in edited.chain(named) {
            if sites.iter().any(|site| !site.is_loose && path.starts_with(&site.root)) {
                continue;
            }
            let is_within = path.starts_with(&root);
            let is_some_work = || (is_edit && is_within) || owner_of(&path).is_some();
            let site = (is_edit || is_within).then(|| Self::around(&path, time)).flatten();
            let site = site.or_else(|| is_some_work().then(|| self.clone()));
            sites.extend(site.filter(|new| sites.iter().all(|known| known.project != new.project)));
        }
        sites
    }

    /// The top folder of the worktree that a path lies in, if that is one of this project's.
    pub(crate) fn root_for(&self, path: &Path) -> PathBuf {
        let around =
            Repository::around(path).next().filter(|repo| repo.root != self.root && path.exists());
        let own = around.filter(|repo| repo.project().as_ref() == Some(&self.project));
        own.map_or_else(|| self.root.clone(), |repo| repo.root)
    }
}

/// The repository around a path, unless it came there after `time`.
fn repository_at(path: &Path, time: Option<Timestamp>) -> Option<Repository> {
    let repository = Repository::around(path).next()?;
    time.is_none_or(|time| !repository.came_after(time)).then_some(repository)
}

/// Where the present turn of a session in a loose folder has worked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Visit {
    #[default]
    Nowhere,
    One(Site),
    /// Its words may be about any of them, and so belong to none.
    Several,
}

impl Visit {
    pub(crate) fn add(&mut self, site: &Site) {
        *self = match self {
            Self::Nowhere => Self::One(site.clone()),
            Self::One(first) if first.project == site.project => return,
            _ => Self::Several,
        };
    }
}
