//! What a command may change, and the process that holds it to that.

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::Duration,
};

use derive_more::{Display, FromStr};

use crate::{
    Error, Root, bubblewrap,
    git::{self, Worktree},
    helper::Orders,
    job,
    paths::{grantable, resolved},
    seatbelt::{self, Profile},
};

/// The folder that `TMPDIR` names, in the root.
pub(crate) const TEMP_DIR: &str = ".loom-tmp";
/// Where Linux keeps semaphores and shared memory.
const SHARED_MEMORY: &str = "/dev/shm";

/// How much of the machine is shut off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, FromStr)]
#[display(rename_all = "lowercase")]
pub enum Tier {
    /// Writes are contained.
    #[default]
    T1,
    /// Also a read-only host, processes of its own, and git's hooks and settings out of reach.
    T2,
    /// Also no network, and the home folder hidden.
    T3,
}

/// A path that may be written.
#[derive(Clone, Debug)]
struct Grant {
    given: PathBuf,
    resolved: PathBuf,
    purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    /// Somebody has asked for it.
    Named,
    /// Ordinary tools need it.
    Tools,
    /// It holds the state of a program that also runs outside, and which a symlink could lead astray.
    State,
}

/// Where commands may write, and at what tier they run.
#[derive(Clone, Debug)]
pub struct Sandbox {
    root: Root,
    grants: Vec<Grant>,
    tier: Tier,
    pub(crate) unreadable: Vec<PathBuf>,
    /// Within those.
    pub(crate) readable: Vec<PathBuf>,
    /// Each file that is seen in the place of another, with that other.
    pub(crate) overlays: Vec<(PathBuf, PathBuf)>,
    caches: Option<PathBuf>,
    is_tied: bool,
    pub(crate) keeps_refs: bool,
}

impl Sandbox {
    /// One in which the root, and nothing else, may be written.
    pub fn new(root: Root) -> Self {
        let (given, resolved) = (root.path().into(), root.path().into());
        let grants = vec![Grant { given, resolved, purpose: Purpose::Named }];
        let (tier, unreadable, readable, overlays, caches, is_tied) = Default::default();
        Self {
            root,
            grants,
            tier,
            unreadable,
            readable,
            overlays,
            caches,
            is_tied,
            keeps_refs: false,
        }
    }

    /// Makes nothing writable, not even the root.
    pub fn read_only(self) -> Self {
        Self { grants: Vec::new(), caches: None, ..self }
    }

    /// Sets the tier.
    pub fn at(self, tier: Tier) -> Self {
        Self { tier, ..self }
    }

    /// Keeps commands from reading the files at or under these paths, unless they may write them.
    pub fn hiding(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.unreadable.extend(paths.into_iter().filter_map(|path| path.canonicalize().ok()));
        self
    }

    /// Whether commands are kept from reading this file.
    pub fn hides(&self, file: &Path) -> bool {
        let file = resolved(file);
        let is_under = |paths: &[PathBuf]| paths.iter().any(|path| file.starts_with(path));
        is_under(&self.unreadable) && !is_under(&self.readable) && !self.may_write(&file)
    }

    /// Lets commands read a part of what is hidden.
    pub fn allow_reading(&mut self, path: &Path) -> Result<(), Error> {
        let resolved = path.canonicalize().map_err(|error| Error::path(path, error))?;
        self.check_route(path, &resolved)?;
        // What it links to was hidden for its sake.
        let entries = std::fs::read_dir(&resolved).into_iter().flatten().flatten();
        let linked = entries.filter_map(|entry| entry.path().canonicalize().ok());
        let linked: Vec<_> = linked.filter(|_| self.unreadable.contains(&resolved)).collect();
        self.unreadable.retain(|it| !it.starts_with(&resolved) && !linked.contains(it));
        self.readable.push(resolved);
        Ok(())
    }

    /// At `t2`, has commands find `copy` in the place of `file`, unless they have been granted that file.
    pub fn overlay(&mut self, file: &Path, copy: &Path) {
        let file = resolved(file);
        let is_granted =
            self.may_write(&file) || self.readable.iter().any(|it| file.starts_with(it));
        if self.tier == Tier::T2 && !is_granted {
            self.overlays.push((copy.to_owned(), file));
        }
    }

