//! What a store must do besides when other servers write to its record. With none, all of it is done at once.

use std::{sync::Arc, time::Duration};

use loom_disk::blocking;
use loom_schemas::Entry;
use tokio::{runtime::Handle, time::timeout};

use crate::{
    catalog::{CatalogState, Visibility},
    log::Header,
    store::{Result, Store, StoreError},
    view::View,
    writer::{AppendHandle, Appended, Preconditions},
};

/// How long a read waits for an erasure to reach this server's files.
const ERASURE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a read waits for its bookkeeping to commit. Past that, the database is taken for a full disk.
const BOOKKEEPING_TIMEOUT: Duration = Duration::from_secs(5);
/// Enough for a commit, in case the stall is over.
const LEAST_TIMEOUT: Duration = Duration::from_millis(100);
/// Each failure means that another server has got its own work done.
const ATTEMPTS: usize = 100;

/// What has become of the record of a showing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadRecorded {
    Recorded,
    /// It may yet be recorded. Showing something twice is safer than never, so it goes ahead.
    InDoubt,
    /// It must not go ahead: something has been taken back since, or its id is taken.
    Outdated,
}

/// Works something out again for as long as it gives `None`, meaning that the log changed under it.
pub fn until_current<T, E: From<StoreError>>(
    mut attempt: impl FnMut() -> Result<Option<T>, E>,
) -> Result<T, E> {
    (0..ATTEMPTS)
        .find_map(|_| attempt().transpose())
        .unwrap_or_else(|| Err(StoreError::Outdated.into()))
}

impl Store {
    pub fn is_shared(&self) -> bool {
        self.replicator.is_some()
    }

    /// Returns once this server has all that any had acknowledged by now.
    pub async fn catch_up(&self) -> Result<()> {
        match &self.replicator {
            Some(replicator) => replicator.catch_up().await,
            None => Ok(()),
        }
    }

    /// Returns once every redaction that it knows of has reached its files.
    pub async fn wait_for_purge(&self) -> Result<()> {
        let needed = {
            let visibility = self.visibility();
            // Nobody waits for what has only expired.
            visibility.last_erasure.min(visibility.last_take_back)
        };
        let mut purged = self.purged.subscribe();
        if self.is_shared()
            && timeout(ERASURE_TIMEOUT, purged.wait_for(|seq| *seq >= needed)).await.is_err()
        {
            return Err(StoreError::NotReady("it is erasing redacted entries from its files"));
        }
        Ok(())
    }

    /// Returns once the projections know of every change that another server may have reported as made.
    pub async fn wait_until_settled(&self) -> Result<()> {
        if self.is_shared() && !self.catalog.is_settled() {
            let catalog = Arc::clone(&self.catalog);
            blocking(move || catalog.settle()).await?;
        }
        Ok(())
    }

    /// Whether something has been marked as erased since the last purge.
    pub fn owes_a_purge(&self) -> bool {
        let last_erasure = self.visibility().last_erasure;
        last_erasure > *self.purged.borrow()
    }

    /// Returns if the record turns out to be another history than this store's, which is then of no more use.
    pub async fn diverged(&self) {
        match &self.replicator {
            Some(replicator) => replicator.log.diverged().cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// Whether this server is the one to do something. That saves work, and no result depends on it.
    /// One that cannot keep up leaves all such work to the others.
    pub async fn leads(&self, key: &str) -> bool {
        let Some(replicator) = &self.replicator else { return true };
        let is_fit = replicator.catch_up().await.is_ok();
        let (log, key) = (Arc::clone(&replicator.log), key.to_owned());
        blocking(move || {
            if !is_fit {
                log.resign();
            }
            is_fit && log.leads(&key).unwrap_or(false)
        })
        .await
    }

    /// Records what a view has shown, in the last of the entries. A lone server has locks that keep it
    /// from being outdated, and so need not wait.
    pub fn record_read(&self, entries: Vec<Entry>, view: &View) -> Result<ReadRecorded> {
        if !self.is_shared() {
            drop(self.append(entries));
            return Ok(ReadRecorded::Recorded);
        }
        let handle = self.submit(
            entries,
            Preconditions { shown_at: Some(view.head), ..Preconditions::default() },
        );
        match self.wait_for_bookkeeping(handle) {
            Ok(all) if matches!(all.last(), Some(Appended::Stored(_))) => {
                Ok(ReadRecorded::Recorded)
            }
            Ok(_) | Err(StoreError::Outdated) => Ok(ReadRecorded::Outdated),
            Err(StoreError::NotWritten(_)) => Ok(ReadRecorded::InDoubt),
            Err(error) => Err(error),
        }
    }

    /// Reads that wait take the places of all others, so none waits for a database that has stalled.
    pub(crate) fn wait_for_bookkeeping(&self, handle: AppendHandle) -> Result<Vec<Appended>> {
        let Some(replicator) = &self.replicator else { return handle.wait() };
        let limit = BOOKKEEPING_TIMEOUT.saturating_sub(replicator.log.stall()).max(LEAST_TIMEOUT);
        let reply = Handle::current().block_on(async { timeout(limit, handle.result()).await });
        reply.unwrap_or_else(|_| {
            Err(StoreError::NotWritten(
                "the database is slow to commit; is its standby running?".into(),
            ))
        })
    }

    /// Appends all of the entries, unless any that came after the view interferes. Returns whether it did.
    pub fn append_unless(
        &self,
        entries: Vec<Entry>,
        view: &View,
        interferes: impl Fn(&Header, &Visibility) -> bool + Send + Sync + 'static,
    ) -> Result<bool> {
        let log = Arc::clone(&self.log);
        // Most are looked at here, so that the writer has few.
        let since = self.head().seq;
        for seq in view.head + 1..=since {
            if interferes(&self.header(seq)?, &self.visibility()) {
                return Ok(false);
            }
        }
        // It may hold very many ids, which the writer must not be the one to free.
        let kept = Arc::new(interferes);
        let interferes = Arc::clone(&kept);
        let is_undisturbed = move |state: &CatalogState| {
            let mut later = (since + 1..=state.head.seq).map(|seq| log.read(seq)?.header());
            later.all(|header| header.is_ok_and(|header| !interferes(&header, &state.visibility)))
        };
        Ok(self.append_if(entries, Box::new(is_undisturbed)).wait_if_current()?.is_some())
    }
}
