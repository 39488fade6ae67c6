//! Runs a sentence model, or a model that scores a passage as an answer.

use std::{
    fs,
    panic::{self, AssertUnwindSafe},
    path::Path,
    sync::Arc,
    thread,
};

use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};
use rten_tensor::{Layout, Tensor};
use sha2::{Digest, Sha256};

use crate::{
    Error, Failure, Files,
    bert::Bert,
    tokens::{Tokenizer, Tokens},
};

/// A reader waits for the reranker, so it takes up to so many cores.
const RERANKER_THREADS: usize = 4;

/// A loaded sentence model. It takes one core.
pub struct Encoder {
    tokenizer: Tokenizer,
    network: Network,
    pool: Arc<ThreadPool>,
    fingerprint: String,
}

enum Network {
    Onnx(Box<Model>),
    Bert(Box<Bert>),
}

impl Encoder {
    /// Reads a model's files.
    pub fn load(files: &Files) -> Result<Self, Error> {
        let bytes = of_file(&files.weights, |path| Ok(fs::read(path)?))?;
        Ok(Self {
            fingerprint: hex::encode(Sha256::digest(&bytes)),
            tokenizer: of_file(&files.tokenizer, Tokenizer::load)?,
            network: match files.config {
                Some(_) => Network::Bert(bert(files, &bytes)?.into()),
                None => Network::Onnx(
                    of_file(&files.weights, |_| Ok(onnx_options().load(bytes)?))?.into(),
                ),
            },
            pool: Arc::new(ThreadPool::with_num_threads(1)),
        })
    }

    /// Tells this model from any other, whose vectors could not be compared with its.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The meaning of the start of `text`, as a vector of length 1.
    pub fn encode(&self, text: &str) -> Result<Vec<f32>, Error> {
        guarded(|| {
            let tokens = self.tokenizer.tokens(text)?;
            let states = match &self.network {
                Network::Onnx(model) => self.run_onnx(model, tokens)?,
                Network::Bert(bert) => self.pool.run(|| bert.states(&tokens))?,
            };
            let mut sum = vec![0.0; states.size(states.ndim() - 1)];
            for state in states.into_data().chunks_exact(sum.len()) {
                sum.iter_mut().zip(state).for_each(|(sum, part)| *sum += part);
            }
            let length = sum.iter().map(|part| part * part).sum::<f32>().sqrt().max(f32::EPSILON);
            Ok(sum.into_iter().map(|part| part / length).collect())
        })
    }

    fn run_onnx(&self, model: &Model, Tokens { ids, .. }: Tokens) -> Result<Tensor, Failure> {
        let count = ids.len();
        let mut inputs = Vec::new();
        for (name, values) in [
            ("input_ids", ids.into_iter().map(u32::cast_signed).collect()),
            ("attention_mask", vec![1; count]),
            ("token_type_ids", vec![0; count]),
        ] {
            if let Some(input) = model.find_node(name) {
                inputs.push((input, Value::from_shape([1, count], values)?.into()));
            }
        }
        let output = *model.output_ids().first().ok_or("it has no output")?;
        let options = RunOptions::default().with_thread_pool(Some(Arc::clone(&self.pool)));
        let [states] = model.run_n(inputs, [output], Some(options))?;
        Ok(states.try_into()?)
    }
}

/// A loaded cross-encoder, which reads a question and a passage together.
pub struct Reranker {
    tokenizer: Tokenizer,
    bert: Bert,
    pools: Vec<ThreadPool>,
}

impl Reranker {
    /// Reads a model's files, which must be in safetensors.
    pub fn load(files: &Files) -> Result<Self, Error> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(RERANKER_THREADS);
        Ok(Self {
            tokenizer: of_file(&files.tokenizer, Tokenizer::load)?,
            bert: bert(files, &of_file(&files.weights, |path| Ok(fs::read(path)?))?)?,
            pools: (0..threads).map(|_| ThreadPool::with_num_threads(1)).collect(),
        })
    }

    /// How well each passage answers the question: from about -11 for not at all, to 11.
    pub fn scores(&self, question: &str, passages: &[String]) -> Result<Vec<f32>, Error> {
        guarded(|| {
            let pairs =
                passages.iter().map(|passage| self.tokenizer.tokens((question, &**passage)));
            let (pairs, bert) = (pairs.collect::<Result<Vec<_>, _>>()?, &self.bert);
            let shares =
                pairs.chunks(pairs.len().div_ceil(self.pools.len()).max(1)).zip(&self.pools);
            thread::scope(|scope| {
                let score = |(share, pool): (_, &ThreadPool)| {
                    let share: &[Tokens] = share;
                    pool.run(|| share.iter().map(|pair| bert.score(pair)).collect::<Vec<_>>())
                };
                let threads: Vec<_> =
                    shares.map(|share| scope.spawn(move || score(share))).collect();
                let scores = threads.into_iter().map(|thread| thread.join().map_err(|_| PANICKED));
                scores.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect()
            })
        })
    }
}

const PANICKED: &str = "it panicked";

/// No text may be able to stop the one thread that serves all the others.
fn guarded<T>(run: impl FnOnce() -> Result<T, Failure>) -> Result<T, Error> {
    let ran = panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(PANICKED.into()));
    ran.map_err(|error| Error::of("the model failed", &*error))
}

/// Weights are packed once for the processor's kernels, and not for each text.
fn onnx_options() -> ModelOptions {
    let mut options = ModelOptions::with_all_ops();
    options.prepack_weights(true);
    options
}

fn bert(files: &Files, weights: &[u8]) -> Result<Bert, Error> {
    of_file(&files.weights, |_| {
        let config = fs::read(files.config.as_ref().ok_or("it is not in safetensors")?)?;
        Bert::load(serde_json::from_slice(&config)?, weights)
    })
}

/// An error names the file.
fn of_file<T>(path: &Path, read: impl FnOnce(&Path) -> Result<T, Failure>) -> Result<T, Error> {
    read(path).map_err(|error| Error::of(path.display(), &*error))
}
