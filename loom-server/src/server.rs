//! Starting, running and stopping a server.

use std::{io, net::SocketAddr, path::PathBuf, pin::pin, sync::Arc};

use loom_disk::blocking;
use loom_schemas::Hash;
use loom_store::{IndexError, OpenError};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    access::{Caller, new_secret},
    api::{Listener, acceptor, rebuilding, router},
    app::App,
    home_lock::{HomeLock, LockError},
    jobs::call,
    options::Options,
};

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
    app: Arc<App>,
    options: Arc<Options>,
    operator_key: String,
    lock: HomeLock,
}

impl Server {
    /// Takes the home and the port, and opens the log, recovering it if need be.
    pub async fn bind(options: Options) -> Result<Self, ServeError> {
        let options = Arc::new(options);
        let Options { home, listen, tls, .. } = &*options;
        let tls = tls.as_ref().map(acceptor).transpose().map_err(Cause::Tls)?;
        let lock = HomeLock::take(home).map_err(|error| Cause::Home(home.clone(), error))?;
        let (operator_key, listen) =
            (options.operator_key.clone().unwrap_or_else(new_secret), *listen);
        let app = open(&options, &operator_key).await?;

        let bind = async {
            // While the database is away, it is not known whether there are tokens.
            if !listen.ip().is_loopback()
                && app.store.catch_up().await.is_ok()
                && app.access.is_open()
            {
                return Err(Cause::Exposed(listen));
            }
            let listener =
                TcpListener::bind(listen).await.map_err(|error| Cause::Listen(listen, error))?;
            Ok((listener.local_addr().map_err(|error| Cause::Listen(listen, error))?, listener))
        };
        let (address, tcp) = bind.await.inspect_err(|_| drop(app.close()))?;
        let server =
            Self { listener: Listener { tcp, tls }, address, app, options, operator_key, lock };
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
        let Self { listener, address, mut app, options, operator_key, lock: _lock } = self;
        if listener.tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("tokens and entries cross the network in the clear; see --tls-cert");
        }
        let (routes, closing) = (watch::Sender::new(router(&app)), CancellationToken::new());
        let (mut listening, mut stop) = (JoinSet::new(), pin!(stop));
        listening.spawn(listener.serve(routes.subscribe(), closing.clone()));
        tracing::info!(url, entries = app.status(&Caller::server()).entries, "listening");
        loop {
            let jobs = app.start_jobs();
            tokio::select! {
                () = &mut stop => {
                    tracing::info!("stopping");
                    closing.cancel();
                    close(&app, [jobs, listening]).await?;
                    tracing::info!("stopped");
                    return Ok(());
                }
                () = app.store.diverged() => {}
            }
            drop(routes.send_replace(rebuilding()));
            let rebuild = async {
                // Its files are about to go, however they are left.
                let _ = close(&app, [jobs]).await;
                app.release().await;
                open(&options, &operator_key).await
            };
            app = tokio::select! {
                () = &mut stop => return Ok(()),
                app = rebuild => app?,
            };
            drop(routes.send_replace(router(&app)));
        }
    }
}

async fn open(options: &Arc<Options>, operator_key: &str) -> Result<Arc<App>, Cause> {
    let (options, operator_key) = (Arc::clone(options), Hash::of(&[operator_key.as_bytes()]));
    let app = Arc::new(blocking(move || App::open(options, operator_key)).await?);
    // What a restore has undone is done again at once. If that fails, each request tries, and says why.
    let _ = app.catch_up().await;
    Ok(app)
}

async fn close(app: &Arc<App>, tasks: impl IntoIterator<Item = JoinSet<()>>) -> Result<(), Cause> {
    app.store.stopping().cancel();
    for mut tasks in tasks {
        while tasks.join_next().await.is_some() {}
    }
    Ok(call(app, App::close).await?)
}
