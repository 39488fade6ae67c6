//! The entry shapes that every runtime's adapter gives.

use std::borrow::Cow;

use jiff::Timestamp;
use loom_schemas::{
    Json, Name, NewEntry, Object, TurnId, event_type, mask,
    text::{one_line, shorten},
};

/// A longer prompt or reply is kept whole in `raw`.
const CONTENT_BYTES: usize = 4000;
const SUMMARY_BYTES: usize = 240;
/// Even if every byte needs escaping, an input and an output of this size fit in one entry.
const PAYLOAD_BYTES: usize = 480 << 10;

/// What the entries of one record have in common.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub(super) source: Name,
    pub(super) runtime: Name,
    pub(super) session: String,
    pub(super) project: Option<String>,
    pub(super) time: Option<Timestamp>,
    pub(super) model: Option<String>,
}

/// A tool call, with its result if it got one.
pub(super) struct Call {
    pub(super) tool: String,
    pub(super) input: Json,
    pub(super) output: Option<String>,
    pub(super) failed: bool,
    /// The files that it changed.
    pub(super) files: Vec<String>,
}

impl Origin {
    /// A prompt, a reply or another event that is only words.
    pub(super) fn said(&self, id: TurnId, event_type: &'static str, text: &str) -> NewEntry {
        let mut entry = self.entry(id, event_type, &abridge(text, CONTENT_BYTES));
        entry.raw = (text.len() > CONTENT_BYTES).then(|| Json::of(&cut(text)));
        entry
    }

    pub(super) fn called(&self, id: TurnId, call: &Call) -> NewEntry {
        let mut entry = self.entry(id, event_type::TOOL_CALL, &summary(call));
        let mut raw = Object::default();
        match call.input.text() {
            input if input.len() > PAYLOAD_BYTES => raw.set("input", &cut(input)),
            _ => raw.set("input", &call.input),
        }
        raw.set("output", &call.output.as_deref().map(cut));
        entry.raw = Some(Json::of(&raw));
        entry.context.set("tool", &call.tool);
        entry.context.set("failed", &call.failed);
        entry.context.set("files", &call.files);
        entry
    }

    fn entry(&self, id: TurnId, event_type: &'static str, content: &str) -> NewEntry {
        let mut entry = NewEntry::new(self.source.clone(), content);
        entry.turn_id = Some(id);
        entry.event_type = Some(Name::known(event_type));
        entry.runtime = Some(self.runtime.clone());
        entry.ts_utc = self.time;
        entry.session_id = Some(self.session.clone());
        entry.project.clone_from(&self.project);
        entry.provenance.set("written_by", "loom import");
        if let Some(model) = &self.model {
            entry.provenance.set("model", model);
        }
        entry
    }
}

/// The tool and its main argument, as in `Bash: cargo test`.
fn summary(call: &Call) -> String {
    const MAIN: [&str; 8] =
        ["command", "file_path", "notebook_path", "pattern", "url", "query", "description", "path"];
    let arguments: Object = call.input.to().unwrap_or_default();
    let main = MAIN.iter().find_map(|key| arguments.get::<String>(key));
    let main =
        main.or_else(|| call.input.strings().next().map(Cow::into_owned)).unwrap_or_default();
    // Going to the folder first says nothing of what was done there.
    let main = main
        .strip_prefix("cd ")
        .and_then(|rest| rest.split_once(" && "))
        .map_or(&*main, |(_, command)| command);
    let separator = if main.is_empty() { "" } else { ": " };
    one_line(&format!("{}{separator}{}", call.tool, mask(main).0), SUMMARY_BYTES)
}

/// Masks before it cuts, since nothing can tell the first half of a credential from ordinary text.
fn abridge(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        text.into()
    } else {
        shorten(&mask(text).0, bytes).into_owned().into()
    }
}

/// Oversized text keeps its start and its end, where errors usually are.
fn cut(text: &str) -> Cow<'_, str> {
    if text.len() <= PAYLOAD_BYTES {
        return text.into();
    }
    let text = mask(text).0;
    if text.len() <= PAYLOAD_BYTES {
        return text;
    }
    let (start, end) = (
        text.floor_char_boundary(PAYLOAD_BYTES / 2),
        text.ceil_char_boundary(text.len() - PAYLOAD_BYTES / 2),
    );
    format!("{}\n[… {} bytes cut by loom …]\n{}", &text[..start], end - start, &text[end..]).into()
}
