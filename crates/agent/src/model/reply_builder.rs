//! A reply that is put together from a stream's events.

use std::collections::HashSet;

use serde_json::Value;

use super::{Show, Stop, Usage};
use crate::{
    Event,
    message::{Block, Message, ToolCall},
};

/// A block as it arrives.
pub(super) struct Part {
    /// The provider's number for it.
    pub(super) index: Option<u64>,
    pub(super) body: Body,
}

pub(super) enum Body {
    Text(String),
    Thinking(Value),
    Call { id: String, name: String, arguments: String, extra: Option<Value> },
}

impl Body {
    pub(super) fn call(id: String, name: String, arguments: String) -> Self {
        Self::Call { id, name, arguments, extra: None }
    }
}

/// A reply as it arrives.
pub(super) struct ReplyBuilder<'a> {
    pub(super) parts: Vec<Part>,
    pub(super) usage: Option<Usage>,
    /// `None` until the finish marker has come.
    pub(super) stop: Option<Stop>,
    /// What the provider has said of its software.
    pub(super) fingerprint: Option<String>,
    pub(super) bytes: usize,
    show: Show<'a>,
}

impl<'a> ReplyBuilder<'a> {
    pub(super) fn new(show: Show<'a>) -> Self {
        Self { parts: Vec::new(), usage: None, stop: None, fingerprint: None, bytes: 0, show }
    }

    /// Counts a piece of the reply, and shows it as `event` if it is for a person to read.
    pub(super) fn took<'t>(&mut self, piece: &'t str, event: Option<fn(&'t str) -> Event<'t>>) {
        self.bytes += piece.len();
        if let Some(event) = event.filter(|_| !piece.is_empty()) {
            (self.show)(event(piece));
        }
    }

    /// Counts what has come whole, and so has not been through [`Self::took`].
    pub(super) fn count_parts(&mut self) {
        let sizes = self.parts.iter().map(|part| match &part.body {
            Body::Text(text) | Body::Call { arguments: text, .. } => text.len(),
            Body::Thinking(thinking) => thinking.to_string().len(),
        });
        self.bytes = self.bytes.max(sizes.sum());
    }

    /// Some servers repeat ids, and others refuse a conversation in which one is repeated.
    pub(super) fn into_blocks(self, earlier: &[&Message]) -> Vec<Block> {
        let answered = earlier.iter().filter_map(|message| match message {
            Message::Result(result) => Some(result.call_id.clone()),
            _ => None,
        });
        let mut ids: HashSet<_> = answered.collect();
        let block = |part: Part| match part.body {
            Body::Text(text) => Block::Text(text),
            Body::Thinking(thinking) => Block::Thinking(thinking),
            Body::Call { mut id, name, mut arguments, extra } => {
                if id.is_empty() || !ids.insert(id.clone()) {
                    id = format!("call_{:016x}", fastrand::u64(..));
                }
                if arguments.trim().is_empty() && self.stop == Some(Stop::Done) {
                    arguments = "{}".into();
                }
                let name = if name.is_empty() { "unnamed".into() } else { name };
                Block::Call(ToolCall { extra, ..ToolCall::new(id, name, arguments) })
            }
        };
        self.parts.into_iter().map(block).collect()
    }
}

/// A count of tokens in an event, kept small enough for sums of them to fit.
pub(super) fn tokens(count: &Value) -> Option<u64> {
    Some(count.as_u64()?.min(u32::MAX.into()))
}

/// Adds to a text field of a JSON object.
pub(super) fn extend(object: &mut Value, field: &str, piece: &str) {
    match &mut object[field] {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}
