//! OpenTelemetry's traces and logs.
//!
//! `wire` reads OTLP in either encoding, and `record` gives spans and logs one shape. `genai` makes entries
//! of those that tell of a model or a tool, with the words that `messages` finds. `export` stores them.

mod export;
mod genai;
mod messages;
mod record;
mod wire;

pub(crate) use self::{
    export::write_export,
    wire::{Encoding, Signal},
};
