//! Turns any text into a ranked query. There is no query syntax, so no text is an error.

use std::collections::{BTreeMap, BTreeSet};

use loom_schemas::{Entry, text::one_line};
use tantivy::{
    Term,
    query::{BooleanQuery, EmptyQuery, PhraseQuery, Query, TermQuery},
    schema::IndexRecordOption,
    snippet::SnippetGenerator,
    tokenizer::Token,
};

use super::{analyzer, fields::TEXT_FIELD};

/// A pasted page is searched by its start.
const QUERY_WORDS: usize = 128;
const QUERY_BYTES: usize = 16 << 10;
const SNIPPET_BYTES: usize = 240;

/// Words that say nothing about what is wanted. They are indexed, and count in a phrase.
const STOP_WORDS: &str = "a about an and any are as at be been but by can could did do does for from had has \
    have he her him his how i if in into is it its me my of on or our s she should so t than that the their them \
    then there these they this those to us was we were what when where which who whom why will with would you your";

#[derive(Debug)]
pub(crate) struct TextQuery {
    text: String,
    tokens: Vec<Token>,
}

impl TextQuery {
    pub(crate) fn new(text: &str) -> Self {
        let text = loom_schemas::text::clip(text.trim(), QUERY_BYTES).to_owned();
        let mut tokens = analyzer::tokens(&text);
        tokens.truncate(QUERY_WORDS);
        Self { text, tokens }
    }

    /// The text, if it is all punctuation, which the index does not hold.
    pub(crate) fn literal(&self) -> Option<&str> {
        (self.tokens.is_empty() && !self.text.is_empty()).then_some(&self.text)
    }

    /// Any of the words match. A path or an id matched whole counts again, and so does the whole text.
    pub(super) fn query(&self) -> Box<dyn Query> {
        let mut clauses = Vec::new();
        let stands_alone = |token: &Token| token.text.starts_with(analyzer::stands_alone);
        let is_joined = |a: &Token, b: &Token| {
            !self.text[a.offset_to..b.offset_from].contains(char::is_whitespace)
        };
        for run in self
            .tokens
            .chunk_by(|a, b| stands_alone(a) && stands_alone(b) && a.offset_to == b.offset_from)
        {
            if stands_alone(&run[0]) {
                clauses.extend(run.windows(run.len().min(2)).map(phrase));
            }
        }
        let mut seen = BTreeSet::new();
        let words = self.telling().filter(|token| !stands_alone(token) && seen.insert(&token.text));
        clauses.extend(words.map(|token| phrase(std::slice::from_ref(token))));
        let compounds = self
            .tokens
            .chunk_by(is_joined)
            .filter(|run| (2..self.tokens.len()).contains(&run.len()));
        clauses.extend(compounds.map(phrase));
        if self.tokens.len() > 1 {
            clauses.push(phrase(&self.tokens));
        }
        Box::new(BooleanQuery::union(clauses))
    }

    /// The part of an entry that best matches, on one line.
    pub(crate) fn snippet(&self, entry: &Entry) -> String {
        let terms: BTreeMap<_, _> = self.telling().map(|token| (token.text.clone(), 1.0)).collect();
        let generator =
            SnippetGenerator::new(terms, analyzer::analyzer(), TEXT_FIELD, SNIPPET_BYTES);
        let mut best: Option<(usize, String)> = None;
        for text in entry.texts() {
            let (matches, range) = if let Some(literal) = self.literal() {
                let at = text.find(literal);
                (
                    at.iter().count(),
                    text.floor_char_boundary(at.unwrap_or(0).saturating_sub(SNIPPET_BYTES / 2))
                        ..text.len(),
                )
            } else {
                let snippet = generator.snippet(&text);
                let found = snippet
                    .highlighted()
                    .iter()
                    .map(|at| snippet.fragment()[at.clone()].to_lowercase());
                (found.collect::<BTreeSet<_>>().len(), snippet.fragment_range())
            };
            if best.as_ref().is_none_or(|(most, _)| matches > *most) {
                // A short text is shown whole, with the punctuation at its ends.
                let start = if text.len() <= SNIPPET_BYTES { 0 } else { range.start };
                best = Some((matches, one_line(&text[start..], SNIPPET_BYTES + '…'.len_utf8())));
            }
        }
        best.map(|(_, snippet)| snippet).unwrap_or_default()
    }

    /// The words but for stop words, or all of them if there are no others.
    fn telling(&self) -> impl Iterator<Item = &Token> {
        let is_stop_word = |token: &Token| {
            let word = &self.text[token.offset_from..token.offset_to];
            STOP_WORDS.split(' ').any(|stop| stop.eq_ignore_ascii_case(word))
        };
        let keep_all = self.tokens.iter().all(is_stop_word);
        self.tokens.iter().filter(move |token| keep_all || !is_stop_word(token))
    }
}

/// Matches these words in a row.
pub(super) fn phrase(tokens: &[Token]) -> Box<dyn Query> {
    let term = |token: &Token| Term::from_field_text(TEXT_FIELD, &token.text);
    match tokens {
        [] => Box::new(EmptyQuery),
        [word] => Box::new(TermQuery::new(term(word), IndexRecordOption::WithFreqs)),
        [first, ..] => {
            let placed = tokens.iter().map(|token| (token.position - first.position, term(token)));
            Box::new(PhraseQuery::new_with_offset(placed.collect()))
        }
    }
}
