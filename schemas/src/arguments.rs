//! Reads named values that come as text or as loose JSON: a query string, or a model's arguments.
//!
//! A type declares each value once, as a field with a doc comment. Its JSON Schema then documents the values,
//! says which names are known, and says what each text is to become before serde reads it.

use std::fmt;

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{name::shown, time};

/// A value that cannot be used: its name, and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{parameter}: {problem}")]
pub struct QueryError {
    pub(crate) parameter: String,
    problem: String,
}

impl QueryError {
    /// What is wrong with one parameter.
    pub fn new(parameter: &str, problem: impl fmt::Display) -> Self {
        Self { parameter: shown(parameter), problem: problem.to_string() }
    }
}

/// A type's schema as one object, with no references and no union with null.
pub fn schema_of<T: JsonSchema>() -> Value {
    let plain = |schema: &mut Schema| {
        if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_array()) {
            *kind = kind[0].take();
        }
        if let Some(Value::String(description)) = schema.get_mut("description") {
            *description = description.replace('\n', " ");
        }
    };
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(plain));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// A tool's description, and the schema of its arguments with only the keywords that every provider accepts.
pub fn tool_of(schema: &Value) -> (String, Map<String, Value>) {
    let mut schema = Schema::try_from(schema.clone()).unwrap_or_default();
    let description = schema.remove("description").unwrap_or_default();
    let mut strip = RecursiveTransform(|schema: &mut Schema| {
        for key in ["title", "format", "minimum", "maximum", "default"] {
            schema.remove(key);
        }
    });
    schemars::transform::Transform::transform(&mut strip, &mut schema);
    (description.as_str().unwrap_or_default().to_owned(), std::mem::take(schema.ensure_object()))
}

/// Checks the names against `schema`, and gives each value its type. Ages count back from `now`.
/// `unknown` says what a name is not, as in `a parameter here`.
pub fn coerce(
    mut given: Map<String, Value>,
    schema: &Value,
    unknown: &str,
    now: Timestamp,
) -> Result<Value, QueryError> {
    let mut required =
        schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(missing) = required.find(|name| !given.contains_key(*name)) {
        return Err(QueryError::new(missing, "is missing"));
    }
    for (name, value) in &mut given {
        let Some(property) = schema["properties"].get(name) else {
            let known: Vec<_> =
                schema["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect();
            return Err(QueryError::new(
                name,
                format_args!("is not {unknown}; use {}", known.join(", ")),
            ));
        };
        *value =
            typed(value.take(), property, now).map_err(|problem| QueryError::new(name, problem))?;
    }
    Ok(given.into())
}

/// Reads what [`coerce`] gave. An error names the field.
pub fn read<T: DeserializeOwned>(values: &Value) -> Result<T, QueryError> {
    serde_path_to_error::deserialize(values).map_err(|error| {
        let field = error.path().iter().next().map(ToString::to_string);
        QueryError::new(&field.unwrap_or_default(), error.inner())
    })
}

fn typed(value: Value, property: &Value, now: Timestamp) -> Result<Value, String> {
    let text = match (value, property["type"] == "array") {
        (Value::Array(items), true) => {
            return items.into_iter().map(|item| typed(item, &property["items"], now)).collect();
        }
        (one, true) => return typed(vec![one].into(), property, now),
        (Value::Array(mut items), false) if items.len() == 1 => {
            return typed(items.remove(0), property, now);
        }
        (Value::Array(_), false) => return Err("is given twice; give it once".into()),
        (Value::String(text), false) => text,
        (other, false) => other.to_string(),
    };
    match property["type"].as_str() {
        Some("integer") => {
            let bound = |name: &str| property[name].as_i64().map(i128::from);
            let (least, most) = (bound("minimum").unwrap_or(0), bound("maximum"));
            // Some providers send every number as a float.
            let number = text.trim().trim_end_matches(".0").parse::<i128>().ok();
            let number =
                number.filter(|number| (least..=most.unwrap_or(u64::MAX.into())).contains(number));
            let end = most.map_or("up".into(), |most| format!("to {most}"));
            number
                .and_then(serde_json::Number::from_i128)
                .map(Into::into)
                .ok_or_else(|| format!("must be a whole number from {least} {end}"))
        }
        Some("number") => {
            text.trim().parse::<f64>().map(Into::into).map_err(|_| "must be a number".into())
        }
        Some("boolean") => match &*text.to_lowercase() {
            "true" | "1" => Ok(true.into()),
            "false" | "0" => Ok(false.into()),
            _ => Err("must be true or false".into()),
        },
        _ if property["format"] == "date-time" => {
            // The `+` of an offset arrives as a space unless the caller escaped it.
            let unescaped = text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
            let time = unescaped.and_then(|text| text.parse().ok()).filter(|_| text.contains('T'));
            let time = time.map_or_else(|| time::parse_time_or_age(&text, now), Ok);
            time.map(|time| time.to_string().into()).map_err(|problem| problem.to_string())
        }
        _ => Ok(text.into()),
    }
}
