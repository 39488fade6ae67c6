//! An entity's `entity.json`.

use std::collections::BTreeMap;

use derive_more::Display;
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Json, Level, Name, Object, entity::parse_file, time::Period};

/// The keys that Loom gives a meaning.
const KEYS: [&str; 14] = [
    "anchor_hard_limit",
    "anchor_max_age",
    "capabilities",
    "class",
    "disciplines",
    "drift_max_age",
    "groups",
    "max_level",
    "model",
    "needs_approval",
    "sandbox_tier",
    "silent_after",
    "trusted_writers",
    "weave_max_age",
];

/// How an entity lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display)]
#[derive(Serialize, Deserialize, JsonSchema)]
#[display(rename_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    /// It runs without a break, so its silence is an alert.
    Cumulative,
    /// It works in sessions, and rests between them.
    #[default]
    SessionNative,
}

/// How much of a machine is shut off from an entity's commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SandboxTier {
    /// Writes are contained.
    T1,
    /// Also a read-only host, and processes of its own.
    T2,
    /// Also no network, and the home folder hidden.
    T3,
}

/// An entity's `entity.json`. Other keys are the operator's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EntityConfig {
    /// How it lives; by default `session-native`.
    pub class: Option<Class>,
    /// The groups that it is a member of.
    pub groups: Option<Vec<String>>,
    /// The highest level that it may write; by default 2.
    pub max_level: Option<Level>,
    /// What it must do regularly, and how often.
    pub disciplines: Option<BTreeMap<Name, Period>>,
    /// What its commands may do; by default `fs.read`, `fs.write` and `network`.
    pub capabilities: Option<Vec<String>>,
    /// The tier that they run at; by default `t2` where the machine can enforce it, and otherwise `t1`.
    pub sandbox_tier: Option<SandboxTier>,
    /// With its anchor loaded longer ago than this, it may run none.
    pub anchor_hard_limit: Option<Period>,
    /// More actions that a person must approve, each with the commands that it covers, as in `git push`.
    pub needs_approval: Option<BTreeMap<Name, Vec<String>>>,
    /// The other entities whose tasks its swarm takes without an operator's approval.
    pub trusted_writers: Option<Vec<Name>>,
    /// The model that `loom agent` uses: a row or an alias of the routing table.
    pub model: Option<String>,
    /// How long a session may go without loading its anchor; by default `6h`.
    anchor_max_age: Option<Period>,
    /// How long a drift may wait for a reanchor; by default `1h` if cumulative, and otherwise `1d`.
    drift_max_age: Option<Period>,
    /// After this long with no sign of life it is silent, and a session is over; by default `1h`.
    silent_after: Option<Period>,
    /// How long its entries may wait for a weave that does not run; by default `2h`.
    weave_max_age: Option<Period>,
}

/// What is wrong with one part of an `entity.json`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    /// The field, and what to do about it.
    pub problem: String,
    /// The key that is wrong or was meant. With none, it is the whole file.
    key: Option<String>,
}

impl ConfigError {
    /// Whether it leaves the entity's groups or levels in doubt.
    pub fn concerns_access(&self) -> bool {
        self.key.as_deref().is_none_or(|key| matches!(key, "groups" | "max_level"))
    }

    /// Whether it leaves in doubt what the entity's commands may do.
    pub fn concerns_commands(&self) -> bool {
        let keys = ["anchor_hard_limit", "capabilities", "needs_approval", "sandbox_tier"];
        self.key.as_deref().is_none_or(|key| keys.contains(&key))
    }
}

impl EntityConfig {
    /// Reads all that is sound in the file's bytes, so that one wrong field costs only itself.
    pub fn read(bytes: &[u8]) -> (Self, Vec<ConfigError>) {
        let fields: Object = match parse_file(bytes) {
            Ok(fields) => fields,
            Err(problem) => {
                return (Self::default(), vec![ConfigError { problem, key: None }]);
            }
        };
        let parse = |fields: &Object| parse_file::<Self>(Json::of(fields).text().as_bytes());
        let (mut sound, mut errors) = (Object::default(), Vec::new());
        for (key, value) in fields.iter() {
            let mut alone = Object::default();
            alone.set(key, value);
            match (parse(&alone), meant_by(key)) {
                (Err(problem), _) => errors.push(ConfigError {
                    // The place is in the field alone, and not in the file.
                    problem: problem.split(" at line ").next().unwrap_or_default().to_owned(),
                    key: Some(key.to_owned()),
                }),
                (_, Some(meant)) => errors.push(ConfigError {
                    problem: format!("{key}: means nothing; write {meant}"),
                    key: Some(meant.to_owned()),
                }),
                (Ok(_), None) => sound.set(key, value),
            }
        }
        (parse(&sound).unwrap_or_default(), errors)
    }

    /// Whether it runs without a break.
    pub fn is_cumulative(&self) -> bool {
        self.class == Some(Class::Cumulative)
    }

    /// How long a session may go without loading its anchor.
    pub fn anchor_max_age(&self) -> SignedDuration {
        or_hours(self.anchor_max_age, 6)
    }

    /// How long a drift may wait for a reanchor before the entity is flagged for review.
    pub fn drift_max_age(&self) -> SignedDuration {
        or_hours(self.drift_max_age, if self.is_cumulative() { 1 } else { 24 })
    }

    /// After this long with no sign of life it is silent, and a session of its is over.
    pub fn silent_after(&self) -> SignedDuration {
        or_hours(self.silent_after, 1)
    }

    /// How long its entries may wait for a weave that does not run.
    pub fn weave_max_age(&self) -> SignedDuration {
        or_hours(self.weave_max_age, 2)
    }
}

fn or_hours(given: Option<Period>, hours: i64) -> SignedDuration {
    given.map_or(SignedDuration::from_hours(hours), Period::duration)
}

/// The key that this one is a slip for. Any other unknown key is the operator's own.
fn meant_by(key: &str) -> Option<&'static str> {
    let plain = |key: &str| key.to_lowercase().replace(['-', '_'], "");
    // One letter off a short key is as likely to be another word.
    let is_near = |known: &&str| match known.len() {
        ..=8 => plain(key).trim_end_matches('s') == known.trim_end_matches('s'),
        _ => strsim::osa_distance(&plain(key), &plain(known)) <= 2,
    };
    if KEYS.contains(&key) { None } else { KEYS.into_iter().find(is_near) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_field_costs_only_itself() {
        let file = br#"{"class":"eternal","groups":["ops"],"disciplines":{"a":"daily"},"silent-after":"1m","mode":1}"#;
        let (config, errors) = EntityConfig::read(file);
        assert_eq!(config, EntityConfig { groups: Some(vec!["ops".into()]), ..Default::default() });
        let fields: Vec<_> = errors.iter().filter_map(|it| it.problem.split(':').next()).collect();
        assert_eq!(fields, ["class", "disciplines.a", "silent-after"]);
        assert!(errors.iter().all(|error| !error.concerns_access()));
    }

    #[test]
    fn access_is_in_doubt_if_it_cannot_be_read() {
        for file in ["{", "[]", r#"{"groups":"ops"}"#, r#"{"max_level":9}"#] {
            assert!(EntityConfig::read(file.as_bytes()).1[0].concerns_access(), "{file}");
        }
    }
}
