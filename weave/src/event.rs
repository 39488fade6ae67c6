//! Reduces an entry to what a thread could quote from it.

use jiff::Timestamp;
use loom_schemas::{Entry, Json, Name, Object, TurnId, event_type, text};

use crate::{
    excerpt::{self, Excerpt},
    prose,
};

const ASK_BYTES: usize = 500;
const REPLY_BYTES: usize = 700;
const STEP_BYTES: usize = 120;
const ERROR_BYTES: usize = 160;
const EVENT_BYTES: usize = 600;
const PATH_BYTES: usize = 512;
const FILES_PER_ENTRY: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A prompt, which may only push the present task along.
    Ask {
        follows_on: bool,
    },
    Reply,
    /// A tool call.
    Step,
    Other,
}

#[derive(Debug)]
pub(crate) struct Event {
    pub(crate) turn_id: TurnId,
    pub(crate) kind: Name,
    pub(crate) ts: Timestamp,
    pub(crate) by_operator: bool,
    pub(crate) role: Role,
    /// How the entry begins. Empty if it has no words of its own.
    pub(crate) opening: Vec<Excerpt>,
    pub(crate) files: Vec<Excerpt>,
    pub(crate) failed: bool,
    /// What a failed call reported, or the commit or pull request that a successful one made.
    pub(crate) outcome: Vec<Excerpt>,
    /// The sentence of a reply that best says why, after its rank.
    pub(crate) reason: Option<(usize, Excerpt)>,
    /// A `drift_delta` that is not a string, as JSON.
    pub(crate) delta: Option<String>,
    /// The size of the entry's text.
    pub(crate) bytes: usize,
}

impl Event {
    pub(crate) fn of(entry: &Entry) -> Self {
        let payload: Option<Object> = entry.raw.as_ref().and_then(Json::to);
        let input = payload.as_ref().and_then(|payload| payload.get::<Json>("input"));
        let words = match (&entry.content, &input) {
            (None, Some(input)) => own_words(input).map(Into::into),
            _ => entry.gist(),
        };
        let words = words.as_deref().unwrap_or_default();
        let (role, opening) = match entry.event_type.as_str() {
            _ if entry.is_recap() || entry.is_calls_only() => (Role::Other, Vec::new()),
            event_type::PROMPT => {
                let follows_on =
                    entry.context.get("mid_turn") == Some(true) || prose::is_nudge(words);
                (Role::Ask { follows_on }, prose::request(words, ASK_BYTES))
            }
            event_type::MODEL_RESPONSE => (Role::Reply, prose::statement(words, REPLY_BYTES)),
            event_type::TOOL_CALL => {
                let mut opening = excerpt::opening(words, STEP_BYTES).into_iter();
                let first =
                    opening.next().map(|it| Excerpt { cut: it.cut || opening.len() > 0, ..it });
                (Role::Step, first.into_iter().collect())
            }
            _ => (Role::Other, account(entry, words)),
        };

        let failed = entry.context.get("failed") == Some(true);
        let output = || output_of(entry, payload).unwrap_or_default();
        let outcome = if failed {
            excerpt::error(&output(), ERROR_BYTES)
        } else if input.as_ref().is_some_and(publishes) {
            excerpt::confirmation(&output(), ERROR_BYTES).into_iter().collect()
        } else {
            Vec::new()
        };

        let files: Vec<String> = entry.context.get("files").unwrap_or_default();
        let files =
            files.iter().filter_map(|path| excerpt::opening(path, PATH_BYTES).into_iter().next());
        Self {
            turn_id: entry.turn_id.clone(),
            kind: entry.event_type.clone(),
            ts: entry.ts_utc,
            by_operator: entry.by_operator,
            role,
            opening,
            files: files.take(FILES_PER_ENTRY).collect(),
            failed,
            outcome,
            reason: prose::reason(if role == Role::Reply { words } else { "" }),
            delta: (entry.context.get::<Json>("drift_delta"))
                .filter(|delta| role == Role::Other && delta.to::<Option<String>>().is_none())
                .map(|delta| text::one_line(delta.text(), STEP_BYTES)),
            bytes: entry.content.as_ref().map_or(0, String::len)
                + entry.raw.as_ref().map_or(0, |raw| raw.text().len()),
        }
    }

    /// Its opening, as one text.
    pub(crate) fn words(&self) -> String {
        self.opening.iter().flat_map(|line| [&line.text, "\n"]).collect()
    }
}

/// An event's own words, and for a drift how far it went.
fn account(entry: &Entry, words: &str) -> Vec<Excerpt> {
    let mut lines = excerpt::opening(words, EVENT_BYTES);
    let delta: String = entry.context.get("drift_delta").unwrap_or_default();
    let delta = text::own_words(&delta).filter(|delta| !words.contains(delta));
    lines.extend(excerpt::opening(delta.unwrap_or_default(), STEP_BYTES));
    lines
}

/// The longest string in a payload, less what a lens wrote.
fn own_words(payload: &Json) -> Option<String> {
    let longest = payload.strings().max_by_key(|string| string.len())?;
    text::own_words(&longest).map(str::to_owned)
}

fn output_of(entry: &Entry, payload: Option<Object>) -> Option<String> {
    match payload {
        Some(payload) => ["error", "stderr", "output", "result", "stdout"]
            .iter()
            .find_map(|key| own_words(&payload.get(key)?)),
        // With no `content`, the payload is already the entry's opening.
        None => entry.content.as_ref().and(entry.raw.as_ref()).and_then(own_words),
    }
}

/// Whether a call's input asks for a commit or a pull request.
fn publishes(input: &Json) -> bool {
    let verbs = [" commit", " pr create", " mr create", " cherry-pick", " revert"];
    input.strings().any(|string| verbs.iter().any(|verb| string.contains(verb)))
}
