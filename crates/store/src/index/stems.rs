//! Gives each word its one form: in lower case, without accents, and stemmed.

use foldhash::fast::RandomState;
use quick_cache::{UnitWeighter, unsync::Cache};
use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RawTokenizer, Stemmer, TextAnalyzer,
};

/// Stemming is most of the cost of cutting a text into words, and most words have come before.
const REMEMBERED: u64 = 1 << 14;

pub(super) struct Stems {
    filters: TextAnalyzer,
    forms: Cache<String, String, UnitWeighter, RandomState>,
}

impl Default for Stems {
    fn default() -> Self {
        let filters = TextAnalyzer::builder(RawTokenizer::default())
            .filter(LowerCaser)
            .filter(AsciiFoldingFilter)
            .filter(Stemmer::new(Language::English))
            .build();
        let forms = Cache::with(REMEMBERED, UnitWeighter, RandomState::default(), <_>::default());
        Self { filters, forms }
    }
}

impl Stems {
    /// Adds the word's form to `form`, which is empty.
    pub(super) fn of(&mut self, word: &str, form: &mut String) {
        // No rule of the stemmer changes a word that ends in a digit.
        if word.is_ascii() && word.ends_with(|last: char| last.is_ascii_digit()) {
            form.push_str(word);
            form.make_ascii_lowercase();
        } else if let Some(known) = self.forms.get(word) {
            form.push_str(known);
        } else {
            form.extend(self.filters.token_stream(word).next().map(|token| token.text.as_str()));
            self.forms.insert(word.to_owned(), form.clone());
        }
    }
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
