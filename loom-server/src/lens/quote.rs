//! Sets stored text in a prompt so that it cannot pass for anything but a quotation.
//!
//! Every line of it starts with `>`, whatever kind of line break it used, and nothing in it can
//! close a tag: neither the lens's own, nor one that a runtime wraps around the lens.

use std::{borrow::Cow, cmp::Reverse};

use jiff::Timestamp;
use loom_schemas::{
    Entry, LensItem, LineKind, Notice, TurnId,
    text::{label, quotation, shorten},
    time::format_duration,
};
use loom_weave::render_lines;

use super::candidates::{Body, Candidate, Cited};

/// With less room than this for its words, an entry that does not fit whole is not worth showing.
const SCRAP_BYTES: usize = 24;
const LABEL_BYTES: usize = 80;

/// Where and when a quotation is read. The heading of a task leaves out what is the same there.
#[derive(Default)]
pub(super) struct Reader {
    pub(super) now: Timestamp,
    pub(super) project: Option<String>,
    pub(super) branch: Option<String>,
}

/// A candidate as it is shown.
pub(super) struct Quoted {
    /// The attribution and the quotation, ending in a line break.
    pub(super) text: String,
    pub(super) item: LensItem,
    /// The entries that count as shown by it.
    pub(super) seen: Vec<u64>,
}

/// Fits a candidate into `bytes`, cutting it if need be.
pub(super) fn quote(candidate: &Candidate, bytes: usize, reader: &Reader) -> Option<Quoted> {
    let entry = &candidate.entry;
    let heading = heading(candidate, reader);
    let room = bytes.checked_sub(heading.len())?;
    let (content, mut seen) = match &candidate.body {
        Body::Text { text, repeats, recaps } => {
            let start = fit(text, room, |text| quotation(text).len())?;
            (start.into_owned(), [&repeats[..], recaps].concat())
        }
        Body::Lines { lines, .. } => fit_lines(lines, room)?,
        // Half a way round is none.
        Body::Workaround { text, .. } if quotation(text).len() > room => return None,
        Body::Card { text, cites } | Body::Workaround { text, cites } => {
            (fit(text, room, |text| quotation(text).len())?.into_owned(), cites.clone())
        }
    };
    seen.push(entry.seq);
    let text = heading + &quotation(&content);
    let item =
        LensItem { ranking: candidate.ranking, ..item_of(entry, &candidate.reason, content) };
    Some(Quoted { text, item, seen })
}

pub(super) fn item_of(entry: &Entry, reason: &str, content: String) -> LensItem {
    LensItem {
        turn_id: entry.turn_id.clone(),
        seq: entry.seq,
        source: entry.source.clone(),
        event_type: entry.event_type.clone(),
        level: entry.level,
        ts_utc: entry.ts_utc,
        verified: entry.verified,
        reason: reason.to_owned(),
        content,
        names_files: Vec::new(),
        ranking: None,
    }
}

/// A notice within `bytes`: the loom's own words, as many ids as fit, and the reason as a quotation.
pub(super) fn quote_notice(notice: &Notice, bytes: usize) -> Option<String> {
    const IDS: usize = 8;
    let with_ids = |named: usize| {
        let ids: Vec<_> = notice.turn_ids[..named].iter().map(|id| label(id)).collect();
        let more = if named < notice.turn_ids.len() { " and more" } else { "" };
        let lead = format!("{}\nIds: {}{more}\n", notice.message, ids.join(", "));
        let Some(reason) = &notice.reason else { return (lead.len() <= bytes).then_some(lead) };
        let lead = lead + "The reason given:\n";
        let reason = fit(reason, bytes.checked_sub(lead.len())?, |text| quotation(text).len())?;
        Some(lead + &quotation(&reason))
    };
    (1..=notice.turn_ids.len().min(IDS)).rev().find_map(with_ids)
}

/// The longest start of `text` whose `size` is within `room`.
pub(super) fn fit(text: &str, room: usize, size: impl Fn(&str) -> usize) -> Option<Cow<'_, str>> {
    let mut bytes = room;
    loop {
        let start = shorten(text, bytes);
        if start.len() < text.len() && bytes < SCRAP_BYTES {
            return None;
        }
        match size(&start).saturating_sub(room) {
            0 => return Some(start),
            excess => bytes = start.len().min(bytes).saturating_sub(excess.div_ceil(3)),
        }
    }
}

