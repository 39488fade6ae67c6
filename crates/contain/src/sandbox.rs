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
    helper::Orders,
    job,
    paths::{grantable, resolved},
};

/// The folder that `TMPDIR` names, in the root.
pub(crate) const TEMP_DIR: &str = ".loom-tmp";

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
}

/// Where commands may write, and at what tier they run.
#[derive(Clone, Debug)]
pub struct Sandbox {
    root: Root,
    grants: Vec<Grant>,
    tier: Tier,
    hidden: Vec<PathBuf>,
    is_tied: bool,
}

impl Sandbox {
    /// One in which the root, and nothing else, may be written.
    pub fn new(root: Root) -> Self {
        let grant = Grant { given: root.path().into(), resolved: root.path().into() };
        let (tier, hidden) = Default::default();
        Self { root, grants: vec![grant], tier, hidden, is_tied: false }
    }

    /// Makes nothing writable, not even the root.
    pub fn read_only(self) -> Self {
        Self { grants: Vec::new(), ..self }
    }

    /// Sets the tier.
    pub fn at(self, tier: Tier) -> Self {
        Self { tier, ..self }
    }

    /// Adds a folder that is hidden wherever the home folder is.
    pub fn hiding(mut self, dir: &Path) -> Self {
        self.hidden.extend(dir.canonicalize());
        self
    }

    /// Has a command killed if the thread that started it ends.
    pub fn tied_to_caller(self) -> Self {
        Self { is_tied: true, ..self }
    }

    /// Makes a file or folder writable too. It must exist, and may not be `/`, the temp folder, the
    /// home folder or above that.
    pub fn allow(&mut self, path: &Path) -> Result<(), Error> {
        self.grants.push(Grant { given: path.to_owned(), resolved: grantable(path)? });
        // The new one may also be what makes an earlier one's symlink changeable.
        let redirected = self.grants.iter().find(|grant| self.may_be_redirected(&grant.given));
        let Some(Grant { given, resolved }) = redirected.cloned() else { return Ok(()) };
        self.grants.pop();
        let problem = format_args!(
            "leads to {} by a symlink that a command could have made; name that path itself",
            resolved.display()
        );
        Err(Error::path(&given, problem))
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
        let mut process = Command::new(running_program()?);
        if self.tier > Tier::T1 && cfg!(target_os = "linux") {
            bubblewrap::around(&mut process, self, &self.hidden, &this_program()?, dir)?;
        }
        let orders = Orders {
            tier: self.tier,
            is_tied: self.is_tied,
            temp_dir: self.temp_dir(),
            writable: self.writable().map(Into::into).collect(),
            command: command.to_vec(),
        };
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

/// This stays the running program, even if its file is replaced.
pub(crate) fn running_program() -> Result<PathBuf, Error> {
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
