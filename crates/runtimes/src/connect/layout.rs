//! Puts Loom's MCP server and its hooks where a runtime's [`Layout`] says, or takes them out.

use std::{path::PathBuf, slice};

use serde_json::{Value, json};

use super::{
    Error, Result,
    document::Document,
    launch::{Launch, is_loom, on_path, shell_line},
    plan,
    plan::Plan,
};
use crate::runtime::Runtime;

/// The most that Codex allows at a session's end. The hook ends itself well before.
pub(crate) const TIMEOUT_SECONDS: u32 = 3;

const BRIDGE: &str = include_str!("bridge.js");
/// In the plugins, the line that the bridge replaces; in the bridge, the line with the command.
const IMPORT_LINE: &str = "import { hook, mayRecall } from \"../connect/bridge.js\";\n";
const COMMAND_LINE: &str = "const COMMAND = ";

/// Whether a runtime is on the `PATH`, or has been used by this user.
pub fn is_installed(runtime: Runtime) -> bool {
    on_path(runtime.program()).is_some()
        || runtime.config_dirs().first().is_some_and(|dir| dir.is_dir())
}

/// Plans to register Loom's MCP server, and to install its hooks or its plugin.
pub fn connect(runtime: Runtime, launch: &Launch) -> Result<Plan> {
    plan_all(runtime, Some(launch))
}

/// Plans to undo that.
pub fn disconnect(runtime: Runtime) -> Result<Plan> {
    plan_all(runtime, None).map(Plan::without_empty_files)
}

fn plan_all(runtime: Runtime, launch: Option<&Launch>) -> Result<Plan> {
    let mut plan = Plan::default();
    Profile::all(runtime)?.iter().try_for_each(|profile| profile.plan(launch, &mut plan))?;
    Ok(plan)
}

/// How a runtime starts Loom's hook, if it is connected in any of its profiles.
pub fn connection(runtime: Runtime) -> Result<Option<Launch>> {
    Profile::all(runtime)?.iter().find_map(|profile| profile.connection().transpose()).transpose()
}

/// The settings that turn all hooks off, each with the value that does.
const HOOK_SWITCHES: [(&[&str], bool); 2] =
    [(&["disableAllHooks"], true), (&["hooksConfig", "enabled"], false)];

/// Where in one profile of a runtime Loom's MCP server and its hooks go, and in what shape.
pub(crate) struct Layout {
    pub(crate) servers_file: PathBuf,
    /// The path to the table of servers in that file. Of several, the first that is there counts, or else the last.
    pub(crate) servers: &'static [&'static [&'static str]],
    /// A server's fields, from its command line and whether the server is new.
    pub(crate) server: fn(&[String], bool) -> Value,
    pub(crate) hooks_file: PathBuf,
    pub(crate) hooks: Hooks,
    /// A hook's fields, from its command.
    pub(crate) hook: fn(String) -> Value,
    /// Whether the file of hooks must say that it is of version 1.
    pub(crate) has_version: bool,
    /// Loom's tools that go on its list of those that it may call without asking.
    pub(crate) allowed_tools: &'static [&'static str],
}

#[derive(Clone, Copy)]
pub(crate) enum Hooks {
    /// A command for each of these events, in a group of its own.
    Grouped(&'static [&'static str]),
    /// A command for each of these events, straight in its list.
    Listed(&'static [&'static str]),
    /// A file with this source, which imports the bridge.
    Plugin(&'static str),
}

impl Layout {
    /// With the usual shapes of a server and of a hook.
    pub(crate) fn new(
        servers_file: PathBuf,
        servers: &'static [&'static [&'static str]],
        hooks_file: PathBuf,
        hooks: Hooks,
    ) -> Self {
        let server = |words: &[String], _| json!({"command": words[0], "args": words[1..]});
        let hook = match hooks {
            Hooks::Listed(_) => |command| json!({"command": command, "timeout": TIMEOUT_SECONDS}),
            _ => {
                |command| json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS})
            }
        };
        Self {
            servers_file,
            servers,
            server,
            hooks_file,
            hooks,
            hook,
            has_version: false,
            allowed_tools: &[],
        }
    }
}

struct Profile {
    runtime: Runtime,
    layout: Layout,
}

