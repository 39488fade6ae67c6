//! Where each runtime keeps its MCP servers and its hooks, and what Loom puts there.

use std::{
    env,
    path::{Path, PathBuf},
    slice,
};

use loom_client::runtime::Runtime;
use serde_json::{Value, json};

use crate::{
    Error, Launch, Plan,
    document::Document,
    launch::{is_loom, on_path, shell_line},
    plan,
};

const CLAUDE_CODE_EVENTS: [&str; 10] = [
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "StopFailure",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "SessionEnd",
];
const CODEX_EVENTS: [&str; 7] = [
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",
    "Stop",
    "SubagentStop",
    "PreCompact",
    "SessionEnd",
];
const HERMES_EVENTS: [&str; 5] =
    ["pre_llm_call", "post_tool_call", "post_llm_call", "api_request_error", "on_session_finalize"];
/// The tools that only read or add. Claude Code refuses any other where it cannot ask, as in `claude -p`.
const HARMLESS_TOOLS: [&str; 7] = [
    "loom_search",
    "loom_query",
    "loom_get",
    "loom_lens",
    "loom_append",
    "rig_anchor_load",
    "rig_heartbeat",
];
/// The most that Codex allows at a session's end. The hook ends itself well before.
const TIMEOUT_SECONDS: u32 = 3;

const BRIDGE: &str = include_str!("../plugins/bridge.js");
/// In the plugins, the line that the bridge replaces; in the bridge, the line with the command.
const IMPORT_LINE: &str = "import { hook } from \"./bridge.js\";\n";
const COMMAND_LINE: &str = "const COMMAND = ";

/// Whether a runtime is on the `PATH`, or has been used by this user.
pub fn is_installed(runtime: Runtime) -> bool {
    let program = if runtime == Runtime::ClaudeCode { "claude" } else { runtime.name() };
    on_path(program).is_some() || runtime.config_dir().is_some_and(|dir| dir.is_dir())
}

/// Plans to register Loom's MCP server, and to install its hooks or its plugin.
pub fn connect(runtime: Runtime, launch: &Launch) -> Result<Plan, Error> {
    plan_all(runtime, Some(launch))
}

/// Plans to undo that.
pub fn disconnect(runtime: Runtime) -> Result<Plan, Error> {
    plan_all(runtime, None)
}

fn plan_all(runtime: Runtime, launch: Option<&Launch>) -> Result<Plan, Error> {
    let mut plan = Plan::default();
    Layout::all(runtime)?.iter().try_for_each(|layout| layout.plan(launch, &mut plan))?;
    Ok(plan)
}

/// How a runtime starts Loom's hook, if it is connected in any of its profiles.
pub fn connection(runtime: Runtime) -> Result<Option<Launch>, Error> {
    Layout::all(runtime)?.iter().find_map(|layout| layout.connection().transpose()).transpose()
}

/// What only the user can do, once a runtime is connected.
pub fn steps_left(runtime: Runtime) -> &'static str {
    match runtime {
        Runtime::Codex => {
            "start Codex, type /hooks and trust Loom's hooks; until then it skips them"
        }
        Runtime::Hermes => {
            "start `hermes` and accept Loom's hooks when it asks, or pass --accept-hooks once; after you make a profile, connect again"
        }
        Runtime::Pi => "start pi again, or type /reload",
        Runtime::OpenCode => {
            "start OpenCode again; version 2 also needs `opencode service restart`"
        }
        _ => "start a new session",
    }
}

struct Layout {
    runtime: Runtime,
    servers_file: PathBuf,
    servers_key: &'static str,
    hooks_file: PathBuf,
    hooks: Hooks,
}

#[derive(Clone, Copy)]
enum Hooks {
    Listed(&'static [&'static str]),
    Plugin(&'static str),
}

impl Layout {
    /// One for each of the runtime's profiles.
    fn all(runtime: Runtime) -> Result<Vec<Self>, Error> {
        let all: Vec<_> = runtime.config_dirs().iter().map(|dir| Self::of(runtime, dir)).collect();
        if all.is_empty() { Err(Error::NoHome) } else { Ok(all) }
    }

    fn of(runtime: Runtime, dir: &Path) -> Self {
        use Hooks::{Listed, Plugin};
        let (servers_file, servers_key, hooks_file, hooks) = match runtime {
            Runtime::Codex => ("config.toml", "mcp_servers", "hooks.json", Listed(&CODEX_EVENTS)),
            Runtime::Hermes => {
                ("config.yaml", "mcp_servers", "config.yaml", Listed(&HERMES_EVENTS))
            }
            Runtime::OpenCode => {
                let has_comments = dir.join("opencode.jsonc").exists();
                let file = if has_comments { "opencode.jsonc" } else { "opencode.json" };
                (file, "mcp", "plugins/loom.js", Plugin(include_str!("../plugins/opencode.js")))
            }
            Runtime::Pi => {
                let plugin = Plugin(include_str!("../plugins/pi.js"));
                ("mcp.json", "mcpServers", "extensions/loom.js", plugin)
            }
            _ => (".claude.json", "mcpServers", "settings.json", Listed(&CLAUDE_CODE_EVENTS)),
        };
        // Claude Code keeps this one beside its folder, unless that was moved.
        let is_moved = env::var_os("CLAUDE_CONFIG_DIR").is_some_and(|dir| !dir.is_empty());
        let servers_file = match runtime {
            Runtime::ClaudeCode if !is_moved => dir.with_file_name(servers_file),
            _ => dir.join(servers_file),
        };
        Self { runtime, servers_file, servers_key, hooks_file: dir.join(hooks_file), hooks }
    }

