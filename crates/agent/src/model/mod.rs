//! What the loop asks of a model, and the one implementation of that.
//!
//! `router` picks a row of `routes`, counts with `meter`, and retries. `stream` makes one call, in the
//! words of `openai` or `anthropic`, and ends in a `draft` or a `fault`.

mod anthropic;
mod failure;
mod meter;
mod openai;
mod reply_builder;
mod router;
mod routes;
mod stream;

use futures_util::future::BoxFuture;
use loom_schemas::turn::Origin;

pub(crate) use self::router::Router;
pub use loom_schemas::{Prices, Usage};

pub use self::{
    meter::Spending,
    routes::{Routing, Wire},
};
use crate::{
    Event, Result,
    message::{Message, Reply},
    tool::Spec,
};

/// Is told of a reply as it arrives.
pub(crate) type Show<'a> = &'a (dyn Fn(Event<'_>) + Sync);

pub(crate) trait Model: Send + Sync {
    fn limits(&self) -> Limits;

    /// Dropping the future ends the call.
    fn reply<'a>(
        &'a self,
        request: &'a Request<'a>,
        show: Show<'a>,
    ) -> BoxFuture<'a, Result<Answer>>;
}

/// In tokens.
#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub(crate) model: String,
    pub(crate) window: u64,
    /// The part of the window that is kept for the reply.
    pub(crate) reserve: u64,
}

impl Limits {
    /// What a request may take.
    pub(crate) fn room(&self) -> u64 {
        self.window - self.reserve
    }
}

pub(crate) struct Request<'a> {
    pub(crate) system: &'a str,
    pub(crate) tools: &'a [Spec],
    pub(crate) messages: Vec<&'a Message>,
    /// About how large all of that is.
    pub(crate) tokens: u64,
    /// Whether it is better refused than given a shorter reply, at the end of a budget.
    pub(crate) needs_full_room: bool,
    /// Who asks, in case the operator must be called.
    pub(crate) origin: &'a Origin,
}

pub(crate) struct Answer {
    pub(crate) reply: Reply,
    /// As the provider counted.
    pub(crate) usage: Option<Usage>,
    /// In US dollars.
    pub(crate) cost: Option<f64>,
    /// Why the provider ended the reply early, if it did.
    pub(crate) cut: Option<String>,
}
