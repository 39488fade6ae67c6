//! Threads, knowledge and events, in the room that the sections before have left.
//!
//! A briefing keeps ordinary work short, since a new session has yet to say what it needs. It gives the
//! last few tasks as cards, and a prompt recalls the others.

use std::collections::HashSet;

use loom_schemas::LineKind;
use loom_weave::Card;

use super::Offer;
use crate::{
    Result,
    lens::{
        candidates::{Body, Candidate, Cited},
        page::{ITEM_BYTES, Page},
        tick::Scene,
    },
};

const TITLE: &str = "\n## Memory\n";
const WORK_TITLE: &str = "\n## Recent work\n";
/// Ordinary work takes this many tenths of a briefing's budget.
const WORK_TENTHS: usize = 2;
const CARD_BYTES: usize = 2 * ITEM_BYTES;

pub(super) fn write(scene: &Scene, offer: &Offer, page: &mut Page) -> Result<String> {
    let is_briefing = scene.session.is_new();
    let is_brief = |it: &&Candidate| is_briefing && it.is_ordinary_work();
    let asides: Vec<_> =
        offer.entries.iter().map(|it| is_brief(&it).then(|| it.asides())?).collect();
    let others = offer.entries.iter().zip(&asides);
    let others: Vec<_> = others
        .filter_map(|(it, aside)| if is_brief(&it) { aside.as_ref() } else { Some(it) })
        .filter(|it| !page.lessons.contains(&it.entry.seq))
        .collect();
    let quarter = page.total / 4;
    let fair = |room: usize, waiting: usize| quarter.max(room / waiting).max(ITEM_BYTES);
    let (mut text, items) = page.quote_all(TITLE, others.iter().copied(), usize::MAX, fair);
    page.left_out += others.len() - items.len();
    page.entries.extend(items);

    let is_wanted = scene.tick.config.moments.start && scene.tick.subagent.is_none();
    let mut room = (page.total * WORK_TENTHS / 10).max(CARD_BYTES).min(page.room - text.len());
    let (mut title, mut asks) = (WORK_TITLE, HashSet::new());
    for candidate in offer.entries.iter().filter(|it| is_wanted && is_brief(it)) {
        if room < ITEM_BYTES {
            break;
        }
        let card = card_of(scene, candidate)?;
        let shown = if matches!(candidate.body, Body::Lines { .. }) {
            card.as_ref()
        } else {
            Some(candidate)
        };
        let shown = shown.filter(|it| asks.insert(it.first_line().to_owned()));
        let (quoted, items) = page.quote_all(title, shown, room, |_, _| CARD_BYTES);
        title = if items.is_empty() { title } else { "\n" };
        room -= quoted.len();
        text.push_str(&quoted);
        page.entries.extend(items);
    }
    Ok(text)
}

/// `None` for a single entry, for a task in which nothing happened, and for one that the handover has told.
fn card_of(scene: &Scene, candidate: &Candidate) -> Result<Option<Candidate>> {
    let Body::Lines { lines, continued } = &candidate.body else { return Ok(None) };
    let is_outcome =
        |it: &Cited| matches!(it.line.kind, LineKind::Said | LineKind::Ended | LineKind::Published);
    if *continued && !lines.iter().any(is_outcome) {
        return Ok(None);
    }
    let card = scene.card(candidate.entry.clone(), &candidate.reason, |lines, keep| {
        Card::of(lines, keep, |_| 0.0)
    })?;
    Ok(card.map(|mut card| {
        card.ranking = candidate.ranking;
        card
    }))
}
