//! What a person can say of a model, beside or in place of the routing table.

use std::{path::PathBuf, str::FromStr, time::Duration};

use derive_more::Display;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;

use super::Prices;

/// Which model to use. With no `base_url` it is a row of the table, whose values those given here
/// replace.
#[derive(Clone, Debug, Default)]
pub struct Routing {
    /// The table, in place of `routes.toml` in the home.
    pub table: Option<PathBuf>,
    /// A row or an alias, in place of the entity's. With `base_url`, the provider's name for the model.
    pub model: Option<String>,
    /// The provider's address.
    pub base_url: Option<String>,
    /// Its protocol.
    pub wire: Option<Wire>,
    /// The variable that holds its key.
    pub key_env: Option<String>,
    /// The model's context window, in tokens.
    pub window: Option<u64>,
    /// The most tokens that a reply may take, with its thinking.
    pub reserve: Option<u64>,
    /// How hard it thinks.
    pub effort: Option<Effort>,
    /// Whether it takes images.
    pub vision: Option<bool>,
    /// More headers for each request.
    pub headers: Vec<Header>,
    /// What its tokens cost.
    pub prices: Option<Prices>,
    /// How long the provider may be silent.
    pub timeout: Option<Duration>,
}

/// The protocol that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wire {
    /// Chat completions, which most servers offer.
    OpenAi,
    /// The Responses API, which the newer models of the same maker need.
    Responses,
    /// Anthropic's messages.
    Anthropic,
}

impl Wire {
    /// Its maker's host, and the usual variable for a key to that.
    pub(super) fn vendor(self) -> (&'static str, &'static str) {
        match self {
            Self::OpenAi | Self::Responses => ("api.openai.com", "OPENAI_API_KEY"),
            Self::Anthropic => ("api.anthropic.com", "ANTHROPIC_API_KEY"),
        }
    }
}

impl FromStr for Wire {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.trim().to_lowercase().into())
            .map_err(|_| "give openai, responses or anthropic")
    }
}

/// How hard a model thinks. No model has every level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Deserialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "they are the providers' own words, in order")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl FromStr for Effort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.trim().to_lowercase().into())
            .map_err(|_| "give none, minimal, low, medium, high, xhigh or max")
    }
}

/// A header of a request.
#[derive(Clone, Debug)]
pub struct Header(pub(super) HeaderName, pub(super) HeaderValue);

impl Header {
    pub(super) fn new(name: &str, value: &str) -> Result<Self, String> {
        let name: HeaderName = name.trim().parse().map_err(|_| "a header's name is not valid")?;
        if matches!(name.as_str(), "content-length" | "content-type" | "transfer-encoding") {
            return Err(format!("the header {name} cannot be set"));
        }
        let value = HeaderValue::from_str(value.trim());
        let mut value = value.map_err(|_| format!("the header {name} must be one line"))?;
        value.set_sensitive(true);
        Ok(Self(name, value))
    }
}

impl FromStr for Header {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once(':').ok_or("write it as NAME: VALUE")?;
        Self::new(name, value)
    }
}
