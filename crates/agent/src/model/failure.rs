//! All the ways in which a call can fail, and what is to be said of each.

use std::{error::Error as _, time::Duration};

use jiff::Timestamp;
use loom_schemas::{MASK, mask, text::one_line, time::parse_time};
use reqwest::{Response, StatusCode, header::RETRY_AFTER};
use serde_json::Value;
use tokio::time::timeout;

use super::routes::Route;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// No reply began, so the call can be made again.
    Away,
    /// The provider is well, and asks for patience.
    Busy,
    /// A reply began, and did not end well.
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
    let said = error_in(&json)
        .or_else(|| json["message"].as_str().map(Into::into))
        .unwrap_or_else(|| body.to_string());
    let (kind, advice) = match (status.as_u16(), &route.key) {
        (429, _) if body.contains("insufficient_quota") => (Kind::Denied, String::new()),
        (429, _) => (Kind::Busy, String::new()),
        (413, _) => (Kind::TooLong, String::new()),
        _ if is_too_long(&body) => (Kind::TooLong, String::new()),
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
    let message = format!("{}{advice}: {said}", status.as_u16());
    ProviderFailure { kind, message: message.trim_end_matches([':', ' ']).into(), retry_after }
}

pub(super) fn is_outage(status: StatusCode) -> bool {
    status == StatusCode::REQUEST_TIMEOUT
        || (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => parse_time(text).ok()?.duration_since(Timestamp::now()).try_into().ok(),
    }
}

pub(super) fn error_in(event: &Value) -> Option<String> {
    let error =
        [&event["error"], &event["choices"][0]["error"]].into_iter().find(|error| !error.is_null());
    let error = error.or((event["object"] == "error").then_some(event))?;
    Some(error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into))
}

pub(super) fn is_too_long(text: &str) -> bool {
    let text = text.to_lowercase();
    TOO_LONG.iter().any(|sign| text.contains(sign))
}

pub(super) fn silence(wait_limit: Duration) -> String {
    format!("nothing came for {} s", wait_limit.as_secs_f64())
}

pub(super) fn cause(error: &reqwest::Error) -> String {
    let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    let root = root.map_or_else(|| "no reply".to_owned(), ToString::to_string);
    root.split(" (os error").next().unwrap_or_default().to_lowercase()
}

/// A provider may quote the key back.
pub(super) fn presentable(message: &str, route: &Route) -> String {
    let key = route.key.as_ref().map(|key| &*key.value).filter(|key| key.len() >= 8);
    let message = key.map_or_else(|| message.into(), |key| message.replace(key, MASK));
    one_line(&mask(&message), MESSAGE_BYTES).trim_end_matches('.').into()
}
