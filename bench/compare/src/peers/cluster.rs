//! Loom servers that keep their record in PostgreSQL. Clients are dealt out among them.

use std::{cell::Cell, path::Path};

use anyhow::Result;
use bytes::Bytes;

use super::{Http, Loom, Peer, Postgres};
use crate::corpus::Entry;

pub(crate) struct Cluster {
    servers: Vec<Loom>,
    next: Cell<usize>,
    database: Postgres,
}

impl Cluster {
    /// With one server.
    pub(crate) async fn start(binary: &Path, dir: &Path) -> Result<Self> {
        std::fs::create_dir(dir)?;
        let database = Postgres::start(&dir.join("postgres")).await?;
        let server = Loom::start(binary, dir.join("server-0"), Some(database.url())).await?;
        Ok(Self { servers: vec![server], next: Cell::default(), database })
    }

    /// Adds a server, which is spared building an index of its own.
    pub(crate) async fn grow(&mut self) -> Result<()> {
        let name = format!("server-{}", self.servers.len());
        let twin = self.servers[0].twin(&name).await?;
        self.servers.push(twin);
        Ok(())
    }
}

impl Peer for Cluster {
    const NAME: &str = "Loom on PostgreSQL";
    type Client = Http;
    type Request = Bytes;

    fn prepare(entries: Vec<Entry>) -> Result<Bytes> {
        Loom::prepare(entries)
    }

    async fn connect(&self) -> Result<Http> {
        self.servers[self.next.replace(self.next.get() + 1) % self.servers.len()].connect().await
    }

    async fn write(&self, client: &mut Http, request: &Bytes) -> Result<usize> {
        self.servers[0].write(client, request).await
    }

    async fn catch_up(&self, _: &mut Http, last: &Entry) -> Result<()> {
        let on = async |server: &Loom| server.catch_up(&mut server.connect().await?, last).await;
        futures_util::future::try_join_all(self.servers.iter().map(on)).await.map(drop)
    }

    async fn settle(&self) -> Result<()> {
        for server in &self.servers {
            server.settle().await?;
        }
        self.database.settle().await
    }
}