    fn connection(&self) -> Result<Option<Launch>, Error> {
        Ok(match self.hooks {
            Hooks::Plugin(_) => plan::read(&self.hooks_file)?.and_then(|it| self.of_plugin(&it)),
            Hooks::Listed(events) => {
                let document = Document::open(self.hooks_file.clone())?;
                let mut own = events.iter().flat_map(|event| self.own_hooks(&document, event));
                own.next().map(|(_, launch)| launch)
            }
        })
    }

    fn plan(&self, launch: Option<&Launch>, plan: &mut Plan) -> Result<(), Error> {
        let mut document = Document::open(self.servers_file.clone())?;
        let is_own_server = self.server(&mut document, launch, plan)?;
        match self.hooks {
            Hooks::Plugin(source) => self.plugin(source, launch, plan)?,
            Hooks::Listed(events) => {
                if self.hooks_file != self.servers_file {
                    document.add_to(plan);
                    document = Document::open(self.hooks_file.clone())?;
                }
                for event in events {
                    self.hook(&mut document, event, launch)?;
                }
                if self.runtime == Runtime::ClaudeCode && is_own_server {
                    allow_tools(&mut document, launch.is_some(), plan)?;
                }
                if *document.get(&["disableAllHooks"]) == true && launch.is_some() {
                    let file = self.hooks_file.display();
                    plan.remarks.push(format!("no hook runs while {file} has disableAllHooks"));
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
    ) -> Result<bool, Error> {
        let mut path = vec![self.servers_key, "loom"];
        // OpenCode 2 has a layout of its own, and reads that of version 1 too.
        if self.runtime == Runtime::OpenCode && document.get(&["mcp", "servers"]).is_object() {
            path.insert(1, "servers");
        }
        let present = document.get(&path);
        if !present.is_null() && !is_own_server(present) {
            let file = self.servers_file.display();
            plan.remarks.push(format!("{file} has your own server named loom, which stays"));
            return Ok(false);
        }
        let Some(words) = launch.map(|launch| launch.mcp(self.runtime)) else {
            return document.remove(&path).map(|()| true);
        };
        let (command, args) = (&words[0], &words[1..]);
        let server = match self.runtime {
            Runtime::OpenCode => json!({"type": "local", "command": words}),
            // Otherwise pi offers the tools only to scripts.
            Runtime::Pi if present.is_null() => {
                json!({"command": command, "args": args, "exposure": "direct"})
            }
            _ => json!({"command": command, "args": args}),
        };
        match server {
            // Key by key, so that what the user has added stays.
            Value::Object(fields) if !present.is_null() => fields
                .into_iter()
                .try_for_each(|(key, value)| document.set(&[&path[..], &[&key]].concat(), &value)),
            whole => document.set(&path, &whole),
        }?;
        Ok(true)
    }

    fn hook(
        &self,
        document: &mut Document,
        event: &str,
        launch: Option<&Launch>,
    ) -> Result<(), Error> {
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
        let hook = if self.runtime == Runtime::Hermes {
            json!({"command": command, "timeout": TIMEOUT_SECONDS})
        } else {
            json!({"hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}]})
        };
        document.push(&["hooks", event], hook)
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

    fn plugin(&self, source: &str, launch: Option<&Launch>, plan: &mut Plan) -> Result<(), Error> {
        let before = plan::read(&self.hooks_file)?;
        if before.as_ref().is_some_and(|text| self.of_plugin(text).is_none()) {
            return launch.map_or(Ok(()), |_| {
                Err(Error::file(&self.hooks_file, "it is not Loom's own; give it another name"))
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
        plan.add(self.hooks_file.clone(), [before, after], vec![edit]);
        Ok(())
    }

    fn of_plugin(&self, text: &str) -> Option<Launch> {
        let command = text.lines().find_map(|line| line.strip_prefix(COMMAND_LINE))?;
        let words: Vec<String> = serde_json::from_str(command.strip_suffix(';')?).ok()?;
        Launch::of_hook(&words, self.runtime)
    }
}

/// A rule of the user's that denies a tool, or asks first, outranks these.
fn allow_tools(document: &mut Document, is_wanted: bool, plan: &mut Plan) -> Result<(), Error> {
    const LIST: [&str; 2] = ["permissions", "allow"];
    for tool in HARMLESS_TOOLS {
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
