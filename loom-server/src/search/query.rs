//! Reads any text as a query. There is no syntax to get wrong.

use std::{borrow::Cow, collections::BTreeSet, ops::Range};

use jiff::{Timestamp, ZonedDateTime};
use loom_schemas::{
    Name,
    limits::QUERY_BYTES,
    text::{clip, errors_first, reports_error},
};
use loom_store::{Phrase, analyzer};
use loom_weave::subject::is_in;

use super::{dates, spelling::other_spelling};

/// A pasted page is searched by this much of it.
const QUERY_WORDS: usize = 128;
/// A line of a pasted text that has this many words is sought by itself.
const LINE_WORDS: usize = 4;
/// Together, the lines of a pasted text that report no error count this much of one that does.
const PLAIN_LINES: f32 = 0.5;
/// A part of an identifier says less than the whole.
const PART_WEIGHT: f32 = 0.5;
/// A source's name mostly says who wrote an entry, and not what is in it.
const NAME_WEIGHT: f32 = 0.1;

/// Words that say nothing about what is wanted. They are indexed, and count in a phrase.
const STOP_WORDS: &str = "a about above after again against all also am an and any are as at be \
    because been before being below between both but by can could did do does doing done down during \
    each few for from further had has have having he her here hers herself him himself his how i if \
    in into is it its itself just me more most my myself no nor not of off on once only or other our \
    ours ourselves out over own s same she should so some such t than that the their theirs them \
    themselves then there these they this those through to too under until up us very was we were \
    what when where which while who whom why will with would you your yours";

const QUESTION_WORDS: &str = "how what when where which who why";
const LATEST_WORDS: &str = "current currently latest newest now nowadays still";

/// Something to look for.
#[derive(Debug)]
pub(super) struct Term {
    pub(super) phrase: Phrase,
    pub(super) weight: f32,
    /// As it was typed.
    pub(super) text: String,
}

#[derive(Debug)]
pub(crate) struct Query {
    text: String,
    pub(super) terms: Vec<Term>,
    /// What puts an entry first: the parts in quotation marks, or else the whole text and its lines.
    pub(super) exact: Vec<Term>,
    pub(super) sources: Vec<Name>,
    pub(super) dates: Vec<Range<Timestamp>>,
    /// Whether it is a sentence, whose answer may have none of its words. Otherwise it is keywords.
    pub(super) is_sentence: bool,
    /// In words.
    pub(super) length: f32,
    pub(super) now: Timestamp,
    pub(super) is_question: bool,
    /// Whether it asks how things stand now.
    pub(super) wants_latest: bool,
    /// The text for a model, which is only distracted by names.
    pub(super) meaning: String,
}

