//! Picks the sentences of a prompt or a reply that say something.

use loom_schemas::text::is_line_break;

use crate::{
    excerpt::{self, Excerpt},
    subject::{has_subject, is_in, is_telling, words},
};

/// The first sentences get a line of their own, so that they can stand for the rest.
pub(crate) const LEAD_BYTES: usize = 160;
const REASON_BYTES: std::ops::RangeInclusive<usize> = 30..=260;
const PLEASANTRY_BYTES: usize = 25;
const CLOSING_BYTES: usize = 200;

/// A sentence of these words alone says nothing of what came of the work.
const PLEASANTRIES: &str = "a all alright are awesome been catch changes clean complete completed did done \
    everything excellent finished full good got great has have here i idea implementation is it look looks made \
    nice now of ok okay perfect picture point question re ready right s set successfully summary sure task \
    that the this understanding ve was we what you";
/// How a sentence begins that only announces, offers, agrees or apologises.
const CHATTER: [&str; 16] = [
    "want me to",
    "do you want me to",
    "would you like",
    "shall i",
    "let me",
    "now let me",
    "let's",
    "now let's",
    "now i'll",
    "you're right",
    "you're absolutely",
    "good catch",
    "i apologi",
    "sorry",
    "here's ",
    "i'll first",
];
/// Words by which a sentence gives a cause or a choice, the most telling first.
const REASONS: [&str; 16] = [
    "root cause",
    "decided",
    "the cause",
    "the bug is",
    "the bug was",
    "the problem is",
    "the problem was",
    "the issue is",
    "the issue was",
    "the fix is",
    "turns out",
    "chose",
    "because",
    "caused by",
    "so that",
    "to avoid",
];
const HEDGES: &str = "could if likely may maybe might perhaps possibly probably whether";
/// Those from here on give the purpose of a choice that may be a small one.
pub(crate) const MINOR_REASON: usize = REASONS.len() - 2;

/// The start of a prompt, up to about `bytes`, less a line that only introduces the rest.
pub(crate) fn request(text: &str, bytes: usize) -> Vec<Excerpt> {
    let is_preamble = |line: &str| line.trim_end().ends_with(':') && !has_subject(line);
    let rest =
        text.split_once('\n').filter(|(first, rest)| is_preamble(first) && has_subject(rest));
    with_lead(excerpt::opening(rest.map_or(text, |(_, rest)| rest), bytes))
}

/// The last sentences of a prompt, if they were typed. A request often follows a long paste.
pub(crate) fn closing(text: &str) -> Option<Excerpt> {
    let line = text.rsplit(is_line_break).map(str::trim).find(|line| !line.is_empty())?;
    let mut end = line;
    for sentence in sentences(line) {
        if end.len() > CLOSING_BYTES {
            end = &end[sentence.len()..];
        }
    }
    let is_word = |chunk: &&str| {
        chunk.trim_end_matches(['.', ',', '?', '!']).chars().all(char::is_alphabetic)
    };
    let chunks = || end.split_whitespace();
    let is_typed = end.starts_with(char::is_alphabetic)
        && 3 * chunks().filter(is_word).count() >= 2 * chunks().count()
        && (chunks().count() > 2 || !end.is_ascii());
    is_typed.then(|| Excerpt::of(end, CLOSING_BYTES))
}

/// The start of a reply, less headings, code and chatter. If that is all there is, its opening.
pub(crate) fn statement(text: &str, bytes: usize) -> Vec<Excerpt> {
    let said = excerpt::first(prose(text).filter_map(without_chatter), bytes);
    with_lead(if said.is_empty() { excerpt::opening(text, bytes) } else { said })
}

/// The sentence that best says why, and how telling it is: 0 is the most.
pub(crate) fn reason(text: &str) -> Option<(usize, Excerpt)> {
    let told = prose(text).filter_map(without_chatter).flat_map(sentences).map(str::trim);
    let told = told.filter(|it| {
        REASON_BYTES.contains(&it.len())
            && !it.trim_end_matches('*').ends_with(['?', ':'])
            && words(it).filter(|word| is_telling(word)).count() > 2
            && !is_hedged(it)
    });
    let ranked = told.filter_map(|sentence| {
        let lower = sentence.to_lowercase();
        Some((REASONS.iter().position(|cue| lower.contains(cue))?, sentence))
    });
    let (rank, sentence) = ranked.min_by_key(|(rank, _)| *rank)?;
    Some((rank, Excerpt::of(sentence, usize::MAX)))
}

/// Whether a text only says that the work is over and its checks pass, as nearly every reply does.
pub(crate) fn is_all_clear(text: &str) -> bool {
    const WORDS: &str = "and build builds committed compiles created fix fixed fixes green in lint pass passed \
        passes passing place test tests";
    words(text)
        .all(|word| is_in(WORDS, word) || is_in(PLEASANTRIES, word) || word.parse::<u32>().is_ok())
}

