//! TOML. Loom edits no list in it.

use serde::Serialize;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, ser::ValueSerializer};

use super::{Edit, Syntax};

pub(super) const SYNTAX: Syntax = Syntax { read, edit };

fn read(text: &str) -> Result<Value, String> {
    toml_edit::de::from_str(text).map_err(|error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        format!("line {} is not valid TOML", before.split('\n').count())
    })
}

fn edit(text: &str, path: &[&str], edit: Edit) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let parent = path.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key))?;
    let is_inline = parent.is_value();
    let table = parent.as_table_like_mut()?;
    match edit {
        Edit::Set(key, value) => drop(table.insert(key, item(value, is_inline)?)),
        Edit::Remove(key) => drop(table.remove(key)),
        Edit::Push(_) | Edit::RemoveAt(_) => return None,
    }
    let edited = document.to_string();
    let is_crlf = text.contains("\r\n");
    Some(if is_crlf { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
}

fn item(value: &Value, is_inline: bool) -> Option<Item> {
    let Some(fields) = value.as_object().filter(|_| !is_inline) else {
        return value.serialize(ValueSerializer::new()).ok().map(Item::Value);
    };
    let mut table = Table::new();
    table.set_implicit(true);
    for (key, value) in fields {
        table.insert(key, item(value, false)?);
    }
    Some(Item::Table(table))
}
