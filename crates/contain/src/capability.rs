//! What a policy grants, and how much of that a tier can hold a command to.

use std::{collections::BTreeSet, fs, path::Path};

use loom_shell::Call;
use wildmatch::WildMatch;

use crate::{Sandbox, Script, Tier, paths::resolved, with_home};

/// What a shell does by itself, which starts no program.
const BUILTINS: &str = ": [ break builtin cd command continue echo exec exit false printf pwd read \
    return set shift test time true umask wait";
const SYSTEM_DIRS: [&str; 3] = ["/bin/", "/usr/bin/", "/usr/local/bin/"];
/// For an entity whose policy lists none.
const DEFAULT: [&str; 3] = ["fs.read", "fs.write", "network"];

/// A capability that an operator has defined, such as `docker.ps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedCapability {
    /// What a policy lists it as.
    pub name: String,
    /// How the commands that need it begin.
    pub commands: Vec<String>,
    /// The capabilities that those commands are given. With no commands, every command is.
    pub grants: Vec<String>,
}

impl NamedCapability {
    fn covers(&self, call: &Call) -> bool {
        self.commands.iter().any(|command| {
            let mut words =
                [plain(&call.program)].into_iter().chain(call.arguments.iter().map(String::as_str));
            let mut patterns = command.split_whitespace().map(WildMatch::new).peekable();
            patterns.peek().is_some()
                && patterns.all(|it| words.next().is_some_and(|word| it.matches(word)))
        })
    }
}

/// A list such as `fs.read`, `fs.write:src/**`, `network` and `exec:git`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    may_read: bool,
    may_use_network: bool,
    writes: Vec<String>,
    /// Stores of keys that may be read.
    reads: Vec<String>,
    /// Patterns for the secret variables that are passed on.
    variables: Vec<String>,
    /// Actions that need no approval.
    approved: BTreeSet<String>,
    /// With none named, any.
    commands: BTreeSet<String>,
    held: Vec<NamedCapability>,
    lacked: Vec<NamedCapability>,
    caveats: Vec<String>,
    /// Whether a policy listed them, as opposed to saying nothing.
    is_listed: bool,
}

impl Capabilities {
    /// Reads a list. With none: reading, the network, any command, and writing under the root. One
    /// that is not known grants nothing.
    pub fn new(list: Option<&[String]>, defined: Vec<NamedCapability>) -> Self {
        let mut all = Self { is_listed: list.is_some(), ..Self::default() };
        let list =
            list.map_or(DEFAULT.into(), |it| it.iter().map(|it| it.trim()).collect::<Vec<_>>());
        (all.held, all.lacked) = defined.into_iter().partition(|it| list.contains(&&*it.name));
        let held = all.held.clone();
        all.add(list.into_iter().filter(|name| !held.iter().any(|it| it.name == *name)));
        all.add(held.iter().filter(|it| it.commands.is_empty()).flat_map(|it| &it.grants));
        all
    }

    /// Adds more of the built-in ones.
    pub fn add(&mut self, list: impl IntoIterator<Item: AsRef<str>>) {
        for capability in list {
            let capability = capability.as_ref().trim();
            let parts =
                capability.split_once(':').map(|(kind, what)| (kind, what.trim().to_owned()));
            match parts.filter(|(_, what)| !what.is_empty()) {
                None if capability == "fs.read" => self.may_read = true,
                None if capability == "network" => self.may_use_network = true,
                None if capability == "fs.write" => self.writes.push("**".into()),
                Some(("fs.write", pattern)) => self.writes.push(pattern),
                Some(("fs.read", path)) => self.reads.push(path),
                Some(("env", pattern)) => self.variables.push(pattern),
                Some(("approved", action)) => drop(self.approved.insert(action)),
                Some(("exec", name)) => drop(self.commands.insert(name)),
                _ => self
                    .caveats
                    .push(format!("the capability {capability:?} is unknown, and grants nothing")),
            }
        }
    }

    /// Whether `fs.read` is among them.
    pub fn may_read(&self) -> bool {
        self.may_read
    }

    /// Whether `network` is among them.
    pub fn may_use_network(&self) -> bool {
        self.may_use_network
    }

