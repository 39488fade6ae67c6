//! One streamed call, and all the ways in which it can fail.

use std::{collections::HashSet, error::Error as _, io, pin::pin, sync::OnceLock, time::Duration};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use jiff::Timestamp;
use loom_schemas::{MASK, mask, text::one_line, time::parse_time};
use reqwest::{
    Client, Method, RequestBuilder, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
    redirect,
};
use serde_json::Value;
use sse_stream::SseByteStream;
use tokio::time::{Instant, timeout};

use super::{
    Answer, Request, Show, Usage, Wire, anthropic::Anthropic, meter::Tab, openai::OpenAi,
    routes::Route,
};
use crate::{
    Event,
    message::{Block, Reply, ToolCall},
    transcript::estimate,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(10);
/// Keep-alives alone hold a call open for this many times its timeout.
const KEEP_ALIVE_TIMEOUTS: u32 = 6;
/// The most that a reply may hold, so that its entry stays within the limit.
const REPLY_BYTES: usize = 600 << 10;
/// The same with all its framing.
const STREAM_BYTES: usize = 128 << 20;
const BODY_BYTES: usize = 64 << 10;
const MESSAGE_BYTES: usize = 400;
/// How providers say that a prompt does not fit, in lower case.
const TOO_LONG: [&str; 8] = [
    "context_length",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "exceeds the maximum number of tokens",
];

/// One provider protocol.
pub(super) trait Protocol: Sync {
    fn path(&self) -> &'static str;
    fn authorise(&self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder;
    fn body(&self, route: &Route, request: &Request<'_>, max_output: u64) -> Value;
    /// Takes in one event. Returns whether it is the stream's last.
    fn decode(&self, event: &Value, draft: &mut Draft<'_>) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// No reply began, so the call can be made again.
    Away,
    /// The provider is well, and asks for patience.
    Busy,
    /// A reply began, and did not end well.
    Broken,
    /// The same request would be refused again.
    Refused,
    TooLong,
}

pub(super) struct Fault {
    pub(super) kind: Kind,
    pub(super) message: String,
    pub(super) retry_after: Option<Duration>,
}

impl Kind {
    fn saying(self, message: impl Into<String>) -> Fault {
        Fault { kind: self, message: message.into(), retry_after: None }
    }
}

/// A block as it arrives.
pub(super) struct Part {
    /// The provider's number for it.
    pub(super) index: Option<u64>,
    pub(super) body: Body,
}

pub(super) enum Body {
    Text(String),
    Thinking(Value),
    Call { id: String, name: String, arguments: String },
}

/// A reply as it arrives.
pub(super) struct Draft<'a> {
    pub(super) parts: Vec<Part>,
    pub(super) usage: Option<Usage>,
    /// Whether the finish marker has come.
    pub(super) is_finished: bool,
    pub(super) cut: Option<String>,
    bytes: usize,
    show: Show<'a>,
}

impl Draft<'_> {
    /// Counts a piece of the reply, and shows it as `event` if it is for a person to read.
    pub(super) fn took<'t>(&mut self, piece: &'t str, event: Option<fn(&'t str) -> Event<'t>>) {
        self.bytes += piece.len();
        event.filter(|_| !piece.is_empty()).into_iter().for_each(|event| (self.show)(event(piece)));
    }

    fn into_blocks(self) -> Vec<Block> {
        let mut ids = HashSet::new();
        let block = |part: Part| match part.body {
            Body::Text(text) => Block::Text(text),
            Body::Thinking(thinking) => Block::Thinking(thinking),
            Body::Call { mut id, name, mut arguments } => {
                if id.is_empty() || !ids.insert(id.clone()) {
                    id = format!("call_{:016x}", fastrand::u64(..));
                }
                if arguments.trim().is_empty() && self.cut.is_none() {
                    arguments = "{}".into();
                }
                Block::Call(ToolCall::new(
                    id,
                    if name.is_empty() { "unnamed".into() } else { name },
                    arguments,
                ))
            }
        };
        self.parts.into_iter().map(block).collect()
    }
}

/// Makes calls. Only a provider on another machine needs the system's proxy.
#[derive(Default)]
pub(super) struct Caller {
    local: OnceLock<Client>,
    remote: OnceLock<Client>,
}

impl Caller {
    pub(super) async fn call(
        &self,
        route: &Route,
        request: &Request<'_>,
        tab: &mut Tab<'_>,
        show: Show<'_>,
    ) -> Result<Answer, Fault> {
        let mut draft =
            Draft { parts: Vec::new(), usage: None, is_finished: false, cut: None, bytes: 0, show };
        let read = async {
            let response = self.open(route, request, tab.max_output).await?;
            // Whatever happens from here on is paid for.
            tab.used.input = request.tokens;
            read(route, response, &mut draft, tab).await
        };
        read.await
            .map_err(|fault| Fault { message: presentable(&fault.message, route), ..fault })?;
        let (usage, cut) = (draft.usage.filter(|it| it.total() > it.output), draft.cut.clone());
        tab.used = usage.unwrap_or(tab.used);
        let reply = Reply { model: route.limits.model.clone(), blocks: draft.into_blocks() };
        Ok(Answer { reply, usage, cost: tab.cost(), cut })
    }

    /// Asks for the list of models, which costs nothing. A server that has no such route is alive too.
    pub(super) async fn check_health(&self, route: &Route) -> Result<(), String> {
        let request = self.request(route, Method::GET, "models").map_err(|fault| fault.message)?;
        let response = request.timeout(HEALTH_TIMEOUT.min(route.timeout)).send().await;
        match response.map_err(|error| cause(&error))?.status() {
            StatusCode::NOT_FOUND
            | StatusCode::METHOD_NOT_ALLOWED
            | StatusCode::NOT_IMPLEMENTED => Ok(()),
            status if status.is_success() => Ok(()),
            status => Err(status.to_string()),
        }
    }

    async fn open(
        &self,
        route: &Route,
        request: &Request<'_>,
        max_output: u64,
    ) -> Result<Response, Fault> {
        let protocol = protocol(route);
        let mut body = protocol.body(route, request, max_output);
        for (name, value) in &route.body {
            body[name] = value.clone();
        }
        let post = self.request(route, Method::POST, protocol.path())?;
        let sent = post.header(CONTENT_TYPE, "application/json").body(body.to_string()).send();
        let sent = timeout(route.timeout, sent)
            .await
            .map_err(|_| Kind::Away.saying(silence(route.timeout)))?;
        let response = sent.map_err(|error| Kind::Away.saying(cause(&error)))?;
        let media = response
            .headers()
            .get(CONTENT_TYPE)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default();
        let is_document = media.starts_with("application/json") || media.starts_with("text/html");
        if response.status().is_success() && !is_document {
            return Ok(response);
        }
        Err(refusal(route, response).await)
    }

    fn request(&self, route: &Route, method: Method, path: &str) -> Result<RequestBuilder, Fault> {
        let (url, slot) =
            (route.url(path), if route.is_loopback() { &self.local } else { &self.remote });
        let client = if let Some(client) = slot.get() {
            client
        } else {
            // A redirect could take the key to another host.
            let builder = Client::builder()
                .connect_timeout(CONNECT_TIMEOUT)
                .redirect(redirect::Policy::none());
            let builder = builder.user_agent(concat!("loom/", env!("CARGO_PKG_VERSION")));
            let builder = if route.is_loopback() { builder.no_proxy() } else { builder };
            let client = builder.build().map_err(|error| Kind::Refused.saying(cause(&error)))?;
            slot.get_or_init(|| client)
        };
        Ok(protocol(route)
            .authorise(client.request(method, url), route.key.as_ref().map(|key| &*key.value)))
    }
}

fn protocol(route: &Route) -> &'static dyn Protocol {
    match route.wire {
        Wire::OpenAi => &OpenAi,
        Wire::Anthropic => &Anthropic,
    }
}

/// The body of a response, which fails once it has been silent for too long.
fn chunks(response: Response, patience: Duration) -> BoxStream<'static, io::Result<Bytes>> {
    let chunks = stream::try_unfold((response, 0), move |(mut response, total)| async move {
        let chunk = timeout(patience, response.chunk()).await;
        let chunk = chunk.map_err(|_| io::Error::other(silence(patience)))?;
        match chunk.map_err(|error| io::Error::other(cause(&error)))? {
            Some(_) if total > STREAM_BYTES => Err(io::Error::other("it does not end")),
            Some(chunk) => Ok(Some((chunk.clone(), (response, total + chunk.len())))),
            None => Ok(None),
        }
    });
    // Some servers end their last event with the stream, and not with an empty line.
    chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))])).boxed()
}

