//! Chat completions, the protocol that most servers speak.

use reqwest::RequestBuilder;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{
    Request, Usage,
    reply_builder::{Body, Part, ReplyBuilder, extend, tokens},
    routes::Route,
    stream::Protocol,
};
use crate::{
    Event,
    message::{Message, Reply, plain},
};

pub(super) struct OpenAi;

impl Protocol for OpenAi {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn authorise(&self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        key.into_iter().fold(request, RequestBuilder::bearer_auth)
    }

    fn body(&self, route: &Route, request: &Request<'_>, max_output: u64) -> Value {
        let mut messages = vec![json!({"role": "system", "content": request.system})];
        for message in &request.messages {
            match (message, messages.last_mut()) {
                // Many models' templates insist that the roles take turns.
                (Message::User(text), Some(last)) if last["role"] == "user" => {
                    extend(last, "content", &format!("\n\n{text}"));
                }
                (Message::User(text), _) => messages.push(json!({"role": "user", "content": text})),
                (Message::Reply(reply), _) if reply.is_empty() => {}
                (Message::Reply(reply), _) => messages.push(assistant(reply, &route.limits.model)),
                (Message::Result(result), _) => {
                    messages.push(json!({"role": "tool", "tool_call_id": result.call_id, "content": result.text}));
                }
            }
        }
        let mut body = json!({
            "model": route.limits.model,
            "stream": true,
            "stream_options": {"include_usage": true},
            &route.limit_field: max_output,
            "messages": messages,
        });
        if !request.tools.is_empty() {
            body["tools"] = request
                .tools
                .iter()
                .map(|spec| json!({"type": "function", "function": spec}))
                .collect();
        }
        body
    }

    /// No event is known to be the last: the count of tokens comes after the finish marker.
    fn decode(&self, event: &Value, draft: &mut ReplyBuilder<'_>) -> bool {
        let (choice, usage) = (&event["choices"][0], &event["usage"]);
        let delta = &choice["delta"];
        let thought = |field| Some((field, delta[field].as_str().filter(|text| !text.is_empty())?));
        if let Some((field, piece)) = thought("reasoning_content").or_else(|| thought("reasoning"))
        {
            draft.took(piece, Some(Event::Thinking));
            match draft.parts.last_mut() {
                Some(Part { body: Body::Thinking(thinking), .. }) => extend(thinking, field, piece),
                _ => draft
                    .parts
                    .push(Part { index: None, body: Body::Thinking(json!({field: piece})) }),
            }
        }
        for piece in ["content", "refusal"].iter().filter_map(|field| delta[field].as_str()) {
            draft.took(piece, Some(Event::Text));
            match draft.parts.last_mut() {
                _ if piece.is_empty() => {}
                Some(Part { body: Body::Text(text), .. }) => text.push_str(piece),
                _ => draft.parts.push(Part { index: None, body: Body::Text(piece.into()) }),
            }
        }
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|piece| join(piece, draft));
        if let Some(prompt) = tokens(&usage["prompt_tokens"]) {
            let cached =
                tokens(&usage["prompt_tokens_details"]["cached_tokens"]).unwrap_or(0).min(prompt);
            // Some count reasoning only in the total.
            let beyond = tokens(&usage["total_tokens"]).map(|total| total.saturating_sub(prompt));
            let output = tokens(&usage["completion_tokens"]).max(beyond).unwrap_or(0);
            draft.usage = Some(Usage::of_inclusive(prompt, cached, 0, output));
        }
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            draft.is_finished = reason != "error";
            draft.cut = match reason {
                "length" => Some("it reached its limit of tokens".into()),
                "content_filter" => Some("the provider's filter stopped it".into()),
                _ => None,
            };
        }
        false
    }
}

fn assistant(reply: &Reply, model: &str) -> Value {
    let mut message = json!({"role": "assistant", "content": reply.text()});
    let calls = reply.calls().map(|call| {
        let function =
            json!({"name": plain(&call.name), "arguments": call.valid_arguments().to_string()});
        json!({"id": call.id, "type": "function", "function": function})
    });
    let calls: Vec<_> = calls.collect();
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
        // A model that reasons between its calls needs that back, under the name that it came with.
        for (field, text) in reply.thinking_of(model).filter_map(Value::as_object).flatten() {
            extend(&mut message, field, text.as_str().unwrap_or_default());
        }
    }
    message
}

/// Adds a fragment to its call. An id and a name may come late or again, and an index may be shared.
fn join(fragment: &Value, draft: &mut ReplyBuilder<'_>) {
    let (index, function) = (fragment["index"].as_u64(), &fragment["function"]);
    let [new_id, new_name] =
        [&fragment["id"], &function["name"]].map(|value| value.as_str().unwrap_or_default());
    let piece = match &function["arguments"] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        whole => whole.to_string(),
    };
    for text in [new_id, new_name, &piece] {
        draft.took(text, None);
    }
    let at_index = |part: &Part| part.index == index && matches!(part.body, Body::Call { .. });
    let has_id =
        |part: &Part| matches!(&part.body, Body::Call { id, .. } if id == new_id && !id.is_empty());
    let by_id = draft.parts.iter().rposition(|part| at_index(part) && has_id(part));
    let found = by_id.or_else(|| draft.parts.iter().rposition(at_index));
    if let Some(Body::Call { id, name, arguments }) = found.map(|at| &mut draft.parts[at].body) {
        let has_other_id = !new_id.is_empty() && !id.is_empty() && new_id != id;
        let is_named_again = !new_name.is_empty() && !name.is_empty();
        let is_complete = || serde_json::from_str::<IgnoredAny>(arguments).is_ok();
        let starts_anew =
            has_other_id || (is_named_again && (new_name != name || !piece.trim().is_empty()));
        if !((has_other_id && is_named_again) || (starts_anew && is_complete())) {
            if id.is_empty() {
                new_id.clone_into(id);
            }
            if name != new_name {
                name.push_str(new_name);
            }
            return arguments.push_str(&piece);
        }
    }
    draft.parts.push(Part {
        index,
        body: Body::Call { id: new_id.into(), name: new_name.into(), arguments: piece },
    });
}
