//! A proxy on loopback that holds a browser to the guard, for every redirect and every part of a page.

use std::{collections::BTreeSet, io, net::Ipv4Addr, sync::Arc};

use fast_socks5::{ReplyError, Socks5Command, server::Socks5ServerProtocol};
use parking_lot::Mutex;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::guard::{Guard, Refusal};

type Refusals = Arc<Mutex<BTreeSet<String>>>;

/// Dropping it ends its connections.
pub(crate) struct Proxy {
    pub(crate) url: String,
    refusals: Refusals,
    _serving: AbortOnDropHandle<()>,
}

impl Proxy {
    /// With no guard, it connects to nothing.
    pub(crate) async fn start(guard: Option<Guard>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (url, refusals) = (format!("socks5://{}", listener.local_addr()?), Refusals::default());
        let noted = refusals.clone();
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.extend(guard.clone().map(|guard| relay(client, guard, noted.clone())));
            }
        });
        Ok(Self { url, refusals, _serving: AbortOnDropHandle::new(serving) })
    }

    /// The private places that the browser has asked for.
    pub(crate) fn refused(&self) -> Vec<String> {
        self.refusals.lock().iter().cloned().collect()
    }
}

async fn relay(client: TcpStream, guard: Guard, refusals: Refusals) -> Option<()> {
    let greeted = Socks5ServerProtocol::accept_no_auth(client).await.ok()?;
    let (client, command, target) = greeted.read_command().await.ok()?;
    let (host, port) = target.into_string_and_port();
    let addresses = match guard.resolve(&host, port).await {
        Ok(addresses) if command == Socks5Command::TCPConnect => addresses,
        refused => {
            refusals.lock().extend(
                matches!(refused, Err(Refusal::Private(_))).then(|| format!("{host}:{port}")),
            );
            return client.reply_error(&ReplyError::ConnectionNotAllowed).await.ok();
        }
    };
    let mut server = TcpStream::connect(&*addresses).await.ok()?;
    let mut client = client.reply_success(server.local_addr().ok()?).await.ok()?;
    copy_bidirectional(&mut client, &mut server).await.ok().map(drop)
}
