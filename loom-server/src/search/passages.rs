//! Cuts an entry into the passages that are embedded.

use loom_schemas::{Entry, event_type, text::clip};

/// About three sentences. In longer passages, one fact is lost among the others.
pub(super) const PASSAGE_BYTES: usize = 280;
const PASSAGES: usize = 64;
/// Of a tool call or a thread. What lies deep in those is still found by its words.
const BULK_PASSAGES: usize = 24;

/// An entry's text in runs of whole sentences and lines, as far as those are short enough.
pub(super) fn passages(entry: &Entry) -> Vec<String> {
    let is_bulk = entry.event_type == event_type::TOOL_CALL || entry.is_derived();
    let most = if is_bulk { BULK_PASSAGES } else { PASSAGES };
    let mut passages: Vec<String> = Vec::new();
    for text in entry.texts() {
        for mut sentence in text.lines().flat_map(|line| line.split_inclusive(". ")).map(str::trim)
        {
            while !sentence.is_empty() {
                let part = clip(sentence, PASSAGE_BYTES);
                sentence = sentence[part.len()..].trim_start();
                let count = passages.len();
                match passages.last_mut() {
                    Some(last) if last.len() + part.len() < PASSAGE_BYTES => {
                        last.extend([" ", part]);
                    }
                    _ if count == most => return passages,
                    _ => passages.push(part.to_owned()),
                }
            }
        }
    }
    passages
}
