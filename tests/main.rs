//! End-to-end tests, through the real binary.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod access;
mod bounds;
mod commands;
mod connect;
mod durability;
mod files;
mod fleet;
mod fleet_rig;
mod harness;
mod heartbeat;
mod hooks;
mod import;
mod lens;
mod lens_ranking;
mod masking;
mod mcp;
mod observers;
mod queue;
mod reading;
mod retention;
mod search;
mod semantic;
mod server;
mod setup;
mod take_back;
mod traces;
mod transcripts;
mod weave;
mod writing;
