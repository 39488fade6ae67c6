//! Starting, running and stopping a server.

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use jiff::SignedDuration;
use loom_pager::Channel;
use loom_schemas::Hash;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};

use crate::{
    Clock,
    fleet::EntityFiles,
    home_lock::{HomeLock, LockError},
    http::{self, Listener},
    index::IndexError,
    observer::Observer,
    search::Semantic,
    service::{Caller, Error, Service, Settings, new_secret},
    store::Store,
};

const WEAVE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const COMPACTION_INTERVAL: Duration = Duration::from_secs(1);
/// How long work that nobody waits for gives way to a flood of writes.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(10);

/// How to run a server.
#[derive(Clone)]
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
    /// Whether well-known credentials are masked.
    pub mask: bool,
    /// How long raw entries are kept once woven. By default, for ever.
    pub retention: Option<SignedDuration>,
    /// How long the records of lens ticks and searches are kept.
    pub tick_retention: SignedDuration,
    /// Search by meaning too, with this model: a name on Hugging Face, or a folder.
    pub semantic: Option<String>,
    /// Serve HTTPS.
    pub tls: Option<Tls>,
    /// The [`Server::operator_key`] of an earlier run, to keep it. By default, a new one.
    pub operator_key: Option<String>,
    /// Where alerts are posted as they are raised and clear.
    pub channels: Vec<Channel>,
    /// How often the fleet is checked for that. A distress call is posted at once.
    pub alert_interval: Duration,
    /// Where it reads the time.
    pub clock: Clock,
}

/// The files that HTTPS takes, in PEM.
#[derive(Clone, Debug)]
pub struct Tls {
    /// The server's certificate, then any that vouch for it.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

impl Options {
    /// The defaults for a home and an address.
    pub fn new(home: impl Into<PathBuf>, listen: SocketAddr) -> Self {
        let home = home.into();
        Self {
            entities_dir: home.join("entities"),
            home,
            listen,
            weave: true,
            mask: true,
            retention: None,
            tick_retention: SignedDuration::from_hours(30 * 24),
            semantic: None,
            tls: None,
            operator_key: None,
            channels: Vec::new(),
            alert_interval: Duration::from_secs(15),
            clock: Clock::default(),
        }
    }
}

/// Why a server could not start, or did not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ServeError(#[from] Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(
        "{0} is not a loopback address. A loom without tokens lets every caller in, so it listens only on loopback. Make one first, with `loom token add NAME`"
    )]
    Exposed(SocketAddr),
    #[error("cannot use the home {}: {}", .0.display(), .1)]
    Home(PathBuf, LockError),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("{0}")]
    Tls(String),
    #[error(transparent)]
    Store(#[from] IndexError),
}

impl ServeError {
    /// Whether another process holds the home.
    pub fn is_home_in_use(&self) -> bool {
        matches!(self.0, Cause::Home(_, LockError::Held(_)))
    }
}

/// A server that holds its home and its port, and answers once it is run.
pub struct Server {
    listener: Listener,
    address: SocketAddr,
    service: Arc<Service>,
    weave: bool,
    channels: Vec<Channel>,
    alert_interval: Duration,
    operator_key: String,
    lock: HomeLock,
}

