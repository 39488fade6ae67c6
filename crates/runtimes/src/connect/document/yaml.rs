//! YAML. It is read by one parser and edited by another, so each checks the other.

use serde_json::Value;
use yaml_edit::{Document, YamlFile, YamlNode};

use super::{Edit, Syntax};

pub(super) const SYNTAX: Syntax = Syntax { read, edit };

fn read(text: &str) -> Result<Value, String> {
    serde_saphyr::from_str(text).map_err(|error| match error.location() {
        Some(place) => format!("line {} is not valid YAML", place.line()),
        None => "it is not valid YAML".to_owned(),
    })
}

fn edit(text: &str, path: &[&str], edit: Edit) -> Option<String> {
    let file: YamlFile = text.parse().ok()?;
    let root = file.document().and_then(|document| document.as_mapping());
    let Some(root) = root else {
        let Edit::Set(key, value) = edit else { return None };
        let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        return Some(format!("{text}{end}{key}:{}\n", block(value, 2)));
    };
    let child = |node: YamlNode, key: &&str| match node.as_sequence() {
        Some(list) => list.get(key.parse().ok()?),
        None => node.as_mapping()?.get(*key),
    };
    let node = path.iter().try_fold(YamlNode::Mapping(root), child)?;
    let is_flow = node.as_mapping().is_some_and(yaml_edit::Mapping::is_flow_style)
        || node.as_sequence().is_some_and(yaml_edit::Sequence::is_flow_style);
    match edit {
        Edit::Set(key, value) => node.as_mapping()?.set(key, node_of(value, is_flow)?),
        Edit::Remove(key) => drop(node.as_mapping()?.remove(key)),
        Edit::Push(value) => node.as_sequence()?.push(node_of(value, true)?),
        Edit::RemoveAt(at) => drop(node.as_sequence()?.remove(at)),
    }
    Some(file.to_string())
}

fn node_of(value: &Value, is_flow: bool) -> Option<YamlNode> {
    let text = if is_flow { format!(" {}", flow(value)) } else { block(value, 2) };
    format!("key:{text}\n").parse::<Document>().ok()?.get("key")
}

/// What follows a key's colon.
fn block(value: &Value, indent: usize) -> String {
    let line = |text: String| format!("\n{:indent$}{text}", "");
    match value {
        Value::Object(table) => {
            table.iter().map(|(key, it)| line(format!("{key}:{}", block(it, indent + 2)))).collect()
        }
        Value::Array(list) if list.iter().any(Value::is_object) => {
            list.iter().map(|item| line(format!("- {}", flow(item)))).collect()
        }
        _ => format!(" {}", flow(value)),
    }
}

/// JSON's strings and numbers are YAML's too.
fn flow(value: &Value) -> String {
    let joined = |items: Vec<String>| items.join(", ");
    match value {
        Value::Object(table) => {
            let fields = table.iter().map(|(key, value)| format!("{key}: {}", flow(value)));
            format!("{{{}}}", joined(fields.collect()))
        }
        Value::Array(list) => format!("[{}]", joined(list.iter().map(flow).collect())),
        scalar => scalar.to_string(),
    }
}
