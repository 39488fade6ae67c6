//! Writes a thread's lines out for a reader.

use std::{collections::HashSet, fmt::Write};

use loom_schemas::{
    Line, LineKind,
    text::{count, one_line},
};

use crate::{
    event::{Event, Role},
    lines::{Choice, Worth},
};

/// Beyond what is essential, `content` takes one byte for this many of its entries' text.
const COMPRESSION: usize = 60;
/// What a line costs beside its text.
const LABEL_BYTES: usize = 8;
const BRANCH_BYTES: usize = 120;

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
            LineKind::Assigned => "Assigned: ",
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
        if let Some(delta) = &line.delta {
            let _ = write!(text, " (delta {delta})");
        }
        if let Some(times) = line.count {
            let _ = write!(text, " (×{times}{})", if line.varies { ", figures vary" } else { "" });
        }
        previous = Some(line);
    }
    text
}

/// A thread's `content`: the lines that matter most, then what it covers.
pub(crate) fn content(events: &[Event], choices: &[Choice], branch: Option<&str>) -> String {
    let lines =
        fitting(choices, events.iter().map(|event| event.bytes).sum::<usize>() / COMPRESSION);
    let mut facts = vec![count(events.len(), "entry")];
    let steps = events.iter().filter(|event| event.role == Role::Step).count();
    facts.extend((steps > 0).then(|| count(steps, "tool call")));
    let failed = events.iter().filter(|event| event.failed).count();
    match failed - told(&lines, LineKind::Failed) {
        _ if failed == 0 => {}
        0 => facts.push(format!("{failed} failed")),
        unlisted => facts.push(format!("{failed} failed, {unlisted} of them not listed")),
    }
    let is_event = |it: &&Event| it.role == Role::Other && !it.failed && !it.opening.is_empty();
    let unlisted = events.iter().filter(is_event).count()
        - told(&lines, LineKind::Event)
        - told(&lines, LineKind::Assigned);
    facts.extend((unlisted > 0).then(|| format!("{} not listed", count(unlisted, "event"))));
    let has = |kind| lines.iter().any(|line| line.kind == kind);
    let last = events.iter().rfind(|event| event.role_in_turn() != Role::Other);
    if has(LineKind::Asked) && last.is_none_or(|last| last.role != Role::Reply || last.failed) {
        facts.push("no closing reply".to_owned());
    }

    facts.extend(branch.map(|branch| format!("on branch {}", one_line(branch, BRANCH_BYTES))));

    let body = render_lines(lines);
    let separator = if body.is_empty() { "" } else { "\n" };
    format!("{body}{separator}({})", facts.join(", "))
}

/// How many entries the lines of one kind speak for.
fn told(lines: &[&Line], kind: LineKind) -> usize {
    let lines = lines.iter().filter(|line| line.kind == kind);
    let quoted: HashSet<_> = lines.clone().map(|line| &line.turn_id).collect();
    quoted.len() + lines.filter_map(|line| line.count).map(|it| it as usize - 1).sum::<usize>()
}

/// All that is essential, and as many of the others as leaves the whole within `room`.
fn fitting(choices: &[Choice], mut room: usize) -> Vec<&Line> {
    let mut is_shown = vec![false; choices.len()];
    for worth in [Worth::Essential, Worth::Useful, Worth::Detail, Worth::Routine] {
        for (at, choice) in choices.iter().enumerate().filter(|(_, choice)| choice.worth == worth) {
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
    // A reply's later line that leads up to something is no use without it.
    for at in (1..choices.len()).rev() {
        let Line { kind, text, turn_id, .. } = &choices[at].line;
        let is_of_reply = |at: usize| {
            is_shown.get(at) == Some(&true)
                && (&choices[at].line.turn_id, choices[at].line.kind) == (turn_id, *kind)
        };
        let dangles = text.trim_end_matches('*').ends_with(':') && !is_of_reply(at + 1);
        if matches!(kind, LineKind::Said | LineKind::Ended) && dangles && is_of_reply(at - 1) {
            is_shown[at] = false;
        }
    }
    let shown = choices.iter().zip(is_shown).filter(|(_, is_shown)| *is_shown);
    shown.map(|(choice, _)| &choice.line).collect()
}
