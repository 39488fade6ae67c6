//! The entry shapes of an agent's turn, which are the same from every runtime.

mod call;
mod changes;
pub mod chat;
mod checks;
mod conversation;
mod outcome;
mod recall;
mod signs;

use std::{borrow::Cow, path::PathBuf};

use derive_setters::Setters;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    call::{COMMAND_KEYS, PATH_KEYS},
    recall::erases_text,
};
pub use self::{
    call::{Call, Commit},
    changes::is_scratch,
    outcome::{CallOutcome, Purpose, is_refusal},
    signs::{is_failure_line, without_decoration},
};
pub use crate::project::project_of_remote;
use crate::{
    Json, Masker, Name, NewEntry, Object, TurnId, event_type,
    mask::masked_input,
    text::{shorten, without_recall},
};

/// A longer prompt or reply is kept whole in `raw`.
const CONTENT_BYTES: usize = 4000;
/// Even if every byte needs escaping, an input and an output of this size fit in one entry.
const PAYLOAD_BYTES: usize = 480 << 10;
/// Longer than any credential.
const MARGIN_BYTES: usize = 32 << 10;
/// The levels of an entry that are above a call's input, with some to spare.
const INPUT_DEPTH: usize = 4;
/// A shorter run of base64 is no picture.
const PICTURE_BYTES: usize = 256;

/// Who began a turn, if no person did. It is an entry's `context.sender`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sender {
    /// Another agent.
    Agent,
    /// A timer.
    Schedule,
    /// The runtime itself.
    Runtime,
    /// Whoever started a run with nobody at it, as `claude -p` is. A script may have put any text in its task.
    Script,
}

/// How much of an event its writer saw. It is an entry's `provenance.reading`, and an entry that is
/// sent again from a fuller reading corrects the stored one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// What a hook was told.
    Hook,
    /// The runtime's own record.
    Transcript,
}

/// What the entries of one moment of a session have in common.
#[derive(Clone, Debug, Setters)]
#[setters(prefix = "with_", into)]
pub struct Origin {
    /// The entity.
    pub source: Name,
    /// The runtime.
    pub runtime: Name,
    /// What captured it, for `provenance.written_by`.
    pub written_by: &'static str,
    /// The session.
    pub session: Option<String>,
    /// Whether a subagent of the session does the work, for `context.subagent`.
    pub is_subagent: bool,
    /// The project.
    pub project: Option<String>,
    /// The git branch, for `context.branch`.
    pub branch: Option<String>,
    /// The id of the clone that the work is done in, for `provenance.checkout`.
    pub checkout: Option<String>,
    /// The working folder, from which a call's relative paths start.
    pub folder: Option<PathBuf>,
    /// The top folder of the project, to which `context.files` is relative.
    pub root: Option<PathBuf>,
    /// When it happened.
    pub time: Option<Timestamp>,
    /// The model, for `provenance.model`.
    pub model: Option<String>,
    /// The group that may read them.
    pub group: Option<String>,
    /// Masks a text before it is cut, since nothing can tell half of a secret from ordinary text.
    pub masker: Masker,
}

impl Origin {
    /// With nothing else known yet.
    pub fn new(source: Name, runtime: Name, written_by: &'static str) -> Self {
        let (session, project, time, model, group, masker) = Default::default();
        let (branch, checkout, folder, root) = Default::default();
        Self {
            source,
            runtime,
            written_by,
            session,
            is_subagent: false,
            project,
            branch,
            checkout,
            folder,
            root,
            time,
            model,
            group,
            masker,
        }
    }

    /// A prompt, a reply or another event that is only words. `None` if all of them were recalled.
    pub fn said(&self, id: TurnId, event_type: &'static str, text: &str) -> Option<NewEntry> {
        let text = without_recall(text);
        let text = without_pictures(&text);
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        if text.len() <= CONTENT_BYTES {
            return Some(self.entry(id, event_type, text));
        }
        let is_typed = event_type != event_type::MODEL_RESPONSE;
        let text = if is_typed { Masker::off().mask_words(text) } else { Masker::off().mask(text) };
        let start = start_of(&text, &self.masker);
        let mut entry = self.entry(id, event_type, &shorten(&start, CONTENT_BYTES));
        entry.raw = Some(Json::of(&cut(&text, &self.masker)));
        Some(entry)
    }

