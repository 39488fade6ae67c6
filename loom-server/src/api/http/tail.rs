//! The tail, as server-sent events.
//!
//! Each subscriber reads the log at its own pace, so one that stops reading holds up nobody and
//! has nothing piling up for it.

use std::{convert::Infallible, fmt::Write, sync::Arc, time::Duration};

use axum::{
    Extension,
    body::{Body, Bytes},
    extract::{RawQuery, State},
    http::{HeaderMap, header},
    response::IntoResponse,
};
use futures_util::{StreamExt, stream};
use loom_schemas::{Filter, Json, Query, QueryError, TailQuery};
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::{Shared, problem::HttpError};
use crate::{Error, access::Credentials, app::App, jobs::call};

/// Says nothing, and so gets the headers through any buffer on the way, or shows that the server lives.
const COMMENT: Bytes = Bytes::from_static(b": loom\n\n");
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const WAIT_FOR_ROOM: Duration = Duration::from_secs(2);

pub(super) async fn follow(
    State(shared): State<Shared>,
    Extension(credentials): Extension<Credentials>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<impl IntoResponse, HttpError> {
    let TailQuery { filter, after, .. } =
        TailQuery::parse(&query.unwrap_or_default(), shared.app.store.now())?;
    let resumed = headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| {
        let seq = id.to_str().ok().and_then(|id| id.parse().ok());
        seq.ok_or_else(|| {
            QueryError::new("Last-Event-ID", "must be the id of an event, which is a seq")
        })
    });
    let head = shared.app.store.follow();
    let seq = resumed.transpose()?.or(after).unwrap_or_else(|| *head.borrow());

    let stopping = shared.app.store.stopping().clone().cancelled_owned();
    let subscriber = Subscriber {
        _place: shared.capacity.subscribe()?,
        credentials,
        shared,
        filter: Arc::new(filter),
        head,
        seq,
    };
    let events = stream::iter([COMMENT])
        .chain(stream::unfold(subscriber, Subscriber::next))
        .take_until(stopping);
    let headers =
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    Ok((headers, Body::from_stream(events.map(Ok::<_, Infallible>))))
}

struct Subscriber {
    _place: OwnedSemaphorePermit,
    /// Checked for each batch, so that a revoked token or a lost membership takes effect at once.
    credentials: Credentials,
    shared: Shared,
    filter: Arc<Filter>,
    head: watch::Receiver<u64>,
    seq: u64,
}

impl Subscriber {
    async fn next(mut self) -> Option<(Bytes, Self)> {
        let events =
            tokio::time::timeout(KEEP_ALIVE, self.next_events()).await.unwrap_or(Some(COMMENT))?;
        Some((events, self))
    }

    async fn next_events(&mut self) -> Option<Bytes> {
        loop {
            let (filter, credentials, seq) =
                (Arc::clone(&self.filter), self.credentials.clone(), self.seq);
            self.head.wait_for(|head| *head > seq).await.ok()?;
            let read = move |app: &App| {
                let (entries, end) =
                    app.entries.tail(&app.access.authenticate(&credentials)?, &filter, seq)?;
                let mut events = String::new();
                for entry in entries {
                    let _ =
                        write!(events, "id: {}\ndata: {}\n\n", entry.seq, Json::of(&entry).text());
                }
                Ok::<_, Error>((events, end))
            };
            let turn = self.shared.capacity.tail_reads.acquire().await;
            let (events, end) = call(&self.shared.app, read)
                .await
                .inspect_err(|error| tracing::info!(%error, "a tail was ended"))
                .ok()?;
            let held = self.shared.capacity.hold_events(events.as_bytes());
            drop((events, turn));
            let Some(held) = held else {
                tokio::time::sleep(WAIT_FOR_ROOM).await;
                continue;
            };
            self.seq = end;
            if !held.is_empty() {
                return Some(held);
            }
        }
    }
}
