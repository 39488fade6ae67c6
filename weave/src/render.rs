//! Writes a thread's lines out for a reader.

use std::{collections::HashSet, fmt::Write};

use loom_schemas::{Line, LineKind, text::count};

use crate::event::{Event, Role};

/// Failures written out in `content`. Every one is cited in the lines.
const FAILURES: usize = 12;

/// Lines as a thread's `content` shows them: each under a label, or indented beneath one.
pub fn render_lines<'a>(lines: impl IntoIterator<Item = &'a Line>) -> String {
    let mut text = String::new();
    let mut previous: Option<&Line> = None;
    for line in lines {
        let continues =
            previous.is_some_and(|last| last.kind == line.kind && last.turn_id == line.turn_id);
        if previous.is_some() {
            text.push('\n');
        }
        let label = match line.kind {
            LineKind::Changed => "Changed: ",
            LineKind::Error if continues => "    ",
            _ if continues => "  ",
            LineKind::Asked => "Asked: ",
            LineKind::Did => "Did: ",
            LineKind::Failed => "Failed: ",
            LineKind::Error => "  → ",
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

/// A thread's `content`: its lines, less repeated failures, then what it covers.
pub(crate) fn content(events: &[Event], lines: &[Line]) -> String {
    let mut distinct = HashSet::new();
    let mut failures: Vec<_> = events.iter().filter(|event| event.failed).collect();
    let failed = failures.len();
    failures.retain(|event| {
        !(distinct.len() < FAILURES && distinct.insert((&event.opening, &event.outcome)))
    });
    let unlisted: HashSet<_> = failures.iter().map(|event| &event.turn_id).collect();
    let listed = lines
        .iter()
        .filter(|line| line.kind == LineKind::Changed || !unlisted.contains(&line.turn_id));

    let mut facts = vec![count(events.len(), "entry", "entries")];
    let steps = events.iter().filter(|event| event.role == Role::Step).count();
    if steps > 0 {
        facts.push(count(steps, "tool call", "tool calls"));
    }
    match unlisted.len() {
        _ if failed == 0 => {}
        0 => facts.push(format!("{failed} failed")),
        unlisted => facts.push(format!("{failed} failed, {unlisted} of them not listed")),
    }
    let has = |kind| lines.iter().any(|line| line.kind == kind);
    if has(LineKind::Asked) && !has(LineKind::Ended) {
        facts.push("no closing reply".to_owned());
    }

    let body = render_lines(listed);
    let separator = if body.is_empty() { "" } else { "\n" };
    format!("{body}{separator}({})", facts.join(", "))
}
