//! End-to-end tests, through the real binary.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod commands;
mod harness;
mod import;
mod lens;
mod mcp;
mod queue;
mod reading;
mod server;
mod weave;
mod writing;
