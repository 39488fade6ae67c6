//! Accepts connections, with or without TLS, and bounds how many there are and how slow they may be.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::Router;
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
    service::TowerToHyperService,
};
use loom_tls::certificates;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::timeout,
};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::admission;
use crate::options::Tls;

const CONNECTIONS: usize = 2048;
/// Past `CONNECTIONS`, this many more are accepted in order to be told to come back.
const TURNED_AWAY: usize = 256;
/// For a request's head to arrive; also how long an idle connection is kept.
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const HEAD_BYTES: usize = 96 << 10;
/// A reader that takes nothing for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// How long requests under way get to finish once the server is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// The router may be replaced between two requests of one connection.
type Routes = watch::Receiver<Router>;

pub(crate) struct Listener {
    pub(crate) tcp: TcpListener,
    pub(crate) tls: Option<TlsAcceptor>,
}

/// An error names the file.
pub(crate) fn acceptor(Tls { certificate, key }: &Tls) -> Result<TlsAcceptor, String> {
    let chain = certificates(certificate)?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| format!("{}: not a private key in PEM: {error}", key.display()))?;
    let builder = rustls::ServerConfig::builder_with_provider(Arc::new(
        rustls::crypto::aws_lc_rs::default_provider(),
    ));
    let config = builder
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
    let config = config.map_err(|error| {
        format!("{} and {} cannot be used together: {error}", certificate.display(), key.display())
    })?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

impl Listener {
    pub(crate) async fn serve(self, router: Routes, stopping: CancellationToken) {
        let Self { tcp, tls } = self;
        let graceful = GracefulShutdown::new();
        let places = Arc::new(Semaphore::new(CONNECTIONS + TURNED_AWAY));
        let turn_away = Router::new()
            .fallback(async || ([("connection", "close")], admission::busy("connections")));
        let turn_away = watch::channel(turn_away).1;
        let accept = || async {
            let place = Arc::clone(&places).acquire_owned().await;
            tcp.accept().await.map(|(stream, _)| (stream, place))
        };
        while let Some(accepted) = stopping.run_until_cancelled(accept()).await {
            let Ok((stream, place)) = accepted
                .inspect_err(|error| tracing::warn!(%error, "a connection was not accepted"))
            else {
                // Most likely there are no file descriptors left, and some will be soon.
                tokio::time::sleep(Duration::from_millis(200)).await;
                continue;
            };
            let router =
                if places.available_permits() < TURNED_AWAY { &turn_away } else { &router }.clone();
            let connection = connect(stream, tls.clone(), router, graceful.watcher());
            tokio::spawn(async move {
                connection.await;
                drop(place);
            });
        }
        drop(tcp);
        if timeout(STOP_GRACE, graceful.shutdown()).await.is_err() {
            tracing::warn!("some requests did not finish in time");
        }
    }
}

async fn connect(stream: TcpStream, tls: Option<TlsAcceptor>, router: Routes, watcher: Watcher) {
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutStream::new(stream);
    stream.set_write_timeout(Some(WRITE_TIMEOUT));
    let stream = Box::pin(stream);
    let Some(tls) = tls else {
        return serve_http(stream, router, watcher).await;
    };
    match timeout(HEAD_TIMEOUT, tls.accept(stream)).await {
        Ok(Ok(stream)) => serve_http(stream, router, watcher).await,
        Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
        Err(_) => tracing::debug!("a TLS handshake took too long"),
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Routes,
    watcher: Watcher,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(HEAD_BYTES);
    // Queue bodies and do not copy them, or they would leave the budget that they count against.
    http.writev(true);
    let answer = service_fn(move |request: Request<Incoming>| {
        TowerToHyperService::new(router.borrow().clone()).call(request)
    });
    let connection = pin!(watcher.watch(http.serve_connection(TokioIo::new(stream), answer)));
    if let Err(error) = connection.await {
        tracing::debug!(%error, "a connection ended badly");
    }
}
