//! A map of a repository's code: what each file defines, and which names it uses.
//!
//! [`Map::update`] parses the files that have changed, with tree-sitter. [`Map::pack`] ranks files by a
//! task's words and by who uses whose definitions, and quotes the best within a budget.

mod outline;
mod pack;
mod rank;
mod store;

pub use crate::{
    pack::Pack,
    store::{Map, Update},
};

/// Why the map could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("the map of the code cannot be used: {0}")]
pub struct Error(#[from] redb::Error);
