//! Taking memory back.

use derive_setters::Setters;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de, de::DeserializeOwned};
use serde_with::skip_serializing_none;

use crate::{Filter, Json, Level, Name, QueryError, TurnId, time::parse_time_or_age};

/// Asks to retract or redact entries: by `turn_ids`, or by `session_id`, `source`, `project` or `user_id`
/// with any other filters. A filter takes one value or a list.
#[skip_serializing_none]
#[serde_with::apply(Vec => #[serde(deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Setters)]
#[setters(prefix = "with_", into)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TakeBack {
    /// These entries. A thread stands for those that it covers.
    pub turn_ids: Vec<TurnId>,
    /// The entries of this session.
    pub session_id: Vec<String>,
    /// The entries of this entity.
    pub source: Vec<Name>,
    /// Only those of this type.
    pub event_type: Vec<Name>,
    /// Only those of this runtime.
    pub runtime: Vec<Name>,
    /// The entries of this project.
    pub project: Vec<String>,
    /// Only those of this branch.
    pub branch: Vec<String>,
    /// Only those that changed this file.
    pub file: Vec<String>,
    /// Only those of this group.
    pub group: Vec<String>,
    /// The entries of this end user.
    pub user_id: Vec<String>,
    /// Only those of this level.
    pub level: Vec<Level>,
    /// Only those from this time on, or this age.
    pub since: Option<String>,
    /// Only those before this time or age.
    pub until: Option<String>,
    /// To redact only: replace every entry that holds this text with a masked copy. It is never stored.
    pub text: Option<String>,
    /// To redact only: replace every entry that the masking rules find a secret in with a masked copy.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub secrets: bool,
    /// With `secrets`: regular expressions for more of them, beside the server's.
    #[serde_with(skip_apply)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secret_patterns: Vec<String>,
    /// With `secrets`: patterns for more files of them, beside the server's.
    #[serde_with(skip_apply)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secret_files: Vec<String>,
    /// Why. Those who were shown the entries are told this.
    pub reason: Option<String>,
    /// Say what would happen, and change nothing.
    pub dry_run: bool,
    /// To retract only: reverse the retraction of these entries.
    pub undo: bool,
}

impl TakeBack {
    /// Asks for the entries that pass a filter.
    pub fn of(filter: Filter) -> Self {
        Self {
            session_id: filter.session_id,
            source: filter.source,
            event_type: filter.event_type,
            runtime: filter.runtime,
            project: filter.project,
            branch: filter.branch,
            file: filter.file,
            group: filter.group,
            user_id: filter.user_id,
            level: filter.level,
            since: filter.since.map(|time| time.to_string()),
            until: filter.until.map(|time| time.to_string()),
            ..Self::default()
        }
    }

    /// Its filters. Ages count back from `now`.
    pub fn filter(&self, now: Timestamp) -> Result<Filter, QueryError> {
        let time = |name, text: &Option<String>| {
            text.as_deref()
                .map(|text| parse_time_or_age(text, now))
                .transpose()
                .map_err(|problem| QueryError::new(name, problem))
        };
        Ok(Filter {
            source: self.source.clone(),
            event_type: self.event_type.clone(),
            runtime: self.runtime.clone(),
            session_id: self.session_id.clone(),
            project: self.project.clone(),
            branch: self.branch.clone(),
            file: self.file.clone(),
            group: self.group.clone(),
            user_id: self.user_id.clone(),
            level: self.level.clone(),
            since: time("since", &self.since)?,
            until: time("until", &self.until)?,
            history: false,
        })
    }
}

/// An empty list is an error: from a search that found nothing, it would widen what is taken back.
fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let given = Json::deserialize(deserializer)?;
    if given.text() == "null" {
        return Ok(Vec::new());
    }
    match given.to::<Vec<Json>>().unwrap_or_else(|| vec![given]).as_slice() {
        [] => Err(de::Error::custom("is empty; give a value or leave it out")),
        items => items
            .iter()
            .map(|item| serde_json::from_str(item.text()).map_err(de::Error::custom))
            .collect(),
    }
}

/// What was taken back, or would be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TakenBack {
    /// The entries that were asked for, less any that were taken back already.
    pub turn_ids: Vec<TurnId>,
    /// The threads and the knowledge built on them.
    pub derived: Vec<TurnId>,
    /// Those of `derived` that are another's, and so are only flagged.
    pub flagged: Vec<TurnId>,
    /// The entities that were shown any of this, and get a notice.
    pub shown_to: Vec<Name>,
    /// Whether nothing was changed.
    pub dry_run: bool,
    /// After a redaction by text, the masked copies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<TurnId>,
    /// The threads that were named, and stand for their entries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<TurnId>,
    /// In a redaction of secrets, the first 200 that were found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<FoundSecret>,
    /// After a redaction, where copies may remain and what to do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<String>,
}

/// How an entry came to be retracted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Retracted {
    /// When it was.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub retracted_utc: Timestamp,
    /// Who asked for it. Null for an operator with no name.
    pub by: Option<Name>,
    /// Whether that was an operator, so that only an operator may undo it.
    pub by_operator: bool,
    /// The reason that they gave.
    pub reason: Option<String>,
}

/// Where a secret was found. It does not hold the secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FoundSecret {
    /// The entry.
    pub turn_id: TurnId,
    /// What stands just before the secret, and then the mask.
    pub excerpt: String,
}
