//! Reads a call's arguments as models really write them: numbers in quotes, nulls, empty strings.

use jiff::Timestamp;
use loom_schemas::{Filter, Query, arguments};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Gemini CLI adds it to every tool, and passes it on.
const CLIENTS_OWN: &str = "wait_for_previous";
/// Zero is no possible value of these.
const COUNTS: [&str; 3] = ["limit", "budget_tokens", "timeout_seconds"];
/// Zero is a value of these, and it narrows a read.
const NARROWING: [&str; 2] = ["level", "after"];

/// A tool, with the schema that its arguments are read by.
pub(super) struct Spec {
    pub(super) tool: Tool,
    schema: Value,
}

impl Spec {
    /// The schema's own description is the tool's. What is listed is one flat object of plainly typed
    /// properties, which every known client accepts.
    pub(super) fn new(name: &'static str, schema: Value, effect: Effect) -> Self {
        let (description, mut listed) = arguments::tool_of(&schema);
        // A filter takes several values, but a model is offered one.
        let filters = &Filter::schema()["properties"];
        for (name, property) in listed["properties"].as_object_mut().into_iter().flatten() {
            if filters.get(name).is_some()
                && let Some(items) = property.as_object_mut().and_then(|it| it.remove("items"))
            {
                property["type"] = items["type"].clone();
            }
            property
                .get_mut("items")
                .and_then(Value::as_object_mut)
                .map(|items| items.remove("description"));
        }
        let hints = ToolAnnotations::new()
            .read_only(effect == Effect::Reads)
            .destructive(effect >= Effect::Destroys)
            .open_world(effect == Effect::Anything);
        Self { tool: Tool::new(name, description, listed).with_annotations(hints), schema }
    }
}

/// The most that a tool does.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Effect {
    Reads,
    Adds,
    Destroys,
    Anything,
}

pub(super) struct Arguments<'a> {
    spec: &'a Spec,
    pub(super) given: JsonObject,
}

impl<'a> Arguments<'a> {
    /// Drops blank arguments. Some models fill in every argument, with zero for a number that they do not
    /// need. So in a call with blanks, a zero is one too.
    pub(super) fn new(spec: &'a Spec, mut given: JsonObject) -> Self {
        given.shift_remove(CLIENTS_OWN);
        // A loop over pages begins with an empty cursor.
        let is_filled_in = given
            .iter()
            .any(|(name, value)| name != "cursor" && !value.is_null() && is_blank(name, value));
        given.retain(|name, value| {
            let is_filler = is_filled_in
                && spec.tool.name != "loom_append"
                && NARROWING.contains(&&**name)
                && is_zero(value);
            !is_filler && !is_blank(name, value)
        });
        if given.get("order").is_some_and(|order| order == "desc")
            && given.get("after").is_some_and(is_zero)
        {
            given.shift_remove("after");
        }
        Self { spec, given }
    }

    /// What a zero that was taken at its word has done to a read.
    pub(super) fn warning(&self) -> Option<String> {
        let effects = ["left out threads and knowledge", "listed the oldest first"];
        let zeros = NARROWING
            .iter()
            .zip(effects)
            .filter(|(name, _)| self.given.get(**name).is_some_and(is_zero));
        let said: Vec<_> = zeros
            .map(|(name, effect)| format!("{name}: 0 {effect}; omit it if you did not mean that."))
            .collect();
        (!said.is_empty()).then(|| said.join(" "))
    }

    /// Settles which project a read is about: the one named, all for `*`, or else `home` and
    /// whatever belongs to no project.
    pub(super) fn scope_to(&mut self, home: Option<&str>) {
        match (self.given.get("project"), home) {
            (Some(project), _) if project == "*" => drop(self.given.shift_remove("project")),
            (None, Some(home)) => {
                drop(self.given.insert("project".into(), [home, Filter::NO_PROJECT].into()));
            }
            _ => {}
        }
    }

    /// The values with their types. An argument that the tool does not have is refused, so that a misspelt
    /// filter is not ignored.
    pub(super) fn values(self) -> Result<Value, String> {
        let unknown = format!("an argument of {}", self.spec.tool.name);
        arguments::coerce(self.given, &self.spec.schema, &unknown, Timestamp::now())
            .map_err(|error| error.to_string())
    }

    pub(super) fn read<T: DeserializeOwned>(self) -> Result<T, String> {
        arguments::read(&self.values()?).map_err(|error| error.to_string())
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
