//! Ollama's context, which is small by default. It cuts a longer prompt from the front, and says nothing.

use serde_json::Value;

use super::{routes::Route, stream::Caller};

/// Its `system_fingerprint`.
pub(super) const FINGERPRINT: &str = "fp_ollama";
const DEFAULT_WINDOW: u64 = 4096;
/// What must be left for a reply.
const LEAST_REPLY: u64 = 256;

/// The route as it is once a first reply has loaded the model, and so settled its context.
pub(super) async fn examined(caller: &Caller, route: &Route, has_fingerprint: bool) -> Route {
    let may_be_ollama = has_fingerprint || route.url("").scheme() == "http";
    let loaded = if may_be_ollama { loaded_models(caller, route).await } else { None };
    let (name, given) =
        (&route.limits.model, route.has_given_window.then_some(route.limits.window));
    let assumed = given.unwrap_or(DEFAULT_WINDOW);
    let window = match loaded {
        Some(models) => {
            let names = [name.clone(), format!("{name}:latest")];
            let is_it = |model: &&Value| names.iter().any(|name| model["name"] == **name);
            // One that is not among them runs in Ollama's cloud, with all of its context.
            models.iter().find(is_it).map(|it| it["context_length"].as_u64().unwrap_or(assumed))
        }
        None => has_fingerprint.then_some(assumed),
    };
    let mut route = route.clone();
    route.quirks.cuts_prompts = Some(window.is_some());
    if let Some(window) = window.filter(|window| *window < route.limits.window) {
        route.limits.window = window.max(LEAST_REPLY);
        route.limits.reserve = route.limits.reserve.min(route.limits.window / 4);
    }
    route
}

/// Why a request of so many tokens would not reach the model whole, if it would not.
pub(super) fn overflow(route: &Route, tokens: u64) -> Option<String> {
    let (title, window) = (route.title(), route.limits.window);
    (route.quirks.cuts_prompts == Some(true) && tokens + LEAST_REPLY > window).then(|| {
        format!(
            "{title} has a context window of {window} tokens, and Ollama would cut the start off this prompt of about {tokens}. \
             Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more. If it has that already, give --window"
        )
    })
}

async fn loaded_models(caller: &Caller, route: &Route) -> Option<Vec<Value>> {
    let response = caller.inquiry(route, "../api/ps").ok()?.send().await.ok()?;
    let mut body: Value = serde_json::from_slice(&response.bytes().await.ok()?).ok()?;
    serde_json::from_value(body.get_mut("models")?.take()).ok()
}
