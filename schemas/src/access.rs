//! Tokens, and what their holders may do.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Level, Name};

/// Names the entity that an operator's request is for, so that it is told if what it finds is taken back.
pub const ENTITY_HEADER: &str = "loom-entity";

/// Who the server takes a caller for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The token's name. Null on a loom that has never had a token, and for the local operator's key.
    pub name: Option<Name>,
    /// Whether the caller may do everything.
    pub operator: bool,
    /// The groups that the caller is a member of.
    pub groups: Vec<String>,
    /// The highest level that the caller may write.
    pub max_level: Level,
}

/// Asks for a new token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenRequest {
    /// The entity, or the operator's name.
    pub name: Name,
    /// Whether the token may do everything.
    #[serde(default)]
    pub operator: bool,
}

impl TokenRequest {
    /// Asks for an entity's token.
    pub fn new(name: Name) -> Self {
        Self { name, operator: false }
    }
}

/// A token, without its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    /// Tells it from other tokens of the same name.
    pub id: String,
    /// The entity, or the operator's name.
    pub name: Name,
    /// Whether it may do everything.
    pub operator: bool,
    /// When it was made.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub created_utc: Timestamp,
}

/// A token that has just been made.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// The secret. The server keeps only its hash, so it is never shown again.
    pub token: String,
    /// The rest.
    #[serde(flatten)]
    pub details: Token,
}

/// A list of tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    /// The oldest first.
    pub tokens: Vec<Token>,
}
