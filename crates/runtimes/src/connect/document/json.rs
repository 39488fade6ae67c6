//! JSON, with comments and trailing commas.

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstRootNode},
};
use serde_json::Value;

use super::{Edit, Syntax};

pub(super) const SYNTAX: Syntax = Syntax { read, edit };

/// JavaScript writes half of a surrogate pair where it cuts an emoji, and the parser refuses that.
/// So it is shown this in place of the start of every such escape.
const SURROGATE: [&str; 2] = [r"\ud", "\\u0020\u{e000}d"];

fn parse(text: &str) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(&text.replace(SURROGATE[0], SURROGATE[1]), &options)
        .map_err(|error| format!("line {} is not valid JSON", error.line_display()))
}

fn read(text: &str) -> Result<Value, String> {
    Ok(parse(text)?.to_serde_value().unwrap_or_default())
}

fn edit(text: &str, path: &[&str], edit: Edit) -> Option<String> {
    let root = parse(text).ok()?;
    let child = |node: CstNode, key: &&str| match node.as_array() {
        Some(list) => list.elements().into_iter().nth(key.parse().ok()?),
        None => node.as_object()?.get(key)?.value(),
    };
    let node = path.iter().try_fold(root.object_value_or_set().into(), child)?;
    match edit {
        Edit::Set(key, value) => match node.as_object()?.get(key) {
            Some(property) => property.set_value(input(value)),
            None => drop(node.as_object()?.append(key, input(value))),
        },
        Edit::Remove(key) => node.as_object()?.get(key)?.remove(),
        Edit::Push(value) => drop(node.as_array()?.append(input(value))),
        Edit::RemoveAt(at) => node.as_array()?.elements().into_iter().nth(at)?.remove(),
    }
    Some(root.to_string().replace(SURROGATE[1], SURROGATE[0]))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(list) => CstInputValue::Array(list.iter().map(input).collect()),
        Value::Object(table) => {
            CstInputValue::Object(table.iter().map(|(key, it)| (key.clone(), input(it))).collect())
        }
    }
}
