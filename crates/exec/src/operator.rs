//! What the operator's own configuration says of containment. Nothing in a project has a say.

use std::{
    fs::File,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use loom_client::{ConfigFile, Settings, Switch, TurnId};
use loom_contain::{Error, NamedCapability, Root, Sandbox, with_home};
use loom_disk::{Disk, RealDisk};

use crate::snapshots::remove_older_than;

/// What, in Loom's home, decides how the next command is contained, or undoes this one's harm.
const GUARDED: &str = "loom.toml routes.toml operator.json logins cache cache/policies entities \
    decisions jobs plugins room snapshots log index server.lock";
const PACKAGE_CACHES: &str = "package-caches";
const CACHES_KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// The operator's settings.
#[derive(Clone)]
pub struct Operator {
    pub(crate) home: PathBuf,
    pub(crate) file: ConfigFile,
    /// Where hooks keep their place, and queue entries.
    pub(crate) hook_folders: [PathBuf; 3],
    pub(crate) also_guarded: Vec<PathBuf>,
}

impl Operator {
    /// What `loom.toml` says.
    pub fn of(settings: &Settings) -> Self {
        Self {
            home: settings.home().to_owned(),
            file: settings.file().clone(),
            hook_folders: [
                settings.home().join("hooks"),
                settings.queues().dir().to_owned(),
                settings.private_queues().dir().to_owned(),
            ],
            also_guarded: Vec::new(),
        }
    }

    /// Whether writes are contained in this root. Also returns what to say of that.
    ///
    /// A project goes by its folder and not its remote, which a contained command could change.
    pub fn contains(&self, root: &Root) -> (bool, Option<String>) {
        let file = self.home.join("loom.toml");
        let file = file.display();
        let projects = self.file.projects.iter().filter_map(|(dir, project)| {
            let dir = Some(with_home(dir)).filter(|dir| dir.is_absolute())?.canonicalize().ok()?;
            root.path().starts_with(&dir).then_some((dir, project.contain_provider_writes?))
        });
        let stays_on = |why: &str| (true, Some(format!("containment stays on: in {file}, {why}")));
        let is_unplaced = self.file.contain_provider_writes.is_some_and(|it| it != Switch::On)
            || self.file.projects.keys().any(|dir| with_home(dir).is_relative());
        match projects.max_by_key(|(dir, _)| dir.as_os_str().len()) {
            Some((dir, Switch::Off)) => {
                let dir = dir.display();
                (false, Some(format!("writes are NOT contained: {file} turns that off for {dir}")))
            }
            Some((_, Switch::Malformed)) => {
                stays_on("contain_provider_writes is neither true nor false")
            }
            None if is_unplaced => {
                stays_on(r#"contain_provider_writes counts only under [projects."/the/folder"]"#)
            }
            _ => (true, None),
        }
    }

    /// The capabilities that are defined there.
    pub(crate) fn capabilities(&self) -> Vec<NamedCapability> {
        let defined = self.file.capabilities.clone().into_iter();
        defined
            .map(|(name, it)| NamedCapability { name, commands: it.commands, grants: it.grants })
            .collect()
    }

    /// The folder for a root's package caches, which the worktrees of one repository share. Those that
    /// have long been unused are removed.
    pub fn package_caches(&self, root: &Root) -> PathBuf {
        let owner = root.main_repository().unwrap_or_else(|| root.path().join(".git"));
        let all = self.home.join(PACKAGE_CACHES);
        let dir = all.join(TurnId::derive(&[&owner.to_string_lossy()]).as_str());
        if !dir.exists() {
            remove_older_than(CACHES_KEPT_FOR, &all);
        }
        // If it cannot be made, the sandbox goes without.
        let _ = RealDisk
            .create_dir(&dir)
            .and_then(|()| File::open(&dir)?.set_modified(SystemTime::now()));
        dir
    }

    /// Refuses a sandbox from which a command could loosen the next one.
    pub fn check(&self, sandbox: &Sandbox) -> Result<(), Error> {
        let entities = self.file.entities_dir.iter().map(|dir| self.home.join(dir));
        let guarded = GUARDED
            .split(' ')
            .map(|name| self.home.join(name))
            .chain(entities)
            .chain(self.also_guarded.clone());
        for path in guarded {
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            if sandbox.may_write(&path) || sandbox.writable().any(|path| path.starts_with(&real)) {
                let problem = "would be writable, and it decides what commands may do; keep it, and Loom's home, outside the root and every grant";
                return Err(Error::Path { path, problem: problem.into() });
            }
        }
        Ok(())
    }
}
