//! Gives each word its one form: in lower case, without accents, and stemmed.

use std::hash::{BuildHasher, RandomState};

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RawTokenizer, Stemmer, TextAnalyzer,
};

/// Stemming is most of the cost of cutting a text into words, and most words have come before.
const REMEMBERED: usize = 1 << 15;
/// A short text is not worth that memory.
const WORDS_BEFORE_REMEMBERING: usize = 2000;

/// Up to 15 bytes, and then their count.
type Short = [u8; 16];

#[derive(Clone)]
pub(super) struct Stems {
    filters: TextAnalyzer,
    /// Words with their forms. A word has one place, which it takes from the last.
    remembered: Vec<(Short, Short)>,
    seed: u64,
    words: usize,
}

impl Default for Stems {
    fn default() -> Self {
        let filters = TextAnalyzer::builder(RawTokenizer::default())
            .filter(LowerCaser)
            .filter(AsciiFoldingFilter)
            .filter(Stemmer::new(Language::English))
            .build();
        Self { filters, remembered: Vec::new(), seed: RandomState::new().hash_one(0) | 1, words: 0 }
    }
}

impl Stems {
    /// Adds the word's form to `form`, which is empty.
    pub(super) fn of(&mut self, word: &str, form: &mut String) {
        self.words += 1;
        if self.words == WORDS_BEFORE_REMEMBERING {
            self.remembered = vec![Default::default(); REMEMBERED];
        }
        // No rule of the stemmer changes a word that ends in a digit.
        if word.is_ascii() && word.ends_with(|last: char| last.is_ascii_digit()) {
            form.push_str(word);
            return form.make_ascii_lowercase();
        }
        let key = short(word).filter(|_| !self.remembered.is_empty());
        let place = key.map(|key| self.place(key));
        if let Some((known, stem)) = place.map(|place| &self.remembered[place])
            && Some(*known) == key
        {
            return form.push_str(str::from_utf8(&stem[..stem[15].into()]).unwrap_or_default());
        }
        form.extend(self.filters.token_stream(word).next().map(|token| token.text.as_str()));
        if let (Some(place), Some(pair)) = (place, key.zip(short(form))) {
            self.remembered[place] = pair;
        }
    }

    fn place(&self, key: Short) -> usize {
        let halves = key.as_chunks().0.iter().map(|half| u64::from_le_bytes(*half));
        let hash =
            halves.fold(0, |hash: u64, half| (hash.rotate_left(23) ^ half).wrapping_mul(self.seed));
        (hash >> 48) as usize % REMEMBERED
    }
}

fn short(text: &str) -> Option<Short> {
    let mut short = Short::default();
    short[..15].get_mut(..text.len())?.copy_from_slice(text.as_bytes());
    short[15] = u8::try_from(text.len()).ok()?;
    Some(short)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_has_the_same_form_however_it_is_found() {
        let (mut stems, mut random) = (Stems::default(), fastrand::Rng::with_seed(1));
        let parts = ["Run", "ning", "s", "É", "ß", "ies", "y", "Y", "7", "ation", "日"];
        for _ in 0..50_000 {
            let word: String =
                (0..random.usize(1..7)).filter_map(|_| random.choice(parts)).collect();
            let mut form = String::new();
            stems.of(&word, &mut form);
            assert_eq!(form, stems.filters.token_stream(&word).next().unwrap().text);
        }
    }
}