impl Query {
    pub(crate) fn new(text: &str, known_sources: &BTreeSet<Name>, now: &ZonedDateTime) -> Self {
        let is_long = analyzer::words(clip(text, QUERY_BYTES)).len() > QUERY_WORDS;
        let text = if is_long { errors_first(text.trim()).into() } else { Cow::from(text.trim()) };
        let text = clip(&text, QUERY_BYTES);
        let mut words = analyzer::words(text);
        words.truncate(QUERY_WORDS);
        let names = names(text, known_sources);
        let is_name = |at: usize| names.iter().any(|(span, _)| span.contains(&at));
        let rest = text.char_indices().filter(|(at, _)| !is_name(*at));
        let mut query = Self {
            text: text.to_owned(),
            terms: Vec::new(),
            exact: Vec::new(),
            sources: names.iter().map(|(_, name)| name.clone()).collect(),
            dates: dates::named_in(text, now),
            is_sentence: words.len() > 2
                && words.iter().any(|word| is_stop_word(typed(text, word))),
            length: f32::from(u8::try_from(words.len()).unwrap_or(u8::MAX)),
            now: now.timestamp(),
            is_question: text.ends_with(['?', '？'])
                || words.first().is_some_and(|word| is_in(QUESTION_WORDS, typed(text, word))),
            wants_latest: words.iter().any(|word| is_in(LATEST_WORDS, typed(text, word))),
            meaning: rest.map(|(_, c)| c).collect(),
        };
        query.add_terms(&words, |word| if is_name(word.offset_from) { NAME_WEIGHT } else { 1.0 });
        query.add_other_spellings();
        query.add_exact(&words);
        query
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// The text, if it is all punctuation, which the index does not hold.
    pub(super) fn literal(&self) -> Option<&str> {
        (self.terms.is_empty() && !self.text.is_empty()).then_some(&self.text)
    }

    /// Each word and its parts. A path or an id also counts whole.
    fn add_terms(
        &mut self,
        words: &[analyzer::Token],
        weight_of: impl Fn(&analyzer::Token) -> f32,
    ) {
        let text = &self.text;
        let mut add = |words: &[analyzer::Token], weight: f32| {
            let term = Term::of(text, words, weight * weight_of(&words[0]));
            if self.terms.iter().all(|known| known.phrase != term.phrase) {
                self.terms.push(term);
            }
        };
        let has_only_stop_words = words.iter().all(|word| is_stop_word(typed(text, word)));
        let is_telling =
            |word: &analyzer::Token| has_only_stop_words || !is_stop_word(typed(text, word));
        let stands_alone = |word: &analyzer::Token| word.text.starts_with(analyzer::stands_alone);
        for run in words
            .chunk_by(|a, b| stands_alone(a) && stands_alone(b) && a.offset_to == b.offset_from)
        {
            run.windows(run.len().min(2))
                .filter(|pair| is_telling(&pair[0]))
                .for_each(|pair| add(pair, 1.0));
        }
        let end = words.last().map_or(0, |last| last.offset_to);
        let mut whole = None;
        analyzer::each_token(&text[..end], |token| {
            if whole.replace(token.position) == Some(token.position) && is_telling(token) {
                add(std::slice::from_ref(token), PART_WEIGHT);
            }
        });
        let is_joined = |a: &analyzer::Token, b: &analyzer::Token| {
            !text[a.offset_to..b.offset_from]
                .contains(|c: char| c.is_whitespace() || "'’".contains(c))
        };
        words.chunk_by(is_joined).filter(|run| run.len() > 1).for_each(|run| add(run, 1.0));
    }

    fn add_other_spellings(&mut self) {
        let others = self.terms.iter().filter_map(|term| {
            let phrase = Phrase::of(&analyzer::words(&other_spelling(&term.text)?));
            Some(Term { phrase, weight: term.weight, text: term.text.clone() })
        });
        for other in others.collect::<Vec<_>>() {
            if self.terms.iter().all(|known| known.phrase != other.phrase) {
                self.terms.push(other);
            }
        }
    }

    fn add_exact(&mut self, words: &[analyzer::Token]) {
        let text = &self.text;
        let within = |span: Range<usize>| {
            let from = words.partition_point(|word| word.offset_from < span.start);
            &words[from..words.partition_point(|word| word.offset_to <= span.end).max(from)]
        };
        let marks: Vec<_> = text.match_indices(['"', '“', '”', '`']).map(|(at, _)| at).collect();
        let quoted = marks.as_chunks().0.iter().map(|[open, close]| within(*open..*close));
        // A pasted text has quotation marks of its own, as around the paths in a traceback.
        let quoted = quoted.filter(|it| !it.is_empty() && text.lines().count() <= 2);
        let breaks = text.match_indices('\n').map(|(at, _)| at).chain([text.len()]);
        let spans = breaks.scan(0, |start, end| Some(std::mem::replace(start, end)..end));
        let lines = spans.map(|span| (reports_error(&text[span.clone()]), within(span)));
        let (errors, plain): (Vec<_>, Vec<_>) =
            lines.filter(|(_, words)| words.len() >= LINE_WORDS).partition(|(is, _)| *is);
        let share = PLAIN_LINES / f32::from(u8::try_from(plain.len()).unwrap_or(u8::MAX));

        let whole = Some(words).filter(|words| words.len() > 1);
        let full = whole.into_iter().chain(quoted).chain(errors.into_iter().map(|error| error.1));
        let plain = plain.into_iter().map(|(_, words)| (words, share));
        for (words, weight) in full.map(|words| (words, 1.0)).chain(plain) {
            let term = Term::of(text, words, weight);
            if self.exact.iter().all(|known| known.phrase != term.phrase) {
                self.exact.push(term);
            }
        }
    }
}

impl Term {
    fn of(text: &str, words: &[analyzer::Token], weight: f32) -> Self {
        let span = words[0].offset_from..words[words.len() - 1].offset_to;
        Self { phrase: Phrase::of(words), weight, text: text[span].to_owned() }
    }
}

/// The words that are sources' names, each with its place.
fn names(text: &str, known: &BTreeSet<Name>) -> Vec<(Range<usize>, Name)> {
    let words = text.split_inclusive(char::is_whitespace).scan(0, |at, word| {
        *at += word.len();
        Some((*at - word.len()..*at, word))
    });
    let named = words.take(QUERY_WORDS).filter_map(|(span, word)| {
        let word = word.trim_matches(|c: char| !c.is_alphanumeric());
        let word = word.trim_end_matches("'s").trim_end_matches("’s");
        let name = word.parse().ok().filter(|name| known.contains(name) && !is_stop_word(word))?;
        Some((span, name))
    });
    named.collect()
}

fn typed<'a>(text: &'a str, word: &analyzer::Token) -> &'a str {
    &text[word.offset_from..word.offset_to]
}

fn is_stop_word(word: &str) -> bool {
    is_in(STOP_WORDS, word)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const PARTS: &str = "(cairn's|getURL|TS2739|C\\+\\+|error:|in|last|week|March|31st|9999|2026-03-05|İ|ß|é|\\u{301}|日本|[-\"“`'_. \n]|\\PC){0,40}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_a_query_whose_terms_are_its_own_words(text in PARTS) {
            let query = Query::new(&text, &[Name::known("cairn")].into(), &ZonedDateTime::default());
            prop_assert!(query.terms.iter().chain(&query.exact).all(|term| text.contains(&term.text)));
            prop_assert!(query.dates.iter().all(|span| span.start < span.end));
        }
    }
}
