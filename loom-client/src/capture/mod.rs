//! Decides which work may go to a loom.
//!
//! Four lists have a say: what the user ignores, what is paused, what the user shares with that loom,
//! and what its operator ignores. A [`Capture`] is all four as they stand at one moment. Every call
//! that could carry a project's words takes a new one (`gate`), so no door can forget to ask, and a
//! change holds at once for programs that are running.
//!
//! A folder is known by its path and by every repository around it. Any of those names can keep work
//! out, and only those of its own repository can let it in.

mod folders;
mod gate;
mod pauses;
mod remotes;
mod sharing;

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use loom_schemas::{CaptureRules, Masker, NewEntry, ProjectPatterns, turn::Call};

use self::folders::Folders;
pub(crate) use self::gate::Scope;
pub use self::{
    folders::{owner_of, reached_by},
    gate::Routes,
    pauses::{Pause, Pauses},
    remotes::Aliases,
    sharing::{Connection, Sharing},
};

/// Why some work is not sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Withheld {
    /// It is in `ignore_projects`, here or on the server.
    #[error("this project is ignored, so nothing of it is sent or stored")]
    Ignored,
    /// `loom pause` is on, or was at the time.
    #[error("capture is paused, so nothing is sent or stored; `loom pause --off` resumes it")]
    Paused,
    /// It is not among the projects that the user shares with this loom.
    #[error(
        "this project is not shared with that loom, so nothing of it is sent or stored; \
         `loom connect RUNTIME --share PATTERN` sets what is"
    )]
    Unshared,
    /// The runtime was connected to another loom, and the user has chosen nothing for this one.
    #[error(
        "this runtime was connected to another loom, and shares nothing with this one yet; \
         `loom connect RUNTIME --share PATTERN` says what to share"
    )]
    Moved,
    /// It is a call that names a path in work that is kept out.
    #[error("the call reaches into a project that is ignored, paused or not shared")]
    Reached,
    /// The token cannot write.
    #[error("this token can only read, so nothing is stored")]
    ReadOnly,
}

impl Withheld {
    /// Whether a private loom may have it instead.
    pub fn is_unshared(self) -> bool {
        matches!(self, Self::Unshared | Self::Moved)
    }
}

/// What may go to one loom, and in which form. By default, everything. Cloning it is cheap.
#[derive(Clone, Debug, Default)]
pub struct Capture {
    lists: Arc<Lists>,
    share: Share,
    server: Arc<CaptureRules>,
    group: Option<String>,
    masker: Masker,
    has_private_loom: bool,
    is_private: bool,
}

/// What holds on this machine for every loom.
#[derive(Debug, Default)]
struct Lists {
    ignored: ProjectPatterns,
    /// With the projects of each; none stands for all work.
    pauses: Vec<(Pause, ProjectPatterns)>,
    aliases: Aliases,
    folders: Folders,
}

#[derive(Clone, Debug, Default)]
enum Share {
    #[default]
    Everything,
    Only(Arc<ProjectPatterns>),
    Moved,
}

/// Where some work is done, as far as that is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    /// Its project.
    pub project: Option<&'a str>,
    /// Its folder.
    pub folder: Option<&'a Path>,
}

impl Capture {
    /// The group in which the runtime's entries go.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// Why an entry may not be written now, if it may not.
    fn of_entry(&self, entry: &NewEntry) -> Option<Withheld> {
        let place = Place { project: entry.project.as_deref(), folder: None };
        self.of_work(place, entry.ts_utc)
    }

    /// Why an entry is withheld that was captured earlier, and so is no concern of a later pause.
    fn of_queued(&self, entry: &NewEntry) -> Option<Withheld> {
        let place = Place { project: entry.project.as_deref(), folder: None };
        self.judge(place, entry.ts_utc.as_slice())
    }

    /// Why work that was done at `time` may not be written now.
    pub fn of_work(&self, place: Place, time: Option<Timestamp>) -> Option<Withheld> {
        let now = Timestamp::now();
        self.judge(place, &[now, time.unwrap_or(now)])
    }

