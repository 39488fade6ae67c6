//! Where one provider or model departs from the rest that speak its wire.
//!
//! No list of models stays true for long, and a gateway hides who is behind it. So a route starts from
//! what its address and its model's name tell, and learns the rest from refusals, which cost nothing.

use reqwest::Url;

use super::{Wire, routes::Route};

const MAX_TOKENS: &str = "max_tokens";
const MAX_COMPLETION_TOKENS: &str = "max_completion_tokens";

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is independent of the others")]
pub(super) struct Quirks {
    /// What chat completions call a reply's limit.
    pub(super) limit_field: String,
    /// Whether Claude is given a budget for its thinking, as older models need, or left to judge.
    pub(super) has_thinking_budget: bool,
    /// If thinking holds only after the very messages that it followed, a salt for their digest.
    pub(super) binding: Option<u64>,
    /// Whether every reply must have `reasoning_content`, even if that is empty.
    pub(super) needs_reasoning: bool,
    /// Whether every reply's first call must have a signature.
    pub(super) needs_signatures: bool,
    /// Whether nothing is cached unless it is marked.
    pub(super) needs_cache_marks: bool,
    /// Whether the Responses API may be asked for encrypted reasoning.
    pub(super) encrypts_reasoning: bool,
    /// Whether a prompt that is too long loses its start, with no error. `None` until it is known.
    pub(super) cuts_prompts: Option<bool>,
}

impl Quirks {
    pub(super) fn expected(base: &Url, wire: Wire, model: &str) -> Self {
        let (host, model) = (base.host_str().unwrap_or_default(), model.to_lowercase());
        let is_openais = host == Wire::OpenAi.vendor().0 || host.ends_with(".openai.azure.com");
        Self {
            limit_field: if is_openais { MAX_COMPLETION_TOKENS } else { MAX_TOKENS }.into(),
            has_thinking_budget: false,
            binding: (wire == Wire::Anthropic).then_some(0),
            needs_reasoning: model.contains("deepseek"),
            needs_signatures: false,
            needs_cache_marks: model.contains("claude") || model.starts_with("anthropic/"),
            encrypts_reasoning: true,
            cuts_prompts: None,
        }
    }
}

impl Route {
    /// The route as a refusal says that it should be, if it says that.
    pub(super) fn adapted_to(&self, refusal: &str, has_images: bool) -> Option<Self> {
        let refusal = refusal.to_lowercase().replace('`', "");
        let says = |signs: &[&str]| signs.iter().any(|sign| refusal.contains(sign));
        let mut route = self.clone();
        let quirks = &mut route.quirks;
        match self.wire {
            _ if says(&[
                "different conversation",
                "invalid signature",
                "could not be verified",
            ]) =>
            {
                // No reply so far has a digest with this salt.
                quirks.binding = Some(fastrand::u64(1..));
            }
            _ if self.limits.has_vision
                && has_images
                && says(&["image", "multimodal", "vision"]) =>
            {
                route.limits.has_vision = false;
            }
            Wire::Anthropic if says(&["adaptive", "type.enabled", "support the effort"]) => {
                quirks.has_thinking_budget ^= true;
            }
            Wire::OpenAi if says(&["v1/responses", "responses api"]) => {
                route.wire = Wire::Responses;
            }
            Wire::OpenAi if quirks.limit_field == MAX_TOKENS && says(&[MAX_COMPLETION_TOKENS]) => {
                quirks.limit_field = MAX_COMPLETION_TOKENS.into();
            }
            Wire::OpenAi if !quirks.needs_reasoning && says(&["reasoning_content"]) => {
                quirks.needs_reasoning = true;
            }
            Wire::OpenAi if !quirks.needs_signatures && says(&["thought_signature"]) => {
                quirks.needs_signatures = true;
            }
            Wire::Responses if quirks.encrypts_reasoning && says(&["encrypted content is not"]) => {
                quirks.encrypts_reasoning = false;
            }
            _ => return None,
        }
        Some(route)
    }
}
