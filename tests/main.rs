//! End-to-end tests, through the real binary.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod access;
#[cfg(target_os = "linux")]
mod agent;
mod bounds;
mod capture;
mod catalog;
mod cluster;
mod commands;
mod connect;
#[cfg(target_os = "linux")]
mod contain;
#[cfg(target_os = "linux")]
mod default_policy;
mod durability;
#[cfg(target_os = "linux")]
mod exec;
mod export;
mod files;
mod fleet;
mod fleet_rig;
mod golden;
mod harness;
mod heartbeat;
mod hooks;
mod ignoring;
mod import;
mod large_jobs;
mod layers;
mod lens;
mod lens_ranking;
mod lessons;
mod masking;
mod mcp;
mod model;
mod notices;
mod observers;
mod postgres;
mod projects;
mod queue;
mod reading;
mod recall;
mod report;
mod restore;
mod retention;
mod running;
mod search;
#[cfg(target_os = "linux")]
mod seatbelt;
mod semantic;
mod server;
mod session;
mod setup;
mod sharing;
mod stays_gone;
mod take_back;
mod tokens;
mod traces;
mod transcripts;
mod tutorial;
mod users;
mod weave;
mod writing;

#[cfg(target_os = "macos")]
#[test]
fn seatbelt_contains_a_command() {
    let loom = harness::Loom::stopped();
    loom.write_file("work/file", "");
    loom.run(&["contain", "--root", "work", "--", "touch", "work/new", "new"])
        .fails(1, "not permitted");
    assert!(loom.path("work/new").exists() && !loom.path("new").exists());
}
