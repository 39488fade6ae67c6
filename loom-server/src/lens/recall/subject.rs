//! What a prompt is about, as terms to look for.

use std::collections::HashMap;

use loom_schemas::text::clip;
use loom_store::{
    Phrase,
    analyzer::{self, Token, stands_alone},
};
use loom_weave::subject::{is_routine, is_telling, is_telling_pair};

/// A long prompt says what it is about near its start, or in its last line.
const WORDS: usize = 25;
const CLOSING_WORDS: usize = 8;
const READ_BYTES: usize = 4000;

/// What kind of term it is, which says how much it tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// An identifier, such as `parseConfig` or `PROJ-142`, which names a subject by itself.
    Name,
    Word,
    /// A word of every project's daily business, such as "tests".
    Routine,
    /// A part of an identifier.
    Part,
    /// Two words in a row.
    Pair,
}

#[derive(Debug)]
pub(super) struct Term {
    pub(super) phrase: Phrase,
    /// Its words as they are indexed, with a space between two.
    pub(super) key: String,
    /// As it was typed.
    pub(super) text: String,
    pub(super) kind: Kind,
}

impl Term {
    pub(super) fn weight(&self) -> f32 {
        match self.kind {
            Kind::Name if self.key.contains(' ') => 2.0,
            Kind::Name | Kind::Word | Kind::Routine => 1.0,
            Kind::Pair => 0.8,
            Kind::Part => 0.5,
        }
    }
}

pub(super) fn terms_of(prompt: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    add_terms(&without_folders(clip(prompt, READ_BYTES)), WORDS, &mut terms);
    let last_line = prompt.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    if last_line.trim_end().ends_with(['?', '？']) {
        add_terms(&without_folders(clip(last_line, READ_BYTES)), WORDS + CLOSING_WORDS, &mut terms);
    }
    terms
}

/// Whether these terms are enough to name a subject: a name, or two words of which one is not routine.
pub(super) fn name_a_subject<'a>(terms: impl Iterator<Item = &'a Term>) -> bool {
    let kinds: Vec<_> = terms.map(|term| term.kind).collect();
    let words = kinds.iter().filter(|kind| matches!(kind, Kind::Word | Kind::Routine)).count();
    kinds.contains(&Kind::Name) || (kinds.contains(&Kind::Word) && words > 1)
}

/// How often a text has each of some terms.
pub(super) struct Counter<'a>(HashMap<&'a str, usize>);

impl<'a> Counter<'a> {
    pub(super) fn of(terms: &'a [Term]) -> Self {
        Self(terms.iter().map(|term| term.key.as_str()).zip(0..).collect())
    }

    /// Calls `found` with the index of a term at each mention of it. Returns the number of words.
    pub(super) fn read(&self, text: &str, mut found: impl FnMut(usize)) -> usize {
        let (mut words, mut position, mut pair) = (0, None, String::new());
        analyzer::each_token(text, |token| {
            self.0.get(token.text.as_str()).copied().into_iter().for_each(&mut found);
            if position.replace(token.position) != Some(token.position) {
                words += 1;
                pair.push_str(&token.text);
                if words > 1 {
                    self.0.get(pair.as_str()).copied().into_iter().for_each(&mut found);
                }
                pair.clear();
                pair.extend([&token.text, " "]);
            }
        });
        words
    }
}

/// Adds terms until there are `limit` words among them.
fn add_terms(text: &str, limit: usize, terms: &mut Vec<Term>) {
    let mut tokens = Vec::new();
    analyzer::each_token(text, |token| tokens.push(token.clone()));
    let words: Vec<_> = tokens.chunk_by(|a, b| a.position == b.position).collect();
    let typed = |token: &Token| &text[token.offset_from..token.offset_to];
    let gap = |a: &Token, b: &Token| &text[a.offset_to..b.offset_from];
    let is_ticket = |a: &Token, b: &Token| {
        gap(a, b) == "-"
            && typed(a).bytes().all(|byte| byte.is_ascii_alphabetic())
            && typed(b).bytes().all(|byte| byte.is_ascii_digit())
    };
    for (at, spellings) in words.iter().enumerate() {
        if terms.iter().filter(|term| !matches!(term.kind, Kind::Part | Kind::Pair)).count()
            >= limit
        {
            return;
        }
        let mut add = |tokens: &[&Token], kind| {
            let tokens: Vec<_> = tokens.iter().copied().cloned().collect();
            let phrase = Phrase::of(&tokens);
            let key = phrase.words().collect::<Vec<_>>().join(" ");
            let text = text[tokens[0].offset_from..tokens[tokens.len() - 1].offset_to].to_owned();
            match terms.iter_mut().find(|term| term.key == key) {
                Some(known) if known.kind == Kind::Part => known.kind = kind,
                Some(_) => {}
                None => terms.push(Term { phrase, key, text, kind }),
            }
        };
        let (word, parts) = (&spellings[0], &spellings[1..]);
        let next = words.get(at + 1).map(|next| &next[0]);
        if let Some(number) = next.filter(|next| is_ticket(word, next)) {
            add(&[word, number], Kind::Name);
        } else if word.text.starts_with(stands_alone) {
            // Where no space parts the words, two characters in a row stand for one.
            let next = next.filter(|next| {
                gap(word, next).is_empty()
                    && next.text.starts_with(stands_alone)
                    && is_telling_pair(&format!("{}{}", word.text, next.text))
            });
            if let Some(next) = next {
                add(&[word, next], Kind::Word);
            }
        } else if is_telling(typed(word)) {
            let kind = if is_routine(typed(word)) { Kind::Routine } else { Kind::Word };
            add(&[word], if parts.len() > 1 { Kind::Name } else { kind });
            parts
                .iter()
                .filter(|part| is_telling(typed(part)))
                .for_each(|part| add(&[part], Kind::Part));
            let is_joined = |next: &&Token| {
                is_telling(typed(next))
                    && !(gap(word, next).len() > 1
                        && gap(word, next).contains(['.', ',', ';', ':', '?', '!']))
            };
            if let Some(next) = next.filter(is_joined) {
                add(&[word, next], Kind::Pair);
            }
        }
    }
}

/// Of a path or an address, only the last part says what is meant. The rest is the same in every one.
fn without_folders(text: &str) -> String {
    let chunks = text.split_whitespace().map(|chunk| {
        let is_path = chunk.matches('/').count() > 1;
        let mut parts = chunk.split('/').skip(if chunk.contains("://") { 3 } else { 0 });
        let last = parts.by_ref().filter(|part| part.contains(char::is_alphanumeric)).last();
        if is_path { format!(". {}", last.unwrap_or_default()) } else { chunk.to_owned() }
    });
    chunks.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_a_prompts_telling_words() {
        let keys =
            |prompt| terms_of(prompt).into_iter().map(|it| it.key).collect::<Vec<_>>().join(", ");
        assert_eq!(
            keys("Can you look at the nginx reloads, please?"),
            "nginx, nginx reload, reload"
        );
        assert_eq!(keys("see https://example.com/acme/OPS-142"), "op 142");
        assert_eq!(keys("is parseConfig right?"), "parseconfig, pars, config");
        assert!(!name_a_subject(terms_of("the lint and the tests fail").iter()));
    }
}
