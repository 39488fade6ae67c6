//! Why a request failed. Each interface turns this into its own kind of reply, in one place.

use std::path::PathBuf;

use loom_schemas::{QueryError, TurnId, limits};
use loom_store::StoreError;

/// A value, or by default an [`Error`].
pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The cases are by what the caller can do about it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// Mend the request.
    #[error("{0}")]
    Invalid(String),
    /// Show a token.
    #[error("{0}")]
    Unauthenticated(&'static str),
    /// Ask an operator.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    /// It was erased.
    #[error("{0}")]
    Gone(String),
    /// Send less at a time.
    #[error("{0}")]
    TooLarge(String),
    /// Wait this many seconds, or ask for a larger quota.
    #[error("{0}")]
    OverQuota(String, u64),
    /// Have the operator mend the file.
    #[error(transparent)]
    Misconfigured(#[from] FileError),
    /// Try again later.
    #[error("{0}")]
    Unavailable(String),
    /// Have the operator look at the server.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// One parameter of the request is wrong.
    pub(crate) fn parameter(name: &str, problem: impl std::fmt::Display) -> Self {
        QueryError::new(name, problem).into()
    }

    /// An entry that the caller may not read is refused like one that does not exist.
    pub(crate) fn unknown(id: &TurnId) -> Self {
        let hint = id
            .as_short()
            .map_or("", |_| "; a short id is only for reading, which gives the full one");
        Self::NotFound(format!("no entry has the turn_id {:?}{hint}", id.as_str()))
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NotWritten(_) | StoreError::Outdated | StoreError::NotReady(_) => {
                Self::Unavailable(error.to_string())
            }
            StoreError::Unreadable(_) => Self::Internal(error.to_string()),
        }
    }
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// What is wrong with a file that the operator wrote.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub(crate) struct FileError {
    pub(crate) path: PathBuf,
    pub(crate) problem: String,
}

/// As in an entry, an empty label is absent.
pub(crate) fn check_label(field: &str, given: Option<String>) -> Result<Option<String>, Error> {
    match given {
        Some(label) if label.len() > limits::LABEL_BYTES => Err(Error::Invalid(format!(
            "{field}: is too long; shorten it to at most {} bytes",
            limits::LABEL_BYTES
        ))),
        given => Ok(given.filter(|label| !label.is_empty())),
    }
}
