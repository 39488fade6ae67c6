//! Turns text into vectors with a local sentence model, in pure Rust.
//!
//! A model is a BERT-like encoder, in ONNX or safetensors, whose tokens are averaged, as those of
//! sentence-transformers are. [`locate`] finds or fetches its files, and [`Encoder`] runs it. A [`Reranker`]
//! is slower and surer, and so judges only the best few passages.

mod bert;
mod encoder;
mod files;
mod pins;
mod tokens;

pub use crate::{
    encoder::{Encoder, Reranker},
    files::{Files, locate},
    pins::{DEFAULT_MODEL, RERANKER},
};

/// Any cause of an [`Error`].
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Why a model cannot be had or run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// With every cause, since the last is the one that says what happened.
    fn of(subject: impl std::fmt::Display, error: &dyn std::error::Error) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        Self(causes.fold(subject.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}
