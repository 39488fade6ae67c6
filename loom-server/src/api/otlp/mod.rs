//! OpenTelemetry's traces and logs.
//!
//! `wire` reads OTLP in either encoding, and `record` gives spans and logs one shape. `genai` makes entries
//! of those that tell of a model or a tool, with the words that `messages` finds. `users` says whose they
//! are, and `export` stores them.

mod export;
mod genai;
mod messages;
mod record;
mod users;
mod wire;

pub(crate) use self::{
    export::write_export,
    wire::{Encoding, Signal},
};
