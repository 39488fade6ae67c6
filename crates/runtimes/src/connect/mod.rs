//! Edits agent runtimes' settings so that they use Loom, and writes the server's service file.
//!
//! Nothing is written until a whole [`Plan`] is made, and every edit is checked by reading its
//! result back. What the user had stays as it was, comments included.

mod document;
mod launch;
mod layout;
mod plan;
mod service;

use std::{fmt::Display, path::PathBuf};

pub use self::{
    launch::Launch,
    layout::{connect, connection, disconnect, is_installed},
    plan::{Change, Plan},
    service::{Manager, Role, Service},
};

pub(crate) use self::{
    layout::{Hooks, Layout, TIMEOUT_SECONDS},
    plan::write,
};

/// Why a runtime's settings cannot be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file cannot be read, understood or written.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// The user has no home folder.
    #[error("there is no home folder; set HOME")]
    NoHome,
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    fn file(path: impl Into<PathBuf>, problem: impl Display) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}
