//! Cuts text into the words that are indexed and searched for.
//!
//! Punctuation parts words, so paths and `snake_case` need no rule. A word in `camelCase`, or a
//! code such as `TS2739`, is followed by its parts, all at its own position: so they are found as
//! words, and phrases are still of whole words in any letter case.

use std::{borrow::Cow, cell::Cell, ops::Range};

pub use tantivy::tokenizer::Token;
use unicode_normalization::UnicodeNormalization;

use super::stems::Stems;

/// Longer runs are encoded data, which nobody types into a search.
const WORD_BYTES: usize = 160;
/// A word with digits and more parts than this is a hash or a key.
const CODE_PARTS: usize = 3;
/// A hash is also found by its start, as git shortens it.
const SHORT_HASH: usize = 7;

/// Every word, each followed by its parts.
pub fn each_token(text: &str, visit: impl FnMut(&Token)) {
    each_token_where(text, |_| true, visit);
}

/// At least the tokens that have one of these forms. It spares most others the stemming.
pub fn each_token_like<'a>(
    text: &str,
    forms: impl Iterator<Item = &'a str>,
    visit: impl FnMut(&Token),
) {
    // Nothing but its case changes a first letter that is in ASCII.
    let initials = forms.filter_map(|form| form.bytes().next()).filter(u8::is_ascii);
    let initials = initials.fold(0_u128, |set, initial| set | 1 << initial);
    let may_be =
        |initial: u8| !initial.is_ascii() || initials & 1 << initial.to_ascii_lowercase() != 0;
    each_token_where(text, may_be, visit);
}

fn each_token_where(text: &str, has_initial: impl Fn(u8) -> bool, mut visit: impl FnMut(&Token)) {
    // `visit` may come here again, and then has stems of its own.
    thread_local!(static SPARE: Cell<Option<Stems>> = const { Cell::new(None) });
    let (mut stems, mut token) = (SPARE.take().unwrap_or_default(), Token::default());
    for (position, span) in
        Spellings::of(text).filter(|it| has_initial(text.as_bytes()[it.1.start]))
    {
        (token.position, token.offset_from, token.offset_to) =
            (position as usize, span.start, span.end);
        if form(&mut stems, &text[span], &mut token.text) {
            visit(&token);
        }
    }
    SPARE.set(Some(stems));
}

/// Gives `add` each spelling in an entry's texts with its position, and returns how many of them it took.
pub(super) fn number_words(texts: &[Cow<str>], mut add: impl FnMut(&str, u32) -> bool) -> u32 {
    let (mut first, mut taken) = (0, 0);
    for text in texts {
        let mut end = first;
        for (position, span) in Spellings::of(text) {
            if add(&text[span], first + position) {
                (end, taken) = (first + position + 1, taken + 1);
            }
        }
        // No phrase runs from one text into the next.
        first = end + 1;
    }
    taken
}

/// Sets `form` to what a spelling is indexed as, and returns whether it is indexed at all.
pub(super) fn form(stems: &mut Stems, spelling: &str, form: &mut String) -> bool {
    let word: Cow<str> = if spelling.is_ascii() {
        spelling.into()
    } else if spelling.starts_with(stands_alone) {
        spelling.nfc().collect()
    } else {
        let letters = spelling.nfd().filter(|c| !is_accent(*c));
        letters.map(|c| if c == 'ς' { 'σ' } else { c }).collect()
    };
    form.clear();
    let is_word = word.len() < WORD_BYTES;
    if is_word {
        stems.of(&word, form);
    }
    is_word
}

/// The whole words.
pub fn words(text: &str) -> Vec<Token> {
    let mut words: Vec<Token> = Vec::new();
    each_token(text, |token| {
        if words.last().is_none_or(|word| word.position != token.position) {
            words.push(token.clone());
        }
    });
    words
}

/// Whether `text` has the words of `phrase`, in a row. The index would say the same.
pub fn mentions(text: &str, phrase: &str) -> bool {
    let wanted = words(phrase);
    let mut places = vec![Vec::new(); wanted.len()];
    each_token_like(text, wanted.iter().map(|word| &*word.text), |token| {
        for (word, places) in wanted.iter().zip(&mut places) {
            places.extend((word.text == token.text).then_some(token.position));
        }
    });
    places.first().into_iter().flatten().any(|start| {
        let place = |word: &Token| start + word.position - wanted[0].position;
        wanted.iter().zip(&places).all(|(word, places)| places.binary_search(&place(word)).is_ok())
    })
}

