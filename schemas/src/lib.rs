//! Loom's wire types and their validation.
//!
//! Input is parsed once, here, into types that are already valid: [`Pieces`] cuts a stream into
//! entries, and [`NewEntry::parse`] reads each one in any of its lenient forms. This crate opens
//! no file or socket and reads no clock.
//!
//! Replies gain fields from release to release, so match them with `..`.

mod access;
mod alert;
pub mod arguments;
pub mod board;
pub mod encoding;
mod entity;
mod entity_config;
mod entry;
mod fleet;
mod hash;
mod heartbeat;
mod json;
mod leak;
mod lens;
mod lesson;
pub mod limits;
mod mask;
mod name;
mod new_entry;
pub mod peer;
mod pieces;
mod project;
mod query;
mod receipt;
mod reply;
mod report;
pub mod room;
pub mod schedule;
mod scrub;
mod take_back;
pub mod text;
mod thread;
pub mod time;
pub mod turn;
mod usage;
mod user;
mod work;

pub use self::{
    access::*, alert::*, entity::*, entity_config::*, entry::*, fleet::*, hash::Hash, heartbeat::*,
    json::*, leak::*, lens::*, lesson::*, name::*, new_entry::*, pieces::*, project::*, query::*,
    receipt::*, reply::*, report::*, take_back::*, thread::*, usage::*, work::*,
};
pub use self::{
    arguments::QueryError,
    mask::{MASK, Masker, Secret, mask},
};

/// An empty file in a server's home, from the loom's first token on.
pub const LOCKED_FILE: &str = "locked";

/// Where a server listens, and a client looks, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7466";

/// By a convention of several runtimes, it is set for the commands that an agent runs.
pub const AGENT_VARIABLE: &str = "AI_AGENT";

/// It holds the secret with which a person steers an agent from the dashboard. No contained command gets it.
pub const REMOTE_SECRET_VARIABLE: &str = "LOOM_REMOTE_SECRET";

/// Set for a runtime that Loom itself has started, whose hooks then do nothing.
pub const NO_CAPTURE_VARIABLE: &str = "LOOM_NO_CAPTURE";