impl Server {
    /// Takes the home and the port, and opens the log, recovering it if need be.
    pub async fn bind(options: Options) -> Result<Self, ServeError> {
        let Options {
            home,
            listen,
            entities_dir,
            weave,
            mask,
            retention,
            tick_retention,
            semantic,
            tls,
            operator_key,
            channels,
            alert_interval,
            clock,
        } = options;
        let tls = tls.as_ref().map(http::acceptor).transpose().map_err(Cause::Tls)?;
        let lock = HomeLock::take(&home).map_err(|error| Cause::Home(home.clone(), error))?;
        let operator_key = operator_key.unwrap_or_else(new_secret);
        let models = home.join("models");
        let store =
            Arc::new(blocking(move || Store::open(&home, clock)).await.map_err(Cause::Store)?);
        let semantic = semantic.map(|model| Semantic::start(&store, model, models));
        let semantic = semantic.transpose().map_err(Cause::Store)?;
        let settings = Settings {
            weave,
            mask,
            retention,
            tick_retention,
            operator_key: Hash::of(&[operator_key.as_bytes()]),
        };
        let service =
            Arc::new(Service::new(store, semantic, EntityFiles::at(entities_dir), settings));

        let bind = async {
            if service.is_open() && !listen.ip().is_loopback() {
                return Err(Cause::Exposed(listen));
            }
            let listener =
                TcpListener::bind(listen).await.map_err(|error| Cause::Listen(listen, error))?;
            Ok((listener.local_addr().map_err(|error| Cause::Listen(listen, error))?, listener))
        };
        let (address, tcp) = bind.await.inspect_err(|_| drop(service.close()))?;
        let server = Self {
            listener: Listener { tcp, tls },
            address,
            service,
            weave,
            channels,
            alert_interval,
            operator_key,
            lock,
        };
        server.lock.describe(&format!("the server at {}", server.url()));
        Ok(server)
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where a client on this machine finds it.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                std::net::Ipv4Addr::LOCALHOST.into()
            } else {
                std::net::Ipv6Addr::LOCALHOST.into()
            });
        }
        format!("{}://{address}", if self.listener.tls.is_some() { "https" } else { "http" })
    }

    /// An operator's token for whoever runs the server. It is in neither the log nor a backup.
    pub fn operator_key(&self) -> &str {
        &self.operator_key
    }

    /// Serves until `stop` completes. Then it finishes what is under way, and seals the log.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), ServeError> {
        let url = self.url();
        let Self {
            listener, address, service, weave, channels, alert_interval, lock: _lock, ..
        } = self;
        if listener.tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("tokens and entries cross the network in the clear; see --tls-cert");
        }
        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn(listener.serve(http::router(&service), service.stopping().clone()));
        tasks.spawn(repeat(
            Arc::clone(&service),
            "expiry",
            service.sweep_interval().unsigned_abs(),
            Service::sweep,
        ));
        if weave {
            tasks.spawn(repeat(
                Arc::clone(&service),
                "the weave",
                WEAVE_CHECK_INTERVAL,
                |service| service.weave_due().map(drop),
            ));
        }
        tasks.spawn(repeat(
            Arc::clone(&service),
            "compression",
            COMPACTION_INTERVAL,
            Service::compact,
        ));
        for channel in channels {
            tasks.spawn(Observer::run(Arc::clone(&service), channel, alert_interval));
        }
        tracing::info!(url, entries = service.status(&Caller::server()).entries, "listening");

        stop.await;
        tracing::info!("stopping");
        service.stopping().cancel();
        while tasks.join_next().await.is_some() {}
        blocking(move || service.close()).await.map_err(Cause::Store)?;
        tracing::info!("stopped");
        Ok(())
    }
}

/// Does `work` now and after each `interval`, and reports a failure once.
async fn repeat(
    service: Arc<Service>,
    what: &'static str,
    interval: Duration,
    work: fn(&Service) -> Result<(), Error>,
) {
    const RETRY: Duration = Duration::from_secs(10);
    let mut last_error = None;
    loop {
        let error = service.call(work).await.err().map(|error| error.to_string());
        if error.is_some() && error != last_error && !service.stopping().is_cancelled() {
            tracing::error!(error, "{what} failed, and will be tried again");
        }
        let pause = if error.is_some() { interval.min(RETRY) } else { interval };
        let pause = async {
            sleep(pause).await;
            let due = Instant::now();
            while service.is_flooded() && due.elapsed() < LONGEST_DEFERRAL {
                sleep(LONGEST_DEFERRAL / 20).await;
            }
        };
        last_error = error;
        if service.stopping().run_until_cancelled(pause).await.is_none() {
            return;
        }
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
