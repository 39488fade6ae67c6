//! Decisions: a small model's answers to a typed [`Question`], for many items at once.
//!
//! A [`Decider`] asks a decision server, and what that says is kept as [`Proposal`]s, which a reviewer settles.
//! The default server is a [`Classifier`]: the sentence model, with a linear head for each question that it has
//! been trained on. [`Training`] fits new heads to what is settled, and promotes them only if they are better.

mod classifier;
mod decider;
mod proposal;
mod question;
mod server;
mod training;

pub use crate::{
    classifier::Classifier,
    decider::{Decider, ITEMS},
    proposal::{Decision, Item, Proposal, decisions},
    question::{Choice, Kind, Question},
    server::serve,
    training::{Score, Training, Verdict},
};

/// Where the default server listens, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7467";
/// The runtime of all the entries of decisions.
pub const RUNTIME: &str = "decide";

/// Why nothing was decided or trained.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn of(subject: impl std::fmt::Display, problem: impl std::fmt::Display) -> Self {
        Self(format!("{subject}: {problem}"))
    }
}

impl From<loom_embed::Error> for Error {
    fn from(error: loom_embed::Error) -> Self {
        Self(error.to_string())
    }
}

/// A value, or an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
