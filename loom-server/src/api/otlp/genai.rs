//! Spans as entries, by OpenTelemetry's conventions for generative AI, which are still unstable.

use std::fmt::Write;

use jiff::Timestamp;
use loom_schemas::{
    Json, Name, NewEntry, TurnId, event_type,
    turn::{Call, Origin, project_of_remote},
};
use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, any_value},
    resource::v1::Resource,
    trace::v1::{Span, status::StatusCode},
};
use serde_json::Value;

const RUNTIME: &str = "otel";
/// The most messages that are looked for under the older, numbered attributes.
const NUMBERED_MESSAGES: usize = 1000;

/// The entries that a span gives: none, unless it is a call of a model or a tool.
/// `writer` is the entity, where the caller can write as no other.
pub(crate) fn entries_of(
    resource: &Resource,
    span: &Span,
    writer: Option<&Name>,
) -> Result<Vec<NewEntry>, &'static str> {
    let read = Reading { resource, span };
    let operation = read.text(&["gen_ai.operation.name", "llm.request.type"]).unwrap_or_default();
    let is_tool = operation == "execute_tool";
    if !is_tool && !matches!(&*operation, "chat" | "text_completion" | "generate_content") {
        return Ok(Vec::new());
    }
    let is_id = |id: &[u8]| id.iter().any(|byte| *byte != 0);
    if !is_id(&span.trace_id) || !is_id(&span.span_id) {
        return Err("a span has no trace id or no span id");
    }
    let (trace, span_id) = (hex::encode(&span.trace_id), hex::encode(&span.span_id));
    let named = ["loom.entity", "gen_ai.agent.name", "service.name"];
    let named = || named.iter().find_map(|key| read.text(&[key])?.parse().ok());
    let source = writer.cloned().or_else(named).unwrap_or(Name::known(RUNTIME));

    let mut origin = Origin::new(source, Name::known(RUNTIME), "opentelemetry");
    origin.session = read.text(&["gen_ai.conversation.id", "session.id"]).or(Some(trace.clone()));
    let remote = || project_of_remote(&read.text(&["vcs.repository.url.full"])?);
    origin.project = read.text(&["loom.project"]).or_else(remote);
    origin.model = read.text(&["gen_ai.response.model", "gen_ai.request.model"]);
    origin.time = time(span.start_time_unix_nano);
    let id = TurnId::derive(&[RUNTIME, &trace, &span_id]);
    let mut entries: Vec<_> = if is_tool {
        origin.called(id, &read.call()).into_iter().collect()
    } else {
        let prompt = read.prompt(&origin, &trace);
        origin.time = time(span.end_time_unix_nano).or(origin.time);
        prompt.into_iter().chain(read.reply(&origin, id, &operation)).collect()
    };
    for entry in &mut entries {
        entry.provenance.set("trace_id", &trace);
        entry.provenance.set("span_id", &span_id);
    }
    Ok(entries)
}

struct Reading<'a> {
    resource: &'a Resource,
    span: &'a Span,
}

