//! Cursor, the editor and `cursor-agent`.

mod adapter;
mod transcript;

use std::env;

use self::adapter::Cursor;
use crate::{
    connect::{Hooks, Layout},
    runtime::{Definition, Runtime, folder},
};

/// None of these asks leave for anything, so a hook that fails blocks no work.
const EVENTS: [&str; 8] = [
    "sessionStart",
    "beforeSubmitPrompt",
    "postToolUse",
    "postToolUseFailure",
    "afterAgentResponse",
    "stop",
    "preCompact",
    "sessionEnd",
];

pub(crate) const RUNTIME: Runtime = Runtime(&Definition {
    name: "cursor",
    program: "cursor-agent",
    adapter: || Box::<Cursor>::default(),
    config_dirs: || Vec::from_iter(env::home_dir().map(|home| home.join(".cursor"))),
    history: |_| Vec::from_iter(folder("CURSOR_DATA_DIR", ".cursor").map(|it| it.join("projects"))),
    is_history: |file| file.ancestors().any(|folder| folder.ends_with("agent-transcripts")),
    databases: &[],
    layout: |dir| Layout {
        has_version: true,
        ..Layout::new(
            dir.join("mcp.json"),
            &[&["mcpServers"]],
            dir.join("hooks.json"),
            Hooks::Listed(&EVENTS),
        )
    },
    instructions: &[&["AGENTS.md"]],
    notes: |_, _| Vec::new(),
    variables: &["CURSOR_AGENT"],
    without_tools: &[],
    steps_left: "restart Cursor, and turn on the MCP server `loom` if it asks",
});
