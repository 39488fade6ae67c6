use std::{fmt, path::PathBuf};

use loom_schemas::Rejection;

/// A value, or by default an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed, by what the caller can do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No loom answered. Start one, or try again later.
    #[error("no loom answers at {url} ({cause})")]
    Unreachable {
        /// Where it was sought.
        url: String,
        /// What happened instead.
        cause: String,
    },
    /// The server answered with a problem.
    #[error("{detail}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The server's explanation.
        detail: String,
        /// How long it asks to be left alone.
        retry_after: Option<std::time::Duration>,
    },
    /// The entry is not valid, or its id is taken. Sending it again will not help.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// The work is kept from this loom, so nothing was sent or queued.
    #[error(transparent)]
    Withheld(#[from] crate::Withheld),
    /// The offline queue cannot be used, so nothing was queued.
    #[error(transparent)]
    Queue(#[from] loom_queue::Error),
    /// A file in the home cannot be read or written.
    #[error("{}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong, with the field if there is one.
        problem: String,
    },
    /// A flag or an environment variable is wrong.
    #[error("{0}")]
    Setting(String),
}

impl Error {
    /// Whether the server is away or unwell, as opposed to saying no.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Refused { status: 408 | 429 | 500.., .. })
    }

    /// Whether the server did not answer in time.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Unreachable { cause, .. } if cause == NO_REPLY)
    }

    /// Whether nothing at all listens at the address.
    pub fn is_connection_refused(&self) -> bool {
        matches!(self, Self::Unreachable { cause, .. } if cause == "connection refused")
    }

    pub(crate) fn file(path: impl Into<PathBuf>, problem: impl fmt::Display) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}

pub(crate) const NO_REPLY: &str = "no reply in time";
