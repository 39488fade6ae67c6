//! The helper, which restricts itself and then becomes the command.
//!
//! Its arguments are `--confine TIER TEMP_DIR [OPTION]… -- [COMMAND]…`. They can only narrow what the
//! process may do, so it does not matter who passes them. With `--shield COMMAND…` it only blocks the
//! signals that ask a process to end, which the confining helper unblocks again.

use std::{
    env,
    ffi::OsString,
    fs::{self, DirBuilder},
    io,
    os::unix::{
        fs::{DirBuilderExt, symlink},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{self, Command},
};

use nix::sys::signal::{SigSet, Signal};

use crate::{Tier, caches, file, kernel};

/// The exit status of a command that was not run, as `env` and `timeout` have it.
pub const REFUSED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

const FLAG: &str = "--confine";
pub(crate) const SHIELD: &str = "--shield";
/// The path of a socket may have 107 bytes in all.
const TEMP_DIR_BYTES: usize = 64;
const SHORT_TEMP_DIR: &str = "/dev/shm/loom-tmp";

/// What a helper is told.
#[derive(Default)]
pub(crate) struct Orders {
    pub(crate) tier: Tier,
    pub(crate) temp_dir: PathBuf,
    /// Whether the command is killed if the thread that started it ends.
    pub(crate) is_tied: bool,
    /// Whether Seatbelt has restricted it already.
    pub(crate) is_restricted: bool,
    pub(crate) writable: Vec<PathBuf>,
    /// Those of them in which no symlink may be made.
    pub(crate) linkless: Vec<PathBuf>,
    pub(crate) unreadable: Vec<PathBuf>,
    /// Within those.
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) caches: Option<PathBuf>,
    /// With none, it only shows that it could.
    pub(crate) command: Vec<OsString>,
}

impl Orders {
    pub(crate) fn into_arguments(self) -> Vec<OsString> {
        let mut words = vec![FLAG.into(), self.tier.to_string().into(), self.temp_dir.into()];
        let switches = [("tied", self.is_tied), ("restricted", self.is_restricted)];
        words.extend(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(it, _)| it.into()));
        for (option, paths) in [
            ("writable", self.writable),
            ("linkless", self.linkless),
            ("unreadable", self.unreadable),
            ("readable", self.readable),
            ("caches", Vec::from_iter(self.caches)),
        ] {
            words.extend(paths.into_iter().flat_map(|path| [option.into(), path.into()]));
        }
        words.into_iter().chain(["--".into()]).chain(self.command).collect()
    }

    fn parse(mut words: impl Iterator<Item = OsString>) -> Option<Self> {
        let tier = words.next()?.to_str()?.parse().ok()?;
        let mut orders = Self { tier, temp_dir: words.next()?.into(), ..Self::default() };
        loop {
            match words.next()?.to_str()? {
                "tied" => orders.is_tied = true,
                "restricted" => orders.is_restricted = true,
                "writable" => orders.writable.push(words.next()?.into()),
                "linkless" => orders.linkless.push(words.next()?.into()),
                "unreadable" => orders.unreadable.push(words.next()?.into()),
                "readable" => orders.readable.push(words.next()?.into()),
                "caches" => orders.caches = Some(words.next()?.into()),
                "--" => return Some(Self { command: words.collect(), ..orders }),
                _ => return None,
            }
        }
    }

    /// The temp folder, by a short name if its own leaves no room for a socket's. Only above `t1` is there a
    /// private place for that.
    fn temp_dir_for_sockets(&self) -> &Path {
        let is_long = self.tier > Tier::T1 && self.temp_dir.as_os_str().len() > TEMP_DIR_BYTES;
        let is_linked = is_long && symlink(&self.temp_dir, SHORT_TEMP_DIR).is_ok();
        if is_linked { Path::new(SHORT_TEMP_DIR) } else { &self.temp_dir }
    }

    fn carry_out(self) -> Result<(), (u8, String)> {
        if !self.is_restricted {
            kernel::restrict(&self).map_err(|error| (REFUSED, error.to_string()))?;
        }
        let [program, arguments @ ..] = self.command.as_slice() else { return Ok(()) };
        if self.is_tied {
            kernel::die_with_parent();
        }
        // Only now: an earlier command may have left a symlink in its place. With nothing writable
        // this fails, as any use of it would.
        let _ = make_temp_dir(&self.temp_dir);
        let caches =
            self.caches.iter().flat_map(|it| caches::prepare(it, &self.writable, &self.command));
        let mut command = Command::new(program);
        command.args(arguments).env("TMPDIR", self.temp_dir_for_sockets()).envs(caches);
        if self.tier > Tier::T1 {
            let _ = endings().thread_unblock();
        }
        Err(become_it(&mut command))
    }
}

/// It returns only with why it could not.
fn become_it(command: &mut Command) -> (u8, String) {
    let error = command.exec();
    let name = Path::new(command.get_program()).display();
    match error.kind() {
        io::ErrorKind::NotFound => (NOT_FOUND, format!("{name}: command not found")),
        _ => (NOT_EXECUTABLE, format!("{name}: {error}")),
    }
}

/// Bubblewrap would die of these, and take with it a command that meant to handle them.
fn endings() -> SigSet {
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM].into_iter().collect()
}

/// Call this first in `main`, before any thread starts. In a process that a [`Sandbox`] started as
/// its helper, it does not return.
///
/// [`Sandbox`]: crate::Sandbox
pub fn become_helper_if_asked() {
    let mut arguments = env::args_os().skip(1);
    let misused = |flag| (REFUSED, format!("{flag} is not for people"));
    let failed = |error: io::Error| (1, error.to_string());
    let done = match arguments.next() {
        Some(flag) if flag == FLAG => {
            Orders::parse(arguments).ok_or_else(|| misused(FLAG)).and_then(Orders::carry_out)
        }
        Some(flag) if flag == SHIELD => {
            let _ = endings().thread_block();
            let program = arguments.next();
            program.map_or(Ok(()), |it| Err(become_it(Command::new(it).args(arguments))))
        }
        Some(flag) if flag == file::READ => file::read(arguments).map_err(failed),
        Some(flag) if flag == file::WRITE => file::write(arguments).map_err(failed),
        _ => return,
    };
    let (status, problem) = done.err().unzip();
    if let Some(problem) = problem {
        eprintln!("error: {problem}");
    }
    let _ = io::Write::flush(&mut io::stdout());
    process::exit(status.unwrap_or(0).into());
}

fn make_temp_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(dir)?;
    fs::write(dir.join(".gitignore"), "*\n")
}
