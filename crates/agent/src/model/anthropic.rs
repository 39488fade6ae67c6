//! Anthropic's messages.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{
    Request,
    reply_builder::{Body, Part, ReplyBuilder, extend, tokens},
    routes::{LEAST_THINKING, Route},
    stream::Protocol,
};
use crate::{
    Event,
    message::{Block, Message, Reply, plain},
};

const VERSION: &str = "2023-06-01";
/// Where this request ends and where the last one did. The system prompt takes a third of the four.
const MESSAGE_BREAKPOINTS: usize = 2;

pub(super) struct Anthropic;

impl Protocol for Anthropic {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn authorise(&self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        let request = request.header("anthropic-version", VERSION);
        key.into_iter().fold(request, |request, key| request.header("x-api-key", key))
    }

    fn body(&self, route: &Route, request: &Request<'_>, max_output: u64) -> Value {
        let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
        for message in &request.messages {
            let (role, blocks) = match message {
                Message::User(text) => ("user", vec![json!({"type": "text", "text": text})]),
                Message::Reply(reply) if reply.is_empty() => continue,
                Message::Reply(reply) => ("assistant", assistant(reply, &route.limits.model)),
                Message::Result(result) => {
                    let (id, text) = (plain(&result.call_id), &result.text);
                    (
                        "user",
                        vec![
                            json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": result.failed}),
                        ],
                    )
                }
            };
            match turns.last_mut() {
                Some((last_role, content)) if *last_role == role => content.extend(blocks),
                _ => turns.push((role, blocks)),
            }
        }
        let cached = json!({"type": "ephemeral"});
        let users = turns.iter_mut().rev().filter(|(role, _)| *role == "user");
        for block in users.take(MESSAGE_BREAKPOINTS).filter_map(|(_, content)| content.last_mut()) {
            block["cache_control"] = cached.clone();
        }
        let messages: Value =
            turns.into_iter().map(|(role, it)| json!({"role": role, "content": it})).collect();
        let mut body = json!({
            "model": route.limits.model,
            "stream": true,
            "max_tokens": max_output,
            "system": [{"type": "text", "text": request.system, "cache_control": cached}],
            "messages": messages,
        });
        if !request.tools.is_empty() {
            let tools = request.tools.iter();
            body["tools"] = tools.map(|spec| json!({"name": spec.name, "description": spec.description, "input_schema": spec.parameters})).collect();
        }
        // The end of a budget may leave less room than the route would have.
        let thinking = route.thinking.map(|tokens| tokens.min(max_output.saturating_sub(1)));
        if let Some(tokens) = thinking.filter(|tokens| *tokens >= LEAST_THINKING) {
            body["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
        }
        body
    }

    fn decode(&self, event: &Value, draft: &mut ReplyBuilder<'_>) -> bool {
        let index = event["index"].as_u64();
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => count(&event["message"]["usage"], draft),
            "content_block_start" => start(index, &event["content_block"], draft),
            "content_block_delta" => grow(index, &event["delta"], draft),
            "message_delta" => {
                count(&event["usage"], draft);
                draft.cut = match event["delta"]["stop_reason"].as_str() {
                    Some("max_tokens") => Some("it reached its limit of tokens".into()),
                    Some("model_context_window_exceeded") => Some("it filled the window".into()),
                    Some("refusal") => Some("the model declined".into()),
                    _ => draft.cut.take(),
                };
            }
            "message_stop" => draft.is_finished = true,
            _ => {}
        }
        draft.is_finished
    }
}

fn assistant(reply: &Reply, model: &str) -> Vec<Value> {
    let is_signed = |block: &&Value| {
        ["signature", "data"]
            .iter()
            .any(|field| block[field].as_str().is_some_and(|block| !block.is_empty()))
    };
    let rest = reply.blocks.iter().filter_map(|block| match block {
        Block::Text(text) if !text.trim().is_empty() => Some(json!({"type": "text", "text": text})),
        Block::Call(call) => {
            Some(json!({"type": "tool_use", "id": plain(&call.id), "name": plain(&call.name), "input": call.valid_arguments()}))
        }
        _ => None,
    });
    reply.thinking_of(model).filter(is_signed).cloned().chain(rest).collect()
}

/// Counts are totals so far, and an event need not have them all.
fn count(counts: &Value, draft: &mut ReplyBuilder<'_>) {
    let usage = draft.usage.get_or_insert_default();
    for (field, total) in [
        ("input_tokens", &mut usage.input),
        ("cache_read_input_tokens", &mut usage.cache_read),
        ("cache_creation_input_tokens", &mut usage.cache_write),
        ("output_tokens", &mut usage.output),
    ] {
        *total = tokens(&counts[field]).filter(|count| *count > 0).unwrap_or(*total);
    }
}

fn start(index: Option<u64>, block: &Value, draft: &mut ReplyBuilder<'_>) {
    let text = |field: &str| block[field].as_str().unwrap_or_default().to_owned();
    let body = match block["type"].as_str() {
        Some("text") => {
            draft.took(&text("text"), Some(Event::Text));
            return draft.parts.push(Part { index, body: Body::Text(text("text")) });
        }
        Some("thinking" | "redacted_thinking") => Body::Thinking(block.clone()),
        Some("tool_use") => {
            let whole = block["input"].as_object().filter(|input| !input.is_empty());
            let arguments = whole.map(|_| block["input"].to_string()).unwrap_or_default();
            Body::Call { id: text("id"), name: text("name"), arguments }
        }
        _ => return,
    };
    draft.took(&block.to_string(), None);
    draft.parts.push(Part { index, body });
}

fn grow(index: Option<u64>, delta: &Value, draft: &mut ReplyBuilder<'_>) {
    let fields = ["text", "partial_json", "thinking", "signature"];
    let Some((field, piece)) = fields.into_iter().find_map(|it| Some((it, delta[it].as_str()?)))
    else {
        return;
    };
    let part = draft.parts.iter_mut().rfind(|part| part.index == index);
    let event: Option<fn(_) -> _> = match (part.map(|part| &mut part.body), field) {
        (Some(Body::Text(text)), "text") => {
            text.push_str(piece);
            Some(Event::Text)
        }
        (Some(Body::Call { arguments, .. }), "partial_json") => {
            arguments.push_str(piece);
            None
        }
        (Some(Body::Thinking(block)), "thinking" | "signature") => {
            extend(block, field, piece);
            (field == "thinking").then_some(Event::Thinking)
        }
        _ => return,
    };
    draft.took(piece, event);
}