    /// Adds what ordinary tools need outside a writable root: shared memory, what git writes for a
    /// worktree, and an existing folder for package caches.
    pub fn allow_tools(&mut self, caches: &Path) {
        let git = self
            .worktree()
            .map(|worktree| worktree.writable(self.tier, self.keeps_refs))
            .unwrap_or_default();
        // Above `t1`, the sandbox has its own.
        let memory = (self.tier == Tier::T1).then(|| SHARED_MEMORY.into());
        for path in git.into_iter().chain(memory) {
            // Without it, only the tool that needs it fails.
            let _ = self.grant(&path, Purpose::Tools);
        }
        self.caches = self.grant(caches, Purpose::Tools).ok().map(|()| resolved(caches));
    }

    /// The root, if it is a writable worktree.
    fn worktree(&self) -> Option<Worktree> {
        Worktree::of(&self.root).filter(|_| self.may_write(self.root.path()))
    }

    /// Makes writable a folder of state that is also used outside. On Linux, no symlink can be put in it.
    pub fn allow_state(&mut self, dir: &Path) -> Result<(), Error> {
        self.grant(dir, Purpose::State)
    }

    /// Leaves the package caches as they are, for a command that needs none.
    pub fn without_caches(self) -> Self {
        Self { caches: None, ..self }
    }

    /// In a worktree, keeps the repository's branches, tags and stash read-only. Set it before [`Self::allow_tools`].
    pub fn keeping_refs(self, keeps_refs: bool) -> Self {
        Self { keeps_refs, ..self }
    }

    /// Has a command killed if the thread that started it ends.
    pub fn tied_to_caller(self) -> Self {
        Self { is_tied: true, ..self }
    }

    /// Makes a file or folder writable too. It must exist, and may not be `/`, the temp folder, the
    /// home folder or above that.
    pub fn allow(&mut self, path: &Path) -> Result<(), Error> {
        self.grant(path, Purpose::Named)
    }

    fn grant(&mut self, path: &Path, purpose: Purpose) -> Result<(), Error> {
        self.grants.push(Grant { given: path.to_owned(), resolved: grantable(path)?, purpose });
        // The new one may also be what makes an earlier one's symlink changeable.
        let checked =
            self.grants.iter().try_for_each(|it| self.check_route(&it.given, &it.resolved));
        checked.inspect_err(|_| drop(self.grants.pop()))
    }

    fn check_route(&self, given: &Path, resolved: &Path) -> Result<(), Error> {
        if !self.may_be_redirected(given) {
            return Ok(());
        }
        let problem = format_args!(
            "leads to {} by a symlink that a command could have made; name that path itself",
            resolved.display()
        );
        Err(Error::path(given, problem))
    }

    /// Whether `path` goes through a place that commands can change, and comes out elsewhere.
    fn may_be_redirected(&self, path: &Path) -> bool {
        let end = resolved(path);
        let links = path.ancestors().filter(|step| step.is_symlink());
        links.filter_map(|link| link.parent()?.canonicalize().ok()).any(|dir| {
            let mut places = self.writable().chain([self.root.path()]);
            places.any(|place| dir.starts_with(place) && !end.starts_with(place))
        })
    }

    /// The root.
    pub fn root(&self) -> &Root {
        &self.root
    }

