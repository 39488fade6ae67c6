//! Claude Code.

mod adapter;
mod prompts;
mod results;

use std::env;

use self::adapter::ClaudeCode;
pub(crate) use self::adapter::answer_as_claude_code;
use crate::{
    connect::{Hooks, Layout},
    notes::NoteFile,
    runtime::{Definition, Runtime, folder, is_log_or_database},
};

const EVENTS: [&str; 11] = [
    "SessionStart",
    "UserPromptSubmit",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "StopFailure",
    "SubagentStart",
    "SubagentStop",
    "PreCompact",
    "PostCompact",
    "SessionEnd",
];
/// The tools that only read or add. Claude Code refuses any other where it cannot ask, as in `claude -p`.
const HARMLESS_TOOLS: [&str; 8] = [
    "loom_search",
    "loom_query",
    "loom_get",
    "loom_lens",
    "loom_append",
    "loom_learn",
    "rig_anchor_load",
    "rig_heartbeat",
];

pub(crate) const RUNTIME: Runtime = Runtime(&Definition {
    name: "claude-code",
    program: "claude",
    adapter: || Box::<ClaudeCode>::default(),
    config_dirs: || Vec::from_iter(folder("CLAUDE_CONFIG_DIR", ".claude")),
    history: |dir| vec![dir.join("projects")],
    is_history: is_log_or_database,
    databases: &[],
    layout: |dir| {
        // This file is beside the folder, unless that was moved.
        let is_moved = env::var_os("CLAUDE_CONFIG_DIR").is_some_and(|dir| !dir.is_empty());
        let servers =
            if is_moved { dir.join(".claude.json") } else { dir.with_file_name(".claude.json") };
        let usual = Layout::new(
            servers,
            &[&["mcpServers"]],
            dir.join("settings.json"),
            Hooks::Grouped(&EVENTS),
        );
        Layout { allowed_tools: &HARMLESS_TOOLS, ..usual }
    },
    instructions: &[&["CLAUDE.md"], &[".claude/CLAUDE.md"], &["CLAUDE.local.md"]],
    notes: |dir, top| {
        let name = top.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let memories = NoteFile::all_in(&dir.join("projects").join(name).join("memory"));
        memories.into_iter().chain([NoteFile::personal(dir.join("CLAUDE.md"))]).collect()
    },
    variables: &["CLAUDECODE"],
    without_tools: &["--print", "--strict-mcp-config", "--no-session-persistence", "--tools", ""],
    steps_left: "start a new session",
});
