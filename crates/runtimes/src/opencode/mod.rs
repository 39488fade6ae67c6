//! OpenCode, version 1 or 2.

mod adapter;
mod database;

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;

use self::adapter::OpenCode;
use crate::{
    connect::{Hooks, Layout},
    notes::NoteFile,
    runtime::{Definition, Runtime, folder, is_log_or_database},
};

pub(crate) const RUNTIME: Runtime = Runtime(&Definition {
    name: "opencode",
    program: "opencode",
    adapter: || Box::new(OpenCode),
    config_dirs: || {
        Vec::from_iter(folder("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("opencode")))
    },
    history: |_| {
        folder("XDG_DATA_HOME", ".local/share").map(|data| databases(&data)).unwrap_or_default()
    },
    is_history: is_log_or_database,
    databases: database::SCHEMAS,
    layout: |dir| {
        let file = Some(dir.join("opencode.jsonc"))
            .filter(|file| file.exists())
            .unwrap_or_else(|| dir.join("opencode.json"));
        // Version 2 has a layout of its own, and reads that of version 1 too.
        let servers: &[&[&str]] = &[&["mcp", "servers"], &["mcp"]];
        let usual = Layout::new(
            file,
            servers,
            dir.join("plugins/loom.js"),
            Hooks::Plugin(include_str!("plugin.js")),
        );
        Layout { server: |words, _| json!({"type": "local", "command": words}), ..usual }
    },
    instructions: &[&["AGENTS.md", "CLAUDE.md"]],
    notes: |dir, _| vec![NoteFile::personal(dir.join("AGENTS.md"))],
    variables: &["OPENCODE"],
    without_tools: &[],
    steps_left: "start OpenCode again; version 2 also needs `opencode service restart`",
});

/// The name of the database differs between release channels.
fn databases(data: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(data.join("opencode")).into_iter().flatten().flatten();
    let files = files.map(|file| file.path());
    files.filter(|path| path.extension().is_some_and(|ending| ending == "db")).collect()
}
