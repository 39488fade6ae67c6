//! Reads a call's arguments as models really write them: numbers in quotes, nulls, empty strings.

use std::{fmt::Display, str::FromStr};

use loom_schemas::Filter;
use rmcp::model::JsonObject;
use serde_json::Value;

use super::schema::Spec;

#[derive(Debug)]
pub(super) struct Arguments(JsonObject);

/// Gemini CLI adds it to every tool, and passes it on.
const CLIENTS_OWN: &str = "wait_for_previous";
/// Zero is no possible value of these.
const COUNTS: [&str; 3] = ["limit", "budget_tokens", "timeout_seconds"];
/// Zero is a value of these, and it narrows a read.
const NARROWING: [&str; 2] = ["level", "after"];

impl Arguments {
    /// Drops blank arguments, and checks that the required ones remain. Some models fill in every argument,
    /// with zero for a number that they do not need. So in a call with blanks, a zero is one too.
    pub(super) fn new(spec: &Spec, mut given: JsonObject) -> Result<Self, String> {
        given.shift_remove(CLIENTS_OWN);
        // A loop over pages begins with an empty cursor.
        let is_filled_in = given
            .iter()
            .any(|(name, value)| name != "cursor" && !value.is_null() && is_blank(name, value));
        given.retain(|name, value| {
            let is_filler =
                is_filled_in && spec.read_only && NARROWING.contains(&&**name) && is_zero(value);
            !is_filler && !is_blank(name, value)
        });
        if given.get("order").is_some_and(|order| order == "desc")
            && given.get("after").is_some_and(is_zero)
        {
            given.shift_remove("after");
        }
        match spec.required.iter().find(|name| !given.contains_key(**name)) {
            Some(missing) => Err(format!("{missing}: is missing; {} needs it", spec.name)),
            None => Ok(Self(given)),
        }
    }

    /// What a zero that was taken at its word has done to a read.
    pub(super) fn warning(&self) -> Option<String> {
        let effects = ["left out threads and knowledge", "listed the oldest first"];
        let zeros = NARROWING
            .iter()
            .zip(effects)
            .filter(|(name, _)| self.0.get(**name).is_some_and(is_zero));
        let said: Vec<_> = zeros
            .map(|(name, effect)| format!("{name}: 0 {effect}; omit it if you did not mean that."))
            .collect();
        (!said.is_empty()).then(|| said.join(" "))
    }

    /// Refuses an argument that the tool does not have, so that a misspelt filter is not ignored.
    pub(super) fn check_known(&self, spec: &Spec) -> Result<(), String> {
        match self.0.keys().find(|name| spec.arguments().all(|argument| argument.name != *name)) {
            Some(unknown) => {
                let known: Vec<_> = spec.arguments().map(|argument| argument.name).collect();
                Err(format!(
                    "{unknown}: is not an argument of {}; use {}",
                    spec.name,
                    known.join(", ")
                ))
            }
            None => Ok(()),
        }
    }

    pub(super) fn take<T: FromStr<Err: Display>>(
        &mut self,
        name: &str,
    ) -> Result<Option<T>, String> {
        let parse = |value| text_of(value).parse().map_err(|problem| format!("{name}: {problem}"));
        self.0.shift_remove(name).map(parse).transpose()
    }

    /// A list, or one value that stands for a list of one.
    pub(super) fn take_all<T: FromStr<Err: Display>>(
        &mut self,
        name: &str,
    ) -> Result<Vec<T>, String> {
        let values = self.0.shift_remove(name).into_iter().flat_map(values_of);
        values
            .map(|value| text_of(value).parse().map_err(|problem| format!("{name}: {problem}")))
            .collect()
    }

    pub(super) fn or_default(&mut self, name: &str, default: Option<&str>) {
        if let Some(default) = default {
            self.0.entry(name).or_insert_with(|| default.into());
        }
    }

    /// Settles which project a read is about: the one named, all for `*`, or else `home` and
    /// whatever belongs to no project.
    pub(super) fn scope_to(&mut self, home: Option<&str>) {
        match (self.0.get("project"), home) {
            (Some(project), _) if project == "*" => drop(self.0.shift_remove("project")),
            (None, Some(home)) => {
                drop(self.0.insert("project".into(), [home, Filter::NO_PROJECT].into()));
            }
            _ => {}
        }
    }

    /// The arguments as the query string of the matching HTTP route, so that both read them alike.
    pub(super) fn into_query(self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        for (name, value) in self.0 {
            query.extend_pairs(values_of(value).into_iter().map(|value| (&name, text_of(value))));
        }
        query.finish()
    }

    pub(super) fn into_object(self) -> JsonObject {
        self.0
    }
}

fn is_blank(name: &str, value: &Value) -> bool {
    value.is_null()
        || value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || (COUNTS.contains(&name) && is_zero(value))
}

fn is_zero(value: &Value) -> bool {
    value.as_f64() == Some(0.0) || value == "0"
}

fn values_of(value: Value) -> Vec<Value> {
    if let Value::Array(values) = value { values } else { vec![value] }
}

fn text_of(value: Value) -> String {
    match value {
        Value::String(text) => text,
        // Some providers send every number as a float.
        Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
        other => other.to_string(),
    }
}
