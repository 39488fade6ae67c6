//! Starting, running and stopping a server.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    fleet::EntityFiles,
    home_lock::{HomeLock, LockError},
    http,
    index::IndexError,
    service::Service,
    store::Store,
};

const WEAVE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How long requests under way get to finish once the server is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// How to run a server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The folder for `log/` and `index/`.
    pub home: PathBuf,
    /// The address to listen on. Port 0 takes any free port.
    pub listen: SocketAddr,
    /// The folder that holds a folder of files for each entity.
    pub entities_dir: PathBuf,
    /// Whether the server weaves by itself.
    pub weave: bool,
}

impl Options {
    /// The defaults for a home and an address.
    pub fn new(home: impl Into<PathBuf>, listen: SocketAddr) -> Self {
        let home = home.into();
        Self { entities_dir: home.join("entities"), home, listen, weave: true }
    }
}

/// Why a server could not start, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ServeError(#[from] Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(
        "{0} is not a loopback address. A loom without tokens lets every caller in, so it listens only on loopback"
    )]
    Exposed(SocketAddr),
    #[error("cannot use the home {}: {}", .0.display(), .1)]
    Home(PathBuf, LockError),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error(transparent)]
    Store(#[from] IndexError),
}

/// A server that holds its home and its port, and answers once it is run.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    service: Arc<Service>,
    weave: bool,
    _lock: HomeLock,
}

impl Server {
    /// Takes the home and the port, and opens the log, recovering it if need be.
    pub async fn bind(options: Options) -> Result<Self, ServeError> {
        let Options { home, listen, entities_dir, weave } = options;
        if !listen.ip().is_loopback() {
            return Err(Cause::Exposed(listen).into());
        }
        let lock = HomeLock::take(&home).map_err(|error| Cause::Home(home.clone(), error))?;
        let listener =
            TcpListener::bind(listen).await.map_err(|error| Cause::Listen(listen, error))?;
        let address = listener.local_addr().map_err(|error| Cause::Listen(listen, error))?;
        lock.describe(&format!("the server at http://{address}"));
        let store = blocking(move || Store::open(&home)).await.map_err(Cause::Store)?;
        let service = Arc::new(Service::new(store, EntityFiles::at(entities_dir)));
        Ok(Self { listener, address, service, weave, _lock: lock })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` completes. Then it finishes what is under way, and seals the log.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), ServeError> {
        let Self { listener, address, service, weave, _lock } = self;
        let stopping = service.stopping().clone();
        let listener = listener.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        let serving = axum::serve(listener, http::router(&service))
            .with_graceful_shutdown(stopping.clone().cancelled_owned());
        let serving = tokio::spawn(serving.into_future());
        let weaving =
            weave.then(|| tokio::spawn(keep_weaving(Arc::clone(&service), stopping.clone())));
        tracing::info!(url = %format_args!("http://{address}"), entries = service.status().entries, "listening");

        stop.await;
        tracing::info!("stopping");
        stopping.cancel();
        if tokio::time::timeout(STOP_GRACE, serving).await.is_err() {
            tracing::warn!("some requests did not finish in time");
        }
        if let Some(weaving) = weaving {
            let _ = weaving.await;
        }
        blocking(move || service.close()).await.map_err(Cause::Store)?;
        tracing::info!("stopped");
        Ok(())
    }
}

async fn keep_weaving(service: Arc<Service>, stopping: CancellationToken) {
    let mut last_error = None;
    while stopping.run_until_cancelled(tokio::time::sleep(WEAVE_CHECK_INTERVAL)).await.is_some() {
        let error = service.call(Service::weave_due).await.err().map(|error| error.to_string());
        if error.is_some() && error != last_error && !stopping.is_cancelled() {
            tracing::error!(error, "the weave failed, and will try again");
        }
        last_error = error;
    }
}

/// Runs work that waits on the disk off the threads that serve the network.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
