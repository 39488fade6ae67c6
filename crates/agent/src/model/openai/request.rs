//! A request for a chat completion.

use serde_json::{Value, json};

use super::{DETAILS, EXTRA, REASONING, THINKING};
use crate::{
    message::{Block, Message, Reply, plain},
    model::{Request, history::History, quirks::Quirks, reply_builder::extend, routes::Route},
};

/// What Gemini takes in place of the signature of a call that it did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";
/// Where this request ends and where the last one did.
const MESSAGE_BREAKPOINTS: usize = 2;

pub(super) fn body(
    route: &Route,
    request: &Request<'_>,
    history: &History<'_>,
    limit: u64,
) -> Value {
    let mut messages = messages(request.system, history, &route.quirks);
    if route.quirks.needs_cache_marks {
        mark_for_the_cache(&mut messages);
    }
    let mut body = json!({
        "model": route.limits.model,
        "stream": true,
        "stream_options": {"include_usage": true},
        &route.quirks.limit_field: limit,
        "messages": messages,
    });
    if let Some(effort) = route.effort {
        body["reasoning_effort"] = effort.to_string().into();
    }
    if !request.tools.is_empty() {
        let tools = request.tools.iter();
        body["tools"] = tools.map(|spec| json!({"type": "function", "function": spec})).collect();
    }
    body
}

fn messages(system: &str, history: &History<'_>, quirks: &Quirks) -> Vec<Value> {
    let mut messages = vec![json!({"role": "system", "content": system})];
    let (mut rest, mut images) = (history.messages().peekable(), Vec::new());
    while let Some(message) = rest.next() {
        match (message, messages.last_mut().filter(|last| last["role"] == "user")) {
            // Many models' templates insist that the roles take turns.
            (Message::User(text), Some(last)) => match last["content"].as_array_mut() {
                Some(parts) => parts.push(json!({"type": "text", "text": text})),
                None => extend(last, "content", &format!("\n\n{text}")),
            },
            (Message::User(text), None) => messages.push(json!({"role": "user", "content": text})),
            (Message::Reply(reply), _) => messages.push(assistant(reply, quirks)),
            (Message::Result(result), _) => {
                messages.push(
                    json!({"role": "tool", "tool_call_id": result.call_id, "content": result.text}),
                );
                images.extend(result.image.iter().map(
                    |image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}),
                ));
            }
        }
        // Only the user can send images, and not before the last result.
        if !images.is_empty() && !matches!(rest.peek(), Some(Message::Result(_))) {
            let lead = json!({"type": "text", "text": "The images of those results:"});
            let content: Value = [lead].into_iter().chain(images.drain(..)).collect();
            messages.push(json!({"role": "user", "content": content}));
        }
    }
    messages
}

fn assistant(reply: &Reply, quirks: &Quirks) -> Value {
    let mut message = json!({"role": "assistant", "content": reply.text()});
    let calls = reply.calls().enumerate().map(|(at, call)| {
        let function =
            json!({"name": plain(&call.name), "arguments": call.valid_arguments().to_string()});
        let mut sent = json!({"id": call.id, "type": "function", "function": function});
        let stand_in = (quirks.needs_signatures && at == 0)
            .then(|| json!({"google": {"thought_signature": NO_SIGNATURE}}));
        if let Some(extra) = call.extra.clone().or(stand_in) {
            sent[EXTRA] = extra;
        }
        sent
    });
    let calls: Vec<_> = calls.collect();
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    if quirks.needs_reasoning {
        message[REASONING[0]] = "".into();
    }
    // Reasoning goes back under the name that it came with. What has a type is another wire's.
    let own = reply.blocks.iter().filter_map(|block| match block {
        Block::Thinking(Value::Object(fields)) if !fields.contains_key("type") => Some(fields),
        _ => None,
    });
    for (field, value) in own.flatten() {
        match field.as_str() {
            DETAILS | EXTRA => message[field] = value.clone(),
            THINKING => {
                let thinking =
                    json!({"type": THINKING, THINKING: [{"type": "text", "text": value}]});
                message["content"] = json!([thinking, {"type": "text", "text": reply.text()}]);
            }
            _ => extend(&mut message, field, value.as_str().unwrap_or_default()),
        }
    }
    message
}

/// Only a part can take a mark. Every text becomes one, so that nothing but the marks differs next time.
fn mark_for_the_cache(messages: &mut [Value]) {
    let (mut marks, mut is_end) = (0, true);
    for message in messages.iter_mut().rev() {
        if message["role"] == "assistant" {
            is_end = true;
            continue;
        }
        let is_due = message["role"] == "system" || (is_end && marks < MESSAGE_BREAKPOINTS);
        let content = &mut message["content"];
        if content.is_string() {
            *content = json!([{"type": "text", "text": content.take()}]);
        }
        if let Some(part) = content.as_array_mut().and_then(|it| it.last_mut()).filter(|_| is_due) {
            part["cache_control"] = json!({"type": "ephemeral"});
            (marks, is_end) = (marks + 1, false);
        }
    }
}
