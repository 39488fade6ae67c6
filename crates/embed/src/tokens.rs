//! Cuts text into a model's tokens.

use std::path::Path;

use tokenizers::{EncodeOptions, Inputs, Override, TruncationParams};

use crate::Failure;

/// Sentence models are trained on no more.
const TOKENS: usize = 256;

pub(crate) struct Tokenizer(tokenizers::Tokenizer);

/// One text, or a pair.
pub(crate) struct Tokens {
    pub(crate) ids: Vec<u32>,
    /// For each, 1 if it is of a pair's second text.
    pub(crate) types: Vec<u8>,
}

impl Tokenizer {
    pub(crate) fn load(path: &Path) -> Result<Self, Failure> {
        Ok(Self(tokenizers::from_file(path)?))
    }

    pub(crate) fn tokens(&self, input: impl Into<Inputs>) -> Result<Tokens, Failure> {
        let truncation = TruncationParams::new(TOKENS);
        let mut options = EncodeOptions::default();
        (options.padding, options.truncation) = (Override::Off, truncation.into());
        let encoding = self.0.encode(input, &options).wait()?.pop().ok_or("there are no tokens")?;
        let types = encoding.type_ids().map_or_else(|| vec![0; encoding.len()], <[u8]>::to_vec);
        Ok(Tokens { ids: encoding.ids().to_vec(), types })
    }
}
