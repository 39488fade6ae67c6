//! Gemini CLI.

mod adapter;
mod results;

use serde_json::json;

use self::adapter::Gemini;
use crate::{
    connect::{Hooks, Layout, TIMEOUT_SECONDS},
    notes::NoteFile,
    runtime::{Definition, Runtime, folder},
};

/// Not `SessionStart`: what that adds is lost after `/clear`, and costs a headless run its prompt when it is resumed.
const EVENTS: [&str; 4] = ["BeforeAgent", "AfterTool", "AfterAgent", "SessionEnd"];

pub(crate) const RUNTIME: Runtime = Runtime(&Definition {
    name: "gemini",
    program: "gemini",
    adapter: || Box::<Gemini>::default(),
    config_dirs: || Vec::from_iter(folder("GEMINI_CLI_HOME", "").map(|home| home.join(".gemini"))),
    history: |dir| vec![dir.join("tmp")],
    is_history: |file| file.ancestors().take(3).any(|folder| folder.ends_with("chats")),
    databases: &[],
    layout: |dir| {
        let file = dir.join("settings.json");
        Layout {
            hook: |command| json!({"type": "command", "name": "loom", "command": command, "timeout": TIMEOUT_SECONDS * 1000}),
            ..Layout::new(file.clone(), &[&["mcpServers"]], file, Hooks::Grouped(&EVENTS))
        }
    },
    instructions: &[&["GEMINI.md"]],
    notes: |dir, _| vec![NoteFile::personal(dir.join("GEMINI.md"))],
    variables: &["GEMINI_CLI"],
    without_tools: &[],
    steps_left: "start a new session; Gemini CLI runs hooks only in a folder that you trust",
});
