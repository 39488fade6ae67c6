use std::path::{Path, PathBuf};

/// Why a command was not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A path cannot be made writable. Name another.
    #[error("{}: {problem}", path.display())]
    Path {
        /// The path as it was given.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// This machine cannot enforce the sandbox.
    #[error("{0}")]
    Unenforceable(String),
    /// The work could not be saved.
    #[error("no snapshot could be taken: {0}")]
    Snapshot(String),
}

impl Error {
    pub(crate) fn path(path: &Path, problem: impl std::fmt::Display) -> Self {
        Self::Path { path: path.to_owned(), problem: problem.to_string() }
    }
}
