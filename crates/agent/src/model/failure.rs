//! All the ways in which a call can fail, and what is to be said of each.

use std::{error::Error as _, time::Duration};

use jiff::Timestamp;
use loom_schemas::{MASK, mask, text::one_line, time::parse_time};
use reqwest::{Response, StatusCode};
use serde_json::Value;
use tokio::time::timeout;

use super::routes::Route;

const BODY_BYTES: usize = 64 << 10;
const MESSAGE_BYTES: usize = 400;
/// How providers say that a prompt does not fit, in lower case.
const TOO_LONG: [&str; 18] = [
    "context_length",
    "context length",
    "context limit",
    "context size",
    "context window",
    "context_window",
    "exceeds max length",
    "exceeds the maximum number of tokens",
    "input is too long",
    "input length",
    "maximum prompt length",
    "prompt is too long",
    "prompt token count",
    "prompt too long",
    "reduce the length of the messages",
    "request_too_large",
    "token limit",
    "too many tokens",
];
/// How they say that no more is paid for.
const SPENT: [&str; 6] = [
    "credit balance",
    "credit_balance",
    "insufficient_quota",
    "spend limit",
    "spend_limit",
    "usage limit",
];
/// How they say, within a stream, that they are only busy.
const BUSY: [&str; 3] = ["rate limit", "rate_limit", "too many requests"];
/// The reasons for a finish that are failures.
const FAILED_FINISHES: [&str; 3] = ["error", "insufficient_system_resource", "network_error"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// No reply began, so the call can be made again.
    Away,
    /// The provider is well, and asks for patience.
    Busy,
    /// A reply began and did not end well, or the provider says not to try again.
    Broken,
    /// Any request would be refused.
    Denied,
    /// The same request would be refused again.
    Rejected,
    TooLong,
}

pub(super) struct ProviderFailure {
    pub(super) kind: Kind,
    pub(super) message: String,
    pub(super) retry_after: Option<Duration>,
}

impl Kind {
    pub(super) fn saying(self, message: impl Into<String>) -> ProviderFailure {
        ProviderFailure { kind: self, message: message.into(), retry_after: None }
    }
}

/// Reads a response that is no stream.
pub(super) async fn refusal(
    route: &Route,
    mut response: Response,
    wait_limit: Duration,
) -> ProviderFailure {
    let (status, retry_after, mut bytes) = (response.status(), retry_after(&response), Vec::new());
    let should_retry = header(&response, "x-should-retry").and_then(|it| it.parse().ok());
    let read = async {
        while bytes.len() < BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            bytes.extend(chunk);
        }
    };
    let _ = timeout(wait_limit, read).await;
    let body = String::from_utf8_lossy(&bytes);
    let json: Value = serde_json::from_str(&body).unwrap_or_default();
    // Gemini's comes in a list.
    let said = error_in(json.get(0).unwrap_or(&json))
        .or_else(|| json["message"].as_str().map(Into::into))
        .unwrap_or_else(|| body.to_string());
    let (kind, advice) = match (status.as_u16(), &route.key) {
        (400 | 429, _) if has_any(&body, &SPENT) && retry_after.is_none() => {
            (Kind::Denied, String::new())
        }
        (429, _) => (Kind::Busy, String::new()),
        (413, _) => (Kind::TooLong, String::new()),
        _ if has_any(&body, &TOO_LONG) => (Kind::TooLong, String::new()),
        _ if is_outage(status) => (Kind::Away, String::new()),
        (401 | 403, Some(key)) => (Kind::Denied, format!(" (the key is from {})", key.variable)),
        (401 | 403, None) => {
            (Kind::Denied, " (no key was sent; name its variable with --key-env or key_env)".into())
        }
        (404, _) => (
            Kind::Denied,
            format!(" (for {}; check the base URL, the wire and the model)", response.url().path()),
        ),
        (200..300, _) => (Kind::Denied, ", but no stream of events".into()),
        (400 | 422, _) => (Kind::Rejected, String::new()),
        _ => (Kind::Denied, String::new()),
    };
    let kind = match (should_retry, kind) {
        (Some(false), Kind::Busy) => Kind::Denied,
        (Some(false), Kind::Away) => Kind::Broken,
        (Some(true), Kind::Denied | Kind::Rejected) => Kind::Busy,
        _ => kind,
    };
    let message = format!("{}{advice}: {said}", status.as_u16());
    ProviderFailure { kind, message: message.trim_end_matches([':', ' ']).into(), retry_after }
}

pub(super) fn is_outage(status: StatusCode) -> bool {
    status == StatusCode::REQUEST_TIMEOUT
        || (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    Some(response.headers().get(name)?.to_str().ok()?.trim())
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = header(response, "retry-after")?;
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => parse_time(text).ok()?.duration_since(Timestamp::now()).try_into().ok(),
    }
}

/// The failure that an event tells of, if it tells of one. Until a reply has begun, it is as a refusal.
pub(super) fn failure_in(event: &Value, has_begun: bool) -> Option<ProviderFailure> {
    let event = event.get(0).unwrap_or(event);
    let finish = event["choices"][0]["finish_reason"].as_str();
    let finish = finish.filter(|reason| FAILED_FINISHES.contains(reason));
    let message = error_in(event).or(finish.map(Into::into))?;
    let text = event.to_string();
    let kind = match () {
        () if has_begun => Kind::Broken,
        () if has_any(&text, &SPENT) => Kind::Denied,
        () if has_any(&text, &BUSY) => Kind::Busy,
        () if has_any(&text, &TOO_LONG) => Kind::TooLong,
        () if has_any(&text, &["invalid"]) => Kind::Rejected,
        () => Kind::Away,
    };
    Some(kind.saying(format!("an error came in the stream: {message}")))
}

fn error_in(event: &Value) -> Option<String> {
    let places = [&event["error"], &event["choices"][0]["error"], &event["response"]["error"]];
    let is_one = event["object"] == "error" || event["type"] == "error";
    let error = places.into_iter().find(|error| !error.is_null()).or(is_one.then_some(event))?;
    let message = error["message"].as_str().or(error.as_str());
    let message = message.map_or_else(|| error.to_string(), Into::into);
    // A gateway's own message may only say that the provider behind it failed.
    let cause = error["metadata"]["raw"].as_str().map(|raw| format!(": {raw}"));
    Some(message + &cause.unwrap_or_default())
}

fn has_any(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}

pub(super) fn silence(wait_limit: Duration) -> String {
    format!("nothing came for {} s", wait_limit.as_secs_f64())
}

pub(crate) fn cause(error: &reqwest::Error) -> String {
    let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let root = root.map_or_else(|| "no reply".to_owned(), ToString::to_string);
    root.split(" (os error").next().unwrap_or_default().to_lowercase()
}

/// A provider may quote the key back.
pub(super) fn presentable(message: &str, route: &Route) -> String {
    let keys = route.key.iter().chain(&route.header_keys);
    let keys = keys.map(|key| &*key.value).filter(|key| key.len() >= 8);
    let message = keys.fold(message.to_owned(), |message, key| message.replace(key, MASK));
    one_line(&mask(&message), MESSAGE_BYTES).trim_end_matches('.').into()
}
