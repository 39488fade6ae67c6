//! What agent programs need in order to run contained.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use loom_contain::{Error, Sandbox, Script, with_home};
use loom_disk::{Disk, RealDisk};

use crate::Operator;

/// Where a program keeps its state.
struct Preset {
    provider: &'static str,
    /// The variable that moves the folder, and what follows that variable's value.
    moved_by: (&'static str, &'static str),
    folder: &'static str,
    /// With none, it needs the whole folder.
    parts: &'static str,
}

const fn preset(
    provider: &'static str,
    moved_by: (&'static str, &'static str),
    folder: &'static str,
    parts: &'static str,
) -> Preset {
    Preset { provider, moved_by, folder, parts }
}

const PRESETS: [Preset; 10] = [
    preset(
        "claude-code",
        ("CLAUDE_CONFIG_DIR", ""),
        "~/.claude",
        "debug file-history paste-cache plans projects session-env sessions shell-snapshots tasks todos \
         history.jsonl .credentials.json",
    ),
    preset("codex", ("CODEX_HOME", ""), "~/.codex", ""),
    preset("copilot", ("COPILOT_HOME", ""), "~/.copilot", ""),
    preset("cursor", ("CURSOR_DATA_DIR", ""), "~/.cursor", "chats projects"),
    preset("gemini", ("GEMINI_CLI_HOME", ".gemini"), "~/.gemini", ""),
    preset("hermes", ("HERMES_HOME", ""), "~/.hermes", ""),
    preset("opencode", ("XDG_DATA_HOME", "opencode"), "~/.local/share/opencode", ""),
    preset("opencode", ("XDG_STATE_HOME", "opencode"), "~/.local/state/opencode", ""),
    preset("opencode", ("XDG_CACHE_HOME", "opencode"), "~/.cache/opencode", ""),
    preset("pi", ("PI_CODING_AGENT_DIR", ""), "~/.pi/agent", ""),
];

impl Preset {
    fn paths(&self) -> Vec<PathBuf> {
        let (variable, below) = self.moved_by;
        let moved = env::var_os(variable).filter(|dir| !dir.is_empty());
        let folder =
            moved.map_or_else(|| with_home(self.folder), |dir| Path::new(&dir).join(below));
        if self.parts.is_empty() {
            return vec![folder];
        }
        let parts = self.parts.split_whitespace().map(|part| folder.join(part));
        parts.filter(|path| path.extension().is_none() || path.exists()).collect()
    }
}

/// Whether an agent program may be started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Yes, with these paths writable beside the root.
    Contained(Vec<PathBuf>),
    /// No: it is declared not to work contained.
    Refused,
}

impl Operator {
    /// What holds for an agent program. One that is not known is taken to have no state.
    pub fn admission(&self, provider: &str) -> Admission {
        let provider = canonical(provider);
        let declared = self.file.providers.iter().find(|(name, _)| canonical(name) == provider);
        let declared = declared.map(|(_, config)| config.clone()).unwrap_or_default();
        if declared.containable == Some(false) {
            return Admission::Refused;
        }
        let preset = PRESETS.iter().filter(|it| it.provider == provider).flat_map(Preset::paths);
        let paths = declared.allow_write.unwrap_or_else(|| preset.collect());
        Admission::Contained(paths.iter().map(with_home).collect())
    }

    /// The first program in a command that is declared not containable.
    pub fn uncontainable<'a>(&self, script: &'a Script) -> Option<&'a str> {
        script.programs().find(|name| self.admission(name) == Admission::Refused)
    }

    /// Gives a sandbox what an agent program needs: its own state, what Loom's hooks write, and what its
    /// commands' tools do.
    pub fn accommodate(&self, provider: &str, sandbox: &mut Sandbox) -> Result<(), Error> {
        let Admission::Contained(paths) = self.admission(provider) else { return Ok(()) };
        for path in paths {
            // On its first run it has none, and could not make it. If this fails, `allow` says so.
            let is_folder = path.is_absolute() && path.extension().is_none();
            let _ = is_folder.then(|| fs::create_dir_all(&path));
            sandbox.allow(&path)?;
        }
        for dir in &self.hook_folders {
            let _ = RealDisk.create_dir(dir);
            sandbox.allow_state(dir)?;
        }
        sandbox.allow_tools(&self.package_caches(sandbox.root()));
        Ok(())
    }
}

fn canonical(provider: &str) -> String {
    match provider.trim().to_lowercase().as_str() {
        "claude" => "claude-code".to_owned(),
        "cursor-agent" => "cursor".to_owned(),
        name => name.to_owned(),
    }
}
