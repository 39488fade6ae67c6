//! Reads a call's arguments as models really write them: numbers in quotes, nulls, empty strings.

use std::{fmt::Display, str::FromStr};

use loom_schemas::Filter;
use rmcp::model::JsonObject;
use serde_json::Value;

use super::schema::Spec;

#[derive(Debug)]
pub(super) struct Arguments(JsonObject);

impl Arguments {
    /// Drops blank arguments, and checks that the required ones remain.
    pub(super) fn new(spec: &Spec, mut given: JsonObject) -> Result<Self, String> {
        given.retain(|_, value| !value.is_null() && value != "");
        match spec.required.iter().find(|name| !given.contains_key(**name)) {
            Some(missing) => Err(format!("{missing}: is missing; {} needs it", spec.name)),
            None => Ok(Self(given)),
        }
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
