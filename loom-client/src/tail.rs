//! Follows entries as they arrive.

use std::time::Duration;

use loom_schemas::{Entry, TailQuery};
use reqwest::{Method, Response};

use crate::{Client, Error};

/// The server sends a comment every 15 seconds, so a longer silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(45);

/// Entries in their order of arrival.
#[derive(Debug)]
pub struct Tail {
    client: Client,
    /// Its `after` is the last entry returned.
    query: TailQuery,
    response: Option<Response>,
    buffer: Vec<u8>,
}

impl Client {
    /// Starts to follow the log, after `query.after` or else from now.
    pub async fn tail(&self, mut query: TailQuery) -> Result<Tail, Error> {
        if !(query.filter.project.is_empty() && query.filter.session_id.is_empty()) {
            self.check_query().await?;
        }
        if query.after.is_none() {
            query.after = Some(self.status().await?.head.seq);
        }
        Ok(Tail { client: self.clone(), query, response: None, buffer: Vec::new() })
    }
}

impl Tail {
    /// Waits for the next entry. After an error, calling again reconnects and misses nothing.
    pub async fn next_entry(&mut self) -> Result<Entry, Error> {
        loop {
            while let Some(end) = self.buffer.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.buffer.drain(..=end).collect();
                if let Some(data) = line.strip_prefix(b"data:") {
                    let entry: Entry = serde_json::from_slice(data).map_err(|error| {
                        self.client
                            .unreachable(format!("it sent something that is no entry: {error}"))
                    })?;
                    self.query.after = Some(entry.seq);
                    return Ok(entry);
                }
            }
            let read = tokio::time::timeout(SILENCE, self.read()).await;
            if let Err(error) =
                read.unwrap_or_else(|_| Err(self.client.unreachable("it fell silent")))
            {
                self.response = None;
                self.buffer.clear();
                return Err(error);
            }
        }
    }

    async fn read(&mut self) -> Result<(), Error> {
        let client = &self.client;
        let response = if let Some(response) = &mut self.response {
            response
        } else {
            let request = client.request(Method::GET, &format!("/v1/tail?{}", self.query.encode()));
            self.response.insert(client.stream(request).await?)
        };
        let chunk = response.chunk().await.map_err(|error| client.failed(&error))?;
        self.buffer.extend(chunk.ok_or_else(|| client.unreachable("it has stopped"))?);
        Ok(())
    }
}