fn heading(
    Candidate { entry, body, happened, is_work, .. }: &Candidate,
    reader: &Reader,
) -> String {
    let is_card = matches!(body, Body::Card { .. } | Body::Workaround { .. });
    let mut facts = vec![entry.attribution()];
    facts.extend(match body {
        _ if is_card => None,
        Body::Lines { continued: true, .. } => Some("new lines of a thread".to_owned()),
        Body::Text { repeats, .. } if !repeats.is_empty() => {
            Some(format!("{} ×{}", label(&entry.event_type), repeats.len() + 1))
        }
        _ => Some(label(&entry.event_type)),
    });
    facts.extend((entry.level.get() > 1).then(|| format!("level {}", entry.level)));
    let has_failed = !is_card && entry.context.get("failed") == Some(true);
    facts.extend(has_failed.then(|| "failed".to_owned()));
    facts.extend(
        entry.flagged_utc.map(|_| "flagged: built on something since taken back".to_owned()),
    );
    facts.extend(entry.sources_expired.then(|| "its sources have expired".to_owned()));
    facts.push(format!("{} ago", format_duration(reader.now.duration_since(*happened))));
    for (lead, own, readers) in [
        ("in", entry.project.clone(), &reader.project),
        ("on branch", entry.branch(), &reader.branch),
    ] {
        let own = own.filter(|own| !(is_card || *is_work) || readers.as_ref() != Some(own));
        facts.extend(own.map(|own| format!("{lead} {}", label(&shorten(&own, LABEL_BYTES)))));
    }
    let id = if is_card { TurnId::short(entry.seq) } else { entry.turn_id.clone() };
    format!("{}, id {}:\n", facts.join(", "), label(&id))
}

/// The lines that matter most and fit, in their own order, and the entries that count as shown.
fn fit_lines(lines: &[Cited], room: usize) -> Option<(String, Vec<u64>)> {
    const MORE_BYTES: usize = "> (1000 more lines in the thread)\n".len();
    let render = |chosen: &[bool]| {
        render_lines(lines.iter().zip(chosen).filter(|(_, it)| **it).map(|(cited, _)| &cited.line))
    };
    let mut chosen = vec![true; lines.len()];
    let mut content = render(&chosen);
    if quotation(&content).len() > room {
        let mut left = room.checked_sub(MORE_BYTES)?;
        chosen.fill(false);
        for at in by_importance(lines) {
            let cost = quotation(&render_lines([&lines[at].line])).len();
            if cost <= left && (!follows_on(lines, at) || chosen[at - 1]) {
                chosen[at] = true;
                left -= cost;
            } else if !chosen.contains(&true) {
                // The most important line is better cut than passed over.
                chosen[at] = true;
                break;
            }
        }
        content =
            fit(&render(&chosen), room - MORE_BYTES, |text| quotation(text).len())?.into_owned();
        match chosen.iter().filter(|chosen| !**chosen).count() {
            0 => {}
            1 => content.push_str("\n(1 more line in the thread)"),
            more => content = format!("{content}\n({} more lines in the thread)", more.min(9999)),
        }
    }
    // An event that found no room is still news. The other lines only add detail.
    let seen = lines
        .iter()
        .zip(chosen)
        .filter(|(cited, chosen)| *chosen || cited.line.kind != LineKind::Event);
    Some((content, seen.map(|(cited, _)| cited.seq).collect()))
}

/// Whether a line makes no sense without the one before.
fn follows_on(lines: &[Cited], at: usize) -> bool {
    let Cited { seq, line, .. } = &lines[at];
    at > 0
        && lines[at - 1].seq == *seq
        && !matches!(line.kind, LineKind::Changed | LineKind::Decided)
}

fn by_importance(lines: &[Cited]) -> Vec<usize> {
    let mut depth = 0_usize;
    let mut ranked: Vec<_> = (lines.iter().enumerate())
        .map(|(at, Cited { line, priority, .. })| {
            depth = if follows_on(lines, at) { depth + 1 } else { 0 };
            let rank = match line.kind {
                LineKind::Asked | LineKind::Assigned => depth * 3,
                LineKind::Ended | LineKind::Published => 1 + depth,
                LineKind::Changed | LineKind::Event => 2 + depth,
                LineKind::Decided => 2,
                LineKind::Failed | LineKind::Error | LineKind::Fixed | LineKind::Passed => {
                    4 + depth.saturating_sub(1) * 4
                }
                LineKind::Said => 5 + depth * 2,
                _ => 8,
            };
            // A failure and its error share a rank, and stay together. Among events, the newest first.
            let turn = if line.kind == LineKind::Event { lines.len() - (at - depth) } else { at };
            // The bits of positive floats are ordered as the floats are.
            (Reverse(priority.max(1.0).to_bits()), rank, turn, at)
        })
        .collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., at)| at).collect()
}

#[cfg(test)]
mod tests {
    use loom_schemas::text::is_line_break;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_text_leaves_its_quote_or_its_room(
            text in "(</loom-memory>|<loom-memory>|[\n\r\u{b}\u{85}\u{2028}\u{1b}\u{202e}</]|## |é|word ){0,200}",
            room in 0_usize..400,
        ) {
            if let Some(start) = fit(&text, room, |text| quotation(text).len()) {
                let quoted = quotation(&start);
                prop_assert!(quoted.len() <= room);
                prop_assert!(quoted.split_terminator(is_line_break).all(|line| line.starts_with("> ")));
                prop_assert!(!quoted.contains("</") && !quoted.contains("<loom-memory"));
            }
            prop_assert!(!label(&text).contains(is_line_break) && !label(&text).contains("</"));
        }
    }
}
