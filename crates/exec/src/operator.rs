//! What the operator's own configuration says of containment. Nothing in a project has a say.

use std::{
    env,
    path::{Path, PathBuf},
};

use loom_client::{ConfigFile, Settings, Switch};
use loom_contain::{Error, Root, Sandbox, Script, with_home};

/// Each agent program with the one folder that it needs: a variable that moves it, what follows
/// that variable's value, and where it is by default.
const PRESETS: [(&str, &str, &str, &str); 6] = [
    ("codex", "CODEX_HOME", "", "~/.codex"),
    ("copilot", "COPILOT_HOME", "", "~/.copilot"),
    ("gemini", "GEMINI_CLI_HOME", ".gemini", "~/.gemini"),
    ("hermes", "HERMES_HOME", "", "~/.hermes"),
    ("opencode", "XDG_DATA_HOME", "opencode", "~/.local/share/opencode"),
    ("pi", "PI_CODING_AGENT_DIR", "", "~/.pi/agent"),
];
/// What, in Loom's home, decides how the next command is contained, or undoes this one's harm.
const GUARDED: &str = "loom.toml routes.toml operator.json logins cache cache/policies entities \
    snapshots log index server.lock";

/// The operator's settings.
#[derive(Clone)]
pub struct Operator {
    pub(crate) home: PathBuf,
    file: ConfigFile,
    pub(crate) also_guarded: Vec<PathBuf>,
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
    /// What `loom.toml` says.
    pub fn of(settings: &Settings) -> Self {
        Self {
            home: settings.home().to_owned(),
            file: settings.file().clone(),
            also_guarded: Vec::new(),
        }
    }

    /// Whether writes are contained in this root. Also returns what to say of that.
    ///
    /// A project goes by its folder and not its remote, which a contained command could change.
    pub fn contains(&self, root: &Root) -> (bool, Option<String>) {
        let file = self.home.join("loom.toml");
        let file = file.display();
        let projects = self.file.projects.iter().filter_map(|(dir, project)| {
            let dir = Some(with_home(dir)).filter(|dir| dir.is_absolute())?.canonicalize().ok()?;
            root.path().starts_with(&dir).then_some((dir, project.contain_provider_writes?))
        });
        let stays_on = |why: &str| (true, Some(format!("containment stays on: in {file}, {why}")));
        let is_unplaced = self.file.contain_provider_writes.is_some_and(|it| it != Switch::On)
            || self.file.projects.keys().any(|dir| with_home(dir).is_relative());
        match projects.max_by_key(|(dir, _)| dir.as_os_str().len()) {
            Some((dir, Switch::Off)) => {
                let dir = dir.display();
                (false, Some(format!("writes are NOT contained: {file} turns that off for {dir}")))
            }
            Some((_, Switch::Malformed)) => {
                stays_on("contain_provider_writes is neither true nor false")
            }
            None if is_unplaced => {
                stays_on(r#"contain_provider_writes counts only under [projects."/the/folder"]"#)
            }
            _ => (true, None),
        }
    }

    /// What holds for an agent program. One that is not known is taken to need nothing.
    pub fn admission(&self, provider: &str) -> Admission {
        let canonical = |name: &str| match name.trim().to_lowercase().as_str() {
            "claude" => "claude-code".to_owned(),
            name => name.to_owned(),
        };
        let provider = canonical(provider);
        let declared = self.file.providers.iter().find(|(name, _)| canonical(name) == provider);
        let declared = declared.map(|(_, config)| config.clone()).unwrap_or_default();
        if declared.containable == Some(false) {
            return Admission::Refused;
        }
        let preset = PRESETS.into_iter().filter(|(name, ..)| *name == provider);
        let preset = preset.map(|(_, variable, below, default)| {
            let moved = env::var_os(variable).filter(|dir| !dir.is_empty());
            moved.map_or_else(|| default.into(), |dir| Path::new(&dir).join(below))
        });
        let paths = declared.allow_write.unwrap_or_else(|| preset.collect());
        Admission::Contained(paths.iter().map(with_home).collect())
    }

    /// The first program in a command that is declared not containable.
    pub fn uncontainable<'a>(&self, script: &'a Script) -> Option<&'a str> {
        script.programs().find(|name| self.admission(name) == Admission::Refused)
    }

    /// Refuses a sandbox from which a command could loosen the next one.
    pub fn check(&self, sandbox: &Sandbox) -> Result<(), Error> {
        let entities = self.file.entities_dir.iter().map(|dir| self.home.join(dir));
        let guarded = GUARDED
            .split(' ')
            .map(|name| self.home.join(name))
            .chain(entities)
            .chain(self.also_guarded.clone());
        for path in guarded {
            let real = path.canonicalize().unwrap_or_else(|_| path.clone());
            if sandbox.may_write(&path) || sandbox.writable().any(|path| path.starts_with(&real)) {
                let problem = "would be writable, and it decides what commands may do; keep it, and Loom's home, outside the root and every grant";
                return Err(Error::Path { path, problem: problem.into() });
            }
        }
        Ok(())
    }
}