    /// When each pause began.
    pub fn pause_starts(&self) -> impl Iterator<Item = Timestamp> + '_ {
        self.lists.pauses.iter().map(|(pause, _)| pause.since)
    }

    fn judge(&self, place: Place, times: &[Timestamp]) -> Option<Withheld> {
        let is_paused_then = |pause: &Pause| times.iter().any(|time| pause.holds_at(*time));
        let mut pauses = self.lists.pauses.iter().filter(|(pause, _)| is_paused_then(pause));
        if !self.lists.ignored.is_empty()
            && self.is_named(place, |name| self.lists.ignored.covers(name))
        {
            Some(Withheld::Ignored)
        } else if pauses.any(|(_, of)| of.is_empty() || self.is_named(place, |it| of.covers(it))) {
            Some(Withheld::Paused)
        } else if matches!(self.share, Share::Moved) {
            Some(Withheld::Moved)
        } else if !self.is_shared(place) {
            Some(Withheld::Unshared)
        } else {
            let is_ignored = |name: &str| self.server.ignored.iter().any(|it| it.covers(name));
            (!self.server.ignored.is_empty() && self.is_named(place, is_ignored))
                .then_some(Withheld::Ignored)
        }
    }

    /// Whether `is_listed` holds for any name of a place.
    fn is_named(&self, Place { project, folder }: Place, is_listed: impl Fn(&str) -> bool) -> bool {
        let Lists { aliases, folders, .. } = &*self.lists;
        let is_listed = |name: &str| {
            let mut others = self.server.other_names.get(name).into_iter().flatten();
            is_listed(name)
                || aliases.resolve(name).is_some_and(|real| is_listed(&real))
                || others.any(|other| is_listed(other))
        };
        project.is_some_and(is_listed)
            || folder.is_some_and(|path| folders.is_named(path, aliases, is_listed))
    }

    /// What has no project is shared, since it is written only on purpose.
    fn is_shared(&self, Place { project, folder }: Place) -> bool {
        let (Share::Only(shared), Some(project)) = (&self.share, project) else { return true };
        let Lists { aliases, folders, .. } = &*self.lists;
        let is_listed = |name: &str| {
            shared.covers(name) || aliases.resolve(name).is_some_and(|real| shared.covers(&real))
        };
        is_listed(project) || folders.admits(project, folder, aliases, is_listed)
    }
}

/// What the recording of sessions needs beside.
impl Capture {
    /// The rules by which its secrets are masked.
    pub fn masker(&self) -> &Masker {
        &self.masker
    }

    /// Whether every project is shared.
    pub fn shares_all(&self) -> bool {
        matches!(self.share, Share::Everything)
    }

    /// Whether any project is kept out.
    pub fn is_selective(&self) -> bool {
        let Lists { ignored, pauses, .. } = &*self.lists;
        !(ignored.is_empty() && self.server.ignored.is_empty() && self.shares_all())
            || pauses.iter().any(|(_, of)| !of.is_empty())
    }

    /// What decides for a session that began in `place`: if that is not shared, the private loom's rules.
    #[must_use]
    pub fn for_session(&self, place: Place) -> Self {
        let is_private =
            self.has_private_loom && self.judge(place, &[]).is_some_and(Withheld::is_unshared);
        if !is_private {
            return self.clone();
        }
        Self {
            lists: self.lists.clone(),
            masker: self.masker.clone(),
            is_private,
            ..Self::default()
        }
    }

    /// Whether it is the private loom's.
    pub fn is_private(&self) -> bool {
        self.is_private
    }

    /// Whether a session that may be captured reaches, with this path, into work that may not.
    pub fn withholds_path(&self, path: &Path, time: Option<Timestamp>) -> bool {
        let project =
            matches!(self.share, Share::Only(_)).then(|| folders::owner_of(path)).flatten();
        self.of_work(Place { project: project.as_deref(), folder: Some(path) }, time).is_some()
    }

    /// Whether any path of a call that is made in `folder` is withheld.
    pub fn withholds_call(&self, call: &Call, folder: &Path, time: Option<Timestamp>) -> bool {
        self.is_selective()
            && folders::reached_by(call, folder).iter().any(|path| self.withholds_path(path, time))
    }
}

/// Takes projects, git remotes and folders as users write them.
pub fn patterns<'a>(listed: impl IntoIterator<Item = &'a String>) -> ProjectPatterns {
    let aliases = Aliases::default();
    let listed = listed.into_iter().map(|it| it.trim()).filter(|pattern| !pattern.is_empty());
    ProjectPatterns::new(listed.flat_map(|pattern| {
        let pattern = folders::with_home(pattern);
        let project = loom_schemas::turn::project_of_remote(&pattern);
        let unaliased = aliases.resolve(project.as_ref().unwrap_or(&pattern));
        // A runtime reports its folder with links resolved.
        let resolved = folders::resolved(Path::new(&pattern)).map(|it| it.display().to_string());
        ProjectPatterns::spellings(&pattern).into_iter().chain(unaliased).chain(resolved)
    }))
}

/// Patterns for work that is to be kept out, where `owner/name` means that repository at any host.
pub fn exclusions<'a>(listed: impl IntoIterator<Item = &'a String>) -> ProjectPatterns {
    patterns(
        &listed.into_iter().flat_map(|it| ProjectPatterns::at_any_host(it)).collect::<Vec<_>>(),
    )
}