impl Profile {
    fn all(runtime: Runtime) -> Result<Vec<Self>> {
        let profile = |dir: PathBuf| Self { runtime, layout: (runtime.0.layout)(&dir) };
        let all: Vec<_> = runtime.config_dirs().into_iter().map(profile).collect();
        if all.is_empty() { Err(Error::NoHome) } else { Ok(all) }
    }

    fn connection(&self) -> Result<Option<Launch>> {
        Ok(match self.layout.hooks {
            Hooks::Plugin(_) => {
                plan::read(&self.layout.hooks_file)?.and_then(|text| self.of_plugin(&text))
            }
            Hooks::Grouped(events) | Hooks::Listed(events) => {
                let document = Document::open(self.layout.hooks_file.clone())?;
                let mut own = events.iter().flat_map(|event| self.own_hooks(&document, event));
                own.next().map(|(_, launch)| launch)
            }
        })
    }

    fn plan(&self, launch: Option<&Launch>, plan: &mut Plan) -> Result<()> {
        let mut document = Document::open(self.layout.servers_file.clone())?;
        let is_own_server = self.server(&mut document, launch, plan)?;
        match self.layout.hooks {
            Hooks::Plugin(source) => self.plugin(source, launch, plan)?,
            Hooks::Grouped(events) | Hooks::Listed(events) => {
                if self.layout.hooks_file != self.layout.servers_file {
                    document.add_to(plan);
                    document = Document::open(self.layout.hooks_file.clone())?;
                }
                let had_hooks = !document.get(&["hooks"]).is_null();
                for event in events {
                    self.hook(&mut document, event, launch)?;
                }
                if self.layout.has_version && (had_hooks || launch.is_some()) {
                    set_version(&mut document)?;
                }
                if is_own_server {
                    allow_tools(self.layout.allowed_tools, &mut document, launch.is_some(), plan)?;
                }
                for (key, off) in HOOK_SWITCHES.iter().filter(|_| launch.is_some()) {
                    if document.get(key) == off {
                        let (file, key) = (self.layout.hooks_file.display(), key.join("."));
                        plan.remarks.push(format!("no hook runs while {file} has {key}: {off}"));
                    }
                }
            }
        }
        document.add_to(plan);
        Ok(())
    }

    /// Returns whether the server named `loom` is Loom's.
    fn server(
        &self,
        document: &mut Document,
        launch: Option<&Launch>,
        plan: &mut Plan,
    ) -> Result<bool> {
        let mut tables = self.layout.servers.iter().copied();
        let table =
            tables.clone().find(|table| document.get(table).is_object()).or(tables.next_back());
        let path = [table.unwrap_or_default(), &["loom"]].concat();
        let present = document.get(&path);
        if !present.is_null() && !is_own_server(present) {
            let file = self.layout.servers_file.display();
            plan.remarks.push(format!("{file} has your own server named loom, which stays"));
            return Ok(false);
        }
        let Some(words) = launch.map(|launch| launch.mcp(self.runtime)) else {
            return document.remove(&path).map(|()| true);
        };
        match (self.layout.server)(&words, present.is_null()) {
            // Key by key, so that what the user has added stays.
            Value::Object(fields) if !present.is_null() => fields
                .into_iter()
                .try_for_each(|(key, value)| document.set(&[&path[..], &[&key]].concat(), &value)),
            whole => document.set(&path, &whole),
        }?;
        Ok(true)
    }

    fn hook(&self, document: &mut Document, event: &str, launch: Option<&Launch>) -> Result<()> {
        let mut own = self.own_hooks(document, event);
        let kept = (launch.is_some() && !own.is_empty()).then(|| own.remove(0).0);
        // From the last, so that no place moves before it is used.
        for (place, _) in own.iter().rev() {
            let path: Vec<_> = place.iter().map(String::as_str).collect();
            match path.as_slice() {
                [group @ .., "hooks", "0"] if document.get(group)["hooks"][1].is_null() => {
                    document.remove(group)?;
                }
                _ => document.remove(&path)?,
            }
        }
        let Some(command) = launch.map(|launch| shell_line(&launch.hook(self.runtime))) else {
            return Ok(());
        };
        if let Some(place) = kept {
            let path: Vec<_> = place.iter().map(String::as_str).chain(["command"]).collect();
            return document.set(&path, &command.into());
        }
        let hook = (self.layout.hook)(command);
        let is_grouped = matches!(self.layout.hooks, Hooks::Grouped(_));
        document.push(&["hooks", event], if is_grouped { json!({"hooks": [hook]}) } else { hook })
    }

