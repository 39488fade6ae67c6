//! OpenTelemetry traces: `wire` reads OTLP in either encoding, and `genai` makes entries of the
//! spans that tell of a model or a tool.

mod genai;
mod wire;

pub(crate) use self::{genai::entries_of, wire::Encoding};
