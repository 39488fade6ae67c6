//! What a package may ask.

use loom_schemas::{
    Json, Masker, Name, NewEntry, ProjectPatterns,
    turn::{
        Origin,
        chat::{Message, Role},
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    /// Checks and masks entries. Gives each one's `line` and `turn_id`.
    Entries { masking: Masking, lines: Vec<String>, for_queue: bool },
    /// Masks the words of a query.
    Words { masking: Masking, text: String },
    /// Gives the entries of chat messages: of all, or with `reply_at` only of one step, whose reply begins there.
    Conversation {
        masking: Masking,
        source: Name,
        messages: Vec<Value>,
        seed: String,
        reply_at: Option<usize>,
    },
    /// Gives the last `prompt` of chat messages, its place as `start`, and whether it `is_new`, with no reply yet.
    Turn { messages: Vec<Value> },
    /// Says whether any of a user's patterns covers a project.
    Covers { patterns: Vec<String>, project: String, at_any_host: bool },
}

/// The keys of `loom.toml` that bear on masking.
#[derive(Deserialize)]
pub(crate) struct Masking {
    mask: bool,
    secret_patterns: Vec<String>,
    secret_files: Vec<String>,
}

impl Request {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, String> {
        // `Json` mends broken Unicode, which the hosts' strings may hold.
        let json = Json::parse(bytes).map_err(|error| error.to_string())?;
        serde_json::from_str(json.text()).map_err(|error| error.to_string())
    }

    pub(crate) fn answer(self) -> Result<Value, String> {
        match self {
            Self::Entries { masking, lines, for_queue } => {
                let masker = masking.masker()?;
                // The server applies the built-in rules to what is sent.
                let masker = if for_queue { masker } else { masker.without_built_in() };
                lines.iter().map(|line| masked(line, &masker)).collect()
            }
            Self::Words { masking, text } => {
                Ok(masking.masker()?.without_built_in().mask_words(&text).into())
            }
            Self::Conversation { masking, source, messages, seed, reply_at } => {
                let messages = read(&messages, reply_at.is_some())?;
                let start = reply_at.map_or(0, |at| start_of_step(&messages, at));
                let origin = Origin::new(source, Name::known("raw"), "loom-fabric");
                let entries =
                    origin.with_masker(masking.masker()?).conversation(&messages, start, &seed);
                Ok(entries.iter().map(|entry| Json::of(entry).text().to_owned()).collect())
            }
            Self::Turn { messages } => Ok(turn(&read(&messages, true)?)),
            Self::Covers { mut patterns, project, at_any_host } => {
                if at_any_host {
                    patterns =
                        patterns.iter().flat_map(|it| ProjectPatterns::at_any_host(it)).collect();
                }
                let patterns = patterns.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
                let patterns = ProjectPatterns::new(patterns.flat_map(ProjectPatterns::spellings));
                Ok(patterns.covers(&project).into())
            }
        }
    }
}

impl Masking {
    fn masker(&self) -> Result<Masker, String> {
        let masker = Masker::new(&self.secret_patterns, &self.secret_files)
            .map_err(|problem| format!("loom.toml: secret_patterns: {problem}"))?;
        Ok(if self.mask { masker } else { Masker::off() })
    }
}

fn masked(line: &str, masker: &Masker) -> Result<Value, String> {
    let mut entry = NewEntry::parse(line.as_bytes()).map_err(|it| it.reason)?;
    entry.check().map_err(|it| it.reason)?;
    masker.mask_entry(&mut entry);
    Ok(json!({"turn_id": entry.turn_id, "line": Json::of(&entry).text()}))
}

/// A framework may have items of its own among the messages. In a user's list, one would be a mistake.
fn read(messages: &[Value], is_from_framework: bool) -> Result<Vec<Message>, String> {
    let messages: Vec<_> = messages.iter().map(Message::of).collect();
    match messages.iter().position(|it| it.role == Role::Unknown && !is_from_framework) {
        Some(at) => {
            Err(format!("message {}: its role must be user, assistant, tool or system", at + 1))
        }
        None => Ok(messages),
    }
}

/// A step is what has come since the model last spoke, and its reply to that.
fn start_of_step(messages: &[Message], reply_at: usize) -> usize {
    messages.iter().take(reply_at).rposition(|it| it.role == Role::Assistant).map_or(0, |at| at + 1)
}

fn turn(messages: &[Message]) -> Value {
    let start = messages.iter().rposition(|it| it.role == Role::User && !it.text.trim().is_empty());
    let is_new = messages[start.unwrap_or(0)..].iter().all(|it| it.role != Role::Assistant);
    json!({"prompt": start.map(|at| &messages[at].text), "start": start, "is_new": is_new})
}
