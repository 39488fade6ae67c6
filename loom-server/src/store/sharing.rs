//! What a store must do besides when other servers write to its record. With none, all of it is done at once.

use std::{sync::Arc, time::Duration};

use loom_schemas::Entry;
use tokio::{runtime::Handle, time::timeout};

use super::{Appended, Store, StoreError, Ticket, View, writer::Terms};
use crate::{index::Standing, log::Header};

/// How long a read waits for an erasure to reach this server's files.
const ERASURE_PATIENCE: Duration = Duration::from_secs(10);
/// How long a read waits for its bookkeeping to commit. Past that, the database is taken for a full disk.
const BOOKKEEPING_PATIENCE: Duration = Duration::from_secs(5);
/// Enough for a commit, in case the stall is over.
const LEAST_PATIENCE: Duration = Duration::from_millis(100);
/// Each failure means that another server has got its own work done.
const ATTEMPTS: usize = 100;

/// What has become of the record of a showing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Showing {
    Recorded,
    /// It may yet be recorded. Showing something twice is safer than never, so it goes ahead.
    InDoubt,
    /// It must not go ahead: something has been taken back since, or its id is taken.
    Outdated,
}

/// Works something out again for as long as it gives `None`, meaning that the log changed under it.
pub(crate) fn until_current<T, E: From<StoreError>>(
    mut attempt: impl FnMut() -> Result<Option<T>, E>,
) -> Result<T, E> {
    (0..ATTEMPTS)
        .find_map(|_| attempt().transpose())
        .unwrap_or_else(|| Err(StoreError::Outdated.into()))
}

impl Store {
    pub(crate) fn is_shared(&self) -> bool {
        self.relay.is_some()
    }

    /// Returns once this server has all that any had acknowledged by now.
    pub(crate) async fn catch_up(&self) -> Result<(), StoreError> {
        match &self.relay {
            Some(relay) => relay.catch_up().await,
            None => Ok(()),
        }
    }

    /// Returns once every redaction that it knows of has reached its files.
    pub(crate) async fn come_clean(&self) -> Result<(), StoreError> {
        let needed = {
            let standing = self.standing();
            // Nobody waits for what has only expired.
            standing.last_erasure.min(standing.last_take_back)
        };
        let mut purged = self.purged.subscribe();
        if self.is_shared()
            && timeout(ERASURE_PATIENCE, purged.wait_for(|seq| *seq >= needed)).await.is_err()
        {
            return Err(StoreError::NotReady("it is erasing redacted entries from its files"));
        }
        Ok(())
    }

    /// Whether something has been ruled erased since the last purge.
    pub(crate) fn owes_a_purge(&self) -> bool {
        let last_erasure = self.standing().last_erasure;
        last_erasure > *self.purged.borrow()
    }

    /// Returns if the record turns out to be another history than this store's, which is then of no more use.
    pub(crate) async fn diverged(&self) {
        match &self.relay {
            Some(relay) => relay.log.diverged().cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// Whether this server is the one to do something. That saves work, and no result depends on it.
    pub(crate) fn leads(&self, duty: &str) -> Result<bool, StoreError> {
        Ok(self.relay.as_ref().map_or(Ok(true), |relay| relay.log.leads(duty))?)
    }

    pub(crate) fn resign(&self) {
        self.relay.iter().for_each(|relay| relay.log.resign());
    }

    /// Records what a view has shown, in the last of the entries. A lone server has locks that keep it
    /// from being outdated, and so need not wait.
    pub(crate) fn record_showing(
        &self,
        entries: Vec<Entry>,
        view: &View,
    ) -> Result<Showing, StoreError> {
        if !self.is_shared() {
            drop(self.append(entries));
            return Ok(Showing::Recorded);
        }
        let ticket = self.submit(entries, Terms { shown_at: Some(view.head), ..Terms::default() });
        match self.wait_for_bookkeeping(ticket) {
            Ok(all) if matches!(all.last(), Some(Appended::Stored(_))) => Ok(Showing::Recorded),
            Ok(_) | Err(StoreError::Outdated) => Ok(Showing::Outdated),
            Err(StoreError::NotWritten(_)) => Ok(Showing::InDoubt),
            Err(error) => Err(error),
        }
    }

    /// Reads that wait take the places of all others, so none waits for a database that has stalled.
    pub(crate) fn wait_for_bookkeeping(&self, ticket: Ticket) -> Result<Vec<Appended>, StoreError> {
        let Some(relay) = &self.relay else { return ticket.wait() };
        let limit = BOOKKEEPING_PATIENCE.saturating_sub(relay.log.stall()).max(LEAST_PATIENCE);
        let reply = Handle::current().block_on(async { timeout(limit, ticket.redeem()).await });
        reply.unwrap_or_else(|_| {
            Err(StoreError::NotWritten(
                "the database is slow to commit; is its standby running?".into(),
            ))
        })
    }

    /// Appends all of the entries, unless any that came after the view interferes. Returns whether it did.
    pub(crate) fn append_unless(
        &self,
        entries: Vec<Entry>,
        view: &View,
        interferes: impl Fn(&Header, &Standing) -> bool + Send + 'static,
    ) -> Result<bool, StoreError> {
        let (log, since) = (Arc::clone(&self.log), view.head);
        let is_undisturbed = move |standing: &Standing| {
            let mut later = (since + 1..=standing.head.seq).map(|seq| log.read(seq)?.header());
            later.all(|header| header.is_ok_and(|header| !interferes(&header, standing)))
        };
        Ok(self.append_if(entries, Box::new(is_undisturbed)).wait_if_current()?.is_some())
    }
}
