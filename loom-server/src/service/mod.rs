//! Everything that the server can be asked to do. HTTP and MCP both call this and nothing below
//! it, so a rule made here holds on every path.
//!
//! The methods wait on the disk. Async code reaches them through [`Service::call`].

mod entity;
mod read;
mod weave;
mod write;

use std::sync::Arc;

use jiff::Timestamp;
use loom_schemas::{Behind, QueryError, Status};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) use self::write::{Parsed, Written};
use crate::{
    fleet::{EntityFiles, FileError},
    index::IndexError,
    lens::Lenses,
    server::blocking,
    store::{Store, StoreError},
};

/// Why a request failed, by what the caller can do about it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// Mend the request.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// Send less at a time.
    #[error("{0}")]
    TooLarge(String),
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

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::NotWritten(_) | StoreError::Outdated => {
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

pub(crate) struct Service {
    store: Store,
    files: EntityFiles,
    lenses: Lenses,
    /// Two weaves at once would only refuse each other's threads.
    weaving: Mutex<()>,
    stopping: CancellationToken,
}

impl Service {
    pub(crate) fn new(store: Store, files: EntityFiles) -> Self {
        Self {
            store,
            files,
            lenses: Lenses::default(),
            weaving: Mutex::default(),
            stopping: CancellationToken::new(),
        }
    }

    pub(crate) async fn call<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let service = Arc::clone(self);
        blocking(move || work(&service)).await
    }

    /// Cancelled when the server begins to stop.
    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    pub(crate) fn close(&self) -> Result<(), IndexError> {
        self.store.close()
    }

    pub(crate) fn status(&self) -> Status {
        let standing = self.store.standing();
        let behind = Behind { weave: standing.backlog.len(), embeddings: 0 };
        Status { entries: standing.entries, head: standing.head, behind }
    }
}

/// The server's one clock.
pub(crate) fn now() -> Timestamp {
    // Microseconds are what most clients' own time types can hold and send back.
    let now = Timestamp::now();
    Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
}