    /// Loom's hooks for an event, each with its place: in the list, or in one of the list's groups.
    fn own_hooks(&self, document: &Document, event: &str) -> Vec<(Vec<String>, Launch)> {
        fn items(list: &Value) -> impl Iterator<Item = (usize, &Value)> {
            list.as_array().into_iter().flatten().enumerate()
        }
        let hooks = items(document.get(&["hooks", event])).flat_map(|(at, item)| {
            let grouped = items(&item["hooks"]).map(move |(n, it)| (format!("{at}/hooks/{n}"), it));
            grouped.chain([(at.to_string(), item)])
        });
        let own = hooks.filter_map(|(place, hook)| {
            let launch = Launch::of_hook(&shlex::split(hook["command"].as_str()?)?, self.runtime)?;
            let place = ["hooks", event].into_iter().chain(place.split('/'));
            Some((place.map(str::to_owned).collect(), launch))
        });
        own.collect()
    }

    fn plugin(&self, source: &str, launch: Option<&Launch>, plan: &mut Plan) -> Result<()> {
        let before = plan::read(&self.layout.hooks_file)?;
        if before.as_ref().is_some_and(|text| self.of_plugin(text).is_none()) {
            return launch.map_or(Ok(()), |_| {
                Err(Error::file(
                    &self.layout.hooks_file,
                    "it is not Loom's own; give it another name",
                ))
            });
        }
        // One file, since a runtime takes each file in the folder for a plugin.
        let after = launch.map(|launch| {
            let command = format!("{COMMAND_LINE}{};", json!(launch.hook(self.runtime)));
            let bridge = BRIDGE.replace("export function", "function");
            let bridge = bridge.replace(&format!("{COMMAND_LINE}[\"loom\"];"), &command);
            source.replace(IMPORT_LINE, &bridge)
        });
        let edit = launch.map_or_else(
            || "remove the file".to_owned(),
            |launch| format!("write a plugin that runs {}", shell_line(&launch.hook(self.runtime))),
        );
        plan.add(self.layout.hooks_file.clone(), [before, after], vec![edit]);
        Ok(())
    }

    fn of_plugin(&self, text: &str) -> Option<Launch> {
        let command = text.lines().find_map(|line| line.strip_prefix(COMMAND_LINE))?;
        let words: Vec<String> = serde_json::from_str(command.strip_suffix(';')?).ok()?;
        Launch::of_hook(&words, self.runtime)
    }
}

/// It stays for as long as the file has hooks.
fn set_version(document: &mut Document) -> Result<()> {
    match (document.get(&["hooks"]).is_null(), document.get(&["version"]).is_null()) {
        (false, true) => document.set(&["version"], &1.into()),
        (true, false) => document.remove(&["version"]),
        _ => Ok(()),
    }
}

/// A rule of the user's that denies a tool, or asks first, outranks these.
fn allow_tools(
    tools: &[&'static str],
    document: &mut Document,
    is_wanted: bool,
    plan: &mut Plan,
) -> Result<()> {
    const LIST: [&str; 2] = ["permissions", "allow"];
    for tool in tools {
        let rule = format!("mcp__loom__{tool}");
        let listed = document
            .get(&LIST)
            .as_array()
            .and_then(|rules| rules.iter().position(|it| *it == *rule));
        match listed {
            None if is_wanted => {
                document.push(&LIST, rule.into())?;
                plan.allowed_tools.push(tool);
            }
            Some(at) if !is_wanted => document.remove(&[LIST[0], LIST[1], &at.to_string()])?,
            _ => {}
        }
    }
    Ok(())
}

/// OpenCode has the program and its arguments in one list, and the others have them apart.
fn is_own_server(server: &Value) -> bool {
    let parts = [&server["command"], &server["args"]].into_iter();
    let words = parts.flat_map(|part| part.as_array().map_or(slice::from_ref(part), Vec::as_slice));
    let mut words = words.filter_map(Value::as_str);
    words.next().is_some_and(is_loom) && words.any(|word| word == "mcp")
}
