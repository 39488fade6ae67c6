//! Finds a sentence that states a choice and its reason.

use super::{Terms, reads_as_order, sentence::Sentence, typed::typed_sentences};
use crate::prose::{is_hedged, sentences};

const BYTES: std::ops::RangeInclusive<usize> = 30..=320;
const CHOICES: &str = "we decided|we've decided|we have decided|i decided|i've decided|we chose|i chose|we picked|\
    we went with|i went with|we settled on|we're going with|we are going with|we'll go with|we're switching|\
    we are switching|we switched|we've switched|we're moving to|we moved to|we're sticking with";
/// These state a choice only beside what was passed over.
const PREFERENCES: &str = "let's use|we'll use|we use|use|chose|switch|switched|let's go with";
const RIVALS: &str = "instead of|rather than";
const REASONS: &str = "because|since|so that|due to|to avoid";

/// A decision that a person typed.
pub fn typed_decision(prompt: &str) -> Option<&str> {
    typed_sentences(prompt).into_iter().find(|it| is_decision(it))
}

/// A decision in a reply or in a commit's message.
pub fn decision_in(text: &str) -> Option<String> {
    // A commit's message is wrapped at a fixed width.
    let mut paragraphs =
        text.split("\n\n").map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "));
    paragraphs.find_map(|paragraph| {
        let found =
            sentences(&paragraph).map(str::trim).find(|it| is_decision(it) && !reads_as_order(it));
        found.map(Into::into)
    })
}

fn is_decision(text: &str) -> bool {
    let has_reason =
        || ["because", "ince ", "so that", "due to", "to avoid"].iter().any(|it| text.contains(it));
    if !BYTES.contains(&text.len()) || !has_reason() {
        return false;
    }
    let sentence = Sentence::of(text);
    let chooses = sentence.opens_with(CHOICES)
        || ((sentence.opens_with(PREFERENCES)
            || sentence.clauses.iter().any(|it| it.starts_with(" use ")))
            && sentence.has(RIVALS));
    chooses
        && sentence.has(REASONS)
        && !(sentence.is_question || is_hedged(text) || sentence.has("for now|this time"))
        && Terms::of(text).len() > 2
}
