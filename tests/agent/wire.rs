//! The wires as a provider has them: the events that it sends, and the requests that it refuses.

use std::{collections::HashSet, fmt::Write};

use serde_json::{Value, json};

use super::provider::Asked;
use crate::harness::items;

/// The words of a reply that the provider has paused, and so takes as the end of a request.
pub(super) const PAUSED: &str = "One moment.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wire {
    OpenAi,
    Anthropic,
    Responses,
}

impl Wire {
    pub(super) const ALL: [Self; 3] = [Self::OpenAi, Self::Anthropic, Self::Responses];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Anthropic => "anthropic",
            Self::Responses => "responses",
        }
    }

    /// The events of a reply that has said this much.
    pub(super) fn opening(self, text: &str) -> Vec<Value> {
        match self {
            Self::OpenAi => {
                pieces(text).iter().map(|piece| delta(json!({"content": piece}))).collect()
            }
            Self::Anthropic => {
                let deltas = pieces(text)
                    .into_iter()
                    .map(|piece| json!({"type": "text_delta", "text": piece}));
                let start = json!({"type": "message_start", "message": {"usage": {}}});
                [vec![start], block(0, json!({"type": "text", "text": ""}), deltas)].concat()
            }
            Self::Responses if text.is_empty() => Vec::new(),
            Self::Responses => {
                let delta = |piece| json!({"type": "response.output_text.delta", "delta": piece});
                let content = json!([{"type": "output_text", "text": text}]);
                let whole =
                    item(json!({"type": "message", "phase": "commentary", "content": content}));
                pieces(text).into_iter().map(delta).chain([whole]).collect()
            }
        }
    }

    /// Those of a call, which is the reply's block `index`.
    pub(super) fn call(self, index: usize, id: &str, name: &str, arguments: &str) -> Vec<Value> {
        let pieces = pieces(arguments).into_iter();
        match self {
            Self::OpenAi => {
                let first = fragment(json!({"index": index, "id": id, "function": {"name": name}}));
                let rest = pieces.map(|piece| {
                    fragment(json!({"index": index, "function": {"arguments": piece}}))
                });
                [first].into_iter().chain(rest).collect()
            }
            Self::Anthropic => block(
                index,
                json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                pieces.map(|piece| json!({"type": "input_json_delta", "partial_json": piece})),
            ),
            Self::Responses => {
                let delta = |piece| json!({"type": "response.function_call_arguments.delta", "delta": piece});
                let whole = json!({"type": "function_call", "id": "fc", "call_id": id, "name": name, "arguments": arguments});
                pieces.map(delta).chain([item(whole)]).collect()
            }
        }
    }

    /// Those that end a reply, after a prompt of so many tokens.
    pub(super) fn closing(self, is_at_limit: bool, prompt: usize) -> Vec<Value> {
        match self {
            Self::OpenAi => vec![
                finish(if is_at_limit { "length" } else { "stop" }),
                json!({"choices": [], "usage": {"prompt_tokens": prompt, "completion_tokens": 10}}),
                json!("[DONE]"),
            ],
            Self::Anthropic => vec![
                json!({
                    "type": "message_delta",
                    "delta": {"stop_reason": if is_at_limit { "max_tokens" } else { "tool_use" }},
                    "usage": {"input_tokens": prompt, "output_tokens": 10},
                }),
                json!({"type": "message_stop"}),
            ],
            Self::Responses => vec![json!({
                "type": if is_at_limit { "response.incomplete" } else { "response.completed" },
                "response": {
                    "incomplete_details": is_at_limit.then(|| json!({"reason": "max_output_tokens"})),
                    "usage": {"input_tokens": prompt, "output_tokens": 10},
                },
            })],
        }
    }
}

pub(super) fn item(item: Value) -> Value {
    let mut event = json!({"type": "response.output_item.done"});
    event["item"] = item;
    event
}

/// The items of a request to the Responses API, as the messages of a chat.
pub(super) fn as_chat(input: &[Value]) -> Vec<Value> {
    let mut messages: Vec<Value> = Vec::new();
    for item in input {
        let is_replying = messages.last().is_some_and(|last| last["role"] == "assistant");
        match item["type"].as_str() {
            None => messages.push(item.clone()),
            Some("function_call_output") => {
                messages.push(json!({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}));
            }
            Some(kind) => {
                messages.extend(
                    (!is_replying)
                        .then(|| json!({"role": "assistant", "items": [], "tool_calls": []})),
                );
                let reply = messages.last_mut().unwrap();
                let (list, added) = match kind {
                    "function_call" => {
                        ("tool_calls", json!({"id": item["call_id"], "function": item}))
                    }
                    _ => ("items", item.clone()),
                };
                reply[list].as_array_mut().unwrap().push(added);
            }
        }
    }
    messages
}

pub(super) fn delta(delta: Value) -> Value {
    let mut event = json!({"choices": [{"index": 0, "finish_reason": null}]});
    event["choices"][0]["delta"] = delta;
    event
}

