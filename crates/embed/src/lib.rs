//! Turns text into vectors with a local sentence model, in pure Rust.
//!
//! A model is a BERT-like encoder in ONNX whose tokens are averaged, as those of
//! sentence-transformers are. [`locate`] finds or fetches its files, and [`Encoder`] runs it.

mod encoder;
mod files;
mod tokens;

pub use crate::{
    encoder::Encoder,
    files::{DEFAULT_MODEL, Files, locate},
};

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
