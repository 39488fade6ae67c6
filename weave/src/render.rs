//! Writes a thread's lines out for a reader.

use std::{collections::HashSet, fmt::Write};

use loom_schemas::{Line, LineKind, text::count};

use crate::{
    event::{Event, Role},
    lines::{Choice, Worth},
};

/// Beyond what is essential, `content` takes one byte for this many of its entries' text.
const COMPRESSION: usize = 50;
/// What a line costs beside its text.
const LABEL_BYTES: usize = 8;

/// Lines as a thread's `content` shows them: each under a label, or indented beneath one.
pub fn render_lines<'a>(lines: impl IntoIterator<Item = &'a Line>) -> String {
    let mut text = String::new();
    let mut previous: Option<&Line> = None;
    for line in lines {
        let continues =
            previous.is_some_and(|last| last.kind == line.kind && last.turn_id == line.turn_id);
        let is_listed =
            line.kind == LineKind::Changed && previous.is_some_and(|last| last.kind == line.kind);
        if previous.is_some() && !is_listed {
            text.push('\n');
        }
        let label = match line.kind {
            LineKind::Changed if is_listed => ", ",
            LineKind::Changed => "Changed: ",
            LineKind::Error if continues => "    ",
            _ if continues => "  ",
            LineKind::Asked => "Asked: ",
            LineKind::Did => "Did: ",
            LineKind::Failed => "Failed: ",
            LineKind::Error => "  → ",
            LineKind::Fixed => "Fixed by: ",
            LineKind::Decided => "Why: ",
            LineKind::Passed => "Then passed: ",
            LineKind::Published => "Published: ",
            LineKind::Said => "Said: ",
            LineKind::Ended => "Ended: ",
            _ => &format!("[{}] ", line.event_type),
        };
        text.push_str(label);
        text.push_str(&line.text);
        if line.cut {
            text.push_str(" …");
        }
        if let Some(times) = line.count {
            let _ = write!(text, " (×{times})");
        }
        previous = Some(line);
    }
    text
}

/// A thread's `content`: the lines that matter most, then what it covers.
pub(crate) fn content(events: &[Event], choices: &[Choice]) -> String {
    let lines =
        fitting(choices, events.iter().map(|event| event.bytes).sum::<usize>() / COMPRESSION);
    let mut facts = vec![count(events.len(), "entry", "entries")];
    let steps = events.iter().filter(|event| event.role == Role::Step).count();
    facts.extend((steps > 0).then(|| count(steps, "tool call", "tool calls")));
    let failed = events.iter().filter(|event| event.failed).count();
    let listed = lines.iter().filter(|line| line.kind == LineKind::Failed);
    match failed - listed.map(|line| &line.turn_id).collect::<HashSet<_>>().len() {
        _ if failed == 0 => {}
        0 => facts.push(format!("{failed} failed")),
        unlisted => facts.push(format!("{failed} failed, {unlisted} of them not listed")),
    }
    let has = |kind| lines.iter().any(|line| line.kind == kind);
    if has(LineKind::Asked) && !has(LineKind::Ended) {
        facts.push("no closing reply".to_owned());
    }

    let body = render_lines(lines);
    let separator = if body.is_empty() { "" } else { "\n" };
    format!("{body}{separator}({})", facts.join(", "))
}

/// All that is essential, and as many of the others as leaves the whole within `room`.
fn fitting(choices: &[Choice], mut room: usize) -> Vec<&Line> {
    let mut is_shown = vec![false; choices.len()];
    for worth in [Worth::Essential, Worth::Useful, Worth::Detail, Worth::Routine] {
        for (at, choice) in choices.iter().enumerate().filter(|(_, it)| it.worth == worth) {
            let Line { kind, text, turn_id, .. } = &choice.line;
            let follows =
                at > 0 && choices[at - 1].line.turn_id == *turn_id && *kind != LineKind::Decided;
            let fits = text.len() + LABEL_BYTES <= room;
            is_shown[at] = match (worth, kind) {
                (Worth::Essential, _) => true,
                _ if follows && !is_shown[at - 1] => false,
                // A failure is no use without its error.
                (Worth::Useful, LineKind::Error) => true,
                _ => fits,
            };
            room = room.saturating_sub(if is_shown[at] { text.len() + LABEL_BYTES } else { 0 });
        }
    }
    let shown = choices.iter().zip(is_shown).filter(|(_, is_shown)| *is_shown);
    shown.map(|(choice, _)| &choice.line).collect()
}
