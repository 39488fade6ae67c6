//! What Loom knows of one runtime, and the list of them all.

use std::{
    env, fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use derive_more::Debug;
use loom_schemas::Name;
use serde_with::SerializeDisplay;

use crate::{
    adapter::Adapter, claude_code, codex, connect::Layout, copilot, cursor, gemini, hermes,
    import::Schema, notes::NoteFile, opencode, pi,
};

/// An agent runtime.
#[derive(Clone, Copy, Debug, SerializeDisplay)]
#[debug("{self}")]
pub struct Runtime(pub(crate) &'static Definition);

pub(crate) struct Definition {
    /// Its name in an entry's `runtime`, and in commands.
    pub(crate) name: &'static str,
    /// Its program, whose name commands accept too.
    pub(crate) program: &'static str,
    pub(crate) adapter: fn() -> Box<dyn Adapter>,
    /// The folder of each of its profiles' settings, the one in use first.
    pub(crate) config_dirs: fn() -> Vec<PathBuf>,
    /// The folders and files in which it keeps its sessions, given one of those folders.
    pub(crate) history: fn(&Path) -> Vec<PathBuf>,
    /// Whether a file in those places holds sessions.
    pub(crate) is_history: fn(&Path) -> bool,
    /// The schemas of those that are databases.
    pub(crate) databases: &'static [Schema],
    /// Where in one of those folders Loom is to be set up.
    pub(crate) layout: fn(&Path) -> Layout,
    /// The instruction files that it loads from a project's folders. Of each list, it loads the first that is there.
    pub(crate) instructions: &'static [&'static [&'static str]],
    /// Its own files of instructions and memories in one of its folders, given the top folder of a project.
    pub(crate) notes: fn(&Path, &Path) -> Vec<NoteFile>,
    /// Variables that it sets for the commands that its model runs.
    pub(crate) variables: &'static [&'static str],
    /// The arguments with which it answers standard input with no tools, and keeps no session. Empty if it has none.
    pub(crate) without_tools: &'static [&'static str],
    /// What only the user can do, once it is connected.
    pub(crate) steps_left: &'static str,
}

impl Runtime {
    /// Every runtime.
    pub const ALL: &[Self] = &[
        claude_code::RUNTIME,
        codex::RUNTIME,
        opencode::RUNTIME,
        hermes::RUNTIME,
        pi::RUNTIME,
        gemini::RUNTIME,
        copilot::RUNTIME,
        cursor::RUNTIME,
    ];

    /// Its name in an entry's `runtime`, and in commands.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The name of its program.
    pub fn program(self) -> &'static str {
        self.0.program
    }

    /// The entity that it is unless another is named.
    pub fn entity(self) -> Name {
        Name::known(self.name())
    }

    /// The folder of each of its profiles' settings, the one in use first.
    pub fn config_dirs(self) -> Vec<PathBuf> {
        (self.0.config_dirs)()
    }

    /// The folders and files in which it keeps its sessions, whether or not they exist.
    pub fn history(self) -> Vec<PathBuf> {
        self.config_dirs().iter().flat_map(|dir| (self.0.history)(dir)).collect()
    }

    /// Whether a file in those places holds sessions.
    pub fn is_history(self, file: &Path) -> bool {
        (self.0.is_history)(file)
    }

    /// What only the user can do, once it is connected.
    pub fn steps_left(self) -> &'static str {
        self.0.steps_left
    }

    /// The arguments with which it answers standard input with no tools, if it can.
    pub fn without_tools(self) -> Option<&'static [&'static str]> {
        Some(self.0.without_tools).filter(|arguments| !arguments.is_empty())
    }

    /// The variable that says that an agent, and no person, runs this process.
    pub fn agent_variable() -> Option<&'static str> {
        let own = Self::ALL.iter().flat_map(|runtime| runtime.0.variables);
        own.chain(&[loom_schemas::AGENT_VARIABLE])
            .copied()
            .find(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
    }

    pub(crate) fn adapter(self) -> Box<dyn Adapter> {
        (self.0.adapter)()
    }
}

/// The folder that an environment variable names, or else the usual one in the user's home.
pub(crate) fn folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let given = env::var_os(variable).filter(|dir| !dir.is_empty());
    given.map(Into::into).or_else(|| Some(env::home_dir()?.join(in_home)))
}

/// Beside its sessions, a runtime keeps JSON of other kinds.
pub(crate) fn is_log_or_database(file: &Path) -> bool {
    let name = file.to_string_lossy().to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    [".jsonl", ".db"].iter().any(|ending| name.ends_with(ending))
}

impl PartialEq for Runtime {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Runtime {}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Runtime {
    type Err = loom_client::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = name.trim().to_lowercase();
        Self::ALL
            .iter()
            .copied()
            .find(|runtime| [runtime.name(), runtime.program()].contains(&&*name))
            .ok_or_else(|| {
                let names: Vec<_> = Self::ALL.iter().map(|runtime| runtime.name()).collect();
                loom_client::Error::Setting(format!("the runtimes are {}", names.join(", ")))
            })
    }
}
