//! The stores that are compared. Each has synced an entry before it replies, and keeps an id once.

mod cluster;
mod loom;
mod pgvector;
mod postgres;
mod redis;
mod sqlite;

use std::{
    cell::RefCell,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

pub(crate) use self::{
    cluster::Cluster,
    loom::{Http, Loom, PROJECT},
    pgvector::Pgvector,
    postgres::{Connection, Postgres},
    redis::Redis,
    sqlite::Sqlite,
};
use crate::corpus::{Corpus, Entry, TEXT_BYTES};

/// How many entries are made at a time for filling a peer.
const FILL_ENTRIES: usize = 50_000;

pub(crate) trait Peer {
    const NAME: &str;
    /// One connection.
    type Client;
    /// Entries in the form that is sent, so that making it is no part of a measure.
    type Request;

    fn prepare(entries: Vec<Entry>) -> Result<Self::Request>;
    async fn connect(&self) -> Result<Self::Client>;
    /// Returns how many entries the peer says were new.
    async fn write(&self, client: &mut Self::Client, request: &Self::Request) -> Result<usize>;
    /// Returns once a search would find this entry, and all before it.
    async fn catch_up(&self, _: &mut Self::Client, _last: &Entry) -> Result<()> {
        Ok(())
    }
    /// Returns once it has nothing left to do.
    async fn settle(&self) -> Result<()>;
}

/// How entries are sent.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) clients: usize,
    pub(crate) batch: usize,
    pub(crate) text_bytes: usize,
}

impl Shape {
    pub(crate) const fn of(clients: usize, batch: usize) -> Self {
        Self { clients, batch, text_bytes: TEXT_BYTES }
    }

    /// Requests for these entries, each with how many it holds.
    pub(crate) fn requests<P: Peer>(
        self,
        corpus: &Corpus,
        numbers: Range<u64>,
    ) -> Result<Vec<(usize, P::Request)>> {
        let request = |first: u64| {
            let numbers = (first..numbers.end).take(self.batch);
            let entries: Vec<_> =
                numbers.map(|number| corpus.entry(number, self.text_bytes)).collect();
            Ok((entries.len(), P::prepare(entries)?))
        };
        numbers.clone().step_by(self.batch).map(request).collect()
    }
}

/// Writes these entries, and returns how long it took until search had them all.
pub(crate) async fn write<P: Peer>(
    peer: &P,
    corpus: &Corpus,
    numbers: Range<u64>,
    shape: Shape,
) -> Result<Duration> {
    let last = corpus.entry(numbers.end - 1, shape.text_bytes);
    let requests = shape.requests::<P>(corpus, numbers)?;
    let mut clients = try_join_all((0..shape.clients).map(|_| peer.connect())).await?;
    let (unsent, started) = (RefCell::new(requests.iter()), Instant::now());
    let next = || unsent.borrow_mut().next();
    let work = async |client: &mut P::Client| {
        while let Some((count, request)) = next() {
            let stored = peer.write(client, request).await?;
            ensure!(stored == *count, "it stored {stored} of {count} entries");
        }
        Ok(())
    };
    try_join_all(clients.iter_mut().map(work)).await.context(P::NAME)?;
    peer.catch_up(&mut clients[0], &last).await.context(P::NAME)?;
    Ok(started.elapsed())
}

/// Sends these one after another, and does not wait for search.
pub(crate) async fn send<P: Peer>(peer: &P, requests: &[(usize, P::Request)]) -> Result<()> {
    let mut client = peer.connect().await?;
    for (count, request) in requests {
        ensure!(peer.write(&mut client, request).await? == *count, "a batch was not stored");
    }
    Ok(())
}

/// Gives a peer its first entries, and checks that it keeps an id only once.
pub(crate) async fn fill<P: Peer>(peer: &P, corpus: &Corpus, count: u64) -> Result<()> {
    let (shape, started) = (Shape::of(2, 1000), Instant::now());
    for first in (0..count).step_by(FILL_ENTRIES) {
        write(peer, corpus, first..count.min(first + FILL_ENTRIES as u64), shape).await?;
    }
    for (_, request) in shape.requests::<P>(corpus, 0..count.min(1001))? {
        let stored = peer.write(&mut peer.connect().await?, &request).await?;
        ensure!(stored == 0, "{} stored {stored} entries twice", P::NAME);
    }
    peer.settle().await?;
    eprintln!("{} has {count} entries, after {:.0?}", P::NAME, started.elapsed());
    Ok(())
}