/// A reply from its first sentence that says more than that all is well, if it has one.
pub(crate) fn from_substance(reply: &str) -> &str {
    let start: usize = sentences(reply).take_while(|it| is_all_clear(it)).map(str::len).sum();
    if start < reply.len() { &reply[start..] } else { reply }
}

/// Whether a closing reply waits for an answer, or says that something is still to be done.
pub fn leaves_work(reply: &str) -> bool {
    const SIGNS: &str = "blocked halfway remain remains still unable unfinished yet";
    const PHRASES: &str = "next step|left to|remaining work|remaining:|todo:|in progress|waiting for|could not|\
        couldn't|i have not|i haven't|i'll |i will ";
    let says_so = |sentence: &str| {
        let lower = sentence.to_lowercase().replace('’', "'");
        let is_all_well =
            words(&lower).any(|word| is_in("no nothing pass passes unchanged works", word));
        let has_sign = words(&lower).any(|word| is_in(SIGNS, word))
            || PHRASES.split('|').any(|phrase| lower.contains(phrase));
        has_sign && !is_all_well
    };
    let all: Vec<_> = reply.lines().flat_map(sentences).map(str::trim).collect();
    // An offer of more leaves nothing undone.
    let asks = |last: &&str| {
        last.ends_with(['?', '？'])
            && !is_chatter(last)
            && !last.to_lowercase().contains("anything else")
    };
    all.last().is_some_and(asks) || all.into_iter().any(says_so)
}

/// Whether a sentence tells what was wrong, or how that was mended.
pub(crate) fn is_of_a_bug(sentence: &str) -> bool {
    words(sentence).any(|word| is_in("bug cause caused failed failing fix issue problem", word))
}

/// Whether a sentence guesses or plans.
pub(crate) fn is_hedged(sentence: &str) -> bool {
    words(sentence).any(|word| is_in(HEDGES, word))
}

/// Whether a line only announces, offers, agrees or apologises.
pub(crate) fn is_chatter(line: &str) -> bool {
    without_chatter(line).is_none()
}

/// The lines that are not code, a heading or a row of a table.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    let mut is_code = false;
    text.split(is_line_break).map(str::trim).filter(move |line| {
        let is_fence = line.starts_with("```");
        is_code ^= is_fence;
        let is_heading = line.trim_start_matches('#').starts_with(' ')
            || (line.starts_with("**") && line.ends_with(":**"));
        !(is_code || is_fence || is_heading || line.starts_with('|'))
            && line.contains(char::is_alphanumeric)
    })
}

/// Each with the space after it, so that together they are the line.
pub(crate) fn sentences(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = line;
    std::iter::from_fn(move || {
        let ends = rest.match_indices(['.', '!', '?', '。', '！', '？']).find(|(at, mark)| {
            // The full stop of "1." or "e.g." ends nothing.
            let word = rest[..*at].rsplit([' ', '.']).next().unwrap_or_default();
            !mark.is_ascii() || (rest[at + 1..].starts_with(' ') && word.len() > 1)
        });
        let end = ends.map_or(rest.len(), |(at, mark)| at + mark.len());
        let (sentence, after) = rest.split_at(rest.len() - rest[end..].trim_start().len());
        rest = after;
        Some(sentence).filter(|sentence| !sentence.is_empty())
    })
}

fn without_chatter(line: &str) -> Option<&str> {
    let is_chatter = |sentence: &&str| {
        let sentence = sentence.trim().to_lowercase().replace('’', "'");
        let is_pleasantry = sentence.len() <= PLEASANTRY_BYTES
            && sentence.ends_with('!')
            && sentence.split(' ').count() <= 2;
        is_pleasantry
            || words(&sentence).all(|word| is_in(PLEASANTRIES, word))
            || CHATTER.iter().any(|opening| sentence.starts_with(opening))
    };
    let all: Vec<_> = sentences(line).collect();
    let start: usize = all.iter().copied().take_while(is_chatter).map(str::len).sum();
    let end: usize = all.iter().copied().rev().take_while(is_chatter).map(str::len).sum();
    Some(line.get(start..line.len() - end)?.trim()).filter(|rest| !rest.is_empty())
}

/// Parts a long first line where a sentence ends.
fn with_lead(mut lines: Vec<Excerpt>) -> Vec<Excerpt> {
    let Some(first) = lines.first_mut().filter(|first| first.text.len() > LEAD_BYTES) else {
        return lines;
    };
    let ends = sentences(&first.text).scan(0, |end, sentence| {
        *end += sentence.len();
        Some(*end)
    });
    let ends: Vec<_> = ends.filter(|end| *end < first.text.len()).collect();
    let end = ends.iter().rfind(|end| **end <= LEAD_BYTES).or(ends.first());
    if let Some(&end) = end {
        let rest = Excerpt { text: first.text.split_off(end), cut: first.cut };
        *first = Excerpt::of(first.text.trim_end(), usize::MAX);
        lines.insert(1, rest);
    }
    lines
}
