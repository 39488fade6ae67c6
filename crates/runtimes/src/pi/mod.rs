//! pi.

mod adapter;

use serde_json::json;

use self::adapter::Pi;
use crate::{
    connect::{Hooks, Layout},
    notes::NoteFile,
    runtime::{Definition, Runtime, folder, is_log_or_database},
};

pub(crate) const RUNTIME: Runtime = Runtime(&Definition {
    name: "pi",
    program: "pi",
    adapter: || Box::<Pi>::default(),
    config_dirs: || Vec::from_iter(folder("PI_CODING_AGENT_DIR", ".pi/agent")),
    history: |dir| vec![dir.join("sessions")],
    is_history: is_log_or_database,
    databases: &[],
    layout: |dir| {
        let server = |words: &[String], is_new| {
            let mut server = json!({"command": words[0], "args": words[1..]});
            if is_new {
                // Otherwise pi offers the tools only to scripts.
                server["exposure"] = "direct".into();
            }
            server
        };
        let plugin = Hooks::Plugin(include_str!("plugin.js"));
        Layout {
            server,
            ..Layout::new(
                dir.join("mcp.json"),
                &[&["mcpServers"]],
                dir.join("extensions/loom.js"),
                plugin,
            )
        }
    },
    instructions: &[&["AGENTS.md", "CLAUDE.md"]],
    notes: |dir, _| vec![NoteFile::personal(dir.join("AGENTS.md"))],
    variables: &["PI_CODING_AGENT"],
    without_tools: &["--print", "--no-tools", "--no-extensions", "--no-session"],
    steps_left: "start pi again, or type /reload",
});