    /// Whether they grant this variable by its very name.
    pub fn names_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|pattern| pattern == name)
    }

    /// Whether they grant this variable, by its name or by a pattern.
    pub fn grants_variable(&self, name: &str) -> bool {
        self.variables.iter().any(|pattern| WildMatch::new(pattern).matches(name))
    }

    /// Whether they spare this action a person's approval.
    pub fn approves(&self, action: &str) -> bool {
        self.approved.contains(action)
    }

    /// Checks each program in a command, and adds what named capabilities grant that command. An error
    /// says what is lacking.
    pub fn admit(&mut self, script: &Script) -> Result<(), String> {
        let is_any_allowed = self.commands.is_empty() || self.commands.contains("*");
        if script.is_obscure && !is_any_allowed {
            return Err("the command cannot be read well enough to tell what it runs".into());
        }
        let is_covered = |call: &Call| self.held.iter().any(|named| named.covers(call));
        for call in script.calls.iter().filter(|call| !call.is_function && !is_covered(call)) {
            let is_needed = |named: &&NamedCapability| named.commands.iter().any(|it| call.is(it));
            if let Some(named) = self.lacked.iter().find(is_needed) {
                return Err(format!("there is no capability {}", named.name));
            }
            let program = call.program.as_str();
            let is_named =
                self.commands.contains(program) || self.commands.contains(plain(program));
            if !(is_any_allowed || is_named || BUILTINS.split_whitespace().any(|it| it == program))
            {
                return Err(format!("there is no capability exec:{program}"));
            }
        }
        for named in self.held.clone().iter().filter(|named| !named.grants.is_empty()) {
            let mut calls = script.calls.iter().filter(|call| call.program != "cd");
            if !calls.clone().any(|call| named.commands.iter().any(|it| call.is(it))) {
                continue;
            }
            if calls.all(|call| named.covers(call) && !call.is_function) && !script.is_obscure {
                self.add(&named.grants);
            } else {
                let (name, commands) = (&named.name, named.commands.join(" or "));
                self.caveats.push(format!("{name} grants nothing here: that takes a command that is only {commands}, with its arguments"));
            }
        }
        Ok(())
    }

    /// Makes what they grant writable, and nothing else. Also returns what to say of each that
    /// grants nothing, or that the sandbox's tier cannot enforce.
    pub fn apply(&self, sandbox: Sandbox) -> (Sandbox, Vec<String>) {
        let (tier, mut sandbox) = (sandbox.tier(), sandbox.read_only());
        let mut caveats = self.caveats.clone();
        for pattern in &self.writes {
            if let Err(problem) = allow(&mut sandbox, pattern) {
                caveats.push(format!("fs.write:{pattern} grants nothing: {problem}"));
            }
        }
        for pattern in &self.reads {
            let path = sandbox.root().path().join(with_home(pattern.trim_end_matches("/**")));
            if let Err(problem) = sandbox.allow_reading(&path) {
                caveats.push(format!("fs.read:{pattern} grants nothing: {problem}"));
            }
        }
        let gaps = [
            (!self.may_read, format!("fs.read is not granted, but {tier} cannot prevent reading")),
            (
                !self.may_use_network && tier < Tier::T3,
                format!("network is not granted, but {tier} cannot prevent its use; t3 can"),
            ),
            (
                self.may_use_network && self.is_listed && tier == Tier::T3,
                "network is granted, but t3 has none".into(),
            ),
            (
                !self.commands.is_empty() && !self.commands.contains("*"),
                "exec: is checked against the command's text; no tier checks what it goes on to start".into(),
            ),
        ];
        caveats.extend(gaps.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)));
        (sandbox, caveats)
    }
}

/// A program without the system's folder that it is in.
fn plain(program: &str) -> &str {
    SYSTEM_DIRS.iter().find_map(|dir| program.strip_prefix(dir)).unwrap_or(program)
}

fn allow(sandbox: &mut Sandbox, pattern: &str) -> Result<(), String> {
    let tree = pattern.strip_suffix("**").filter(|dir| dir.is_empty() || dir.ends_with('/'));
    let named = tree.unwrap_or(pattern);
    if named.contains(['*', '?']) {
        return Err("the kernel takes a file or a whole folder; write it as FOLDER/**".into());
    }
    let root = sandbox.root().path();
    let path: std::path::PathBuf = root.join(with_home(named)).components().collect();
    let is_plain = !Path::new(named).components().any(|it| it == std::path::Component::ParentDir);
    if tree.is_some() && is_plain && resolved(&path).starts_with(root) {
        // If it cannot be made, that it is missing is reported next.
        let _ = fs::create_dir_all(&path);
    }
    sandbox.allow(&path).map_err(|error| error.to_string())
}
