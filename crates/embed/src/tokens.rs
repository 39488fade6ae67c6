//! Cuts text into a model's tokens.

use std::{error::Error, fs, path::Path};

use rten_text::{
    Tokenizer,
    normalizers::{Bert, BertOptions, Normalizer},
    tokenizer::EncodeOptions,
};
use serde_json::Value;

/// Sentence models are trained on no more.
const TOKENS: usize = 256;

/// The text is normalised first and apart. Left to do that itself, `rten_text` 0.27 maps offsets
/// back to the original, miscounts them within long words, and panics.
pub(crate) struct Tokens {
    normalizer: Bert,
    tokenizer: Tokenizer,
}

impl Tokens {
    pub(crate) fn load(path: &Path) -> Result<Self, Box<dyn Error>> {
        let mut settings: Value = serde_json::from_slice(&fs::read(path)?)?;
        let given = settings.get_mut("normalizer").map(Value::take).unwrap_or_default();
        if given["type"] != "BertNormalizer" {
            return Err("it is not the tokenizer of a BERT-like model".into());
        }
        let lowercase = given["lowercase"] == true;
        let strip_accents = given["strip_accents"].as_bool().unwrap_or(lowercase);
        Ok(Self {
            normalizer: Bert::new(BertOptions { lowercase, strip_accents }),
            tokenizer: Tokenizer::from_json(&settings.to_string())?,
        })
    }

    pub(crate) fn of(&self, text: &str) -> Result<Vec<u32>, Box<dyn Error>> {
        let mut spaced = String::new();
        for c in self.normalizer.normalize(text)?.0.chars() {
            // BERT takes each Han character for a word.
            let is_han = matches!(c, '\u{3400}'..='\u{9fff}');
            spaced
                .extend(is_han.then_some(' ').into_iter().chain([c]).chain(is_han.then_some(' ')));
        }
        let options = EncodeOptions { max_chunk_len: Some(TOKENS), overlap: 0 };
        Ok(self.tokenizer.encode(spaced.as_str(), Some(options))?.into_token_ids())
    }
}
