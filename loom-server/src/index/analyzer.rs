//! Cuts text into the words that are indexed and searched for.

use std::{iter::Peekable, str::CharIndices};

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RemoveLongFilter, Stemmer, TextAnalyzer, Token,
    TokenStream, Tokenizer,
};

/// Longer runs are encoded data, which nobody types into a search.
const WORD_BYTES: usize = 160;

pub(super) fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(Words::default())
        .filter(RemoveLongFilter::limit(WORD_BYTES))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .filter(Stemmer::new(Language::English))
        .build()
}

pub(super) fn tokens(text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    analyzer().token_stream(text).process(&mut |token| tokens.push(token.clone()));
    tokens
}

/// Whether `text` has the words of `phrase`, in a row.
pub(crate) fn mentions(text: &str, phrase: &str) -> bool {
    let words = |text| tokens(text).into_iter().map(|token| token.text).collect::<Vec<_>>();
    let wanted = words(phrase);
    !wanted.is_empty() && words(text).windows(wanted.len()).any(|run| run == wanted)
}

/// Whether a character belongs to a script that puts no spaces between its words, or joins
/// particles onto them. Each such character is a word, and a query matches them as a phrase.
pub(super) fn stands_alone(c: char) -> bool {
    matches!(c,
        '\u{0e00}'..='\u{0eff}'     // Thai, Lao
        | '\u{3040}'..='\u{30ff}'   // Hiragana, Katakana
        | '\u{3400}'..='\u{9fff}'   // Han
        | '\u{ac00}'..='\u{d7af}'   // Hangul
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{323af}')
}

#[derive(Clone, Default)]
struct Words(Token);

struct WordStream<'a> {
    text: &'a str,
    chars: Peekable<CharIndices<'a>>,
    token: &'a mut Token,
}

impl Tokenizer for Words {
    type TokenStream<'a> = WordStream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> WordStream<'a> {
        self.0.reset();
        WordStream { text, chars: text.char_indices().peekable(), token: &mut self.0 }
    }
}

impl TokenStream for WordStream<'_> {
    fn advance(&mut self) -> bool {
        let Some((start, first)) = self.chars.find(|(_, c)| c.is_alphanumeric()) else {
            return false;
        };
        if !stands_alone(first) {
            while self.chars.next_if(|(_, c)| c.is_alphanumeric() && !stands_alone(*c)).is_some() {}
        }
        let mut end = self.chars.peek().map_or(self.text.len(), |(at, _)| *at);
        // C, C++ and C# are three words.
        if end == start + 1 && first.is_ascii_alphabetic() {
            let suffix =
                ["++", "#"].into_iter().find(|suffix| self.text[end..].starts_with(suffix));
            end += suffix.map_or(0, str::len);
        }
        self.token.text.clear();
        self.token.text.push_str(&self.text[start..end]);
        (self.token.offset_from, self.token.offset_to) = (start, end);
        self.token.position = self.token.position.wrapping_add(1);
        true
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}
