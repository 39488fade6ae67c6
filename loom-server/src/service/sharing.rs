//! Being one of several servers: when this one may answer, and when work is its to do.

use std::{sync::Arc, time::Duration};

use super::{Error, Service};

const RETRY: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(20);

impl Service {
    /// Returns once this server knows all that was acknowledged by now, tokens included.
    pub(crate) async fn catch_up(self: &Arc<Self>) -> Result<(), Error> {
        self.store.catch_up().await?;
        if !self.has_recovered() {
            self.call(Self::recover).await?;
        }
        // A start refuses this too, but may have been without the database, or on another history.
        if self.settings.is_exposed && self.is_open() {
            return Err(Error::Unavailable(
                "this loom has no token, and so is served only on loopback; make one with `loom token add NAME`".into(),
            ));
        }
        Ok(())
    }

    /// The same, and once no redacted text is left in its files.
    pub(crate) async fn get_ready(self: &Arc<Self>) -> Result<(), Error> {
        self.catch_up().await?;
        Ok(self.store.come_clean().await?)
    }

    pub(crate) async fn is_up_to_date(&self) -> bool {
        self.store.catch_up().await.is_ok()
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// Whether a duty is this server's. One that cannot keep up leaves all its duties to the others.
    pub(crate) async fn leads(self: &Arc<Self>, duty: &str) -> bool {
        let (is_fit, duty) = (self.is_up_to_date().await, duty.to_owned());
        self.call(move |service| {
            if !is_fit {
                service.store.resign();
            }
            is_fit && service.store.leads(&duty).unwrap_or(false)
        })
        .await
    }

    /// Erases from this server's files what any server rules erased, and notes it in the ledger, as soon
    /// as it hears of it. What fails, as on a full disk, is tried again each second.
    pub(crate) async fn keep_clean(self: &Arc<Self>) {
        let (mut head, mut is_failing) = (self.follow(), false);
        loop {
            head.mark_unchanged();
            if !self.store.owes_a_purge() && !self.owes_the_ledger() {
                let _ = head.changed().await;
                tokio::time::sleep(GLANCE).await;
                continue;
            }
            let clean = |service: &Self| {
                let noted = service.update_ledger();
                service.store.purge().map_err(Error::from).and(noted)
            };
            let error = self.call(clean).await.err();
            if let Some(error) = &error {
                if !is_failing {
                    tracing::error!(%error, "an erasure failed, and will be tried again");
                }
                tokio::time::sleep(RETRY).await;
            }
            is_failing = error.is_some();
        }
    }

    /// Returns if the record turns out to be another history than this service's.
    pub(crate) async fn diverged(&self) {
        self.store.diverged().await;
    }

    /// Returns once no request uses its files any more.
    pub(crate) async fn release(self: Arc<Self>) {
        let store = Arc::downgrade(&self.store);
        drop(self);
        while store.strong_count() > 0 {
            tokio::time::sleep(GLANCE).await;
        }
    }
}