/// Whether a character belongs to a script that puts no spaces between its words, or joins
/// particles onto them. Each such character is a word, and a query matches them as a phrase.
pub fn stands_alone(c: char) -> bool {
    matches!(c,
        '\u{0e00}'..='\u{0eff}'     // Thai, Lao
        | '\u{1100}'..='\u{11ff}'   // The letters of Hangul, as in macOS's file names
        | '\u{3040}'..='\u{30ff}'   // Hiragana, Katakana
        | '\u{3400}'..='\u{9fff}'   // Han
        | '\u{ac00}'..='\u{d7af}'   // Hangul
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{323af}')
}

/// A part of a decomposed syllable, other than its first: a vowel or a final of Hangul, or a kana's voicing mark.
fn continues_syllable(c: char) -> bool {
    matches!(c, '\u{1160}'..='\u{11ff}' | '\u{3099}' | '\u{309a}')
}

/// An accent that follows its letter, as in macOS's file names.
fn is_accent(c: char) -> bool {
    matches!(c, '\u{300}'..='\u{36f}')
}

/// Where in a text each word and each part is, with its position.
struct Spellings<'a> {
    text: &'a str,
    /// Where the last word ended.
    at: usize,
    words: u32,
    /// The parts of the last word that are still to come, the last first.
    parts: Vec<Range<usize>>,
}

impl Iterator for Spellings<'_> {
    type Item = (u32, Range<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        let span = self.parts.pop().or_else(|| {
            self.words += 1;
            self.next_plain_word().or_else(|| self.next_of_any_kind())
        })?;
        Some((self.words - 1, span))
    }
}

impl<'a> Spellings<'a> {
    fn of(text: &'a str) -> Self {
        Self { text, at: 0, words: 0, parts: Vec::new() }
    }

    /// The quick way, for a word of small letters that ASCII ends. Most are.
    fn next_plain_word(&mut self) -> Option<Range<usize>> {
        let bytes = self.text.as_bytes();
        let is_gap = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric();
        self.at += bytes[self.at..].iter().take_while(|byte| is_gap(byte)).count();
        let start = self.at;
        let end =
            start + bytes[start..].iter().take_while(|byte| byte.is_ascii_lowercase()).count();
        (end > start + 1 && bytes.get(end).is_none_or(is_gap)).then(|| {
            self.at = end;
            start..end
        })
    }

    fn next_of_any_kind(&mut self) -> Option<Range<usize>> {
        let (skipped, first) =
            self.text[self.at..].char_indices().find(|it| it.1.is_alphanumeric())?;
        let start = self.at + skipped;
        let rest = &self.text[start + first.len_utf8()..];
        let ends = |c: char| {
            if stands_alone(first) {
                !continues_syllable(c)
            } else {
                stands_alone(c) || !(c.is_alphanumeric() || is_accent(c))
            }
        };
        self.at = start + first.len_utf8() + rest.find(ends).unwrap_or(rest.len());
        // C, C++ and C# are three words.
        if self.at == start + 1 && first.is_ascii_alphabetic() {
            self.at += ["++", "#"].into_iter().find(|it| rest.starts_with(it)).map_or(0, str::len);
        } else {
            self.split(start..self.at);
        }
        Some(start..self.at)
    }

    fn split(&mut self, word: Range<usize>) {
        let (bytes, parts) = (&self.text.as_bytes()[word.clone()], &mut self.parts);
        if bytes.len() > WORD_BYTES || !bytes.is_ascii() {
            return;
        }
        let mut end = word.end;
        for at in (1..bytes.len()).rev() {
            let (before, this) = (bytes[at - 1], bytes[at]);
            // In `HTTPServer`, the last capital begins a word. In `URLs`, it does not.
            let ends_acronym =
                bytes.get(at + 1..at + 3).is_some_and(|it| it.iter().all(u8::is_ascii_lowercase));
            if before.is_ascii_digit() != this.is_ascii_digit()
                || (this.is_ascii_uppercase() && (before.is_ascii_lowercase() || ends_acronym))
            {
                parts.push(word.start + at..end);
                end = word.start + at;
            }
        }
        parts.extend((end < word.end).then_some(word.start..end));
        let is_hash = parts.len() > CODE_PARTS && bytes.iter().any(u8::is_ascii_digit);
        parts.retain(|part| !is_hash && part.len() > 1);
        if is_hash && bytes.len() > SHORT_HASH + 1 && bytes.iter().all(u8::is_ascii_hexdigit) {
            parts.push(word.start..word.start + SHORT_HASH);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_followed_by_their_parts() {
        let mut tokens = Vec::new();
        let text = "getHTTPUrl src/a_b.rs TS2739 9f8c70cb1 URLs cafe\u{301} C++";
        each_token(text, |token| tokens.push(token.text.clone()));
        let expected =
            "gethttpurl get http url src a b rs ts2739 ts 2739 9f8c70cb1 9f8c70c url cafe c++";
        assert_eq!(tokens.join(" "), expected);
        assert!(mentions("a PostgreSQL replica", "postgresql Replica"));
        assert!(mentions(&"회의록 データ.md".nfd().collect::<String>(), "회의록 データ"));
        assert!(!mentions("a replica of PostgreSQL", "postgresql replica"));
    }
}
