//! Tokens, and what their holders may do.

use std::collections::{BTreeMap, BTreeSet};

use derive_setters::Setters;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{HashedPattern, Level, Name};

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
    /// Whether the caller may change nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

/// The header by which Loom's client says that it saw a person type each prompt of a write that has
/// a `provenance.witness`.
pub const WITNESS_HEADER: &str = "loom-witness";

/// What a client must know of a loom before it sends it any work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CaptureRules {
    /// Whether it has ever had a token, so that others may read what it is sent.
    pub has_tokens: bool,
    /// Whether the caller's token may only read.
    pub read_only: bool,
    /// The projects that it takes nothing of.
    pub ignored: Vec<HashedPattern>,
    /// For each project that has other names, those. To ignore one of them is to ignore it.
    #[serde(default)]
    pub other_names: BTreeMap<String, BTreeSet<String>>,
}

impl CaptureRules {
    /// Why an entry of one of those projects is rejected.
    pub const IGNORED: &str =
        "project: this loom's operator has it ignored, so nothing of it is stored";
}

/// Asks for a new token.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenRequest {
    /// The entity, or the operator's name.
    pub name: Name,
    /// Whether the token may do everything.
    #[serde(default)]
    pub operator: bool,
    /// Whether it may only read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// How long it lasts, such as `30d`. By default, until it is revoked.
    pub expires: Option<String>,
    /// How many bytes of entries its entity may store in a day. By default, any number.
    pub quota_bytes: Option<u64>,
    /// The person whose entity it is, and whose rules instruct it. By default an entity is its own.
    pub owner: Option<Name>,
}

impl TokenRequest {
    /// Asks for an entity's token.
    pub fn new(name: Name) -> Self {
        Self {
            name,
            operator: false,
            read_only: false,
            expires: None,
            quota_bytes: None,
            owner: None,
        }
    }
}

/// A token, without its secret.
#[skip_serializing_none]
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
    /// Whether it may only read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// When it stops working.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub expires_utc: Option<Timestamp>,
    /// How many bytes of entries its entity may store in a day.
    pub quota_bytes: Option<u64>,
    /// The person whose entity it is.
    pub owner: Option<Name>,
}

impl Token {
    /// Whether its time is up.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_utc.is_some_and(|end| end <= now)
    }
}

/// A token that has just been made.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    /// The secret. The server keeps only its hash, so it is never shown again.
    pub token: String,
    /// The rest.
    #[serde(flatten)]
    pub details: Token,
    /// The stored projects of which its holder can read something, or the first 200 of them.
    #[serde(default)]
    pub projects: Vec<String>,
}

/// A list of tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tokens {
    /// The oldest first.
    pub tokens: Vec<Token>,
}
