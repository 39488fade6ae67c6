//! A list of chat messages as entries.

use std::collections::HashMap;

use super::{
    Call, Origin,
    chat::{Message, Role},
};
use crate::{Json, NewEntry, TurnId, event_type};

impl Origin {
    /// The prompts, replies and answered calls of the messages from `start` on. Instructions are left out.
    ///
    /// Each id comes from `seed` and from the messages up to its own. So a conversation that has grown gives
    /// its earlier entries again, under the same ids.
    pub fn conversation(&self, messages: &[Message], start: usize, seed: &str) -> Vec<NewEntry> {
        let (mut entries, mut calls) = (Vec::new(), HashMap::new());
        let mut last = TurnId::derive(&[seed]);
        let mut next_id = |parts: &[&str]| {
            last = TurnId::derive(&[&[last.as_str()], parts].concat());
            last.clone()
        };
        for (at, message) in messages.iter().enumerate() {
            calls.extend(message.calls.iter().map(|call| (&call.id, call)));
            if at < start {
                continue;
            }
            for result in &message.results {
                let call = calls.get(&result.id).map_or_else(
                    || Call::new("tool", None),
                    |asked| Call::new(&asked.name, Some(Json::of(&asked.arguments))),
                );
                let id = next_id(&[
                    &result.id.to_string(),
                    &call.tool,
                    call.input.text(),
                    &result.output,
                ]);
                entries.extend(
                    self.called(id, &call.answered(result.output.clone(), result.has_failed)),
                );
            }
            let kind = match message.role {
                Role::User => event_type::PROMPT,
                Role::Assistant => event_type::MODEL_RESPONSE,
                Role::Tool | Role::System | Role::Unknown => continue,
            };
            entries.extend(self.said(next_id(&[kind, &message.text]), kind, &message.text));
        }
        entries
    }
}
