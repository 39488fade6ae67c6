//! Runs a model.

use std::{fs, sync::Arc};

use rten::{Model, RunOptions, ThreadPool, Value};
use rten_text::{Tokenizer, tokenizer::EncodeOptions};
use sha2::{Digest, Sha256};

use crate::{Error, Files};

/// Sentence models are trained on no more.
const TOKENS: usize = 256;

/// A loaded model. It takes one core, and must stay on the thread that loaded it.
pub struct Encoder {
    tokenizer: Tokenizer,
    model: Model,
    pool: Arc<ThreadPool>,
    fingerprint: String,
}

impl Encoder {
    /// Reads a model's files.
    pub fn load(Files { tokenizer, weights }: &Files) -> Result<Self, Error> {
        let bytes = fs::read(weights).map_err(|error| Error::of(weights.display(), &error))?;
        Ok(Self {
            fingerprint: hex::encode(Sha256::digest(&bytes)),
            tokenizer: Tokenizer::from_file(tokenizer)
                .map_err(|error| Error::of(tokenizer.display(), &error))?,
            model: Model::load(bytes).map_err(|error| Error::of(weights.display(), &error))?,
            pool: Arc::new(ThreadPool::with_num_threads(1)),
        })
    }

    /// Tells this model from any other, whose vectors could not be compared with its.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The meaning of the start of `text`, as a vector of length 1.
    pub fn encode(&self, text: &str) -> Result<Vec<f32>, Error> {
        self.run(text).map_err(|error| Error::of("the model failed", &*error))
    }

    fn run(&self, text: &str) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
        let options = EncodeOptions { max_chunk_len: Some(TOKENS), overlap: 0 };
        let tokens = self.tokenizer.encode(text, Some(options))?.into_token_ids();
        let count = tokens.len();
        let mut inputs = Vec::new();
        for (name, values) in [
            ("input_ids", tokens.into_iter().map(u32::cast_signed).collect()),
            ("attention_mask", vec![1; count]),
            ("token_type_ids", vec![0; count]),
        ] {
            if let Some(input) = self.model.find_node(name) {
                inputs.push((input, Value::from_shape([1, count], values)?.into()));
            }
        }
        let output = *self.model.output_ids().first().ok_or("it has no output")?;
        let options = RunOptions::default().with_thread_pool(Some(Arc::clone(&self.pool)));
        let [states] = self.model.run_n(inputs, [output], Some(options))?;
        let ([_, _, width], states) = states.into_shape_vec::<f32, 3>()?;

        let mut sum = vec![0.0; width];
        for state in states.chunks_exact(width) {
            sum.iter_mut().zip(state).for_each(|(sum, part)| *sum += part);
        }
        let length = sum.iter().map(|part| part * part).sum::<f32>().sqrt().max(f32::EPSILON);
        Ok(sum.into_iter().map(|part| part / length).collect())
    }
}
