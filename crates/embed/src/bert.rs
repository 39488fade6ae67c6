//! BERT, from weights in safetensors, on the kernels that run ONNX models.
//!
//! Each token starts as the sum of three embeddings. Each layer then lets the tokens attend to each
//! other, and passes each through two dense layers. Both steps add to their input, and normalise.
//!
//! candle has this model too. On two cores, with `MiniLM`, candle 0.11 took 1.8 times as long for 64 tokens and
//! 2.9 times for 256, and gave the same states to five places.

use rten::{BufferPool, FloatOperators, ops};
use rten_simd::SimdUnaryOp;
use rten_tensor::{AsView, Layout, Tensor};
use rten_vecmath::Gelu;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use crate::{Failure, tokens::Tokens};

/// Of a model's `config.json`.
#[derive(Deserialize)]
pub(crate) struct Config {
    model_type: String,
    hidden_act: String,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
}

pub(crate) struct Bert {
    config: Config,
    /// Of words, of positions, and of the two texts of a pair.
    embeddings: [Tensor; 3],
    norm: Affine,
    layers: Vec<Layer>,
    /// The pooler and the classifier, if it is a model that scores.
    head: Option<[Affine; 2]>,
}

struct Layer {
    query_key_value: [Affine; 3],
    attended: Affine,
    attended_norm: Affine,
    widening: Affine,
    narrowing: Affine,
    norm: Affine,
}

/// The parameters of a dense layer or of a normalisation.
struct Affine {
    weight: Tensor,
    bias: Tensor,
}

impl Bert {
    pub(crate) fn load(config: Config, bytes: &[u8]) -> Result<Self, Failure> {
        if (&*config.model_type, &*config.hidden_act) != ("bert", "gelu") {
            return Err("in safetensors, only BERT models are known; use its ONNX form".into());
        }
        let file = SafeTensors::deserialize(bytes)?;
        let tensor = |name: &str| -> Result<Tensor, Failure> {
            let view = file.tensor(name).or_else(|_| file.tensor(&format!("bert.{name}")))?;
            if view.dtype() != Dtype::F32 {
                return Err(format!("{name} is not of 32-bit floats").into());
            }
            let values: Vec<_> =
                view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            Ok(Tensor::from_data(view.shape(), values))
        };
        // Dense weights are stored by output, and multiplied by input.
        let affine = |name: &str| -> Result<Affine, Failure> {
            let weight = tensor(&format!("{name}.weight"))?.transposed().to_tensor();
            Ok(Affine { weight, bias: tensor(&format!("{name}.bias"))? })
        };
        let layer = |number| -> Result<Layer, Failure> {
            let part = |name| affine(&format!("encoder.layer.{number}.{name}"));
            Ok(Layer {
                query_key_value: [
                    part("attention.self.query")?,
                    part("attention.self.key")?,
                    part("attention.self.value")?,
                ],
                attended: part("attention.output.dense")?,
                attended_norm: part("attention.output.LayerNorm")?,
                widening: part("intermediate.dense")?,
                narrowing: part("output.dense")?,
                norm: part("output.LayerNorm")?,
            })
        };
        let table = |name| tensor(&format!("embeddings.{name}_embeddings.weight"));
        Ok(Self {
            embeddings: [table("word")?, table("position")?, table("token_type")?],
            norm: affine("embeddings.LayerNorm")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_, _>>()?,
            head: affine("pooler.dense").ok().zip(affine("classifier").ok()).map(Into::into),
            config,
        })
    }

    /// A row for each token.
    pub(crate) fn states(&self, tokens: &Tokens) -> Result<Tensor, Failure> {
        let (pool, [words, positions, types]) = (&BufferPool::new(), &self.embeddings);
        let rows = tokens.ids.iter().zip(&tokens.types).enumerate().flat_map(|(at, (id, kind))| {
            let [word, position, kind] =
                [words.slice(*id as usize), positions.slice(at), types.slice(usize::from(*kind))];
            word.iter()
                .zip(position.iter())
                .zip(kind.iter())
                .map(|((a, b), c)| a + b + c)
                .collect::<Vec<_>>()
        });
        let embedded =
            Tensor::from_data(&[tokens.ids.len(), words.size(1)], rows.collect::<Vec<_>>());
        let mut states = self.normalised(pool, &embedded, &self.norm)?;
        for layer in &self.layers {
            let attended = layer.attended.apply(pool, &self.attention(pool, layer, &states)?)?;
            states = self.normalised(
                pool,
                &ops::add(pool, attended.view(), states.view())?,
                &layer.attended_norm,
            )?;
            let mut wide = layer.widening.apply(pool, &states)?;
            Gelu {}.map_mut(wide.data_mut().ok_or("a product is not contiguous")?);
            let narrow = layer.narrowing.apply(pool, &wide)?;
            states =
                self.normalised(pool, &ops::add(pool, narrow.view(), states.view())?, &layer.norm)?;
        }
        Ok(states)
    }

    /// What the classifier makes of the first token.
    pub(crate) fn score(&self, tokens: &Tokens) -> Result<f32, Failure> {
        let (pool, [pooler, classifier]) =
            (&BufferPool::new(), self.head.as_ref().ok_or("it has no classifier")?);
        let summary =
            pooler.apply(pool, &self.states(tokens)?.slice(..1).to_tensor())?.map(|it| it.tanh());
        Ok(*classifier.apply(pool, &summary)?.iter().next().ok_or("it gave no score")?)
    }

    #[expect(clippy::cast_precision_loss, reason = "a head is a few dozen wide")]
    fn attention(
        &self,
        pool: &BufferPool,
        layer: &Layer,
        states: &Tensor,
    ) -> Result<Tensor, Failure> {
        let (count, width, heads) =
            (states.size(0), states.size(1), self.config.num_attention_heads);
        let by_head = |part: &Affine| {
            Ok::<_, Failure>(part.apply(pool, states)?.into_shape([count, heads, width / heads]))
        };
        let [query, key, value] = &layer.query_key_value;
        let (query, key, value) = (by_head(query)?, by_head(key)?, by_head(value)?);
        let mut scores: Tensor = ops::matmul(
            pool,
            query.permuted([1, 0, 2]).as_dyn(),
            key.permuted([1, 2, 0]).as_dyn(),
            None,
        )?;
        let scale = ((width / heads) as f32).sqrt().recip();
        scores.apply(|score| score * scale);
        let mixed = scores.softmax(-1)?.matmul(value.permuted([1, 0, 2]).as_dyn())?;
        Ok(mixed.permuted(&[1, 0, 2]).to_tensor().into_shape([count, width].as_slice()))
    }

    fn normalised(
        &self,
        pool: &BufferPool,
        input: &Tensor,
        by: &Affine,
    ) -> Result<Tensor, Failure> {
        let epsilon = Some(self.config.layer_norm_eps);
        Ok(ops::layer_normalization(
            pool,
            input.view(),
            by.weight.view(),
            Some(by.bias.view()),
            -1,
            epsilon,
        )?)
    }
}

impl Affine {
    fn apply(&self, pool: &BufferPool, input: &Tensor) -> Result<Tensor, Failure> {
        Ok(ops::gemm(
            pool,
            input.view(),
            self.weight.view(),
            Some(self.bias.view()),
            1.0,
            1.0,
            false,
            false,
        )?)
    }
}
