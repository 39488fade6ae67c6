//! Codex CLI.

mod adapter;
mod commands;

use self::adapter::Codex;
use crate::{
    connect::{Hooks, Layout},
    notes::NoteFile,
    runtime::{Definition, Runtime, folder, is_log_or_database},
};

const EVENTS: [&str; 8] = [
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",
    "Stop",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "SessionEnd",
];

pub(crate) const RUNTIME: Runtime = Runtime(&Definition {
    name: "codex",
    program: "codex",
    adapter: || Box::<Codex>::default(),
    config_dirs: || Vec::from_iter(folder("CODEX_HOME", ".codex")),
    history: |dir| vec![dir.join("sessions"), dir.join("archived_sessions")],
    is_history: is_log_or_database,
    databases: &[],
    layout: |dir| {
        Layout::new(
            dir.join("config.toml"),
            &[&["mcp_servers"]],
            dir.join("hooks.json"),
            Hooks::Grouped(&EVENTS),
        )
    },
    instructions: &[&["AGENTS.override.md", "AGENTS.md"]],
    notes: |dir, _| vec![NoteFile::personal(dir.join("AGENTS.md"))],
    variables: &["CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_CI"],
    without_tools: &[],
    steps_left: "start Codex, type /hooks and trust Loom's hooks; until then it skips them",
});
