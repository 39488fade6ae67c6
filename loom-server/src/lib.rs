//! The Loom server: its features over one [store](loom_store), and the ways in to them.
//!
//! A feature owns its records, its state, its operations and its jobs. The modules are listed from the
//! bottom up, and each uses only those before it. `tests/layers.rs` checks that.

mod error;

mod options;

mod home_lock;

mod program;

mod jobs;

mod entity_files;

mod access;

mod masking;

mod projects;

mod readers;

mod entries;

mod search;

mod weave;

mod lessons;

mod cost;

mod report;

mod board;

mod schedule;

mod room;

mod ledger;

mod tokens;

mod telemetry;

mod fleet;

mod lens;

mod take_back;

mod learning;

pub mod backup;

mod app;

mod api;

mod server;

pub use loom_embed::DEFAULT_MODEL;
pub use loom_store::{Clock, Database, InvalidDatabase};

use self::error::{Error, Result};
pub use self::{
    api::mcp,
    entity_files::folder,
    options::{Options, Paused, Tls},
    server::{ServeError, Server},
};
