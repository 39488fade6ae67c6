//! One shape for a span, and for the log records that were made during one.

use jiff::Timestamp;
use loom_schemas::turn::chat::{parsed, text};
use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, any_value},
    logs::v1::LogRecord,
    trace::v1::{Span, status::StatusCode},
};
use serde_json::{Map, Value};

pub(super) type Attributes = Map<String, Value>;

/// What `OpenInference` puts in place of a value that it was told to hide.
const HIDDEN: &str = "__REDACTED__";
/// No conversation has more messages, and a request of tiny logs must not become one huge record.
const EVENTS: usize = 5000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Span,
    /// A span with no parent.
    RootSpan,
    Logs,
}

pub(super) struct Record {
    pub(super) kind: Kind,
    pub(super) name: String,
    /// The trace's and the span's, in hex.
    pub(super) ids: Option<(String, String)>,
    pub(super) parent: Option<String>,
    pub(super) start: Option<Timestamp>,
    pub(super) end: Option<Timestamp>,
    pub(super) attributes: Attributes,
    pub(super) events: Vec<Event>,
    /// The status's message, if the status is an error.
    pub(super) error: Option<String>,
}

pub(super) struct Event {
    pub(super) name: String,
    pub(super) fields: Attributes,
}

impl From<Span> for Record {
    fn from(span: Span) -> Self {
        let events = span.events.into_iter().map(|event| {
            let mut fields = attributes(event.attributes);
            // An attribute cannot hold a message's parts, so they come as JSON.
            for value in fields.values_mut() {
                if let parts @ Value::Array(_) = parsed(value) {
                    *value = parts;
                }
            }
            Event { name: event.name, fields }
        });
        Self {
            kind: if span.parent_span_id.is_empty() { Kind::RootSpan } else { Kind::Span },
            name: span.name,
            ids: ids(&span.trace_id, &span.span_id),
            parent: ids(&span.trace_id, &span.parent_span_id).map(|(_, parent)| parent),
            start: time(span.start_time_unix_nano),
            end: time(span.end_time_unix_nano),
            attributes: attributes(span.attributes),
            events: events.collect(),
            error: span.status.filter(|it| it.code() == StatusCode::Error).map(|it| it.message),
        }
    }
}

impl From<LogRecord> for Record {
    fn from(log: LogRecord) -> Self {
        let attributes = attributes(log.attributes);
        let name = attributes.get("event.name").map_or(log.event_name, text);
        let body = json(log.body);
        let fields = if let Value::Object(it) = parsed(&body) { it } else { Map::new() };
        let time = time(log.time_unix_nano).or(time(log.observed_time_unix_nano));
        Self {
            kind: Kind::Logs,
            name: name.clone(),
            ids: ids(&log.trace_id, &log.span_id),
            parent: None,
            start: time,
            end: time,
            attributes,
            events: vec![Event { name, fields }],
            error: None,
        }
    }
}

impl Record {
    /// Whether `next` has more messages of the same request to a model.
    pub(super) fn goes_on_in(&self, next: &Self) -> bool {
        [self, next].iter().all(|it| it.kind == Kind::Logs && it.name.starts_with("gen_ai."))
            && self.ids.is_some()
            && self.ids == next.ids
            && self.events.len() < EVENTS
    }

    pub(super) fn join(&mut self, mut next: Self) {
        self.attributes.append(&mut next.attributes);
        self.events.append(&mut next.events);
        self.end = next.end;
    }

    /// The first of these attributes that it has, or that one of its events has.
    pub(super) fn value(&self, keys: &[&str]) -> Option<&Value> {
        let all = || [&self.attributes].into_iter().chain(self.events.iter().map(|it| &it.fields));
        keys.iter().find_map(|key| all().find_map(|attributes| attributes.get(*key)))
    }

    pub(super) fn event(&self, name: &str) -> Option<&Attributes> {
        self.events.iter().find(|event| event.name == name).map(|event| &event.fields)
    }
}

/// Less those that are empty.
pub(super) fn attributes(pairs: Vec<KeyValue>) -> Attributes {
    let all = pairs.into_iter().map(|pair| (pair.key, json(pair.value)));
    all.filter(|(_, value)| !(value.is_null() || value == "" || value == HIDDEN)).collect()
}

fn json(value: Option<AnyValue>) -> Value {
    use any_value::Value::{
        ArrayValue, BoolValue, DoubleValue, IntValue, KvlistValue, StringValue,
    };
    match value.and_then(|value| value.value) {
        Some(StringValue(text)) => text.into(),
        Some(BoolValue(flag)) => flag.into(),
        Some(IntValue(number)) => number.into(),
        Some(DoubleValue(number)) => number.into(),
        Some(ArrayValue(list)) => list.values.into_iter().map(|item| json(Some(item))).collect(),
        Some(KvlistValue(table)) => {
            table.values.into_iter().map(|pair| (pair.key, json(pair.value))).collect()
        }
        _ => Value::Null,
    }
}

fn ids(trace: &[u8], span: &[u8]) -> Option<(String, String)> {
    let id = |id: &[u8]| id.iter().any(|byte| *byte != 0).then(|| hex::encode(id));
    id(trace).zip(id(span))
}

fn time(nanoseconds: u64) -> Option<Timestamp> {
    Timestamp::from_nanosecond(nanoseconds.into()).ok().filter(|_| nanoseconds > 0)
}
