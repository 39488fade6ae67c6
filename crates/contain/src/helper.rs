//! The helper, which restricts itself and then becomes the command.
//!
//! Its arguments are `--confine TIER LIFE TEMP_DIR [WRITABLE]… -- [COMMAND]…`. They can only narrow
//! what the process may do, so it does not matter who passes them. With `--shield COMMAND…` it only
//! blocks the signals that ask a process to end, which the confining helper unblocks again.

use std::{
    env,
    ffi::OsString,
    fs::{self, DirBuilder},
    io,
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{self, Command},
};

use nix::sys::signal::{SigSet, Signal};

use crate::{Error, Tier, file, kernel};

/// The exit status of a command that was not run, as `env` and `timeout` have it.
pub const REFUSED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

const FLAG: &str = "--confine";
pub(crate) const SHIELD: &str = "--shield";
const TIED: &str = "tied";

/// What a helper is told.
pub(crate) struct Orders {
    pub(crate) tier: Tier,
    /// Whether the command is killed if the thread that started it ends.
    pub(crate) is_tied: bool,
    pub(crate) temp_dir: PathBuf,
    pub(crate) writable: Vec<PathBuf>,
    /// With none, it only shows that it could.
    pub(crate) command: Vec<OsString>,
}

impl Orders {
    pub(crate) fn into_arguments(self) -> Vec<OsString> {
        let tier = self.tier.to_string();
        let fixed = [FLAG, &tier, if self.is_tied { TIED } else { "free" }];
        let paths = [self.temp_dir].into_iter().chain(self.writable).map(Into::into);
        let own = fixed.into_iter().map(Into::into).chain(paths);
        own.chain(["--".into()]).chain(self.command).collect()
    }

    fn parse(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        Some(Self {
            tier: arguments.next()?.to_str()?.parse().ok()?,
            is_tied: arguments.next()? == TIED,
            temp_dir: arguments.next()?.into(),
            writable: arguments.by_ref().take_while(|word| word != "--").map(Into::into).collect(),
            command: arguments.collect(),
        })
    }

    fn carry_out(self) -> Result<(), (u8, String)> {
        let refused = |error: Error| (REFUSED, error.to_string());
        kernel::restrict(&self.writable, self.tier).map_err(refused)?;
        let [program, arguments @ ..] = self.command.as_slice() else { return Ok(()) };
        if self.is_tied {
            kernel::die_with_parent();
        }
        // Only now: an earlier command may have left a symlink in its place. With nothing writable
        // this fails, as any use of it would.
        let _ = make_temp_dir(&self.temp_dir);
        if self.tier > Tier::T1 {
            let _ = endings().thread_unblock();
        }
        Err(become_it(Command::new(program).args(arguments).env("TMPDIR", &self.temp_dir)))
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
            Err(program
                .map_or_else(|| misused(SHIELD), |it| become_it(Command::new(it).args(arguments))))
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
