//! Chat messages, in the forms that models' APIs, frameworks and their instrumentations give them.

use serde_json::Value;

use crate::Json;

/// The fields in which a message or a part has its words, the fullest first.
const WORDS: [&str; 6] = ["parts", "content", "contents", "message_content", "text", "refusal"];
/// The `type` of a part that calls a tool, and of one that gives a tool's result.
const CALLS: [&str; 6] =
    ["tool_call", "tool_use", "tool-call", "function_call", "custom_tool_call", "mcp_call"];
const RESULTS: [&str; 6] = [
    "tool_call_response",
    "tool_result",
    "tool-result",
    "function_call_output",
    "custom_tool_call_output",
    "mcp_call",
];
const CALL_ID: &[&str] = &["call_id", "toolCallId", "tool_use_id", "tool_call_id", "id"];

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Whoever asks.
    User,
    /// The model.
    Assistant,
    /// A tool.
    Tool,
    /// The program, with its instructions.
    System,
    /// It has no role, or one that is not known.
    Unknown,
}

impl Role {
    /// The role that has this name, or to which an item of this type belongs.
    pub fn named(name: &str) -> Self {
        match name.to_lowercase().trim_end_matches("chunk").trim_end_matches("message") {
            "user" | "human" => Self::User,
            "assistant" | "ai" | "model" | "reasoning" | "mcp_list_tools" => Self::Assistant,
            "tool" | "function" => Self::Tool,
            "system" | "developer" => Self::System,
            _ if name.ends_with("_call") || name.ends_with("_request") => Self::Assistant,
            _ if name.ends_with("_output") || name.ends_with("_response") => Self::Tool,
            _ => Self::Unknown,
        }
    }
}

/// One message.
#[derive(Debug)]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its words, without thinking or images.
    pub text: String,
    /// The tools that it calls.
    pub calls: Vec<ToolCall>,
    /// The results that it brings.
    pub results: Vec<ToolResult>,
}

/// A model's request for a tool.
#[derive(Debug)]
pub struct ToolCall {
    /// What its result will name.
    pub id: Value,
    /// The tool.
    pub name: String,
    /// Its arguments.
    pub arguments: Value,
}

/// What a tool gave.
#[derive(Debug)]
pub struct ToolResult {
    /// The call's id.
    pub id: Value,
    /// As text.
    pub output: String,
    /// Whether it is marked as an error.
    pub has_failed: bool,
}

impl Message {
    /// Reads a message of any known form. What it lacks is empty.
    pub fn of(message: &Value) -> Self {
        // LangChain.js writes a message as its class and the arguments of that.
        let class =
            message["id"].as_array().and_then(|path| path.last()).filter(|_| message["lc"] == 1);
        let message = class.map_or(message, |_| &message["kwargs"]);
        let name = class.unwrap_or_else(|| first(message, &["role", "type"]));
        let role = Role::named(name.as_str().unwrap_or_default());
        let parts = |kinds: [&'static str; 6]| {
            let all = [items(&message["parts"]), items(&message["content"]), vec![message]];
            all.into_iter().flatten().filter(move |it| kinds.iter().any(|kind| it["type"] == *kind))
        };
        let calls = parts(CALLS).chain(items(&message["tool_calls"]));
        let results = parts(RESULTS).chain(message.get("tool_call_id").map(|_| message));
        let is_thinking = message["type"] == "reasoning";
        Self {
            role,
            text: if is_thinking { String::new() } else { words(first(message, &WORDS)) },
            calls: calls.map(ToolCall::of).collect(),
            results: results.map(ToolResult::of).collect(),
        }
    }
}

impl ToolCall {
    fn of(part: &Value) -> Self {
        let part = part.get("tool_call").unwrap_or(part);
        let function = part.get("function").or(part.get("custom")).unwrap_or(part);
        Self {
            id: first(part, CALL_ID).clone(),
            name: text(first(function, &["name", "toolName"])),
            arguments: parsed(first(function, &["arguments", "args", "input"])),
        }
    }
}

impl ToolResult {
    fn of(part: &Value) -> Self {
        let output = first(part, &["response", "output", "content", "error"]);
        // The Vercel AI SDK wraps it, with a type such as `text` or `error-json`.
        let kind = output["type"].as_str().filter(|_| part["type"] == "tool-result");
        Self {
            id: first(part, CALL_ID).clone(),
            output: output_of(kind.and(output.get("value")).unwrap_or(output)),
            has_failed: part["is_error"] == true
                || ["error", "failed"].iter().any(|status| part["status"] == *status)
                || kind.is_some_and(|kind| kind.starts_with("error")),
        }
    }
}

/// What a tool gave, without the quotes or the parts that have been put round it.
pub fn output_of(value: &Value) -> String {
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

/// The JSON that a string holds, or else the value itself.
pub fn parsed(value: &Value) -> Value {
    let inner = value.as_str().and_then(|text| Json::parse(text.as_bytes()).ok()?.to());
    inner.unwrap_or_else(|| value.clone())
}

/// A string as it is, and any other value as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// Those of an array, or the numbered fields of an object, in order.
pub fn items(value: &Value) -> Vec<&Value> {
    let fields = value.as_object().into_iter().flatten();
    let mut numbered: Vec<(usize, _)> =
        fields.filter_map(|(key, item)| Some((key.parse().ok()?, item))).collect();
    numbered.sort_by_key(|(number, _)| *number);
    value.as_array().into_iter().flatten().chain(numbered.into_iter().map(|it| it.1)).collect()
}

/// The first of these fields that is not null, or else null.
fn first<'a>(value: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().map(|key| &value[key]).find(|it| !it.is_null()).unwrap_or(&Value::Null)
}

/// The text of a part, or of several. Thinking, calls and images have none.
fn words(value: &Value) -> String {
    let is_text = ["text", "input_text", "output_text", "message", "refusal"]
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
