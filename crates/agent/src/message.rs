//! What a conversation is made of, whichever provider it is held with.

use loom_client::Json;
use loom_schemas::{limits::BYTES_PER_TOKEN, mask, text::one_line, turn::Call};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Far more than any tool takes, and little enough to fit in an entry.
const ARGUMENT_DEPTH: usize = 16;
const NAME_CHARACTERS: usize = 64;
const SUMMARY_BYTES: usize = 240;
/// Anthropic's rate, which is among the dearest.
const PIXELS_PER_TOKEN: usize = 750;

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum Message {
    /// A prompt, or anything else that the model is told.
    User(String),
    Reply(Reply),
    Result(CallResult),
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Reply {
    /// Only this model is given the reply's thinking back.
    pub(crate) model: String,
    pub(crate) blocks: Vec<Block>,
    /// A digest of the request that it answers, to which a provider may have bound its thinking.
    pub(crate) prefix: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Block {
    Text(String),
    /// In the provider's own form, since it must go back unchanged.
    Thinking(Value),
    Call(ToolCall),
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) name: String,
    /// An object, or else the text that came in place of one.
    pub(crate) arguments: Value,
    /// What the provider has attached to the call, and wants back with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) extra: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct CallResult {
    pub(crate) call_id: String,
    /// Never empty.
    pub(crate) text: String,
    pub(crate) failed: bool,
    pub(crate) image: Option<Image>,
}

/// A picture for the model. It is never stored.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub(crate) struct Image {
    pub(crate) media_type: String,
    pub(crate) base64: String,
    pub(crate) width: u32,
    pub(crate) height: u32,
}

impl Image {
    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }

    /// Those of a text that costs as much.
    fn bytes(&self) -> usize {
        self.width as usize * self.height as usize / PIXELS_PER_TOKEN * BYTES_PER_TOKEN
    }
}

impl Message {
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::User(text) => text.len(),
            Self::Result(CallResult { text, image, .. }) => {
                text.len() + image.as_ref().map_or(0, Image::bytes)
            }
            Self::Reply(reply) => Json::of(&reply.blocks).text().len(),
        }
    }
}

impl Reply {
    pub(crate) fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }

    /// Takes out the thinking, and whatever is attached to calls, where `is_gone` holds for it.
    pub(crate) fn drop_opaque(&mut self, is_gone: impl Fn(&Value) -> bool) {
        self.blocks.retain_mut(|block| match block {
            Block::Text(_) => true,
            Block::Thinking(thinking) => !is_gone(thinking),
            Block::Call(call) => {
                call.extra.take_if(|extra| is_gone(extra));
                true
            }
        });
    }

    /// No provider takes such a reply back.
    pub(crate) fn is_empty(&self) -> bool {
        self.calls().next().is_none() && self.text().trim().is_empty()
    }
}

impl ToolCall {
    pub(crate) fn new(id: String, name: String, arguments: String) -> Self {
        let parsed = serde_json::from_str(&arguments).ok();
        let parsed = parsed.filter(|it: &Value| it.is_object() && depth(it) <= ARGUMENT_DEPTH);
        Self { id, name, arguments: parsed.unwrap_or(Value::String(arguments)), extra: None }
    }

    /// The arguments to send back. A provider refuses a whole request over broken ones.
    pub(crate) fn valid_arguments(&self) -> Value {
        Value::Object(self.arguments.as_object().cloned().unwrap_or_default())
    }

    /// For a person, in one line. Where a tool has actions, no single argument says what is done.
    pub(crate) fn summary(&self) -> String {
        let stored = self.as_stored();
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let detail = match self.arguments.as_object().filter(|it| it.contains_key("action")) {
            Some(fields) => {
                let others =
                    fields.iter().filter(|(name, value)| *name != "action" && !value.is_null());
                others.fold(text(&fields["action"]), |line, (_, value)| {
                    format!("{line} {}", text(value))
                })
            }
            None => match stored.command().filter(|it| it.trim().contains('\n')) {
                Some(lines) => lines,
                None => return stored.summary(),
            },
        };
        one_line(
            &format!("{}: {}", self.name, mask(detail.trim()).replace('\n', " ⏎ ")),
            SUMMARY_BYTES,
        )
    }

    /// In the shape that every runtime's calls are stored in.
    pub(crate) fn as_stored(&self) -> Call {
        Call::new(&self.name, Some(Json::of(&self.arguments)))
    }
}

/// A name or an id as every provider takes it. A model may have made it up, or another provider.
pub(crate) fn plain(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().map(allowed).take(NAME_CHARACTERS).collect()
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    1 + deepest.unwrap_or(0)
}
