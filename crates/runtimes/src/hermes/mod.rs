//! Hermes Agent.

mod adapter;
mod database;
mod headless;

use std::{fs, path::PathBuf};

use self::adapter::Hermes;
use crate::{
    connect::{Hooks, Layout},
    notes::NoteFile,
    runtime::{Definition, Runtime, folder, is_log_or_database},
};

const EVENTS: [&str; 5] =
    ["pre_llm_call", "post_tool_call", "post_llm_call", "api_request_error", "on_session_finalize"];

pub(crate) const RUNTIME: Runtime = Runtime(&Definition {
    name: "hermes",
    program: "hermes",
    adapter: || Box::<Hermes>::default(),
    config_dirs: || folder("HERMES_HOME", ".hermes").map(profiles).unwrap_or_default(),
    history: |dir| vec![dir.join("state.db")],
    is_history: is_log_or_database,
    databases: database::SCHEMAS,
    layout: |dir| {
        let file = dir.join("config.yaml");
        Layout::new(file.clone(), &[&["mcp_servers"]], file, Hooks::Listed(&EVENTS))
    },
    instructions: &[&[".hermes.md", "HERMES.md", "AGENTS.md", "CLAUDE.md"]],
    notes: |dir, _| {
        ["MEMORY.md", "USER.md"]
            .map(|name| NoteFile::personal(dir.join("memories").join(name)))
            .into()
    },
    variables: &["HERMES_SESSION_ID"],
    without_tools: &[],
    steps_left: "start `hermes` and accept Loom's hooks when it asks, or pass --accept-hooks once; after you make a profile, connect again",
});

/// The folders of the profiles in a home, and the home itself: the one in use first.
fn profiles(home: PathBuf) -> Vec<PathBuf> {
    let named = fs::read_dir(home.join("profiles")).into_iter().flatten().flatten();
    let mut all: Vec<_> = named.map(|file| file.path()).filter(|path| path.is_dir()).collect();
    all.sort();
    let active = fs::read_to_string(home.join("active_profile")).unwrap_or_default();
    let active = home.join("profiles").join(active.trim().to_lowercase());
    all.insert(0, home);
    all.sort_by_key(|folder| *folder != active);
    all
}
