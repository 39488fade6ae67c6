//! Picks the sentences of a prompt or a reply that say something.

use loom_schemas::text::is_line_break;

use crate::excerpt::{self, Excerpt};

/// The first sentences get a line of their own, so that they can stand for the rest.
pub(crate) const LEAD_BYTES: usize = 160;
const REASON_BYTES: std::ops::RangeInclusive<usize> = 30..=260;
const PLEASANTRY_BYTES: usize = 25;

/// How a sentence begins that only announces, agrees or apologises.
const CHATTER: [&str; 12] = [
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
    "decision",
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
    "instead of",
    "rather than",
];
/// Those from here on tell of a choice that may be a small one.
pub(crate) const MINOR_REASON: usize = REASONS.len() - 2;

/// The start of a prompt, up to about `bytes`.
pub(crate) fn request(text: &str, bytes: usize) -> Vec<Excerpt> {
    with_lead(excerpt::opening(text, bytes))
}

/// The start of a reply, less headings, code and chatter. If that is all there is, its opening.
pub(crate) fn statement(text: &str, bytes: usize) -> Vec<Excerpt> {
    let said = excerpt::first(prose(text).filter_map(without_chatter), bytes);
    with_lead(if said.is_empty() { excerpt::opening(text, bytes) } else { said })
}

/// The sentence that best says why, and how telling it is: 0 is the most.
pub(crate) fn reason(text: &str) -> Option<(usize, Excerpt)> {
    let told = prose(text).filter_map(without_chatter).flat_map(sentences).map(str::trim);
    let told = told.filter(|it| REASON_BYTES.contains(&it.len()) && !it.ends_with('?'));
    let ranked = told.filter_map(|sentence| {
        let lower = sentence.to_lowercase();
        Some((REASONS.iter().position(|cue| lower.contains(cue))?, sentence))
    });
    let (rank, sentence) = ranked.min_by_key(|(rank, _)| *rank)?;
    Some((rank, Excerpt::of(sentence, usize::MAX)))
}

/// Whether a prompt only answers or urges on, as "yes, go on" does: it begins so or says so, and has
/// little else to say.
pub(crate) fn is_nudge(prompt: &str) -> bool {
    const ANSWERS: &str = "y yes yeah yep no nope ok okay sure thanks thank great good perfect lgtm \
        ja oui si sí sim да";
    const URGINGS: [&str; 10] = [
        " continue ",
        " proceed ",
        " retry ",
        " go on ",
        " go ahead ",
        " do it ",
        " keep going ",
        " try again ",
        " carry on ",
        " sounds good ",
    ];
    /// In scripts without spaces, the whole prompt must be about this short.
    const UNSPACED: ([&str; 6], usize) = (["继续", "繼續", "是的", "好的", "続けて", "はい"], 8);
    const FILLERS: &str =
        "a an and for i it just me now please so that the them then this to with you";
    const NUDGE_BYTES: usize = 80;

    if prompt.len() > NUDGE_BYTES {
        return false;
    }
    let (prompt, chars) = (prompt.to_lowercase(), prompt.chars().count());
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let words: Vec<_> =
        prompt.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let answers = words.first().is_none_or(|word| is_in(ANSWERS, word));
    let spaced = format!(" {} ", words.join(" "));
    let rest = URGINGS.iter().fold(spaced.clone(), |rest, urging| rest.replace(urging, " "));
    let news = rest.split_whitespace().filter(|it| !is_in(ANSWERS, it) && !is_in(FILLERS, it));
    match (answers, rest != spaced) {
        (true, true) => true,
        (true, false) => news.count() <= 2,
        (false, true) => news.count() <= 1,
        (false, false) => {
            chars <= 2 || (chars <= UNSPACED.1 && UNSPACED.0.iter().any(|it| prompt.contains(it)))
        }
    }
}

/// Whether a line only announces, agrees or apologises.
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
fn sentences(line: &str) -> impl Iterator<Item = &str> {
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
        is_pleasantry || CHATTER.iter().any(|opening| sentence.starts_with(opening))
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
