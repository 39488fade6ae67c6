//! OTLP's two encodings.
//!
//! A request is taken apart span by span. Decoded whole, one of many tiny spans would take a
//! hundred times its size, and one broken span would cost all the others. Logs lie in a request just as
//! spans do, under other names and the same field numbers.

use loom_schemas::{Json, Pieces, limits};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse},
    logs::v1::LogRecord,
    resource::v1::Resource,
    trace::v1::Span,
};
use prost::Message;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::record::{Attributes, Record, attributes};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Protobuf,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Traces,
    Logs,
}

/// A field of one of the messages around the spans.
#[derive(Clone, Copy)]
enum Field {
    ResourceSpans,
    Resource,
    ScopeSpans,
    Spans,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow, alias = "resourceLogs")]
    resource_spans: Option<&'a RawValue>,
    resource: Option<&'a RawValue>,
    #[serde(alias = "scopeLogs")]
    scope_spans: Option<&'a RawValue>,
    #[serde(alias = "logRecords")]
    spans: Option<&'a RawValue>,
}

type Visit<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

impl Encoding {
    /// curl calls everything a form, so the body counts too.
    pub(crate) fn of(content_type: &str, body: &[u8]) -> Self {
        let is_json = content_type.contains("json") || body.starts_with(b"{");
        if is_json && !content_type.contains("protobuf") { Self::Json } else { Self::Protobuf }
    }

    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }

    /// Visits each record with its resource's attributes, or else with why it cannot be read.
    pub(super) fn each_record(
        self,
        signal: Signal,
        request: &[u8],
        mut visit: impl FnMut(Result<(&Attributes, Record), &str>) -> Result<()>,
    ) -> Result<()> {
        // With another key at its root, it would pass for an empty request.
        let is_empty = request.iter().all(|byte| b"{} \t\r\n".contains(byte));
        if self == Self::Json && !is_empty && envelope(request)?.resource_spans.is_none() {
            return Err(invalid("it has neither resourceSpans nor resourceLogs"));
        }
        let decode = |bytes: &[u8]| match signal {
            Signal::Traces => {
                self.decode::<Span>(bytes).map_err(|why| format!("a span {why}")).map(Record::from)
            }
            Signal::Logs => self
                .decode::<LogRecord>(bytes)
                .map_err(|why| format!("a log record {why}"))
                .map(Record::from),
        };
        self.each(request, Field::ResourceSpans, &mut |group| {
            let mut resource = Attributes::new();
            self.each(group, Field::Resource, &mut |bytes| {
                let decoded: Resource =
                    self.decode(bytes).map_err(|why| invalid(format!("a resource {why}")))?;
                resource = attributes(decoded.attributes);
                Ok(())
            })?;
            let mut last: Option<Record> = None;
            self.each(group, Field::ScopeSpans, &mut |scope| {
                self.each(scope, Field::Spans, &mut |bytes| match (decode(bytes), &mut last) {
                    (Ok(next), Some(last)) if last.goes_on_in(&next) => {
                        last.join(next);
                        Ok(())
                    }
                    (Ok(next), last) => {
                        last.replace(next).map_or(Ok(()), |it| visit(Ok((&resource, it))))
                    }
                    (Err(why), _) => visit(Err(&why)),
                })
            })?;
            last.map_or(Ok(()), |it| visit(Ok((&resource, it))))
        })
    }

    pub(crate) fn reply(
        self,
        signal: Signal,
        rejected: i64,
        first_reason: Option<String>,
    ) -> Vec<u8> {
        match (self, first_reason) {
            (Self::Protobuf, reason) => {
                let partial = |error_message| ExportTracePartialSuccess {
                    rejected_spans: rejected,
                    error_message,
                };
                ExportTraceServiceResponse { partial_success: reason.map(partial) }.encode_to_vec()
            }
            (Self::Json, None) => "{}".into(),
            (Self::Json, Some(reason)) => {
                let key =
                    if signal == Signal::Logs { "rejectedLogRecords" } else { "rejectedSpans" };
                let partial = json!({key: rejected.to_string(), "errorMessage": reason});
                json!({"partialSuccess": partial}).to_string().into()
            }
        }
    }

    fn decode<T: Message + Default + DeserializeOwned>(self, bytes: &[u8]) -> Result<T, String> {
        if bytes.len() > limits::ENTRY_BYTES {
            return Err("is over the limit of 4 MiB".into());
        }
        match self {
            Self::Protobuf => T::decode(bytes).map_err(|error| format!("is broken: {error}")),
            Self::Json => {
                let json = Json::parse(bytes).map_err(|error| format!("is broken: {error}"))?;
                let mut value = json.to().ok_or("has a number out of range")?;
                spell_out(&mut value);
                serde_path_to_error::deserialize(value)
                    .map_err(|error| format!("has a field that is not OTLP's: {}", error.path()))
            }
        }
    }

    /// Visits each value of one field of a message.
    fn each(self, mut message: &[u8], field: Field, visit: Visit) -> Result<()> {
        if self == Self::Json {
            let envelope = envelope(message)?;
            let values = match field {
                Field::ResourceSpans => envelope.resource_spans,
                Field::Resource => envelope.resource,
                Field::ScopeSpans => envelope.scope_spans,
                Field::Spans => envelope.spans,
            };
            let values = Pieces::new(values.map_or("", RawValue::get).as_bytes());
            return values.map_while(Result::ok).try_for_each(|value| visit(&value.bytes));
        }
        let number = if matches!(field, Field::ResourceSpans | Field::Resource) { 1 } else { 2 };
        while !message.is_empty() {
            let (found, value) =
                next_field(&mut message).ok_or_else(|| invalid("it is cut short"))?;
            if found == number {
                visit(value)?;
            }
        }
        Ok(())
    }
}

/// Rewrites what proto3 allows in JSON and the generated types refuse: null or nothing for a default, and a
/// number in quotes.
fn spell_out(value: &mut Value) {
    if let Value::Array(items) = value {
        items.iter_mut().for_each(spell_out);
    }
    let Value::Object(fields) = value else { return };
    fields.retain(|_, value| !value.is_null());
    if let Some(number) = fields.remove("doubleValue") {
        let key = if number.is_string() { "stringValue" } else { "doubleValue" };
        fields.insert(key.into(), number);
    }
    for (key, value) in fields {
        spell_out(value);
        if let (Value::Object(list), "arrayValue" | "kvlistValue") = (value, &**key) {
            list.entry("values").or_insert(json!([]));
        }
    }
}

/// A protobuf field's number and bytes.
fn next_field<'a>(message: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
    let mut varint = || prost::decode_length_delimiter(&mut *message).ok();
    let key = varint()?;
    let length = match key & 7 {
        0 => varint().map(|_| 0)?,
        1 => 8,
        2 => varint()?,
        5 => 4,
        _ => return None,
    };
    Some((key >> 3, message.split_off(..length)?))
}

fn envelope(message: &[u8]) -> Result<Envelope<'_>> {
    serde_json::from_slice(message).map_err(|error| {
        invalid(format!("its JSON is wrong at line {}, column {}", error.line(), error.column()))
    })
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("the body is not an OTLP export: {why}"))
}
