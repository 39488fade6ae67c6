//! Reduces an entry to what a thread could quote from it.

use jiff::Timestamp;
use loom_schemas::{
    Entry, Hash, Json, Name, Object, Spend, TurnId, event_type, text,
    turn::{Call, CallOutcome, Purpose, Sender, is_scratch},
};

use crate::{
    excerpt::{self, Excerpt},
    prose, subject,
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

/// What a call tried to do. It tells whether a later call answers an earlier one's failure.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Aim {
    Command(Purpose),
    /// Any other call, by its words and its input.
    Call(u128),
}

impl Aim {
    pub(crate) fn answers(&self, failure: &Self) -> bool {
        match (self, failure) {
            (Self::Command(own), Self::Command(failure)) => own.includes(failure),
            _ => self == failure,
        }
    }

    pub(crate) fn purpose(&self) -> Option<&Purpose> {
        if let Self::Command(purpose) = self { Some(purpose) } else { None }
    }
}

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct Event {
    pub(crate) turn_id: TurnId,
    pub(crate) kind: Name,
    pub(crate) ts: Timestamp,
    pub(crate) happened: Timestamp,
    pub(crate) by_operator: bool,
    pub(crate) role: Role,
    /// How the entry begins. Empty if it has no words of its own.
    pub(crate) opening: Vec<Excerpt>,
    /// How a prompt ends, if its opening does not reach that far.
    pub(crate) closing: Option<Excerpt>,
    pub(crate) files: Vec<Excerpt>,
    pub(crate) failed: bool,
    pub(crate) passed: bool,
    /// Of a call that failed, and of those after it.
    pub(crate) aim: Option<Aim>,
    /// Whether it begins a turn as a prompt does, although no person typed it.
    pub(crate) is_assignment: bool,
    pub(crate) branch: Option<String>,
    pub(crate) checkout: Option<String>,
    pub(crate) spend: Option<Spend>,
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
    pub(crate) fn of(entry: &Entry, follows_failure: bool) -> Self {
        let payload: Option<Object> = entry.raw.as_ref().and_then(Json::to);
        let input = payload.as_ref().and_then(|payload| payload.get::<Json>("input"));
        let words = match (&entry.content, &input) {
            (None, Some(input)) => own_words(input).map(Into::into),
            _ => entry.gist(),
        };
        let words = words.as_deref().unwrap_or_default();
        let (role, mut opening) = match entry.event_type.as_str() {
            _ if entry.is_recap() || entry.is_calls_only() || entry.is_signal() => {
                (Role::Other, Vec::new())
            }
            event_type::PROMPT => {
                let follows_on =
                    entry.context.get("mid_turn") == Some(true) || subject::is_trivial(words);
                (Role::Ask { follows_on }, prose::request(words, ASK_BYTES))
            }
            event_type::MODEL_RESPONSE => (Role::Reply, prose::statement(words, REPLY_BYTES)),
            event_type::TOOL_CALL => {
                let mut opening = excerpt::opening(words, STEP_BYTES).into_iter();
                let first =
                    opening.next().map(|it| Excerpt { cut: it.cut || opening.len() > 0, ..it });
                (Role::Step, first.into_iter().collect())
            }
            _ if is_assigned_task(entry) => (Role::Other, prose::request(words, ASK_BYTES)),
            _ => (Role::Other, account(entry, words)),
        };

        let is_cut =
            matches!(role, Role::Ask { .. }) && opening.last().is_some_and(|line| line.cut);
        // A long prompt is whole only in `raw`.
        let whole = entry.raw.as_ref().filter(|_| is_cut).and_then(Json::to::<String>);
        let closing =
            is_cut.then(|| prose::closing(text::own_words(whole.as_deref().unwrap_or(words))?));

        let call = (role == Role::Step).then(|| Call::of(entry));
        let verdict = call.as_ref().map(|call| CallOutcome::of(entry, call));
        let failed = verdict.map_or_else(
            || entry.context.get("failed") == Some(true),
            |outcome| outcome == CallOutcome::Failed,
        );
        if call.as_ref().is_some_and(Call::was_stopped) {
            opening.clear();
        }
        let aim = call.as_ref().filter(|_| failed || follows_failure).map(|call| {
            let whole = || Hash::of(&[words.as_bytes(), call.input.text().as_bytes()]).short();
            call.purpose().map_or_else(|| Aim::Call(whole()), Aim::Command)
        });
        let output = || output_of(entry, payload).unwrap_or_default();
        let outcome = if failed {
            excerpt::error(&output(), ERROR_BYTES)
        } else if input.as_ref().is_some_and(publishes) {
            excerpt::confirmation(&output(), ERROR_BYTES).into_iter().collect()
        } else {
            Vec::new()
        };

        let mut files: Vec<String> = entry.context.get("files").unwrap_or_default();
        // Whatever gave it an outcome has also listed what its command wrote.
        if let Some(call) = call
            .filter(|_| files.is_empty() && entry.context.get::<CallOutcome>("outcome").is_none())
        {
            let written = call.written().into_iter();
            let kept =
                written.filter(|(folder, path)| !is_scratch(&folder.join(path).to_string_lossy()));
            files.extend(kept.map(|(_, path)| path));
        }
        let files =
            files.iter().filter_map(|path| excerpt::opening(path, PATH_BYTES).into_iter().next());
        Self {
            turn_id: entry.turn_id.clone(),
            kind: entry.event_type.clone(),
            ts: entry.ts_utc,
            happened: entry.happened_utc(),
            by_operator: entry.by_operator,
            role,
            opening,
            closing: closing.flatten(),
            files: files.take(FILES_PER_ENTRY).collect(),
            failed,
            passed: verdict == Some(CallOutcome::Passed),
            aim,
            is_assignment: role == Role::Other && entry.context.get::<Sender>("sender").is_some(),
            branch: entry.branch(),
            checkout: entry.checkout(),
            spend: Spend::of(entry),
            outcome,
            reason: prose::reason(if role == Role::Reply { words } else { "" }),
            delta: (entry.context.get::<Json>("drift_delta"))
                .filter(|delta| role == Role::Other && delta.to::<Option<String>>().is_none())
                .map(|delta| text::one_line(delta.text(), STEP_BYTES)),
            bytes: entry.content.as_ref().map_or(0, String::len)
                + entry.raw.as_ref().map_or(0, |raw| raw.text().len()),
        }
    }

    /// Its role in where turns begin and end.
    pub(crate) fn role_in_turn(&self) -> Role {
        if self.is_assignment { Role::Ask { follows_on: false } } else { self.role }
    }

    /// Its opening, as one text.
    pub(crate) fn words(&self) -> String {
        self.opening.iter().flat_map(|line| [&line.text, "\n"]).collect()
    }
}

/// A timer's prompts are told as events, since they repeat.
fn is_assigned_task(entry: &Entry) -> bool {
    entry.event_type == event_type::COORDINATION && entry.context.get::<Sender>("sender").is_some()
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
