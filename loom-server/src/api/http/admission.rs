//! Bounds what all requests together may hold. Past a bound, a caller is told to come back.
//!
//! Every body is read here, whole and unzipped, before a handler sees it.

use std::{io::Read, sync::Arc, time::Duration};

use axum::{
    body::{BodyDataStream, Bytes, HttpBody},
    extract::{Request, State},
    http::{Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use derive_more::AsRef;
use flate2::read::MultiGzDecoder;
use futures_util::StreamExt;
use loom_disk::blocking;
use loom_schemas::{Object, limits};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout, timeout_at},
};
use tracing::Instrument;

use super::{Shared, problem::HttpError};

/// Bodies in flight, in both directions. A request of the largest size fits, with room beside it.
const BYTES_IN_FLIGHT: usize = 160 << 20;
/// This much of each body is not counted, so that large transfers cannot keep small ones out.
const FREE_BYTES: usize = 32 << 10;
/// A sender who has come this far is taken at its word for the rest.
const LARGE_BYTES: usize = 1 << 20;
/// For any route but writing entries: room for an entry of the largest size, escaped once more.
const ARGUMENTS_BYTES: usize = 2 * limits::ENTRY_BYTES;
/// Reads of each kind that are being worked on. Others wait their turn for a while.
const READS: usize = 8;
const READ_WAIT: Duration = Duration::from_secs(10);
const SUBSCRIBERS: usize = 256;
/// Events on their way to subscribers. Apart from the rest, so that stalled ones hold up no write.
const TAIL_BYTES: usize = 64 << 20;
/// Subscribers reading the log at one moment.
const TAIL_READS: usize = 2;
/// A body may pause for this long, and must average the rate after it.
const BODY_PAUSE: Duration = Duration::from_secs(10);
const BODY_BYTES_PER_SECOND: u32 = 16 << 10;
/// How long the rest of a refused body is read and dropped.
const LINGER: Duration = Duration::from_secs(5);
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Capacity {
    bytes: Arc<Semaphore>,
    tail_bytes: Arc<Semaphore>,
    pub(super) tail_reads: Semaphore,
    queries: Arc<Semaphore>,
    lookups: Arc<Semaphore>,
    subscribers: Arc<Semaphore>,
}

impl Default for Capacity {
    fn default() -> Self {
        let shared = |permits| Arc::new(Semaphore::new(permits));
        Self {
            bytes: shared(BYTES_IN_FLIGHT),
            tail_bytes: shared(TAIL_BYTES),
            tail_reads: Semaphore::new(TAIL_READS),
            queries: shared(READS),
            lookups: shared(READS),
            subscribers: shared(SUBSCRIBERS),
        }
    }
}

impl Capacity {
    pub(super) fn subscribe(&self) -> Result<OwnedSemaphorePermit, HttpError> {
        Arc::clone(&self.subscribers).try_acquire_owned().map_err(|_| busy("subscribers"))
    }

    /// Events that count against the subscribers' budget until they are sent, if there is room.
    pub(super) fn hold_events(&self, events: &[u8]) -> Option<Bytes> {
        let mut buffer = Buffer { budget: Arc::clone(&self.tail_bytes), ..self.buffer() };
        buffer.extend(events, usize::MAX).ok().map(|()| Bytes::from_owner(buffer))
    }

    /// The turns that a read of this path takes, if it is costly. A query may wait for the search
    /// index, and must not hold up the reading of one entry or an agent's sign of life.
    fn turns(&self, path: &str, body: &[u8]) -> Option<&Arc<Semaphore>> {
        match path.split('/').collect::<Vec<_>>()[..] {
            ["", "v1", "entries", _, ..]
            | ["", "v1", "entities", _, "heartbeat" | "anchor" | "policy", ..] => {
                Some(&self.lookups)
            }
            ["", "v1", "entries" | "search" | "entities" | "drift", ..] => Some(&self.queries),
            ["", "mcp"] => match tool_called(body).as_deref() {
                Some("loom_append") => None,
                Some("loom_get" | "rig_heartbeat" | "rig_anchor_load") => Some(&self.lookups),
                _ => Some(&self.queries),
            },
            _ => None,
        }
    }

