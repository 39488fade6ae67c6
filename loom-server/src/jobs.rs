//! Runs what a server does without being asked. Each feature schedules its own jobs.

use std::{pin::Pin, sync::Arc, time::Duration};

use loom_disk::blocking;
use loom_store::Store;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::Result;

/// How long work that nobody waits for gives way to a flood of writes.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(10);
/// How often a server asks whether a job is, or still is, its own.
const ELECTION_INTERVAL: Duration = Duration::from_secs(1);

type Job = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The tasks end when the store stops.
pub(crate) struct Jobs {
    pub(crate) store: Arc<Store>,
    pub(crate) tasks: JoinSet<()>,
}

impl Jobs {
    /// Runs a job on this server.
    pub(crate) fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        job: impl FnOnce() -> F,
    ) {
        let (stopping, job) = (self.store.stopping().clone(), job());
        self.tasks
            .spawn(async move { stopping.run_until_cancelled(job).await.unwrap_or_default() });
    }

    /// Runs a job whenever this server is the one that leads for `key`, and calls `meanwhile` while it is not.
    pub(crate) fn spawn_as_leader<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        duty: &'static str,
        key: String,
        job: impl Fn() -> F + Send + 'static,
        meanwhile: impl Fn() + Send + 'static,
    ) {
        if !self.store.is_shared() {
            return self.spawn(job);
        }
        let store = Arc::clone(&self.store);
        self.spawn(|| async move {
            loop {
                while !store.leads(&key).await {
                    meanwhile();
                    sleep(ELECTION_INTERVAL).await;
                }
                tracing::info!(duty, "took a duty");
                let tenure = async {
                    while store.leads(&key).await {
                        sleep(ELECTION_INTERVAL).await;
                    }
                };
                tokio::select! {
                    () = job() => return,
                    () = tenure => tracing::info!(duty, "gave up a duty"),
                }
            }
        });
    }

    /// A job that does `work` now and after each `interval`, and reports a failure once.
    pub(crate) fn repeat<T: Send + Sync + 'static>(
        &self,
        what: &'static str,
        interval: Duration,
        feature: &Arc<T>,
        work: fn(&T) -> Result<()>,
    ) -> impl Fn() -> Job + use<T> {
        let shared = (Arc::clone(&self.store), Arc::clone(feature));
        move || {
            let (store, feature) = shared.clone();
            Box::pin(async move {
                let mut last_error = None;
                loop {
                    let error = call(&feature, work).await.err().map(|error| error.to_string());
                    if error.is_some() && error != last_error && !store.stopping().is_cancelled() {
                        tracing::error!(error, "{what} failed, and will be tried again");
                    }
                    sleep(if error.is_some() { interval.min(RETRY) } else { interval }).await;
                    last_error = error;
                    let due = Instant::now();
                    while store.index_is_behind() && due.elapsed() < LONGEST_DEFERRAL {
                        sleep(LONGEST_DEFERRAL / 20).await;
                    }
                }
            })
        }
    }
}

/// Calls a feature from async code. Features wait on the disk, so they run on a thread of their own.
pub(crate) async fn call<F: Send + Sync + 'static, T: Send + 'static>(
    feature: &Arc<F>,
    work: impl FnOnce(&F) -> T + Send + 'static,
) -> T {
    let feature = Arc::clone(feature);
    blocking(move || work(&feature)).await
}
