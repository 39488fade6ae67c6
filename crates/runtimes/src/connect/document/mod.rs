//! A settings file in any of three syntaxes, seen as JSON and edited in place.

mod json;
mod toml;
mod yaml;

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{Error, plan, plan::Plan};

/// One change, to a table or a list that exists.
#[derive(Clone, Copy)]
enum Edit<'a> {
    Set(&'a str, &'a Value),
    Remove(&'a str),
    Push(&'a Value),
    RemoveAt(usize),
}

struct Syntax {
    /// An error names a place and quotes nothing, since settings hold keys.
    read: fn(&str) -> Result<Value, String>,
    /// Edits what is at a path of keys, and of places in lists.
    edit: fn(&str, &[&str], Edit) -> Option<String>,
}

pub(crate) struct Document {
    path: PathBuf,
    syntax: Syntax,
    before: Option<String>,
    text: String,
    value: Value,
    edits: Vec<String>,
}

impl Document {
    /// A file that is not there is an empty one.
    pub(crate) fn open(path: PathBuf) -> Result<Self, Error> {
        let syntax = match path.extension().and_then(|ending| ending.to_str()) {
            Some("toml") => toml::SYNTAX,
            Some("yaml") => yaml::SYNTAX,
            _ => json::SYNTAX,
        };
        let before = plan::read(&path)?;
        let text = before.as_deref().unwrap_or_default().trim_start_matches(BOM).to_owned();
        let value = table((syntax.read)(&text)).map_err(|problem| {
            Error::file(&path, format!("{problem}; mend that, then run the command again"))
        })?;
        Ok(Self { path, syntax, before, text, value, edits: Vec::new() })
    }

    /// Null if it is not there.
    pub(crate) fn get(&self, path: &[&str]) -> &Value {
        self.value.pointer(&pointer(path)).unwrap_or(&Value::Null)
    }

    pub(crate) fn set(&mut self, path: &[&str], value: &Value) -> Result<(), Error> {
        if self.get(path) != value {
            self.edits.push(format!("set {} to {value}", path.join(".")));
            self.insert(path, value)?;
        }
        Ok(())
    }

    pub(crate) fn push(&mut self, path: &[&str], value: Value) -> Result<(), Error> {
        self.edits.push(format!("add to {}: {value}", path.join(".")));
        match self.get(path) {
            Value::Null => self.insert(path, &Value::Array(vec![value])),
            _ => self.edit(path, Edit::Push(&value)),
        }
    }

    /// Removes a key or a list's item, and all that held only that and no comment.
    pub(crate) fn remove(&mut self, path: &[&str]) -> Result<(), Error> {
        if self.get(path).is_null() {
            return Ok(());
        }
        self.edits.push(format!("remove {}", path.join(".")));
        let size = |depth: &usize| match self.get(&path[..*depth]) {
            Value::Array(list) => list.len(),
            table => table.as_object().map_or(0, Map::len),
        };
        let widest = (1..path.len()).rfind(|depth| size(depth) > 1).unwrap_or(0);
        let comments = |text: &str| ["#", "//", "/*"].map(|mark| text.matches(mark).count());
        let before = (self.text.clone(), self.value.clone());
        for depth in widest..path.len() {
            (self.text, self.value) = before.clone();
            let (parent, key) = (&path[..depth], path[depth]);
            let at = key.parse().ok().filter(|_| self.get(parent).is_array());
            self.edit(parent, at.map_or(Edit::Remove(key), Edit::RemoveAt))?;
            if comments(&self.text) == comments(&before.0) {
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn add_to(self, plan: &mut Plan) {
        if !self.edits.is_empty() {
            let mark = self.before.as_ref().filter(|text| text.starts_with(BOM)).map(|_| BOM);
            let after = mark.into_iter().chain(self.text.chars()).collect();
            plan.add(self.path, [self.before, Some(after)], self.edits);
        }
    }

    fn insert(&mut self, path: &[&str], value: &Value) -> Result<(), Error> {
        let [parent @ .., key] = path else { return Ok(()) };
        match self.get(parent) {
            Value::Null => {
                self.insert(parent, &Map::from_iter([((*key).to_owned(), value.clone())]).into())
            }
            _ => self.edit(parent, Edit::Set(key, value)),
        }
    }

    /// Takes the editor's result only if it reads back as exactly the change that was meant.
    fn edit(&mut self, path: &[&str], edit: Edit) -> Result<(), Error> {
        let mut meant = self.value.clone();
        match (meant.pointer_mut(&pointer(path)), edit) {
            (Some(Value::Object(table)), Edit::Set(key, value)) => {
                table.insert(key.to_owned(), value.clone());
            }
            (Some(Value::Object(table)), Edit::Remove(key)) => drop(table.shift_remove(key)),
            (Some(Value::Array(list)), Edit::Push(value)) => list.push(value.clone()),
            (Some(Value::Array(list)), Edit::RemoveAt(at)) => drop(list.remove(at)),
            _ => {
                let kind = if matches!(edit, Edit::Push(_)) { "list" } else { "table" };
                let problem = format!("{} should be a {kind}; mend that first", path.join("."));
                return Err(Error::file(&self.path, problem));
            }
        }
        let edited = (self.syntax.edit)(&self.text, path, edit);
        let edited = edited.filter(|text| table((self.syntax.read)(text)).as_ref() == Ok(&meant));
        self.text = edited.ok_or_else(|| {
            let edit = self.edits.last().map_or("", String::as_str);
            Error::file(&self.path, format!("it cannot be edited safely; by hand, {edit}"))
        })?;
        self.value = meant;
        Ok(())
    }
}

const BOM: char = '\u{feff}';

fn table(read: Result<Value, String>) -> Result<Value, String> {
    match read? {
        Value::Null => Ok(Map::new().into()),
        table @ Value::Object(_) => Ok(table),
        _ => Err("it is not a table of settings".into()),
    }
}

/// Loom's keys have neither `/` nor `~`.
fn pointer(path: &[&str]) -> String {
    path.iter().flat_map(|key| ["/", key]).collect()
}
