//! OTLP's two encodings.
//!
//! A request is taken apart span by span. Decoded whole, one of many tiny spans would take a
//! hundred times its size, and one broken span would cost all the others.

use loom_schemas::{Json, Pieces, limits};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse},
    resource::v1::Resource,
    trace::v1::Span,
};
use prost::Message;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Protobuf,
    Json,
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
    #[serde(borrow)]
    resource_spans: Option<&'a RawValue>,
    resource: Option<&'a RawValue>,
    scope_spans: Option<&'a RawValue>,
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

    /// Visits each span with its resource, or else with why it cannot be read.
    pub(crate) fn each_span(
        self,
        request: &[u8],
        mut visit: impl FnMut(Result<(&Resource, Span), &str>) -> Result<()>,
    ) -> Result<()> {
        // With another key at its root, it would pass for an empty request.
        let is_empty = request.iter().all(|byte| b"{} \t\r\n".contains(byte));
        if self == Self::Json && !is_empty && envelope(request)?.resource_spans.is_none() {
            return Err(invalid("it has no resourceSpans"));
        }
        self.each(request, Field::ResourceSpans, &mut |group| {
            let mut resource = Resource::default();
            self.each(group, Field::Resource, &mut |bytes| {
                resource =
                    self.decode(bytes).map_err(|why| invalid(format!("a resource {why}")))?;
                Ok(())
            })?;
            self.each(group, Field::ScopeSpans, &mut |scope| {
                self.each(scope, Field::Spans, &mut |bytes| match self.decode(bytes) {
                    Ok(span) => visit(Ok((&resource, span))),
                    Err(why) => visit(Err(&format!("a span {why}"))),
                })
            })
        })
    }

    pub(crate) fn reply(self, rejected: i64, first_reason: Option<String>) -> Vec<u8> {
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
                let partial =
                    json!({"rejectedSpans": rejected.to_string(), "errorMessage": reason});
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
                let mut reader = serde_json::Deserializer::from_str(json.text());
                serde_path_to_error::deserialize(&mut reader)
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
    Error::Invalid(format!("the body is not an OTLP trace export: {why}"))
}