async fn read(
    route: &Route,
    response: Response,
    draft: &mut Draft<'_>,
    tab: &mut Tab<'_>,
) -> Result<(), Fault> {
    let mut events = pin!(SseByteStream::new(chunks(response, route.timeout)));
    let mut grew_at = Instant::now();
    let problem = loop {
        let patience = (route.timeout * KEEP_ALIVE_TIMEOUTS).saturating_sub(grew_at.elapsed());
        let data = match timeout(patience, events.next()).await {
            Ok(Some(Ok(event))) => event.data.unwrap_or_default(),
            Ok(Some(Err(error))) => {
                break error.source().map_or_else(|| error.to_string(), ToString::to_string);
            }
            Ok(None) => break "it has no finish marker".to_owned(),
            Err(_) => break "it holds nothing but keep-alives".to_owned(),
        };
        let event: Value = match data.trim() {
            "" => continue,
            "[DONE]" => break "it has no finish marker".to_owned(),
            data => match serde_json::from_str(data) {
                Ok(event) => event,
                Err(_) => break format!("an event is not JSON: {data}"),
            },
        };
        if let Some(message) = error_in(&event) {
            let kind =
                if draft.bytes == 0 && is_too_long(&data) { Kind::TooLong } else { Kind::Broken };
            return Err(kind.saying(format!("an error came in the stream: {message}")));
        }
        let before = draft.bytes;
        let is_last = protocol(route).decode(&event, draft);
        tab.used.output = estimate(draft.bytes);
        if draft.bytes > before {
            grew_at = Instant::now();
        }
        if draft.bytes > REPLY_BYTES {
            return Err(Kind::Broken.saying(format!("the reply is over {} KiB", REPLY_BYTES >> 10)));
        }
        if is_last {
            return Ok(());
        }
    };
    // After the marker, only the count of tokens could still have come.
    if draft.is_finished {
        Ok(())
    } else {
        Err(Kind::Broken.saying(format!("the reply was cut off: {problem}")))
    }
}

