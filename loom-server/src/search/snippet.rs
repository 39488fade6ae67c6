//! The part of an entry that shows why it was found.

use std::collections::HashMap;

use loom_schemas::{
    Entry,
    text::{is_line_break, one_line},
};
use loom_store::analyzer;

use super::{Found, passages::passages, query::Query, rank::densest};

const SNIPPET_BYTES: usize = 240;
/// The most that is shown before the match, to begin where its sentence does.
const LEAD_BYTES: usize = 80;
const MATCH_BYTES: u32 = 150;

/// On one line.
pub(super) fn snippet(query: &Query, entry: &Entry, found: &Found) -> String {
    excerpt(query, entry, found, SNIPPET_BYTES)
}

/// On one line, within `bytes`.
pub(super) fn excerpt(query: &Query, entry: &Entry, found: &Found, bytes: usize) -> String {
    let is_by_meaning = found.why.exact == 0.0 && found.why.meaning > 2.0 * found.why.text;
    let passage = found.passage.filter(|_| is_by_meaning);
    if let Some(passage) = passage.and_then(|nth| passages(entry).into_iter().nth(nth)) {
        return one_line(&passage, bytes);
    }
    let mut best: Option<(f32, String)> = None;
    for text in entry.texts() {
        let (weight, at) = best_match(query, &text).unwrap_or_default();
        if best.as_ref().is_none_or(|(most, _)| weight > *most) {
            best = Some((weight, around(&text, at, bytes)));
        }
    }
    best.map(|(_, snippet)| snippet).unwrap_or_default()
}

/// How good the best match in a text is, and where it begins.
#[expect(clippy::cast_precision_loss, reason = "a word is short")]
fn best_match(query: &Query, text: &str) -> Option<(f32, usize)> {
    let verbatim = query.exact.iter().rev().map(|term| &*term.text).chain(query.literal());
    if let Some(at) = verbatim.into_iter().find_map(|wanted| text.find(wanted)) {
        return Some((f32::MAX, at));
    }
    let (mut terms, mut weights) = (HashMap::new(), Vec::new());
    for term in &query.terms {
        for word in term.phrase.words() {
            terms.entry(word).or_insert_with(|| {
                // Longer words are rarer, by and large.
                weights.push(term.weight * (word.len() as f32).sqrt());
                weights.len() - 1
            });
        }
    }
    let mut mentions = Vec::new();
    analyzer::each_token_like(text, terms.keys().copied(), |token| {
        let place = u32::try_from(token.offset_from).ok();
        mentions.extend(place.zip(terms.get(&*token.text).copied()));
    });
    densest(&mentions, MATCH_BYTES, &weights).map(|(weight, at)| (weight, at as usize))
}

/// From the start of the sentence or line in which `at` lies, if that is near, and else of a word.
fn around(text: &str, at: usize, bytes: usize) -> String {
    let from = text.floor_char_boundary(at.saturating_sub(LEAD_BYTES));
    let lead = &text[from..at];
    let line = lead.rsplit(is_line_break).next().unwrap_or(lead);
    let sentence =
        [". ", "! ", "? ", "。"].iter().fold(line, |it, end| it.rsplit(end).next().unwrap_or(it));
    match sentence.len() {
        _ if text.len() <= bytes => one_line(text, bytes),
        near if near < lead.len() || from == 0 => one_line(&text[at - near..], bytes),
        _ => {
            let words = lead.split_once(' ').map_or(lead, |(_, words)| words);
            format!("…{}", one_line(&text[at - words.len()..], bytes))
        }
    }
}
