//! The Responses API. The provider keeps nothing: each request holds the whole conversation.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{
    Request, Stop, Usage,
    history::History,
    reply_builder::{Body, Part, ReplyBuilder, tokens},
    routes::Route,
    stream::Protocol,
};
use crate::{
    Event,
    message::{Block, CallResult, Message, Reply, plain},
};

/// The API refuses a lower limit.
const LEAST_OUTPUT: u64 = 16;

pub(super) struct Responses;

impl Protocol for Responses {
    fn path(&self) -> &'static str {
        "responses"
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
        let items = history.messages().flat_map(|message| match message {
            Message::User(text) => {
                vec![json!({"role": "user", "content": [{"type": "input_text", "text": text}]})]
            }
            Message::Reply(reply) => assistant(reply),
            Message::Result(result) => vec![output(result)],
        });
        let mut body = json!({
            "model": route.limits.model,
            "stream": true,
            "store": false,
            "max_output_tokens": limit.max(LEAST_OUTPUT),
            "instructions": request.system,
            "input": items.collect::<Value>(),
        });
        if route.quirks.encrypts_reasoning {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(effort) = route.effort {
            body["reasoning"] = json!({"effort": effort.to_string()});
        }
        if !request.tools.is_empty() {
            // Strictness, which is the default here, would make every argument a required one.
            let tools = request.tools.iter().map(|spec| {
                json!({"type": "function", "name": spec.name, "description": spec.description, "parameters": spec.parameters, "strict": false})
            });
            body["tools"] = tools.collect();
        }
        body
    }

    /// Deltas are only shown. The reply is made of the items, each of which comes whole at its end.
    fn decode(&self, event: &Value, draft: &mut ReplyBuilder<'_>) -> bool {
        let kind = event["type"].as_str().and_then(|kind| kind.strip_prefix("response."));
        let piece = event["delta"].as_str().unwrap_or_default();
        match kind.unwrap_or_default() {
            "output_text.delta" | "refusal.delta" => draft.took(piece, Some(Event::Text)),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                draft.took(piece, Some(Event::Thinking));
            }
            "function_call_arguments.delta" => draft.took(piece, None),
            "output_item.done" => add(&event["item"], draft),
            "completed" | "incomplete" => finish(&event["response"], draft),
            _ => {}
        }
        draft.stop.is_some()
    }
}

/// Messages and calls go back without their ids, with which each would need its reasoning before it.
fn assistant(reply: &Reply) -> Vec<Value> {
    let (mut items, mut phase) = (Vec::new(), None);
    for block in &reply.blocks {
        match block {
            Block::Thinking(item) if item["type"] == "reasoning" => items.push(item.clone()),
            Block::Thinking(item) => phase = item.get("phase"),
            Block::Text(text) => {
                let content = json!([{"type": "output_text", "text": text}]);
                let mut item = json!({"type": "message", "role": "assistant", "content": content});
                if let Some(phase) = phase.take() {
                    item["phase"] = phase.clone();
                }
                items.push(item);
            }
            Block::Call(call) => items.push(json!({
                "type": "function_call",
                "call_id": plain(&call.id),
                "name": plain(&call.name),
                "arguments": call.valid_arguments().to_string(),
            })),
        }
    }
    // Reasoning that led to nothing is refused.
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    items
}

fn output(CallResult { call_id, text, image, .. }: &CallResult) -> Value {
    let output = image.as_ref().map_or_else(
        || json!(text),
        |image| json!([{"type": "input_text", "text": text}, {"type": "input_image", "image_url": image.data_url()}]),
    );
    json!({"type": "function_call_output", "call_id": plain(call_id), "output": output})
}

fn add(item: &Value, draft: &mut ReplyBuilder<'_>) {
    let text = |field: &str| item[field].as_str().unwrap_or_default().to_owned();
    let mut bodies = Vec::new();
    match item["type"].as_str() {
        Some("message") => {
            let parts = item["content"].as_array().into_iter().flatten();
            let words: String =
                parts.filter_map(|it| it["text"].as_str().or(it["refusal"].as_str())).collect();
            // It tells a remark from an answer, and the model does worse without it.
            let phase = item["phase"].as_str().map(|it| json!({"type": "message", "phase": it}));
            bodies.extend(phase.map(Body::Thinking));
            bodies.push(Body::Text(words));
        }
        Some("function_call") => {
            bodies.push(Body::call(text("call_id"), text("name"), text("arguments")));
        }
        // With neither, its id names something that the provider has not kept.
        Some("reasoning")
            if item["encrypted_content"].is_string() || item["content"][0].is_object() =>
        {
            let mut item = item.clone();
            item.as_object_mut().map(|fields| fields.shift_remove("status"));
            bodies.push(Body::Thinking(item));
        }
        _ => {}
    }
    draft.parts.extend(bodies.into_iter().map(|body| Part { index: None, body }));
    draft.count_parts();
}

fn finish(response: &Value, draft: &mut ReplyBuilder<'_>) {
    if draft.parts.is_empty() {
        response["output"].as_array().into_iter().flatten().for_each(|item| add(item, draft));
    }
    let (usage, cache) = (&response["usage"], &response["usage"]["input_tokens_details"]);
    let count = |value: &Value| tokens(value).unwrap_or(0);
    draft.usage = tokens(&usage["input_tokens"]).map(|prompt| {
        let (read, written) = (count(&cache["cached_tokens"]), count(&cache["cache_write_tokens"]));
        Usage::of_inclusive(prompt, read, written, count(&usage["output_tokens"]))
    });
    draft.stop = Some(match response["incomplete_details"]["reason"].as_str() {
        Some("content_filter") => Stop::Filtered,
        Some(_) => Stop::OutputLimit,
        None if response["status"] == "incomplete" => Stop::OutputLimit,
        None => Stop::Done,
    });
}
