//! Chat completions, the protocol that most servers speak.

mod reply;
mod request;

use reqwest::RequestBuilder;
use serde_json::Value;

use super::{
    Request, history::History, reply_builder::ReplyBuilder, routes::Route, stream::Protocol,
};

/// The fields of a message that hold its reasoning as text. Each server has one of them.
const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];
/// A list of signed or encrypted reasoning, from a gateway.
const DETAILS: &str = "reasoning_details";
/// Gemini's signatures, on a call or on a message.
const EXTRA: &str = "extra_content";
/// Mistral's reasoning, which is a part of the content.
const THINKING: &str = "thinking";

pub(super) struct OpenAi;

impl Protocol for OpenAi {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn authorise(&self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        key.into_iter().fold(request, RequestBuilder::bearer_auth)
    }

    fn body(
        &self,
        route: &Route,
        request: &Request<'_>,
        history: &History<'_>,
        limit: u64,
    ) -> Value {
        request::body(route, request, history, limit)
    }

    /// No event is known to be the last: the count of tokens comes after the finish marker.
    fn decode(&self, event: &Value, draft: &mut ReplyBuilder<'_>) -> bool {
        reply::decode(event, draft);
        false
    }
}
