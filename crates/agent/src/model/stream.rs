//! One streamed call.

use std::{error::Error as _, io, pin::pin, sync::OnceLock, time::Duration};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use reqwest::{Client, Method, RequestBuilder, Response, header::CONTENT_TYPE, redirect};
use serde_json::Value;
use sse_stream::SseByteStream;
use tokio::time::{Instant, timeout};

use super::{
    Answer, Request, Show, Stop, Wire,
    anthropic::Anthropic,
    failure::{Kind, ProviderFailure, cause, failure_in, is_outage, presentable, refusal, silence},
    history::History,
    meter::Tab,
    ollama,
    openai::OpenAi,
    reply_builder::ReplyBuilder,
    responses::Responses,
    routes::Route,
};
use crate::{message::Reply, transcript::estimate};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(10);
/// Keep-alives alone hold a call open for this many times its timeout.
const KEEP_ALIVE_TIMEOUTS: u32 = 6;
/// The most that a reply may hold, so that its entry stays within the limit.
const REPLY_BYTES: usize = 600 << 10;
/// The most that a reply may take with all its framing.
const STREAM_BYTES: usize = 128 << 20;

/// One provider protocol.
pub(super) trait Protocol: Sync {
    fn path(&self) -> &'static str;
    fn authorise(&self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder;
    fn body(
        &self,
        route: &Route,
        request: &Request<'_>,
        history: &History<'_>,
        limit: u64,
    ) -> Value;
    /// Takes in one event. Returns whether it is the stream's last.
    fn decode(&self, event: &Value, draft: &mut ReplyBuilder<'_>) -> bool;
}

/// Makes calls. Only a provider on another machine needs the system's proxy.
#[derive(Default)]
pub(super) struct Caller {
    local: OnceLock<Client>,
    remote: OnceLock<Client>,
}

impl Caller {
    /// Also returns whether the reply says that it is Ollama's.
    pub(super) async fn call(
        &self,
        route: &Route,
        request: &Request<'_>,
        tab: &mut Tab<'_>,
        show: Show<'_>,
    ) -> Result<(Answer, bool), ProviderFailure> {
        let (mut draft, history) = (ReplyBuilder::new(show), History::of(request, route));
        let read = async {
            let response = self.open(route, request, &history, tab).await?;
            read(route, response, &mut draft, tab).await
        };
        read.await.map_err(|fault| ProviderFailure {
            message: presentable(&fault.message, route),
            ..fault
        })?;
        let usage = draft.usage.filter(|it| it.total() > it.output);
        let stop = draft.stop.unwrap_or(Stop::Done);
        let is_ollamas = draft.fingerprint.as_deref() == Some(ollama::FINGERPRINT);
        tab.used = usage.unwrap_or(tab.used);
        let reply = Reply {
            model: route.limits.model.clone(),
            blocks: draft.into_blocks(&request.messages),
            prefix: Some(history.digest),
        };
        Ok((Answer { reply, usage, cost: tab.cost(), stop }, is_ollamas))
    }

    /// Asks for the list of models, which costs nothing. A server that refuses that is alive too.
    pub(super) async fn check_health(&self, route: &Route) -> Result<(), String> {
        let response = self.inquiry(route, "models").map_err(|fault| fault.message)?.send().await;
        let status = response.map_err(|error| cause(&error))?.status();
        if is_outage(status) { Err(status.to_string()) } else { Ok(()) }
    }

    /// Whether a server that has just been started can take a request. Some list their models while they load one.
    pub(super) async fn is_loaded(&self, route: &Route) -> bool {
        let Ok(health) = self.inquiry(route, "../health") else { return false };
        health.send().await.is_ok_and(|response| !is_outage(response.status()))
            && self.check_health(route).await.is_ok()
    }

    /// A request about the provider itself, which is given only a moment.
    pub(super) fn inquiry(
        &self,
        route: &Route,
        path: &str,
    ) -> Result<RequestBuilder, ProviderFailure> {
        Ok(self.request(route, Method::GET, path)?.timeout(HEALTH_TIMEOUT.min(route.timeout)))
    }

    async fn open(
        &self,
        route: &Route,
        request: &Request<'_>,
        history: &History<'_>,
        tab: &mut Tab<'_>,
    ) -> Result<Response, ProviderFailure> {
        let protocol = protocol(route);
        let mut body = protocol.body(route, request, history, tab.max_output);
        for (name, value) in &route.body {
            body[name] = value.clone();
        }
        let post = self.request(route, Method::POST, protocol.path())?;
        let sent = post.header(CONTENT_TYPE, "application/json").body(body.to_string()).send();
        // Unless the provider says that it did no work, the prompt is paid for.
        tab.used.input = request.tokens;
        let sent = timeout(route.timeout, sent)
            .await
            .map_err(|_| Kind::Away.saying(silence(route.timeout)))?;
        let response = sent.map_err(|error| {
            tab.used.input = 0;
            Kind::Away.saying(cause(&error))
        })?;
        let media = response
            .headers()
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let is_document = media.starts_with("application/json") || media.starts_with("text/html");
        if response.status().is_success() && !is_document {
            return Ok(response);
        }
        tab.used.input = 0;
        Err(refusal(route, response, HEALTH_TIMEOUT.min(route.timeout)).await)
    }

    fn request(
        &self,
        route: &Route,
        method: Method,
        path: &str,
    ) -> Result<RequestBuilder, ProviderFailure> {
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
            let client = builder.build().map_err(|error| Kind::Denied.saying(cause(&error)))?;
            slot.get_or_init(|| client)
        };
        let key = route.key.as_ref().map(|key| &*key.value);
        Ok(protocol(route)
            .authorise(client.request(method, url), key)
            .headers(route.headers.clone()))
    }
}

fn protocol(route: &Route) -> &'static dyn Protocol {
    match route.wire {
        Wire::OpenAi => &OpenAi,
        Wire::Responses => &Responses,
        Wire::Anthropic => &Anthropic,
    }
}

/// The body of a response, which fails once it has been silent for too long.
fn chunks(response: Response, wait_limit: Duration) -> BoxStream<'static, io::Result<Bytes>> {
    let chunks = stream::try_unfold((response, 0), move |(mut response, total)| async move {
        let chunk = timeout(wait_limit, response.chunk()).await;
        let chunk = chunk.map_err(|_| io::Error::other(silence(wait_limit)))?;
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
    draft: &mut ReplyBuilder<'_>,
    tab: &mut Tab<'_>,
) -> Result<(), ProviderFailure> {
    let mut events = pin!(SseByteStream::new(chunks(response, route.timeout)));
    let mut grew_at = Instant::now();
    let problem = loop {
        let wait_limit = (route.timeout * KEEP_ALIVE_TIMEOUTS).saturating_sub(grew_at.elapsed());
        let data = match timeout(wait_limit, events.next()).await {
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
        if let Some(failure) = failure_in(&event, draft.bytes > 0) {
            return Err(failure);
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
    if draft.stop.is_some() {
        Ok(())
    } else {
        Err(Kind::Broken.saying(format!("the reply was cut off: {problem}")))
    }
}