    fn buffer(&self) -> Buffer {
        Buffer { bytes: Vec::new(), budget: Arc::clone(&self.bytes), paid: None }
    }
}

fn tool_called(mcp_request: &[u8]) -> Option<String> {
    serde_json::from_slice::<Object>(mcp_request).ok()?.get::<Object>("params")?.get("name")
}

pub(super) fn busy(what: &str) -> HttpError {
    HttpError::new(
        StatusCode::TOO_MANY_REQUESTS,
        format_args!("the server has as many {what} as it can take; try again shortly"),
    )
}

/// Bytes that count against the budget for as long as they are held.
#[derive(AsRef)]
struct Buffer {
    #[as_ref([u8])]
    bytes: Vec<u8>,
    budget: Arc<Semaphore>,
    paid: Option<OwnedSemaphorePermit>,
}

impl Buffer {
    /// Pays as the bytes come, so that a sender cannot reserve room by announcing it.
    fn extend(&mut self, more: &[u8], limit: usize) -> Result<(), HttpError> {
        let size = self.bytes.len() + more.len();
        if size > limit {
            return Err(too_large(limit));
        }
        let owed = size.saturating_sub(
            FREE_BYTES + self.paid.as_ref().map_or(0, OwnedSemaphorePermit::num_permits),
        );
        if owed > 0 {
            let permit = pay(&self.budget, owed)?;
            match &mut self.paid {
                Some(paid) => paid.merge(permit),
                None => self.paid = Some(permit),
            }
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    fn unzip_into(self, mut unzipped: Self, limit: usize) -> Result<Self, HttpError> {
        let Self { bytes, paid, .. } = self;
        // What was paid for the zipped bytes goes towards the unzipped, so that any legal request fits.
        unzipped.paid = paid;
        let (mut decoder, mut chunk) = (MultiGzDecoder::new(bytes.as_slice()), vec![0; 256 << 10]);
        loop {
            match decoder.read(&mut chunk) {
                Ok(0) => return Ok(unzipped),
                Ok(length) => unzipped.extend(&chunk[..length], limit)?,
                Err(error) => {
                    let detail =
                        format_args!("the gzipped body is broken ({error}); nothing was stored");
                    return Err(HttpError::new(StatusCode::BAD_REQUEST, detail));
                }
            }
        }
    }
}

/// A reply that counts against the budget until it is sent. Unlike a [`Buffer`], it is no copy.
#[derive(AsRef)]
struct Reply {
    #[as_ref([u8])]
    bytes: Bytes,
    _paid: OwnedSemaphorePermit,
}

fn pay(budget: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, HttpError> {
    let permits = u32::try_from(bytes).unwrap_or(u32::MAX);
    Arc::clone(budget).try_acquire_many_owned(permits).map_err(|_| busy("bytes in flight"))
}

fn too_large(limit: usize) -> HttpError {
    let detail =
        format_args!("the request is over the limit of {} MiB; send it in parts", limit >> 20);
    HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

/// Many clients send all of a body before they read, and would see a broken pipe in place of the reason.
pub(super) fn refuse(request: Request, error: HttpError) -> Response {
    // One that waits to be told to go on has sent nothing.
    if !request.headers().contains_key(header::EXPECT) {
        linger(request.into_body().into_data_stream());
    }
    error.into_response()
}

fn linger(rest: BodyDataStream) {
    tokio::spawn(timeout(
        LINGER,
        rest.take_while(|chunk| std::future::ready(chunk.is_ok())).count(),
    ));
}

pub(super) fn is_write(method: &Method, path: &str) -> bool {
    method == Method::POST && matches!(path, "/v1/entries" | "/v1/traces" | "/v1/logs")
}

pub(super) async fn admit(
    State(shared): State<Shared>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let is_write = is_write(request.method(), request.uri().path());
    let is_repeatable = request.method() == Method::GET;
    let limit = if is_write { limits::REQUEST_BYTES } else { ARGUMENTS_BYTES };
    if request.body().size_hint().lower() > limit as u64 {
        return Ok(refuse(request, too_large(limit)));
    }

    let (parts, body) = request.into_parts();
    let mut chunks = body.into_data_stream();
    let mut body =
        read(&mut chunks, shared.capacity.buffer(), limit).await.inspect_err(|_| linger(chunks))?;
    if body.bytes.starts_with(&GZIP_MAGIC) {
        let unzipped = shared.capacity.buffer();
        body = blocking(move || body.unzip_into(unzipped, limit)).await?;
    }

    let turns = shared.capacity.turns(parts.uri.path(), &body.bytes).filter(|_| !is_write).cloned();
    let answer = next.run(Request::from_parts(parts, Bytes::from_owner(body).into()));
    let response = match turns {
        Some(turns) => {
            let turn =
                timeout(READ_WAIT, turns.acquire_owned()).await.map_err(|_| busy("reads"))?;
            // A read goes on when its caller hangs up, so it keeps its turn in a task of its own.
            let read = async move {
                let _turn = turn;
                answer.await
            };
            let read = tokio::spawn(read.in_current_span());
            read.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
        }
        None => answer.await,
    };

    // A large reply stays in memory for as long as its reader takes.
    let size = response
        .body()
        .size_hint()
        .exact()
        .and_then(|size| usize::try_from(size).ok())
        .unwrap_or(0);
    if size <= FREE_BYTES {
        return Ok(response);
    }
    let (parts, body) = response.into_parts();
    let bytes = axum::body::to_bytes(body, size)
        .await
        .map_err(|error| HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    let bytes = match pay(&shared.capacity.bytes, size - FREE_BYTES) {
        Ok(paid) => Bytes::from_owner(Reply { bytes, _paid: paid }),
        Err(busy) if is_repeatable => return Err(busy),
        // What has been done must be reported.
        Err(_) => bytes,
    };
    Ok(Response::from_parts(parts, bytes.into()))
}

async fn read(
    chunks: &mut BodyDataStream,
    mut buffer: Buffer,
    limit: usize,
) -> Result<Buffer, HttpError> {
    let started = Instant::now();
    loop {
        let earned = Duration::from_secs(buffer.bytes.len() as u64) / BODY_BYTES_PER_SECOND;
        let deadline = (started + earned).min(Instant::now()) + BODY_PAUSE;
        match timeout_at(deadline, chunks.next()).await {
            Ok(None) => return Ok(buffer),
            Ok(Some(Ok(chunk))) => {
                buffer.extend(&chunk, limit)?;
                if buffer.bytes.len() >= LARGE_BYTES {
                    // Growing by halves would leave as much again in copies. Room takes no memory until it is used.
                    let to_come = usize::try_from(HttpBody::size_hint(chunks).lower()).unwrap_or(0);
                    let _ = buffer.bytes.try_reserve_exact(to_come);
                }
            }
            Ok(Some(Err(error))) => {
                return Err(HttpError::new(
                    StatusCode::BAD_REQUEST,
                    format_args!("the body broke off: {error}"),
                ));
            }
            Err(_) => {
                return Err(HttpError::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body came too slowly; nothing was stored",
                ));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_that_take_every_turn_hold_up_no_lookup() {
        let capacity = Capacity::default();
        let turn = |path| capacity.turns(path, b"").unwrap().try_acquire().ok();
        let searches: Vec<_> = std::iter::from_fn(|| turn("/v1/search")).collect();
        assert_eq!(searches.len(), READS);
        for path in ["/v1/entries", "/v1/entities/cairn/lens", "/v1/entities/heartbeat", "/mcp"] {
            assert!(turn(path).is_none(), "{path}");
        }
        for path in ["/v1/entries/a/b", "/v1/entities/a/heartbeat", "/v1/entities/a/anchor/load"] {
            assert!(turn(path).is_some(), "{path}");
        }
        assert!(capacity.turns("/mcp", br#"{"params": {"name": "loom_append"}}"#).is_none());
    }
}
