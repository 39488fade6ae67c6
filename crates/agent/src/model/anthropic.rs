//! Anthropic's messages.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{
    Effort, Request, Stop,
    history::History,
    reply_builder::{Body, Part, ReplyBuilder, extend, tokens},
    routes::{LEAST_THINKING, Route},
    stream::Protocol,
};
use crate::{
    Event,
    message::{Block, CallResult, Message, Reply, plain},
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

    fn body(
        &self,
        route: &Route,
        request: &Request<'_>,
        history: &History<'_>,
        limit: u64,
    ) -> Value {
        let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
        for message in history.messages() {
            let (role, blocks) = match message {
                Message::User(text) => ("user", vec![json!({"type": "text", "text": text})]),
                Message::Reply(reply) => ("assistant", assistant(reply)),
                Message::Result(result) => ("user", vec![tool_result(result)]),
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
            "max_tokens": limit,
            "system": [{"type": "text", "text": request.system, "cache_control": cached}],
            "messages": messages,
        });
        if !request.tools.is_empty() {
            let tools = request.tools.iter();
            body["tools"] = tools.map(|spec| json!({"name": spec.name, "description": spec.description, "input_schema": spec.parameters})).collect();
        }
        ask_for_thinking(route, limit, &mut body);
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
                let reason = event["delta"]["stop_reason"].as_str();
                draft.stop = reason.map(|reason| stop(reason, draft)).or(draft.stop);
            }
            "message_stop" => {
                draft.stop = Some(draft.stop.unwrap_or(stop("", draft)));
                return true;
            }
            _ => {}
        }
        false
    }
}

fn stop(reason: &str, draft: &ReplyBuilder<'_>) -> Stop {
    let has_calls = draft.parts.iter().any(|part| matches!(part.body, Body::Call { .. }));
    match reason {
        "max_tokens" => Stop::OutputLimit,
        "model_context_window_exceeded" => Stop::WindowFull,
        "refusal" => Stop::Declined,
        "pause_turn" => Stop::Paused,
        _ if has_calls && reason != "tool_use" => Stop::CallsNotRequested,
        _ => Stop::Done,
    }
}

fn ask_for_thinking(route: &Route, limit: u64, body: &mut Value) {
    let (level, tokens) = match route.effort {
        None => (None, route.thinking),
        Some(Effort::None) => return body["thinking"] = json!({"type": "disabled"}),
        Some(Effort::Minimal | Effort::Low) => (Some(Effort::Low), Some(2048)),
        Some(Effort::Medium) => (route.effort, Some(8192.min(limit / 2))),
        Some(Effort::High | Effort::XHigh | Effort::Max) => (route.effort, Some(limit / 4 * 3)),
    };
    let Some(tokens) = tokens else { return };
    if route.quirks.has_thinking_budget {
        // The end of a budget may leave less room than the route would have.
        let tokens = tokens.min(limit.saturating_sub(1));
        if tokens >= LEAST_THINKING {
            body["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
        }
    } else {
        body["thinking"] = json!({"type": "adaptive"});
        if let Some(level) = level {
            body["output_config"] = json!({"effort": level.to_string()});
        }
    }
}

/// In the order in which they came.
fn assistant(reply: &Reply) -> Vec<Value> {
    let is_signed = |block: &Value| {
        ["signature", "data"].iter().any(|it| block[it].as_str().is_some_and(|it| !it.is_empty()))
    };
    let blocks = reply.blocks.iter().filter_map(|block| match block {
        Block::Thinking(block) => is_signed(block).then(|| block.clone()),
        Block::Text(text) => (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text})),
        Block::Call(call) => {
            Some(json!({"type": "tool_use", "id": plain(&call.id), "name": plain(&call.name), "input": call.valid_arguments()}))
        }
    });
    let mut blocks: Vec<_> = blocks.collect();
    // A message may not end with thinking.
    while blocks.pop_if(|block| is_signed(block)).is_some() {}
    blocks
}

fn tool_result(CallResult { call_id, text, failed, image }: &CallResult) -> Value {
    let content = image.as_ref().map_or_else(
        || json!(text),
        |image| {
            let source =
                json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
            json!([{"type": "text", "text": text}, {"type": "image", "source": source}])
        },
    );
    json!({"type": "tool_result", "tool_use_id": plain(call_id), "content": content, "is_error": failed})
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
            Body::call(text("id"), text("name"), arguments)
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
