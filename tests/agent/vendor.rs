//! Hosted providers, as far as each departs from its wire: what it adds to a reply, and what it refuses.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{
    provider::{Asked, End, Provider, Reply, refusal},
    wire::{self, Wire, block, delta, framed, item, require},
};
use crate::harness::{items, text_of};

const BOUND: &str =
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Vendor {
    Claude,
    /// One of its models that cannot think adaptively.
    OlderClaude,
    OpenAi,
    Azure,
    Gemini,
    DeepSeek,
    /// With Claude behind it.
    OpenRouter,
    Mistral,
}

impl Vendor {
    pub(super) const ALL: [Self; 8] = [
        Self::Claude,
        Self::OlderClaude,
        Self::OpenAi,
        Self::Azure,
        Self::Gemini,
        Self::DeepSeek,
        Self::OpenRouter,
        Self::Mistral,
    ];

    /// What its row in the routing table says, beside the address.
    pub(super) fn row(self) -> &'static str {
        match self {
            Self::Claude => "wire = 'anthropic'\nthinking = 1024",
            Self::OlderClaude => "wire = 'anthropic'\neffort = 'low'",
            Self::OpenRouter => "id = 'anthropic/claude'",
            _ => "",
        }
    }

    pub(super) fn serve(
        self,
        script: impl Fn(&Asked) -> Reply + Send + Sync + 'static,
    ) -> Provider {
        Provider::new(move |asked| match self.check(asked) {
            Err(why) if self == Self::Gemini => Reply::Status(
                400,
                "",
                json!([{"error": {"code": 400, "message": why}}]).to_string(),
            ),
            Err(why) if self == Self::OpenRouter => {
                let error = json!({"message": "Provider returned error", "metadata": {"raw": why}});
                Reply::Status(400, "", json!({"error": error}).to_string())
            }
            Err(why) => refusal(400, why),
            Ok(()) => match script(asked) {
                Reply::Turn(text, calls) => {
                    let events = self.dress(asked, wire::turn(asked, &text, &calls));
                    Reply::Stream(framed(&events), End::Proper)
                }
                other => other,
            },
        })
    }

    /// Adds its own fields to the events of a plain reply.
    fn dress(self, asked: &Asked, mut events: Vec<Value>) -> Vec<Value> {
        let signature = signature(asked, &asked.messages());
        match self {
            Self::Claude | Self::OlderClaude => {
                let is_call = |event: &Value| event["content_block"]["type"] == "tool_use";
                let thought = |before: &Value| {
                    let call = &before["content_block"]["id"];
                    let deltas = [
                        json!({"thinking": format!("Next is {call}.")}),
                        json!({"signature": signature}),
                    ];
                    block(99, json!({"type": "thinking", "thinking": ""}), deltas)
                };
                let with_thoughts = events.into_iter().flat_map(|event| {
                    [if is_call(&event) { thought(&event) } else { Vec::new() }, vec![event]]
                        .concat()
                });
                return with_thoughts.collect();
            }
            Self::OpenAi => {
                let reasoning = json!({"type": "reasoning", "id": "rs", "summary": [], "status": null, "encrypted_content": signature});
                events.insert(0, item(reasoning));
            }
            Self::Gemini => {
                let first = events
                    .iter_mut()
                    .find_map(|it| it.pointer_mut("/choices/0/delta/tool_calls/0"));
                if let Some(call) = first {
                    call["extra_content"] = json!({"google": {"thought_signature": signature}});
                }
            }
            Self::DeepSeek => {
                let thought = [json!("I see."), json!(""), Value::Null][asked.number % 3].clone();
                events.insert(0, delta(json!({"reasoning_content": thought})));
            }
            Self::OpenRouter => {
                let pieces = [
                    json!({"text": "I "}),
                    json!({"text": "see."}),
                    json!({"signature": signature}),
                ];
                let pieces = pieces.map(|mut piece| {
                    (piece["type"], piece["index"]) = ("reasoning.text".into(), 0.into());
                    delta(json!({"reasoning": piece["text"], "reasoning_details": [piece]}))
                });
                events.splice(..0, pieces);
            }
            Self::Mistral => {
                let contents =
                    events.iter_mut().filter_map(|it| it.pointer_mut("/choices/0/delta/content"));
                contents.for_each(|content| *content = json!([{"type": "text", "text": content}]));
                let thought =
                    json!({"type": "thinking", "thinking": [{"type": "text", "text": "I see."}]});
                events.insert(0, delta(json!({"content": [thought]})));
            }
            Self::Azure => {}
        }
        events
    }

    fn check(self, asked: &Asked) -> Result<(), &'static str> {
        let (body, messages) = (&asked.body, asked.messages());
        let replies = messages.iter().enumerate().filter(|(_, it)| it["role"] == "assistant");
        let mut replies = replies.map(|(at, reply)| (reply, signature(asked, &messages[..at])));
        match self {
            Self::Claude | Self::OlderClaude => {
                let (wrong, why) = match self {
                    Self::Claude => ("enabled", "\"thinking.type.enabled\" is not supported for this model. Use \"thinking.type.adaptive\""),
                    _ => ("adaptive", "adaptive thinking is not supported on this model"),
                };
                require(body["thinking"]["type"] != wrong, why)?;
                replies.try_for_each(|(reply, signature)| {
                    let blocks = items(&reply["content"]);
                    let mut thoughts = blocks.windows(2).filter(|it| it[0]["type"] == "thinking");
                    thoughts.try_for_each(|pair| {
                        let is_in_place = pair[0]["thinking"] == format!("Next is {}.", pair[1]["id"]);
                        require(is_in_place, "`thinking` blocks cannot be modified")?;
                        require(pair[0]["signature"] == signature, BOUND)
                    })
                })
            }
            Self::OpenAi => {
                let why = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses instead.";
                require(asked.wire == Wire::Responses, why)?;
                require(body["store"] == false, "nothing may be stored")?;
                replies.try_for_each(|(reply, _)| {
                    let [reasoning, said @ ..] = items(&reply["items"]) else { return Err("its reasoning is missing") };
                    require(reasoning["encrypted_content"].is_string(), "Item with id 'rs' not found")?;
                    require(reasoning.get("status").is_none(), "Unknown parameter: status")?;
                    require(said.iter().all(|it| it["phase"] == "commentary"), "its phase is missing")
                })
            }
            Self::Azure => require(
                body["max_tokens"].is_null(),
                "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            ),
            Self::Gemini => {
                let mut calls = replies.filter_map(|(reply, _)| reply["tool_calls"].get(0));
                let is_signed = |call: &Value| {
                    let signature = call["extra_content"]["google"]["thought_signature"].as_str();
                    signature.is_some_and(|it| it.len() == LENGTH || it == "skip_thought_signature_validator")
                };
                require(calls.all(is_signed), "Function call is missing a thought_signature")
            }
            Self::DeepSeek => require(
                replies.all(|(reply, _)| reply["reasoning_content"].is_string()),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            ),
            Self::OpenRouter => replies.try_for_each(|(reply, signature)| {
                let whole = json!([{"type": "reasoning.text", "index": 0, "text": "I see.", "signature": signature}]);
                require(reply.get("reasoning_details").is_none_or(|details| *details == whole), BOUND)
            }),
            Self::Mistral => require(
                replies.all(|(reply, _)| text_of(&reply["content"][0]["type"]) == "thinking"),
                "its thinking is missing",
            ),
        }
    }
}

const LENGTH: usize = 320;

/// Of all that comes before a reply. It looks as random as a real one, so that masking may meet it.
fn signature(asked: &Asked, before: &[Value]) -> String {
    const BASE64: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut hasher = DefaultHasher::new();
    (&asked.body["system"], &asked.body["tools"], before).hash(&mut hasher);
    let mut random = fastrand::Rng::with_seed(hasher.finish());
    (0..LENGTH).map(|_| char::from(BASE64.as_bytes()[random.usize(..64)])).collect()
}
