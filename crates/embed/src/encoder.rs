//! Runs a model.

use std::{
    fs,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use rten::{Model, RunOptions, ThreadPool, Value};
use sha2::{Digest, Sha256};

use crate::{Error, Files, tokens::Tokens};

/// A loaded model. It takes one core, and must stay on the thread that loaded it.
pub struct Encoder {
    tokens: Tokens,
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
            tokens: Tokens::load(tokenizer)
                .map_err(|error| Error::of(tokenizer.display(), &*error))?,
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
        // No text may be able to stop the one thread that embeds all the others.
        let ran = panic::catch_unwind(AssertUnwindSafe(|| self.run(text)));
        ran.unwrap_or_else(|_| Err("it panicked".into()))
            .map_err(|error| Error::of("the model failed", &*error))
    }

    fn run(&self, text: &str) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
        let tokens = self.tokens.of(text)?;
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