pub(super) fn fragment(fragment: Value) -> Value {
    delta(json!({"tool_calls": Value::Array(vec![fragment])}))
}

pub(super) fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub(super) fn block(
    index: usize,
    start: Value,
    deltas: impl IntoIterator<Item = Value>,
) -> Vec<Value> {
    let mut events = vec![json!({"type": "content_block_start", "index": index})];
    events[0]["content_block"] = start;
    let grow = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    events.extend(deltas.into_iter().map(grow));
    events.push(json!({"type": "content_block_stop", "index": index}));
    events
}

/// Events as a stream has them. A text is sent bare.
pub(super) fn framed(events: &[Value]) -> String {
    events.iter().fold(String::new(), |mut stream, event| {
        let name =
            event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
        let data = event.as_str().map_or_else(|| event.to_string(), Into::into);
        write!(stream, "{name}data: {data}\n\n").unwrap();
        stream
    })
}

/// A whole reply. A token is four bytes of the request.
pub(super) fn turn(asked: &Asked, text: &str, calls: &[(&str, Value)]) -> Vec<Value> {
    let (wire, mut events) = (asked.wire, asked.wire.opening(text));
    for (index, (name, arguments)) in (1..).zip(calls) {
        let id = format!("call_{}_{index}", asked.number);
        events.extend(wire.call(index, &id, name, &arguments.to_string()));
    }
    events.extend(wire.closing(false, asked.body.to_string().len() / 4));
    if let Some(reason) = events
        .iter_mut()
        .find_map(|it| it.pointer_mut("/delta/stop_reason"))
        .filter(|_| calls.is_empty())
    {
        *reason = "end_turn".into();
    }
    events
}

fn pieces(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(7).map(String::from_iter).collect()
}

/// What a real provider would refuse the request for.
pub(super) fn check(asked: &Asked) -> Result<(), &'static str> {
    let messages = asked.messages();
    require(asked.body["stream"] == true, "it must stream")?;
    require(messages.first().is_some_and(|first| first["role"] == "user"), "the user must begin")?;
    let may_end =
        |last: &Value| last["role"] != "assistant" || last["content"][0]["text"] == PAUSED;
    require(messages.last().is_some_and(may_end), "the user must end")?;
    let calls = messages.iter().flat_map(|message| [&message["tool_calls"], &message["content"]]);
    let calls = calls.filter_map(Value::as_array).flatten().filter(|call| call["id"].is_string());
    let mut ids = HashSet::new();
    for call in calls {
        let name = call["name"].as_str().or(call["function"]["name"].as_str()).unwrap_or(" ");
        require(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "a name is wrong")?;
        require(ids.insert(&call["id"]), "an id is repeated")?;
    }
    match asked.wire {
        Wire::OpenAi | Wire::Responses => check_openai(&messages),
        Wire::Anthropic => check_anthropic(asked, &messages),
    }
}

fn check_openai(messages: &[Value]) -> Result<(), &'static str> {
    let mut open = Vec::new();
    for message in messages {
        if message["role"] == "tool" {
            require(open.pop() == Some(&message["tool_call_id"]), "a result has no call")?;
            continue;
        }
        require(open.is_empty(), "a call has no result")?;
        for call in message["tool_calls"].as_array().into_iter().flatten().rev() {
            let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
            require(serde_json::from_str::<Value>(arguments).is_ok(), "arguments are not JSON")?;
            open.push(&call["id"]);
        }
    }
    require(open.is_empty(), "a call has no result")
}

fn check_anthropic(asked: &Asked, messages: &[Value]) -> Result<(), &'static str> {
    require(asked.headers.contains("anthropic-version: "), "the version is required")?;
    let most = asked.body["max_tokens"].as_u64().ok_or("max_tokens is required")?;
    let thinking = asked.body["thinking"]["budget_tokens"].as_u64();
    require(
        thinking.is_none_or(|thinking| (1024..most).contains(&thinking)),
        "the thinking budget is wrong",
    )?;
    let marks = asked.body.to_string().matches(r#""cache_control":"#).count();
    require(marks <= 4, "there are too many cache breakpoints")?;
    let mut open = Vec::new();
    for (message, role) in messages.iter().zip(["user", "assistant"].iter().cycle()) {
        require(message["role"] == *role, "the roles must take turns")?;
        let blocks = items(&message["content"]);
        let is_empty = |block: &Value| block["text"] == "" || block["content"] == "";
        require(!blocks.is_empty() && !blocks.iter().any(is_empty), "nothing may be empty")?;
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result");
        require(
            results.map(|result| &result["tool_use_id"]).eq(open),
            "results must follow their calls",
        )?;
        open = blocks
            .iter()
            .filter(|block| block["type"] == "tool_use")
            .map(|block| &block["id"])
            .collect();
    }
    Ok(())
}

pub(super) fn require(holds: bool, fault: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(fault)
}
