//! The ways in: HTTP, MCP and OpenTelemetry. They only translate, and every rule is a feature's.

mod http;
pub mod mcp;
mod otlp;

pub(crate) use self::http::{Listener, acceptor, rebuilding, router};
