//! What a policy grants, and how much of that a tier can hold a command to.

use std::{collections::BTreeSet, fs, path::Path};

use crate::{Sandbox, Script, Tier, paths::resolved, with_home};

/// What a shell does by itself, which starts no program.
const BUILTINS: &str = ": [ break builtin cd command continue echo exec exit false printf pwd read \
    return set shift test time true umask wait";
const SYSTEM_DIRS: [&str; 3] = ["/bin/", "/usr/bin/", "/usr/local/bin/"];

/// A list such as `fs.read`, `fs.write:src/**`, `network` and `exec:git`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capabilities {
    may_read: bool,
    may_use_network: bool,
    writes: Vec<String>,
    /// With none named, any.
    commands: BTreeSet<String>,
    unknown: Vec<String>,
    /// Whether a policy listed them, as opposed to saying nothing.
    is_listed: bool,
}

/// Reading, the network, any command, and writing under the root.
impl Default for Capabilities {
    fn default() -> Self {
        Self { is_listed: false, ..Self::new(["fs.read", "fs.write", "network"]) }
    }
}

impl Capabilities {
    /// Reads a list. One that is not known grants nothing.
    pub fn new(list: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let (may_read, may_use_network, writes, commands, unknown) = Default::default();
        let mut all =
            Self { may_read, may_use_network, writes, commands, unknown, is_listed: true };
        for capability in list {
            let capability = capability.as_ref().trim();
            match capability.split_once(':').map(|(kind, what)| (kind, what.trim())) {
                None if capability == "fs.read" => all.may_read = true,
                None if capability == "network" => all.may_use_network = true,
                None if capability == "fs.write" => all.writes.push("**".into()),
                Some(("fs.write", pattern)) if !pattern.is_empty() => {
                    all.writes.push(pattern.into());
                }
                Some(("exec", name)) if !name.is_empty() => drop(all.commands.insert(name.into())),
                _ => all.unknown.push(capability.into()),
            }
        }
        all
    }

    /// Whether `fs.read` is among them.
    pub fn may_read(&self) -> bool {
        self.may_read
    }

    /// Checks each program in a command against those that are named. An error says which is not.
    pub fn admit(&self, script: &Script) -> Result<(), String> {
        if self.commands.is_empty() || self.commands.contains("*") {
            return Ok(());
        }
        if script.is_obscure {
            return Err("the command cannot be read well enough to tell what it runs".into());
        }
        let is_allowed = |program: &str| {
            let name = SYSTEM_DIRS.iter().find_map(|dir| program.strip_prefix(dir));
            self.commands.contains(program)
                || self.commands.contains(name.unwrap_or(program))
                || BUILTINS.split_whitespace().any(|builtin| builtin == program)
        };
        match script.calls.iter().find(|call| !call.is_function && !is_allowed(&call.program)) {
            Some(call) => Err(format!("there is no capability exec:{}", call.program)),
            None => Ok(()),
        }
    }

    /// Makes what they grant writable, and nothing else. Also returns what to say of each that
    /// grants nothing, or that the sandbox's tier cannot enforce.
    pub fn apply(&self, sandbox: Sandbox) -> (Sandbox, Vec<String>) {
        let (tier, mut sandbox) = (sandbox.tier(), sandbox.read_only());
        let unknown = |name| format!("the capability {name:?} is unknown, and grants nothing");
        let mut caveats: Vec<_> = self.unknown.iter().map(unknown).collect();
        for pattern in &self.writes {
            if let Err(problem) = allow(&mut sandbox, pattern) {
                caveats.push(format!("fs.write:{pattern} grants nothing: {problem}"));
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
