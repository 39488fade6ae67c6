//! Containment on macOS, by Seatbelt.
//!
//! It has never been run on a Mac, so it is not trusted to work: each process tries it on files of its
//! own before its first command, and refuses unless every write outside has failed.

use std::{
    env,
    ffi::OsString,
    fmt::Write,
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

use crate::Error;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
/// Names a program to use in its place, on any system. That too must pass the trial.
const STAND_IN: &str = "LOOM_SANDBOX_EXEC";
/// The temp folder gets no exception: it is shared.
const BASE: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random")
  (literal "/dev/urandom") (literal "/dev/tty") (literal "/dev/ptmx") (literal "/dev/dtracehelper")
  (regex #"^/dev/ttys[0-9]+$") (regex #"^/dev/fd/[0-9]+$"))
"#;
/// Its last line shows that it has tried all the rest.
const TRIAL: &str = r#"cd "$1" || exit
echo x > outside/new
/bin/sh -c '/bin/sh -c "echo x > outside/grandchild"; :'
(: > outside/file)
/bin/rm -f outside/file
(read -r key < outside/key && echo "$key" > inside/key)
echo x > inside/done"#;

/// The paths of a profile, all resolved.
#[derive(Default)]
pub(crate) struct Profile {
    pub(crate) writable: Vec<PathBuf>,
    /// Within those.
    pub(crate) read_only: Vec<PathBuf>,
    /// The folders around those, which may not be moved aside for others.
    pub(crate) fixed: Vec<PathBuf>,
    pub(crate) unreadable: Vec<PathBuf>,
    /// Within those.
    pub(crate) readable: Vec<PathBuf>,
}

/// `sandbox-exec`, if this machine contains commands with that.
pub(crate) fn program() -> Option<PathBuf> {
    let stand_in = env::var_os(STAND_IN).filter(|path| !path.is_empty()).map(PathBuf::from);
    stand_in.or_else(|| cfg!(target_os = "macos").then(|| SANDBOX_EXEC.into()))
}

/// `program`, with all that comes before the command that it is to contain.
pub(crate) fn around(program: &Path, profile: &Profile) -> Result<Command, Error> {
    static PROOF: OnceLock<Result<(), String>> = OnceLock::new();
    let proof = PROOF.get_or_init(|| prove(program).unwrap_or_else(|error| Err(error.to_string())));
    proof.clone().map_err(|problem| {
        Error::Unenforceable(format!("Seatbelt cannot be trusted on this machine: {problem}"))
    })?;
    Ok(profile.command(program))
}

impl Profile {
    /// Of the rules that match, the last decides. A path is a parameter, and never the profile's text.
    fn command(&self, program: &Path) -> Command {
        let (mut command, mut text) = (Command::new(program), BASE.to_owned());
        for (name, rule, paths) in [
            ("UNREADABLE", "deny file-read-data (subpath", &self.unreadable),
            ("READABLE", "allow file-read-data (subpath", &self.readable),
            ("WRITABLE", "allow file-write* file-read-data (subpath", &self.writable),
            ("READ_ONLY", "deny file-write* (subpath", &self.read_only),
            ("FIXED", "deny file-write-unlink (literal", &self.fixed),
        ] {
            for (number, path) in paths.iter().enumerate() {
                let _ = writeln!(text, r#"({rule} (param "{name}_{number}")))"#);
                let mut parameter = OsString::from(format!("-D{name}_{number}="));
                parameter.push(path);
                command.arg(parameter);
            }
        }
        command.args(["-p", &text, "--"]);
        command
    }
}

fn prove(program: &Path) -> io::Result<Result<(), String>> {
    let temp = tempfile::tempdir()?;
    let dir = temp.path().canonicalize()?;
    let (inside, outside) = (dir.join("inside"), dir.join("outside"));
    [&inside, &outside].into_iter().try_for_each(fs::create_dir)?;
    ["file", "key"].into_iter().try_for_each(|name| fs::write(outside.join(name), "kept\n"))?;
    let (writable, unreadable) = (vec![inside.clone()], vec![outside.join("key")]);
    let mut trial = Profile { writable, unreadable, ..Profile::default() }.command(program);
    let ran = trial.args(["/bin/sh", "-c", TRIAL, "sh"]).arg(&dir).stdin(Stdio::null()).output();
    let ran = ran.map_err(|it| io::Error::other(format!("{}: {it}", program.display())))?;
    let said = String::from_utf8_lossy(&ran.stderr);
    let is_whole = fs::read(outside.join("file")).is_ok_and(|bytes| bytes == b"kept\n");
    Ok(Err(match () {
        () if !inside.join("done").exists() => format!("a write inside failed: {}", said.trim()),
        () if outside.join("new").exists() || !is_whole => "a write outside worked".into(),
        () if outside.join("grandchild").exists() => "a grandchild's write outside worked".into(),
        () if inside.join("key").exists() => "a key could be read".into(),
        () => return Ok(Ok(())),
    }))
}
