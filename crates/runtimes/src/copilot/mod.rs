//! GitHub Copilot CLI.

mod adapter;

use serde_json::json;

use self::adapter::Copilot;
use crate::{
    connect::{Hooks, Layout, TIMEOUT_SECONDS},
    notes::NoteFile,
    runtime::{Definition, Runtime, folder},
};

/// Spelt so, they get input that names its event. Not `SessionStart`, which runs beside the first prompt's hook.
const EVENTS: [&str; 7] = [
    "UserPromptSubmit",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "SubagentStart",
    "PreCompact",
    "SessionEnd",
];

pub(crate) const RUNTIME: Runtime = Runtime(&Definition {
    name: "copilot",
    program: "copilot",
    adapter: || Box::<Copilot>::default(),
    config_dirs: || Vec::from_iter(folder("COPILOT_HOME", ".copilot")),
    history: |dir| vec![dir.join("session-state")],
    is_history: |file| file.ends_with("events.jsonl"),
    databases: &[],
    layout: |dir| Layout {
        server: |words, is_new| {
            let mut server = json!({"type": "local", "command": words[0], "args": words[1..]});
            if is_new {
                server["tools"] = json!(["*"]);
            }
            server
        },
        hook: |command| json!({"type": "command", "command": command, "timeoutSec": TIMEOUT_SECONDS}),
        has_version: true,
        ..Layout::new(
            dir.join("mcp-config.json"),
            &[&["mcpServers"]],
            dir.join("hooks/loom.json"),
            Hooks::Listed(&EVENTS),
        )
    },
    instructions: &[&["AGENTS.md"], &[".github/copilot-instructions.md"]],
    notes: |dir, _| vec![NoteFile::personal(dir.join("copilot-instructions.md"))],
    variables: &["COPILOT_AGENT_SESSION_ID"],
    without_tools: &[],
    steps_left: "start a new session",
});
