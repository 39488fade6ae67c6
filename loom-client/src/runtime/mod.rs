//! The agent runtimes that Loom knows. Each has one adapter, which reads both its transcripts and
//! its hooks' input, so that the two give the same entries under the same ids.

mod claude_code;
mod codex;
mod forks;
mod hermes;
mod meter;
mod opencode;
mod payload;
mod pi;
mod recorder;
mod site;
mod speaker;
mod tally;

use std::{env, fmt, path::PathBuf, str::FromStr};

use loom_schemas::{Json, Name, Object};
use serde::{Serialize, Serializer};

pub(crate) use self::{
    forks::Forks,
    recorder::{Memo, PlacedTurn, Recorder, move_to},
    site::Site,
    tally::Tally,
};

/// An agent runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Runtime {
    /// Claude Code.
    ClaudeCode,
    /// Codex CLI.
    Codex,
    /// OpenCode, version 1 or 2.
    OpenCode,
    /// Hermes Agent.
    Hermes,
    /// pi.
    Pi,
}

impl Runtime {
    /// Every runtime.
    pub const ALL: &[Self] =
        &[Self::ClaudeCode, Self::Codex, Self::OpenCode, Self::Hermes, Self::Pi];

    /// Its name in an entry's `runtime`, and in commands.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::OpenCode => "opencode",
            Self::Hermes => "hermes",
            Self::Pi => "pi",
        }
    }

    /// The entity that it is unless another is named.
    pub fn entity(self) -> Name {
        Name::known(self.name())
    }

    /// The folder of its settings, where its own environment variables put that.
    pub fn config_dir(self) -> Option<PathBuf> {
        match self {
            Self::ClaudeCode => folder("CLAUDE_CONFIG_DIR", ".claude"),
            Self::Codex => folder("CODEX_HOME", ".codex"),
            Self::OpenCode => Some(folder("XDG_CONFIG_HOME", ".config")?.join("opencode")),
            Self::Hermes => {
                Some(hermes::profiles(folder("HERMES_HOME", ".hermes")?).swap_remove(0))
            }
            Self::Pi => folder("PI_CODING_AGENT_DIR", ".pi/agent"),
        }
    }

    /// The same for each of its profiles, the one in use first.
    pub fn config_dirs(self) -> Vec<PathBuf> {
        match self {
            Self::Hermes => {
                folder("HERMES_HOME", ".hermes").map(hermes::profiles).unwrap_or_default()
            }
            _ => self.config_dir().into_iter().collect(),
        }
    }

    /// The folders and files in which it keeps its sessions, whether or not they exist.
    pub fn history(self) -> Vec<PathBuf> {
        let names: &[_] = match self {
            Self::ClaudeCode => &["projects"],
            Self::Codex => &["sessions", "archived_sessions"],
            Self::OpenCode => {
                let data = folder("XDG_DATA_HOME", ".local/share");
                return data.map(|data| opencode::databases(&data)).unwrap_or_default();
            }
            Self::Hermes => &["state.db"],
            Self::Pi => &["sessions"],
        };
        self.config_dirs().iter().flat_map(|dir| names.iter().map(|name| dir.join(name))).collect()
    }

    pub(crate) fn adapter(self) -> Box<dyn Adapter> {
        match self {
            Self::ClaudeCode => Box::<claude_code::ClaudeCode>::default(),
            Self::Codex => Box::<codex::Codex>::default(),
            Self::OpenCode => Box::new(opencode::OpenCode),
            Self::Hermes => Box::<hermes::Hermes>::default(),
            Self::Pi => Box::<pi::Pi>::default(),
        }
    }
}

fn folder(variable: &str, in_home: &str) -> Option<PathBuf> {
    let given = env::var_os(variable).filter(|dir| !dir.is_empty());
    given.map(Into::into).or_else(|| Some(env::home_dir()?.join(in_home)))
}

impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Runtime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl FromStr for Runtime {
    type Err = crate::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let name = name.trim().to_lowercase();
        let name = if name == "claude" { "claude-code" } else { &name };
        Self::ALL.iter().copied().find(|runtime| runtime.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|runtime| runtime.name()).collect();
            crate::Error::Setting(format!("the runtimes are {}", names.join(", ")))
        })
    }
}

/// Reads one runtime's formats.
pub(crate) trait Adapter: Send {
    /// Whether a record could only be from one of this runtime's transcripts.
    fn recognises(&self, record: &Object) -> bool;

    /// Records what one record of a transcript tells.
    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip>;

    /// Records what it has kept back, once a whole transcript is read.
    fn end(&mut self, _recorder: &mut Recorder) {}

    /// Records what a hook's input tells, and says what else is to be done.
    fn hear(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Result<Cue, Skip>;

    /// The most that a hook may add to the model's context.
    fn context_bytes(&self) -> usize {
        9500
    }

    /// What a hook prints to add `context` for the model, and show `warning` to the user.
    fn answer(&self, _event: &str, context: &str, warning: Option<&str>) -> Object {
        let mut answer = Object::default();
        answer.set("context", context);
        warning.inspect(|warning| answer.set("warning", warning));
        answer
    }
}

/// Why a record gave nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Skip {
    Broken,
    Unknown,
}

/// What a hook is to do, beside storing what its input told.
#[derive(Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct Cue {
    /// Whether what it prints now reaches the model.
    pub(crate) may_speak: bool,
    /// Whether the session is beginning, or being resumed.
    pub(crate) is_start: bool,
    /// Whether the model has lost what it was told before.
    pub(crate) has_forgotten: bool,
    /// Whether the session has just been forked from another.
    pub(crate) is_fork: bool,
    /// The prompt that has just been given.
    pub(crate) prompt: Option<String>,
    /// A transcript that may tell more than the hooks do.
    pub(crate) transcript: Option<PathBuf>,
    pub(crate) save: Option<Save>,
}

/// An occasion to save a working copy.
#[derive(Debug)]
pub(crate) enum Save {
    /// With the runtime's own summary, if it gives one.
    Compaction(Option<String>),
    Exit,
}
