//! The agent runtimes that Loom knows.
//!
//! Each has a folder, with its adapter, the layout of its settings and any plugin, and a line in
//! [`Runtime::ALL`]. The adapter reads both its transcripts and its hooks' input, and tells a `recorder` what
//! was said and called. So the [`hook`] and the [`import`] give the same entries under the same ids.
//! [`connect`] edits a runtime's settings so that it calls Loom, and [`notes`] reads and writes its instruction files.

mod adapter;
mod claude_code;
mod codex;
pub mod connect;
mod copilot;
mod cursor;
mod gemini;
mod hermes;
pub mod hook;
pub mod import;
pub mod notes;
mod opencode;
mod parent;
mod pi;
mod recorder;
mod runtime;

pub use self::runtime::Runtime;
