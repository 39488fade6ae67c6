//! The messages of a request to a model, in each form that instrumentations give them.
//!
//! They come as one attribute of JSON, as numbered attributes such as `llm.input_messages.0.message.role`, or
//! as one event each. All three are made into JSON, and then read alike.

use loom_schemas::turn::chat::{Message, Role, items, parsed};
use serde_json::{Value, json};

use super::record::Record;

/// No numbered attribute of a message has more parts.
const KEY_PARTS: usize = 8;

impl Record {
    pub(super) fn input(&self) -> Vec<Message> {
        let of_events = || {
            let messages = self.events.iter().filter_map(|event| {
                let role = event.name.strip_prefix("gen_ai.")?.strip_suffix(".message")?;
                Some(Message {
                    role: Role::named(role),
                    ..Message::of(&event.fields.clone().into())
                })
            });
            messages.collect()
        };
        self.whole(&["gen_ai.input.messages", "ai.prompt.messages"])
            .or_else(|| self.numbered(&["llm.input_messages.", "gen_ai.prompt."]))
            .unwrap_or_else(of_events)
    }

    pub(super) fn output(&self) -> Vec<Message> {
        let of_events = || {
            let choices = self.events.iter().filter(|event| event.name == "gen_ai.choice");
            let choices = choices.filter_map(|event| event.fields.get("message"));
            let message = |value: &Value| match parsed(value) {
                whole if whole.get("role").is_some() || whole.get("content").is_some() => whole,
                _ => json!({"content": value}),
            };
            let plain = self.value(&["ai.response.text", "ai.response.object"]);
            let plain = plain.map(|text| json!({"content": text}));
            choices.map(message).chain(plain).map(|it| Message::of(&it)).collect()
        };
        self.whole(&["gen_ai.output.messages"])
            .or_else(|| self.numbered(&["llm.output_messages.", "gen_ai.completion."]))
            .unwrap_or_else(of_events)
    }

    fn whole(&self, keys: &[&str]) -> Option<Vec<Message>> {
        Some(parsed(self.value(keys)?).as_array()?.iter().map(Message::of).collect())
    }

    fn numbered(&self, prefixes: &[&str]) -> Option<Vec<Message>> {
        let mut tree = Value::Null;
        for (key, value) in &self.attributes {
            if let Some(path) = prefixes.iter().find_map(|prefix| key.strip_prefix(prefix)) {
                *path.splitn(KEY_PARTS, '.').fold(&mut tree, child) = value.clone();
            }
        }
        let messages = items(&tree).into_iter().map(|it| it.get("message").unwrap_or(it));
        Some(messages.map(Message::of).collect::<Vec<_>>()).filter(|all| !all.is_empty())
    }
}

fn child<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = json!({});
    }
    &mut parent[key]
}
