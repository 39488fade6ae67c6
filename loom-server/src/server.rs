//! Starting, running and stopping a server.

use std::{io, net::SocketAddr, path::PathBuf, pin::pin, sync::Arc, time::Duration};

use jiff::SignedDuration;
use loom_pager::Channel;
use loom_schemas::{Hash, Masker, NewEntry, ProjectPatterns};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    Clock, Database, duties,
    fleet::EntityFiles,
    home_lock::{HomeLock, LockError},
    http::{self, Listener},
    index::IndexError,
    search::Semantic,
    service::{Caller, Service, Settings, new_secret},
    store::{OpenError, Store},
};

/// Called for each write. It gives the test for that write's entries.
pub type Paused = Arc<dyn Fn() -> Box<dyn Fn(&NewEntry) -> bool> + Send + Sync>;

/// How to run a server.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The folder for `log/` and `index/`.
    pub home: PathBuf,
    /// Keep the record here, with any other servers, and not in `log/`.
    pub database: Option<Database>,
    /// Whether it starts even if that is away, and answers 503 until it is back.
    pub waits_for_database: bool,
    /// The address to listen on. Port 0 takes any free port.
    pub listen: SocketAddr,
    /// The folder that holds a folder of files for each entity.
    pub entities_dir: PathBuf,
    /// Whether the server weaves by itself.
    pub weave: bool,
    /// How secrets are masked.
    pub masker: Masker,
    /// The projects of which nothing is stored, whoever sends it.
    pub ignored: ProjectPatterns,
    /// Whether this machine's user has paused an entry's capture. It binds writers only until the first
    /// token, since until then they are all that user's.
    pub paused: Paused,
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
            database: None,
            waits_for_database: true,
            listen,
            weave: true,
            masker: Masker::default(),
            ignored: ProjectPatterns::default(),
            paused: Arc::new(|| Box::new(|_| false)),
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
    Open(#[from] OpenError),
    #[error(transparent)]
    Close(#[from] IndexError),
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
    options: Options,
    operator_key: String,
    lock: HomeLock,
}

impl Server {
    /// Takes the home and the port, and opens the log, recovering it if need be.
    pub async fn bind(options: Options) -> Result<Self, ServeError> {
        let Options { home, listen, tls, .. } = &options;
        let tls = tls.as_ref().map(http::acceptor).transpose().map_err(Cause::Tls)?;
        let lock = HomeLock::take(home).map_err(|error| Cause::Home(home.clone(), error))?;
        let (operator_key, listen) =
            (options.operator_key.clone().unwrap_or_else(new_secret), *listen);
        let service = open(&options, &operator_key).await?;

        let bind = async {
            // While the database is away, it is not known whether there are tokens.
            if !listen.ip().is_loopback() && service.is_up_to_date().await && service.is_open() {
                return Err(Cause::Exposed(listen));
            }
            let listener =
                TcpListener::bind(listen).await.map_err(|error| Cause::Listen(listen, error))?;
            Ok((listener.local_addr().map_err(|error| Cause::Listen(listen, error))?, listener))
        };
        let (address, tcp) = bind.await.inspect_err(|_| drop(service.close()))?;
        let server =
            Self { listener: Listener { tcp, tls }, address, service, options, operator_key, lock };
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
        let Self { listener, address, mut service, options, operator_key, lock: _lock } = self;
        if listener.tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("tokens and entries cross the network in the clear; see --tls-cert");
        }
        let (routes, closing) =
            (watch::Sender::new(http::router(&service)), CancellationToken::new());
        let (mut listening, mut stop) = (JoinSet::new(), pin!(stop));
        listening.spawn(listener.serve(routes.subscribe(), closing.clone()));
        tracing::info!(url, entries = service.status(&Caller::server()).entries, "listening");
        loop {
            let duties = duties::start(&service, &options);
            tokio::select! {
                () = &mut stop => {
                    tracing::info!("stopping");
                    closing.cancel();
                    close(&service, [duties, listening]).await?;
                    tracing::info!("stopped");
                    return Ok(());
                }
                () = service.diverged() => {}
            }
            drop(routes.send_replace(http::rebuilding()));
            let rebuild = async {
                // Its files are about to go, however they are left.
                let _ = close(&service, [duties]).await;
                service.release().await;
                open(&options, &operator_key).await
            };
            service = tokio::select! {
                () = &mut stop => return Ok(()),
                service = rebuild => service?,
            };
            drop(routes.send_replace(http::router(&service)));
        }
    }
}

async fn open(options: &Options, operator_key: &str) -> Result<Arc<Service>, Cause> {
    let settings = Settings {
        weave: options.weave,
        is_exposed: !options.listen.ip().is_loopback(),
        home: options.home.clone(),
        masker: options.masker.clone(),
        ignored: options.ignored.clone(),
        paused: Arc::clone(&options.paused),
        retention: options.retention,
        tick_retention: options.tick_retention,
        operator_key: Hash::of(&[operator_key.as_bytes()]),
    };
    let options = options.clone();
    let opening = blocking(move || {
        let store = Arc::new(Store::open(&options)?);
        let semantic = options
            .semantic
            .map(|model| Semantic::start(&store, model, options.home.join("models")));
        let semantic = semantic.transpose().map_err(OpenError::from)?;
        let files = EntityFiles::at(options.entities_dir);
        Ok::<_, Cause>(Arc::new(Service::new(store, semantic, files, settings)))
    });
    let service = opening.await?;
    // What a restore has undone is done again at once. If that fails, each request tries, and says why.
    let _ = service.catch_up().await;
    Ok(service)
}

async fn close(
    service: &Arc<Service>,
    tasks: impl IntoIterator<Item = JoinSet<()>>,
) -> Result<(), Cause> {
    service.stopping().cancel();
    for mut tasks in tasks {
        while tasks.join_next().await.is_some() {}
    }
    Ok(service.call(Service::close).await?)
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