/// Reads a response that is no stream.
async fn refusal(route: &Route, mut response: Response) -> Fault {
    let (status, retry_after, mut bytes) = (response.status(), retry_after(&response), Vec::new());
    let read = async {
        while bytes.len() < BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            bytes.extend(chunk);
        }
    };
    let _ = timeout(HEALTH_TIMEOUT.min(route.timeout), read).await;
    let body = String::from_utf8_lossy(&bytes);
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    let said = error_in(&json)
        .or_else(|| json["message"].as_str().map(Into::into))
        .unwrap_or_else(|| body.to_string());
    let (kind, advice) = match (status.as_u16(), &route.key) {
        (429, _) if body.contains("insufficient_quota") => (Kind::Refused, String::new()),
        (429, _) => (Kind::Busy, String::new()),
        (413, _) => (Kind::TooLong, String::new()),
        _ if is_too_long(&body) => (Kind::TooLong, String::new()),
        (408 | 500.., _) => (Kind::Away, String::new()),
        (401 | 403, Some(key)) => (Kind::Refused, format!(" (the key is from {})", key.variable)),
        (401 | 403, None) => (
            Kind::Refused,
            " (no key was sent; name its variable with --key-env or key_env)".into(),
        ),
        (404, _) => (
            Kind::Refused,
            format!(
                " (for {}; check the base URL, the wire and the model)",
                route.url(protocol(route).path()).path()
            ),
        ),
        (200..300, _) => (Kind::Refused, ", but no stream of events".into()),
        _ => (Kind::Refused, String::new()),
    };
    let message = format!("{}{advice}: {said}", status.as_u16());
    Fault { kind, message: message.trim_end_matches([':', ' ']).into(), retry_after }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => parse_time(text).ok()?.duration_since(Timestamp::now()).try_into().ok(),
    }
}

fn error_in(event: &Value) -> Option<String> {
    let error =
        [&event["error"], &event["choices"][0]["error"]].into_iter().find(|it| !it.is_null());
    let error = error.or((event["object"] == "error").then_some(event))?;
    Some(error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into))
}

fn is_too_long(text: &str) -> bool {
    let text = text.to_lowercase();
    TOO_LONG.iter().any(|sign| text.contains(sign))
}

fn silence(patience: Duration) -> String {
    format!("nothing came for {} s", patience.as_secs_f64())
}

fn cause(error: &reqwest::Error) -> String {
    let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let root = root.map_or_else(|| "no reply".to_owned(), ToString::to_string);
    root.split(" (os error").next().unwrap_or_default().to_lowercase()
}

/// A provider may quote the key back.
fn presentable(message: &str, route: &Route) -> String {
    let key = route.key.as_ref().map(|key| &*key.value).filter(|key| key.len() >= 8);
    let message = key.map_or_else(|| message.into(), |key| message.replace(key, MASK));
    one_line(&mask(&message).0, MESSAGE_BYTES).trim_end_matches('.').into()
}

/// A count of tokens in an event, kept small enough for sums of them to fit.
pub(super) fn tokens(count: &Value) -> Option<u64> {
    Some(count.as_u64()?.min(u32::MAX.into()))
}

/// Adds to a text field of a JSON object.
pub(super) fn extend(object: &mut Value, field: &str, piece: &str) {
    match &mut object[field] {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}