    /// A tool call. `None` for a call of Loom's own tools, which would only repeat what it holds.
    pub fn called(&self, id: TurnId, call: &Call) -> Option<NewEntry> {
        if recall::is_own_tool(&call.tool) {
            return None;
        }
        let input = match without_pictures(call.input.text()) {
            Cow::Owned(rest) => Json::parse(rest.as_bytes()).ok(),
            Cow::Borrowed(_) => None,
        };
        let input = input.as_ref().unwrap_or(&call.input);
        let mut masked = Call::new(&call.tool, Some(masked_input(&self.masker, input)));
        masked.files = call.files.iter().map(|path| self.in_project(call, path)).collect();
        let mut entry = self.entry(id, event_type::TOOL_CALL, &masked.summary());
        let mut raw = Object::default();
        if input.text().len() > PAYLOAD_BYTES || !input.fits_at_depth(INPUT_DEPTH) {
            raw.set("input", &cut(masked.input.text(), &self.masker));
        } else {
            raw.set("input", input);
        }
        let output = call.own_output();
        let output = output.as_deref().map(without_pictures);
        raw.set("output", &output.as_deref().map(|output| cut(output, &self.masker)));
        entry.raw = Some(Json::of(&raw));

        let outcome = call.outcome();
        entry.context.set("tool", &call.tool);
        entry.context.set("outcome", &outcome);
        entry.context.set("failed", &(outcome == CallOutcome::Failed));
        if call.is_refused {
            entry.context.set("refused", &true);
        }
        entry.context.set("files", &self.changed_by(call));
        if let Some(commit) = call.commits().pop() {
            entry.context.set("commit", commit.hash);
        }
        Some(entry)
    }

    /// An entry of any type, with `content` as it is.
    pub fn entry(&self, id: TurnId, event_type: &'static str, content: &str) -> NewEntry {
        let mut entry = NewEntry::new(self.source.clone(), content)
            .with_turn_id(id)
            .with_event_type(Name::known(event_type))
            .with_runtime(self.runtime.clone())
            .with_ts_utc(self.time);
        entry.session_id.clone_from(&self.session);
        entry.project.clone_from(&self.project);
        entry.group.clone_from(&self.group);
        entry.provenance.set("written_by", self.written_by);
        if let Some(model) = &self.model {
            entry.provenance.set("model", model);
        }
        if let Some(branch) = &self.branch {
            entry.context.set("branch", branch);
        }
        if self.is_subagent {
            entry.context.set("subagent", &true);
        }
        if let Some(checkout) = &self.checkout {
            entry.provenance.set("checkout", checkout);
        }
        entry
    }
}

/// `text` less the base64 of `data:` URLs, and of images in JSON.
fn without_pictures(text: &str) -> Cow<'_, str> {
    const LEADS: [&str; 5] =
        [";base64,", r#""base64":""#, r#""base64": ""#, r#""data":""#, r#""data": ""#];
    let is_digit = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let mut text = Cow::from(text);
    for lead in LEADS {
        let is_of_image = || !lead.starts_with(r#""data"#) || text.contains("image/");
        if !(text.contains(lead) && is_of_image()) {
            continue;
        }
        let mut parts = text.split(lead);
        let mut kept = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let rest = part.trim_start_matches(is_digit);
            kept.push_str(lead);
            match part.len() - rest.len() {
                ..PICTURE_BYTES => kept.push_str(part),
                bytes => kept.extend([&*format!("[{bytes} bytes left out]"), rest]),
            }
        }
        text = kept.into();
    }
    text
}

fn start_of<'a>(text: &'a str, masker: &Masker) -> Cow<'a, str> {
    masker.mask(&text[..text.floor_char_boundary(CONTENT_BYTES + MARGIN_BYTES)])
}

/// Oversized text keeps its start and its end, where errors usually are.
fn cut<'a>(text: &'a str, masker: &Masker) -> Cow<'a, str> {
    if text.len() <= PAYLOAD_BYTES {
        return text.into();
    }
    // A private part may be of any length, so those go first.
    let text = Masker::off().mask(text);
    if text.len() <= PAYLOAD_BYTES {
        return text;
    }
    // Each half is masked with a margin that then goes, so that no cut falls inside a credential.
    let reach = PAYLOAD_BYTES / 2 + MARGIN_BYTES;
    let start = masker.mask(&text[..text.floor_char_boundary(reach)]);
    let end = masker.mask(&text[text.ceil_char_boundary(text.len() - reach)..]);
    let start = &start[..start.floor_char_boundary(start.len().saturating_sub(MARGIN_BYTES))];
    let end = &end[end.ceil_char_boundary(MARGIN_BYTES)..];
    let missing = text.len().saturating_sub(start.len() + end.len());
    format!("{start}\n[… {missing} bytes cut by loom …]\n{end}").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_leaves_part_of_a_credential() {
        let key = format!("ghp_{}", "aB3x".repeat(9));
        for shift in [0, 12, 24, 36] {
            let side = " ".repeat(PAYLOAD_BYTES / 2 - shift);
            let text = format!("{side}{key}{}{key}{side}", " ".repeat(PAYLOAD_BYTES));
            assert!(!cut(&text, &Masker::default()).contains("aB3x"));
        }
    }
}
