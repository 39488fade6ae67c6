//! The command line by which a runtime starts Loom.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::runtime::Runtime;

/// The `loom` program, and the options that every run of it gets. They never hold a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    program: String,
    options: Vec<String>,
}

impl Launch {
    /// Runs `program`. A link to it on the `PATH` is preferred, since that outlives an upgrade.
    pub fn of(program: &Path) -> Self {
        let real = program.canonicalize().ok();
        let linked = on_path("loom").filter(|linked| linked.canonicalize().ok() == real);
        let program = linked.as_deref().unwrap_or(program).to_string_lossy().into_owned();
        Self { program, options: Vec::new() }
    }

    /// Adds an option such as `--entity`, if it has a value.
    pub fn with(mut self, option: &str, value: Option<impl ToString>) -> Self {
        self.options.extend(value.into_iter().flat_map(|it| [option.to_owned(), it.to_string()]));
        self
    }

    /// The program's file, if it is still there.
    pub fn program(&self) -> Result<PathBuf, &str> {
        let path = Path::new(&self.program);
        let found = if path.is_absolute() { Some(path.to_owned()) } else { on_path(&self.program) };
        found.filter(|path| path.is_file()).ok_or(&self.program)
    }

    /// The value of an option.
    pub fn option(&self, option: &str) -> Option<&str> {
        self.options.iter().skip_while(|word| *word != option).nth(1).map(String::as_str)
    }

    /// The line that runs the server from a shell.
    pub fn serve_line(&self) -> String {
        shell_line(&self.words(&["serve"]))
    }

    pub(super) fn words(&self, command: &[&str]) -> Vec<String> {
        let command = command.iter().map(|word| (*word).to_owned());
        [self.program.clone()].into_iter().chain(command).chain(self.options.clone()).collect()
    }

    pub(super) fn hook(&self, runtime: Runtime) -> Vec<String> {
        self.words(&["hook", runtime.name()])
    }

    pub(super) fn mcp(&self, runtime: Runtime) -> Vec<String> {
        self.words(&["mcp", "--runtime", runtime.name()])
    }

    /// The launch that runs this hook, if it is Loom's.
    pub(super) fn of_hook(words: &[String], runtime: Runtime) -> Option<Self> {
        match words {
            [program, hook, name, options @ ..]
                if is_loom(program) && hook == "hook" && name.parse().ok() == Some(runtime) =>
            {
                Some(Self { program: program.clone(), options: options.to_vec() })
            }
            _ => None,
        }
    }
}

/// By its usual name, or by the one that it has now.
pub(super) fn is_loom(program: &str) -> bool {
    let name = Path::new(program).file_name();
    name.is_some_and(|name| name == "loom")
        || env::current_exe().is_ok_and(|own| own.file_name() == name)
}

pub(super) fn shell_line(words: &[String]) -> String {
    let words = words.iter().map(String::as_str);
    shlex::try_join(words).expect("neither a path nor an argument holds a NUL")
}

pub(super) fn on_path(program: &str) -> Option<PathBuf> {
    let dirs = env::split_paths(&env::var_os("PATH")?).collect::<Vec<_>>();
    dirs.into_iter().map(|dir| dir.join(program)).find(|path| path.is_absolute() && path.is_file())
}
