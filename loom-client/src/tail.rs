//! Follows entries as they arrive.

use std::{io, time::Duration};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use loom_schemas::{Entry, Query, TailQuery};
use reqwest::{Method, Response};
use sse_stream::{Sse, SseByteStream};
use tokio::time::timeout;

use crate::{Client, Result};

/// The server sends a comment every 15 seconds, so a longer silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(45);

type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

/// Entries in their order of arrival.
pub struct Tail {
    client: Client,
    /// Its `after` is the last entry returned.
    query: TailQuery,
    events: Option<Events>,
}

impl Client {
    /// Starts to follow the log, after `query.after` or else from now.
    pub async fn tail(&self, mut query: TailQuery) -> Result<Tail> {
        if !(query.filter.project.is_empty() && query.filter.session_id.is_empty()) {
            self.check_query().await?;
        }
        if query.after.is_none() {
            query.after = Some(self.status().await?.head.seq);
        }
        Ok(Tail { client: self.clone(), query, events: None })
    }
}

impl Tail {
    /// Waits for the next entry. After an error, calling again reconnects and misses nothing.
    pub async fn next_entry(&mut self) -> Result<Entry> {
        let client = &self.client;
        let events = match &mut self.events {
            Some(events) => events,
            none => none.insert(connect(client, &self.query).await?),
        };
        let entry = match events.next().await {
            Some(Ok(event)) => serde_json::from_str::<Entry>(&event.data.unwrap_or_default())
                .map_err(|error| format!("it sent something that is no entry: {error}")),
            Some(Err(error)) => Err(error.to_string()),
            None => Err("it has stopped".into()),
        };
        match &entry {
            Ok(entry) => self.query.after = Some(entry.seq),
            Err(_) => self.events = None,
        }
        entry.map_err(|cause| client.unreachable(cause))
    }
}

async fn connect(client: &Client, query: &TailQuery) -> Result<Events> {
    let request = client.request(Method::GET, &format!("/v1/tail?{}", query.encode()));
    let response = timeout(SILENCE, client.stream(request))
        .await
        .map_err(|_| client.unreachable("it fell silent"))??;
    let chunks = stream::try_unfold(response, async |mut response: Response| {
        let chunk = timeout(SILENCE, response.chunk()).await?.map_err(io::Error::other)?;
        Ok::<_, io::Error>(chunk.map(|chunk| (chunk, response)))
    });
    Ok(Box::pin(SseByteStream::new(chunks)))
}
