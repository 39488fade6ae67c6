//! Brings in what other servers append: when they say so, when a request must see it, and each second.

use std::{
    io,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use crate::{
    catalog::Catalog,
    derived_files::IndexError,
    log::{Link, LogError, PostgresLog},
    store::StoreError,
};

/// In case a notification is lost with its connection.
const POLL: Duration = Duration::from_secs(1);
/// A request is turned away sooner than wait longer.
const WAIT_LIMIT: Duration = Duration::from_secs(5);

/// These reach callers who have shown no token, so they name no host.
const AWAY: &str = "its database is away, or cannot be used; the server's log says why";
const BEHIND: &str = "it has not caught up with its database";

type Demand = oneshot::Sender<Result<(), StoreError>>;

pub(super) struct Replicator {
    pub(super) log: Arc<PostgresLog>,
    demands: mpsc::UnboundedSender<Demand>,
    stopping: CancellationToken,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Replicator {
    pub(super) fn start(
        log: Arc<PostgresLog>,
        feed: Link,
        catalog: Arc<Catalog>,
    ) -> io::Result<Self> {
        let ((demands, waiting), stopping) = (mpsc::unbounded_channel(), CancellationToken::new());
        let runner = Runner { log: Arc::clone(&log), feed, catalog, stopping: stopping.clone() };
        let thread =
            thread::Builder::new().name("replicator".into()).spawn(move || runner.run(waiting))?;
        Ok(Self { log, demands, stopping, thread: Mutex::new(Some(thread)) })
    }

    /// Returns once this server has all that any had acknowledged by now. All who wait share one query.
    pub(super) async fn catch_up(&self) -> Result<(), StoreError> {
        let (demand, answer) = oneshot::channel();
        let _ = self.demands.send(demand);
        timeout(WAIT_LIMIT, answer)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or(Err(StoreError::NotReady(BEHIND)))
    }

    pub(super) fn stop(&self) {
        self.stopping.cancel();
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

struct Runner {
    log: Arc<PostgresLog>,
    feed: Link,
    catalog: Arc<Catalog>,
    stopping: CancellationToken,
}

impl Runner {
    fn run(mut self, mut demands: mpsc::UnboundedReceiver<Demand>) {
        let mut trouble = None;
        loop {
            let mut waiting = Vec::new();
            let demanded =
                self.stopping.run_until_cancelled(demands.recv_many(&mut waiting, usize::MAX));
            if matches!(self.log.wait(&mut self.feed, POLL, demanded), Some(None | Some(0))) {
                return;
            }
            let outcome = self.pull();
            let now = outcome.as_ref().err().map(ToString::to_string);
            match (&trouble, &now) {
                (_, Some(error)) if trouble != now => tracing::error!(error, "requests get 503"),
                (Some(_), None) => tracing::info!("caught up with the database"),
                _ => {}
            }
            trouble = now;
            let answer = match outcome {
                Ok(true) => Ok(()),
                Err(IndexError::Log(
                    LogError::Away(_) | LogError::Refused(_) | LogError::NoSchema,
                )) => Err(StoreError::NotReady(AWAY)),
                _ => Err(StoreError::NotReady(BEHIND)),
            };
            for demand in waiting {
                let _ = demand.send(answer.clone());
            }
        }
    }

    /// Returns whether it reached the head before it was told to stop.
    fn pull(&mut self) -> Result<bool, IndexError> {
        loop {
            let is_whole = self.log.pull(&mut self.feed)?;
            self.catalog.catch_up()?;
            if is_whole || self.stopping.is_cancelled() {
                return Ok(is_whole);
            }
        }
    }
}
