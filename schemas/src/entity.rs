//! An entity's `lens.json`, and loading its anchor.

use std::collections::BTreeMap;

use derive_setters::Setters;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{ConfigError, EntityConfig, Hash, Json, Name, event_type};

/// The types that a lens favours unless it says otherwise.
const URGENT: [(&str, f64); 3] =
    [(event_type::DISTRESS, 5.0), (event_type::DRIFT, 2.0), (event_type::GAP, 2.0)];

/// Asks for an entity's anchor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AnchorRequest {
    /// The session, which keeps the anchor that it first loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
}

/// An entity's anchor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AnchorReply {
    /// The contents of `anchor.json`: its JSON, or its text if it is not JSON.
    pub anchor: Json,
    /// The SHA-256 of the file's bytes.
    pub identity_hash: Hash,
    /// The contents of `entity.json`, if there is one: its JSON, or else a text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entity: Option<Json>,
}

/// What decides whether, and how, an entity's commands run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    /// The contents of `entity.json`, if there is one: its JSON, or else a text.
    pub entity: Option<Json>,
    /// Whether the entity has an anchor.
    pub has_anchor: bool,
    /// How long ago the session loaded that, or with none named any session did. Null for never.
    pub anchor_age_seconds: Option<f64>,
}

impl Policy {
    /// Reads `entity`, as [`EntityConfig::read`] does.
    pub fn config(&self) -> (EntityConfig, Vec<ConfigError>) {
        let Some(file) = &self.entity else { return Default::default() };
        let text = file.to::<String>().unwrap_or_else(|| file.text().to_owned());
        EntityConfig::read(text.as_bytes())
    }
}

pub(crate) fn parse_file<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let parsed =
        serde_path_to_error::deserialize(&mut reader).map_err(|error| error.to_string())?;
    reader.end().map_err(|error| error.to_string())?;
    Ok(parsed)
}

/// An entity's `lens.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LensConfig {
    /// What to let through, beside the entity's own past and knowledge of level 2 and up.
    pub watch: Watch,
    /// A weight for each event type. If not listed it is 1, but 5 for `distress` and 2 for `drift`
    /// and `gap`. 0 shuts a type out.
    pub priority: BTreeMap<Name, f64>,
    /// The most that a tick may take, at three bytes a token.
    pub budget_tokens: usize,
    /// How often entries from outside the filter arrive.
    pub surprise: SurpriseConfig,
    /// The moments at which memory is offered unasked.
    pub moments: Moments,
}

/// Whether memory is offered at each moment. Each is on unless it is set to false.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch")]
pub struct Moments {
    /// Recent work, a handover, how-tos and pitfalls, when a session starts.
    pub start: bool,
    /// A briefing when a subagent starts.
    pub subagent: bool,
    /// Earlier work on the subject of a prompt.
    pub prompt: bool,
    /// The way round an error.
    pub failure: bool,
    /// What was decided about a file, when it is first opened.
    pub file: bool,
}

impl Default for Moments {
    fn default() -> Self {
        Self { start: true, subagent: true, prompt: true, failure: true, file: true }
    }
}

impl Default for LensConfig {
    fn default() -> Self {
        Self {
            watch: Watch::default(),
            priority: BTreeMap::new(),
            budget_tokens: 2000,
            surprise: SurpriseConfig::default(),
            moments: Moments::default(),
        }
    }
}

/// What a lens watches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Watch {
    /// Entities. `*` stands for any text.
    pub sources: Vec<Name>,
    /// Projects. `*` stands for any text.
    pub projects: Vec<String>,
    /// Words or phrases, in any letter case.
    pub terms: Vec<String>,
}

/// How often surprises arrive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SurpriseConfig {
    /// The fewest and the most ticks from one round of surprises to the next.
    pub every: [u64; 2],
    /// Entries in a round. 0 turns surprises off.
    pub count: usize,
}

impl Default for SurpriseConfig {
    fn default() -> Self {
        Self { every: [3, 7], count: 2 }
    }
}

impl LensConfig {
    /// Reads the file's bytes. An error names the field.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let config: Self = parse_file(bytes)?;
        let [fewest, most] = config.surprise.every;
        if fewest == 0 || fewest > most {
            return Err(
                "surprise.every: give two counts of ticks from 1 up, the smaller first".into()
            );
        }
        if config.budget_tokens == 0 {
            return Err("budget_tokens: give a number from 1 up".into());
        }
        match config.priority.iter().find(|(_, weight)| **weight < 0.0) {
            Some((event_type, _)) => Err(format!("priority.{event_type}: give a number from 0 up")),
            None => Ok(config),
        }
    }

    /// The weight of an event type.
    pub fn priority_of(&self, event_type: &Name) -> f64 {
        let usual = || URGENT.into_iter().find(|(name, _)| event_type == *name).map(|it| it.1);
        self.priority.get(event_type).copied().or_else(usual).unwrap_or(1.0)
    }

    /// The types whose weight may be other than 1.
    pub fn weighted_types(&self) -> impl Iterator<Item = Name> {
        self.priority.keys().cloned().chain(URGENT.map(|(name, _)| Name::known(name)))
    }
}
