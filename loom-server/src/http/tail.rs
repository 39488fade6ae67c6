//! The tail, as server-sent events.
//!
//! Each subscriber reads the log at its own pace, so one that stops reading holds up nobody and
//! has nothing piling up for it.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Extension,
    extract::{RawQuery, State},
    http::HeaderMap,
    response::sse::{Event, KeepAlive, Sse},
};
use futures_util::{Stream, StreamExt, stream};
use loom_schemas::{Entry, Filter, Json, QueryError, TailQuery};
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::{App, problem::HttpError};
use crate::service::{Credentials, Service, now};

pub(super) async fn follow(
    State(app): State<App>,
    Extension(credentials): Extension<Credentials>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, HttpError> {
    let TailQuery { filter, after, .. } = TailQuery::parse(&query.unwrap_or_default(), now())?;
    let resumed = headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| {
        let seq = id.to_str().ok().and_then(|id| id.parse().ok());
        seq.ok_or_else(|| {
            QueryError::new("Last-Event-ID", "must be the id of an event, which is a seq")
        })
    });
    let head = app.service.follow();
    let seq = resumed.transpose()?.or(after).unwrap_or_else(|| *head.borrow());

    let stopping = app.service.stopping().clone().cancelled_owned();
    let subscriber = Subscriber {
        _place: app.capacity.subscribe()?,
        credentials,
        service: app.service,
        filter: Arc::new(filter),
        head,
        seq,
    };
    let entries = stream::unfold(subscriber, Subscriber::next).flat_map(stream::iter);
    let events = entries
        .map(|entry| Event::default().id(entry.seq.to_string()).data(Json::of(&entry).text()));
    // A first comment gets the headers through any buffer on the way.
    let events =
        stream::iter([Event::default().comment("loom")]).chain(events).take_until(stopping);
    Ok(Sse::new(events.map(Ok)).keep_alive(KeepAlive::default()))
}

struct Subscriber {
    _place: OwnedSemaphorePermit,
    /// Checked for each batch, so that a revoked token or a lost membership takes effect at once.
    credentials: Credentials,
    service: Arc<Service>,
    filter: Arc<Filter>,
    head: watch::Receiver<u64>,
    seq: u64,
}

impl Subscriber {
    async fn next(mut self) -> Option<(Vec<Entry>, Self)> {
        let (filter, credentials, seq) =
            (Arc::clone(&self.filter), self.credentials.clone(), self.seq);
        self.head.wait_for(|head| *head > seq).await.ok()?;
        let read = self
            .service
            .call(move |service| service.tail(&service.authenticate(&credentials)?, &filter, seq))
            .await;
        let entries;
        (entries, self.seq) =
            read.inspect_err(|error| tracing::info!(%error, "a tail was ended")).ok()?;
        Some((entries, self))
    }
}
