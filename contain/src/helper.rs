//! The helper, which restricts itself and then becomes the command.
//!
//! Its arguments are `--confine TIER LIFE TEMP_DIR [WRITABLE]… -- [COMMAND]…`. They can only narrow
//! what the process may do, so it does not matter who passes them.

use std::{
    env,
    ffi::OsString,
    fs::{self, DirBuilder},
    io,
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{self, Command},
};

use crate::{Error, Tier, kernel};

/// The exit status of a command that was not run, as `env` and `timeout` have it.
pub const REFUSED: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

const FLAG: &str = "--confine";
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
        let fixed = [FLAG, self.tier.name(), if self.is_tied { TIED } else { "free" }];
        let paths = [self.temp_dir].into_iter().chain(self.writable).map(Into::into);
        let own = fixed.into_iter().map(Into::into).chain(paths);
        own.chain(["--".into()]).chain(self.command).collect()
    }

    fn parse(mut arguments: impl Iterator<Item = OsString>) -> Option<Self> {
        let tier = arguments.next()?;
        Some(Self {
            tier: Tier::ALL.into_iter().find(|known| tier == known.name())?,
            is_tied: arguments.next()? == TIED,
            temp_dir: arguments.next()?.into(),
            writable: arguments.by_ref().take_while(|it| it != "--").map(Into::into).collect(),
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
        let error = Command::new(program).args(arguments).env("TMPDIR", &self.temp_dir).exec();
        let name = Path::new(program).display();
        Err(match error.kind() {
            io::ErrorKind::NotFound => (NOT_FOUND, format!("{name}: command not found")),
            _ => (NOT_EXECUTABLE, format!("{name}: {error}")),
        })
    }
}

/// Call this first in `main`, before any thread starts. In a process that a [`Sandbox`] started as
/// its helper, it does not return.
///
/// [`Sandbox`]: crate::Sandbox
pub fn become_helper_if_asked() {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != FLAG) {
        return;
    }
    let orders = Orders::parse(arguments).ok_or((REFUSED, format!("{FLAG} is not for people")));
    let (status, problem) = orders.and_then(Orders::carry_out).err().unzip();
    if let Some(problem) = problem {
        eprintln!("error: {problem}");
    }
    process::exit(status.unwrap_or(0).into());
}

fn make_temp_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(dir)?;
    fs::write(dir.join(".gitignore"), "*\n")
}