impl Reading<'_> {
    fn call(&self) -> Call {
        let tool = self.text(&["gen_ai.tool.name"]).unwrap_or_else(|| self.span.name.clone());
        let input = self.structured("gen_ai.tool.call.arguments").map(|input| Json::of(&input));
        let failure = self.failure();
        let output = self.text(&["gen_ai.tool.call.result"]).or_else(|| failure.clone());
        Call::new(tool, input).answered(output.unwrap_or_default(), failure.is_some())
    }

    /// Every request repeats the conversation so far. Only one that ends in a prompt brings it.
    fn prompt(&self, origin: &Origin, trace: &str) -> Option<NewEntry> {
        let messages = self.messages("gen_ai.input.messages", "gen_ai.prompt");
        let (_, text) = messages.last().filter(|(role, _)| role == "user")?;
        let id = TurnId::derive(&[RUNTIME, trace, &messages.len().to_string(), text]);
        origin.said(id, event_type::PROMPT, text)
    }

    fn reply(&self, origin: &Origin, id: TurnId, operation: &str) -> Option<NewEntry> {
        let messages = self.messages("gen_ai.output.messages", "gen_ai.completion");
        let mut text = messages.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join("\n");
        let failure = self.failure();
        if text.trim().is_empty() {
            // Instruments record content only when asked to.
            text = format!("{operation} with {}", origin.model.as_deref().unwrap_or("a model"));
            failure.iter().try_for_each(|why| write!(text, " failed: {why}")).ok()?;
        }
        let mut entry = origin.said(id, event_type::MODEL_RESPONSE, &text)?;
        failure.inspect(|_| entry.context.set("failed", &true));
        for (key, attribute) in [
            ("input_tokens", "gen_ai.usage.input_tokens"),
            ("output_tokens", "gen_ai.usage.output_tokens"),
            ("finish_reasons", "gen_ai.response.finish_reasons"),
        ] {
            self.value(attribute).inspect(|value| entry.context.set(key, value));
        }
        let count = |name: &str| self.text(&[&format!("gen_ai.usage.{name}")])?.parse().ok();
        let cached = ["cache_read.input_tokens", "cache_creation.input_tokens"].map(count);
        if cached != [None; 2] {
            let [read, written] = cached.map(Option::unwrap_or_default);
            let [input, output] =
                ["input_tokens", "output_tokens"].map(|name| count(name).unwrap_or(0));
            entry
                .context
                .set("usage", &loom_schemas::Usage::of_inclusive(input, read, written, output));
        }
        let provider = self.text(&["gen_ai.provider.name", "gen_ai.system"]);
        provider.inspect(|provider| entry.provenance.set("provider", provider));
        Some(entry)
    }

    /// Each message's role and text: from the attribute of today, or else from the older forms.
    fn messages(&self, attribute: &str, numbered: &str) -> Vec<(String, String)> {
        if let Some(Value::Array(messages)) = self.structured(attribute) {
            let read = |it: &Value| (it["role"].as_str().unwrap_or_default().into(), words(it));
            return messages.iter().map(read).collect();
        }
        let part =
            |n, part| find(&self.span.attributes, &format!("{numbered}.{n}.{part}")).map(text);
        let numbered_messages = (0..NUMBERED_MESSAGES).map_while(|n| {
            let (role, content) = (part(n, "role"), part(n, "content"));
            (role.is_some() || content.is_some())
                .then(|| (role.unwrap_or_default(), content.unwrap_or_default()))
        });
        let choices = self.span.events.iter().filter(|event| event.name == "gen_ai.choice");
        let choices = choices.filter(|_| numbered == "gen_ai.completion").filter_map(|event| {
            let message = parsed(find(&event.attributes, "message")?);
            Some(("assistant".into(), words(&message)))
        });
        numbered_messages.chain(choices).collect()
    }

    fn failure(&self) -> Option<String> {
        let status = self.span.status.as_ref().filter(|status| status.code() == StatusCode::Error);
        let kind = self.text(&["error.type"]);
        let message = status.map(|status| status.message.clone());
        message.clone().filter(|message| !message.is_empty()).or(kind).or(message)
    }

    /// An attribute of the span, of one of its events, or of its resource.
    fn value(&self, key: &str) -> Option<Value> {
        let events = self.span.events.iter().map(|event| &event.attributes);
        let mut all =
            [&self.span.attributes].into_iter().chain(events).chain([&self.resource.attributes]);
        all.find_map(|attributes| find(attributes, key))
    }

    fn text(&self, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| self.value(key).map(text).filter(|text| !text.is_empty()))
    }

    fn structured(&self, key: &str) -> Option<Value> {
        self.value(key).map(parsed)
    }
}

/// The text of a message, or of its parts. Thinking, calls and images are not its words.
fn words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts: Vec<_> = parts.iter().map(words).filter(|text| !text.is_empty()).collect();
            texts.join("\n")
        }
        Value::Object(fields) if fields.get("type").is_none_or(|kind| kind == "text") => {
            let inner = ["parts", "content", "text"].iter().find_map(|key| fields.get(*key));
            inner.map(words).unwrap_or_default()
        }
        _ => String::new(),
    }
}

/// Where a language has no structured attributes, they come as JSON in a string.
fn parsed(value: Value) -> Value {
    value.as_str().and_then(|text| Json::parse(text.as_bytes()).ok()?.to()).unwrap_or(value)
}

fn text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

fn find(attributes: &[KeyValue], key: &str) -> Option<Value> {
    let found = attributes.iter().find(|attribute| attribute.key == key)?;
    Some(json(found.value.as_ref())).filter(|value| !value.is_null())
}

fn json(value: Option<&AnyValue>) -> Value {
    use any_value::Value::{
        ArrayValue, BoolValue, DoubleValue, IntValue, KvlistValue, StringValue,
    };
    match value.and_then(|value| value.value.as_ref()) {
        Some(StringValue(text)) => text.as_str().into(),
        Some(BoolValue(flag)) => (*flag).into(),
        Some(IntValue(number)) => (*number).into(),
        Some(DoubleValue(number)) => (*number).into(),
        Some(ArrayValue(list)) => list.values.iter().map(|item| json(Some(item))).collect(),
        Some(KvlistValue(table)) => {
            table.values.iter().map(|pair| (pair.key.clone(), json(pair.value.as_ref()))).collect()
        }
        _ => Value::Null,
    }
}

fn time(nanoseconds: u64) -> Option<Timestamp> {
    Timestamp::from_nanosecond(nanoseconds.into()).ok().filter(|_| nanoseconds > 0)
}
