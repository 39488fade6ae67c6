//! The messages of a request to a model, in each form that instrumentations give them.
//!
//! They come as one attribute of JSON, as numbered attributes such as `llm.input_messages.0.message.role`, or
//! as one event each. All three are made into JSON, and then read alike.

use serde_json::{Value, json};

use super::record::{Record, parsed, text};

/// No numbered attribute of a message has more parts.
const KEY_PARTS: usize = 8;
/// The fields in which a message or a part has its words, the fullest first.
const WORDS: [&str; 5] = ["parts", "content", "contents", "message_content", "text"];

#[derive(Default)]
pub(super) struct Message {
    pub(super) role: String,
    pub(super) text: String,
    pub(super) calls: Vec<ToolCall>,
    pub(super) results: Vec<ToolResult>,
}

pub(super) struct ToolCall {
    pub(super) id: Value,
    pub(super) name: String,
    pub(super) arguments: Value,
}

pub(super) struct ToolResult {
    pub(super) id: Value,
    pub(super) output: String,
}

impl Record {
    pub(super) fn input(&self) -> Vec<Message> {
        let of_events = || {
            let messages = self.events.iter().filter_map(|event| {
                let role = event.name.strip_prefix("gen_ai.")?.strip_suffix(".message")?;
                Some(Message { role: role.into(), ..Message::of(&event.fields.clone().into()) })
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

impl Message {
    fn of(message: &Value) -> Self {
        let role = message["role"].as_str().unwrap_or_default().to_owned();
        let parts = |kind: &'static str| {
            items(&message["parts"]).into_iter().filter(move |part| part["type"] == kind)
        };
        let calls = parts("tool_call").chain(items(&message["tool_calls"])).map(|call| {
            let call = call.get("tool_call").unwrap_or(call);
            let function = call.get("function").unwrap_or(call);
            let (name, arguments) = (text(&function["name"]), parsed(&function["arguments"]));
            ToolCall { id: call["id"].clone(), name, arguments }
        });
        let result = |id: &Value, output| ToolResult { id: id.clone(), output: output_of(output) };
        let own = message.get("tool_call_id").map(|id| result(id, &message["content"]));
        let results = parts("tool_call_response").map(|it| result(&it["id"], &it["response"]));
        Self {
            role,
            text: words(message),
            calls: calls.collect(),
            results: results.chain(own).collect(),
        }
    }
}

/// What a tool gave, without the quotes or the parts that an instrumentation has put round it.
pub(super) fn output_of(value: &Value) -> String {
    let is_text = |part: &Value| part["text"].is_string();
    match parsed(value) {
        Value::Null => String::new(),
        Value::String(inner) => inner,
        Value::Array(parts) if !parts.is_empty() && parts.iter().all(is_text) => {
            words(&parts.into())
        }
        _ => text(value),
    }
}

/// The text of a message, or of its parts. Thinking, calls and images are not its words.
fn words(value: &Value) -> String {
    let is_text = ["text", "input_text", "output_text", "message"]
        .contains(&value.get("type").map_or(Some("text"), Value::as_str).unwrap_or_default());
    if let Value::String(text) = value {
        text.clone()
    } else if let Some(inner) = WORDS.iter().find_map(|key| value.get(key)) {
        if is_text { words(inner) } else { String::new() }
    } else {
        let texts = items(value).into_iter().map(words).filter(|text| !text.is_empty());
        texts.collect::<Vec<_>>().join("\n")
    }
}

/// Those of an array, or the numbered fields of an object, in order.
fn items(value: &Value) -> Vec<&Value> {
    let fields = value.as_object().into_iter().flatten();
    let mut numbered: Vec<(usize, _)> =
        fields.filter_map(|(key, item)| Some((key.parse().ok()?, item))).collect();
    numbered.sort_by_key(|(number, _)| *number);
    value.as_array().into_iter().flatten().chain(numbered.into_iter().map(|it| it.1)).collect()
}

fn child<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = json!({});
    }
    &mut parent[key]
}
