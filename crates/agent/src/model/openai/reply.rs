//! The events of a chat completion.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{DETAILS, EXTRA, REASONING, THINKING};
use crate::{
    Event,
    model::{
        Stop, Usage,
        reply_builder::{Body, Part, ReplyBuilder, extend, tokens},
    },
};

pub(super) fn decode(event: &Value, draft: &mut ReplyBuilder<'_>) {
    let (choice, usage) = (&event["choices"][0], &event["usage"]);
    let delta = &choice["delta"];
    if draft.fingerprint.is_none() {
        draft.fingerprint = event["system_fingerprint"].as_str().map(Into::into);
    }
    reason(delta, draft);
    for part in list(&delta["content"]) {
        let thoughts = list(&part[THINKING]).filter_map(|it| it["text"].as_str());
        thoughts.for_each(|piece| think(THINKING, piece, draft));
        say(part["text"].as_str().unwrap_or_default(), draft);
    }
    for piece in ["content", "refusal"].iter().filter_map(|field| delta[field].as_str()) {
        say(piece, draft);
    }
    list(&delta["tool_calls"]).for_each(|piece| join(piece, draft));
    if let Some(prompt) = tokens(&usage["prompt_tokens"]) {
        let cached =
            |field| tokens(&usage["prompt_tokens_details"][field]).unwrap_or(0).min(prompt);
        // Some count reasoning only in the total.
        let beyond = tokens(&usage["total_tokens"]).map(|total| total.saturating_sub(prompt));
        let output = tokens(&usage["completion_tokens"]).max(beyond).unwrap_or(0);
        let (read, written) = (cached("cached_tokens"), cached("cache_write_tokens"));
        draft.usage = Some(Usage::of_inclusive(prompt, read, written, output));
    }
    if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
        draft.stop = Some(match reason {
            "length" => Stop::OutputLimit,
            "model_length" | "model_context_window_exceeded" => Stop::WindowFull,
            "content_filter" | "sensitive" => Stop::Filtered,
            _ => Stop::Done,
        });
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn say(piece: &str, draft: &mut ReplyBuilder<'_>) {
    draft.took(piece, Some(Event::Text));
    match draft.parts.last_mut() {
        _ if piece.is_empty() => {}
        Some(Part { body: Body::Text(text), .. }) => text.push_str(piece),
        _ => draft.parts.push(Part { index: None, body: Body::Text(piece.into()) }),
    }
}

fn reason(delta: &Value, draft: &mut ReplyBuilder<'_>) {
    let texts = REASONING.map(|field| Some((field, delta[field].as_str()?)));
    // Some servers send the same under both names. Only the first is wanted back if it is empty.
    let text = texts.into_iter().flatten().find(|(_, piece)| !piece.is_empty());
    if let Some((field, piece)) = text.or(texts[0]) {
        think(field, piece, draft);
    }
    for piece in list(&delta[DETAILS]).filter(|piece| piece.is_object()) {
        let texts = ["text", "summary", "data", "signature"].map(|field| piece[field].as_str());
        // Its text has been counted, if it came as such too.
        let uncounted = texts.into_iter().skip(if text.is_some() { 2 } else { 0 });
        uncounted.flatten().for_each(|text| draft.took(text, None));
        add_detail(piece, &mut thinking(draft)[DETAILS]);
    }
    if delta[EXTRA].is_object() {
        thinking(draft)[EXTRA] = delta[EXTRA].clone();
    }
}

fn think(field: &str, piece: &str, draft: &mut ReplyBuilder<'_>) {
    draft.took(piece, Some(Event::Thinking));
    extend(thinking(draft), field, piece);
}

/// The one block that holds all of the reply's reasoning.
fn thinking<'a>(draft: &'a mut ReplyBuilder<'_>) -> &'a mut Value {
    if !matches!(draft.parts.first(), Some(Part { body: Body::Thinking(_), .. })) {
        draft.parts.insert(0, Part { index: None, body: Body::Thinking(json!({})) });
    }
    let Body::Thinking(fields) = &mut draft.parts[0].body else {
        unreachable!("it is there by now")
    };
    fields
}

/// A text or a summary comes in pieces, and its signature with the last. Anything else comes whole.
fn add_detail(piece: &Value, details: &mut Value) {
    let Some(details) = details.as_array_mut() else { return *details = json!([piece]) };
    let is_open = |last: &&mut Value| {
        ["type", "index"].iter().all(|field| last[field] == piece[field])
            && last["data"].is_null()
            && last["signature"].as_str().is_none_or(str::is_empty)
    };
    let Some(last) = details.last_mut().filter(is_open) else { return details.push(piece.clone()) };
    for (field, value) in piece.as_object().into_iter().flatten() {
        match (field.as_str(), value) {
            ("text" | "summary", Value::String(text)) => extend(last, field, text),
            (_, Value::Null) => {}
            _ => last[field] = value.clone(),
        }
    }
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
    let new_extra = fragment.get(EXTRA).filter(|extra| extra.is_object()).cloned();
    for text in [new_id, new_name, &piece] {
        draft.took(text, None);
    }
    let at_index = |part: &Part| part.index == index && matches!(part.body, Body::Call { .. });
    let has_id =
        |part: &Part| matches!(&part.body, Body::Call { id, .. } if id == new_id && !id.is_empty());
    let by_id = draft.parts.iter().rposition(|part| at_index(part) && has_id(part));
    let found = by_id.or_else(|| draft.parts.iter().rposition(at_index));
    if let Some(Body::Call { id, name, arguments, extra }) =
        found.map(|at| &mut draft.parts[at].body)
    {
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
            *extra = new_extra.or(extra.take());
            return arguments.push_str(&piece);
        }
    }
    draft.parts.push(Part {
        index,
        body: Body::Call {
            id: new_id.into(),
            name: new_name.into(),
            arguments: piece,
            extra: new_extra,
        },
    });
}
