//! Everything that the server can be asked to do. HTTP and MCP both call this and nothing below
//! it, so a rule made here holds on every path.
//!
//! The methods wait on the disk. Async code reaches them through [`Service::call`].

mod access;
mod backup;
mod entity;
mod fleet;
mod observer;
mod projects;
mod read;
mod reads;
mod recovery;
mod report;
mod retention;
mod screening;
mod sharing;
mod take_back;
mod traces;
mod weave;
mod write;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{Alert, Behind, Hash, Masker, ProjectPatterns, QueryError, Status, TurnId};
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;

pub(crate) use self::{
    access::{Caller, Credentials, new_secret},
    write::Written,
};
use crate::{
    fleet::{EntityFiles, FileError},
    index::IndexError,
    ledger::Ledger,
    lens::Lenses,
    search::Semantic,
    server::{Paused, blocking},
    store::{Store, StoreError},
};

/// Why a request failed, by what the caller can do about it.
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
    /// The same for an entry that the caller may not read as for one that does not exist.
    fn unknown(id: &TurnId) -> Self {
        Self::NotFound(format!("no entry has the turn_id {:?}", id.as_str()))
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

/// What the operator has chosen.
pub(crate) struct Settings {
    /// Whether the server weaves by itself.
    pub(crate) weave: bool,
    /// Whether it listens beyond loopback.
    pub(crate) is_exposed: bool,
    pub(crate) home: PathBuf,
    pub(crate) masker: Masker,
    /// The projects of which nothing is stored.
    pub(crate) ignored: ProjectPatterns,
    pub(crate) paused: Paused,
    /// How long raw entries are kept.
    pub(crate) retention: Option<SignedDuration>,
    /// How long the records of what was shown are kept.
    pub(crate) tick_retention: SignedDuration,
    /// The hash of the key that the home's owner can read.
    pub(crate) operator_key: Hash,
}

pub(crate) struct Service {
    store: Arc<Store>,
    semantic: Option<Semantic>,
    files: EntityFiles,
    settings: Settings,
    lenses: Lenses,
    reads: reads::Reads,
    ledger: Ledger,
    /// The last entry that the ledger has a line for. It is held while that file is written.
    noted: Mutex<u64>,
    recovered: OnceLock<()>,
    /// Held by whatever changes which threads there are.
    weaving: Mutex<()>,
    /// Shared from choosing what to show until that is recorded; held alone to take something back.
    showing: RwLock<()>,
    /// When the weave was last known to be keeping up.
    woven_at: Mutex<Option<Timestamp>>,
    /// By the channel's name.
    failing_channels: Mutex<BTreeMap<&'static str, Alert>>,
    failed_write: Mutex<Option<observer::FailedWrite>>,
    stopping: CancellationToken,
}

impl Service {
    pub(crate) fn new(
        store: Arc<Store>,
        semantic: Option<Semantic>,
        files: EntityFiles,
        settings: Settings,
    ) -> Self {
        let (lenses, weaving, showing, failing_channels, failed_write, stopping) =
            Default::default();
        let (reads, noted, recovered) = Default::default();
        let ledger = Ledger::at(&settings.home);
        let woven_at = Mutex::new(settings.weave.then(|| store.now()));
        Self {
            store,
            semantic,
            files,
            settings,
            lenses,
            reads,
            ledger,
            noted,
            recovered,
            weaving,
            showing,
            woven_at,
            failing_channels,
            failed_write,
            stopping,
        }
    }

    pub(crate) async fn call<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let service = Arc::clone(self);
        blocking(move || work(&service)).await
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.store.now()
    }

    /// Cancelled when the server begins to stop.
    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Compresses the log's older part, until that is done or there is more pressing work.
    pub(crate) fn compact(&self) -> Result<(), Error> {
        while self.store.compact()? && !self.stopping.is_cancelled() && !self.is_flooded() {}
        Ok(())
    }

    pub(crate) fn check_log(&self) -> Result<(), Error> {
        Ok(self.store.check_some()?)
    }

    pub(crate) fn is_flooded(&self) -> bool {
        self.store.is_flooded()
    }

    /// A weave or an expiry that is under way ends first.
    pub(crate) fn close(&self) -> Result<(), IndexError> {
        let _weaving = self.weaving.lock();
        // Neither is worth failing a stop for: the next start makes the ledger good.
        let _ = (self.record_reads(), self.update_ledger());
        self.store.close()
    }

    /// The counts leave out what the caller may not read.
    pub(crate) fn status(&self, caller: &Caller) -> Status {
        let embeddings = self.still_to_embed();
        let standing = self.store.standing();
        let unreadable =
            standing.in_group.iter().filter(|(group, _)| !caller.may_read_group(Some(group)));
        let waiting = standing
            .backlog
            .stretches()
            .filter(|(_, pending)| caller.may_read_group(pending.group.as_ref()));
        let entries = standing.entries - unreadable.map(|(_, entries)| entries).sum::<u64>();
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            entries,
            semantic: self
                .semantic
                .as_ref()
                .map_or("off".into(), |it| it.trouble().unwrap_or("on".into())),
            head: standing.head,
            last_take_back: standing.last_take_back,
            behind: Behind {
                weave: waiting.map(|(_, pending)| pending.len()).sum(),
                embeddings: embeddings.min(entries),
            },
        }
    }

    fn still_to_embed(&self) -> u64 {
        let Some(semantic) = &self.semantic else { return 0 };
        // Until a model is loaded, it is not known whether the vectors are its.
        let done =
            if semantic.trouble().is_some() { 0 } else { self.store.vectors().read().reached().1 };
        self.store.standing().entries.saturating_sub(done)
    }
}