    /// The tier.
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// The paths under which commands may write.
    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        self.grants.iter().map(|grant| grant.resolved.as_path())
    }

    /// Those of them that somebody has asked for.
    pub fn named(&self) -> impl Iterator<Item = &Path> {
        self.granted_for(Purpose::Named)
    }

    fn granted_for(&self, purpose: Purpose) -> impl Iterator<Item = &Path> {
        self.grants.iter().filter(move |it| it.purpose == purpose).map(|it| it.resolved.as_path())
    }

    /// Whether a command could have put a program at this path, or a symlink on the way to it.
    pub fn may_have_planted(&self, path: &Path) -> bool {
        let mut steps = path.ancestors().filter_map(|step| step.canonicalize().ok());
        steps.any(|step| self.may_write(&step) || step == self.root.path())
    }

    /// Undoes what a command has done to make git run programs, where the tier could not stop that.
    /// Returns the files that it has removed.
    pub fn tidy(&self) -> Vec<PathBuf> {
        git::remove_redirections(self)
    }

    /// Whether commands may write at this absolute path, which need not exist.
    pub fn may_write(&self, path: &Path) -> bool {
        let path = resolved(path);
        self.writable().any(|place| path.starts_with(place))
    }

    /// Sets the sandbox up once with no command in it, to learn whether this machine can.
    pub fn check(&self) -> Result<(), Error> {
        self.judge(self.command(&[], None)?.stdin(Stdio::null()).output())
    }

    /// Checks that the kernel enforces the sandbox, and fails if that takes longer than `limit`.
    pub async fn check_within(&self, limit: Duration) -> Result<(), Error> {
        self.judge(job::fed(self.command(&[], None)?, &[], limit).await)
    }

    /// Whether this machine can enforce `t2`, or else why not. It fails if it cannot tell within `limit`.
    pub async fn can_enforce_t2(&self, limit: Duration) -> Result<Result<(), Error>, Error> {
        let at_t2 = self.clone().at(Tier::T2);
        let trial = match at_t2.seatbelt().and_then(|_| bubblewrap::trial(&at_t2, &this_program()?))
        {
            Ok(trial) => job::fed(trial, &[], limit).await,
            Err(why) => return Ok(Err(why)),
        };
        if trial.is_ok() { Ok(at_t2.judge(trial)) } else { at_t2.judge(trial).map(Ok) }
    }

    /// The program that contains commands in place of Landlock, if one does.
    fn seatbelt(&self) -> Result<Option<PathBuf>, Error> {
        let program = seatbelt::program();
        if self.tier > Tier::T1 && (program.is_some() || !cfg!(target_os = "linux")) {
            return Err(Error::Unenforceable(format!("{} needs Linux", self.tier)));
        }
        Ok(program)
    }

    fn judge(&self, tried: io::Result<Output>) -> Result<(), Error> {
        let output = tried.map_err(|error| {
            Error::Unenforceable(format!("the sandbox cannot be started: {error}"))
        })?;
        let said = String::from_utf8_lossy(&output.stderr);
        match said.trim().strip_prefix("error: ") {
            _ if output.status.success() => Ok(()),
            Some(reason) => Err(Error::Unenforceable(reason.to_owned())),
            None => Err(Error::Unenforceable(format!(
                "{} cannot be set up here ({}): {}",
                self.tier,
                output.status,
                said.trim()
            ))),
        }
    }

    /// A process that runs `command` in the sandbox, in `dir` or else the working folder. If the
    /// sandbox cannot be set up, it says why and exits with [`REFUSED`](crate::REFUSED).
    pub fn command(&self, command: &[OsString], dir: Option<&Path>) -> Result<Command, Error> {
        let (helper, seatbelt) = (this_program()?, self.seatbelt()?);
        let orders = Orders {
            tier: self.tier,
            temp_dir: self.temp_dir(),
            is_tied: self.is_tied,
            is_restricted: seatbelt.is_some(),
            writable: self.writable().map(Into::into).collect(),
            linkless: self.granted_for(Purpose::State).map(Into::into).collect(),
            unreadable: self.unreadable.clone(),
            readable: self.readable.iter().chain([&helper]).cloned().collect(),
            caches: self.caches.clone(),
            command: command.to_vec(),
        };
        let mut process = Command::new(running_program()?);
        if let Some(program) = seatbelt {
            let worktree = self.worktree().filter(|it| self.may_write(&it.common.join("refs")));
            let profile = Profile {
                writable: worktree
                    .iter()
                    .flat_map(Worktree::packed_refs)
                    .chain(orders.writable.clone())
                    .collect(),
                read_only: git::settings(self),
                fixed: git::folders(self),
                unreadable: orders.unreadable.clone(),
                readable: orders.readable.clone(),
            };
            process = seatbelt::around(&program, &profile)?;
            process.arg(helper);
        } else if self.tier > Tier::T1 {
            bubblewrap::around(&mut process, self, &helper, dir)?;
        }
        process.args(orders.into_arguments());
        if let Some(dir) = dir {
            process.current_dir(dir).env("PWD", dir);
        }
        Ok(process)
    }

    /// In the root, or failing that in a writable part of it.
    fn temp_dir(&self) -> PathBuf {
        let root = self.root.path();
        let part = self.writable().find(|dir| dir.starts_with(root) && dir.is_dir());
        part.filter(|_| !self.may_write(root)).unwrap_or(root).join(TEMP_DIR)
    }
}

/// The path of the running program. On Linux it stays that, even if its file is replaced.
pub fn running_program() -> Result<PathBuf, Error> {
    Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists()).map_or_else(this_program, Ok)
}

fn this_program() -> Result<PathBuf, Error> {
    let path = env::current_exe().map_err(|error| {
        Error::Unenforceable(format!("this program cannot find itself: {error}"))
    })?;
    // After an upgrade, Linux gives the old name with this after it.
    let upgraded = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    Ok(upgraded.map_or_else(|| path.clone(), Into::into))
}
