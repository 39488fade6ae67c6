//! OpenTelemetry traces: `wire` reads OTLP in either encoding, and `genai` makes entries of the
//! spans that tell of a model or a tool, which `export` stores.

mod export;
mod genai;
mod wire;

pub(crate) use self::{export::write_traces, wire::Encoding};
