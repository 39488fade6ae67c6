//! What the loop asks of a model, and the one implementation of that.
//!
//! `router` picks a row of `routes`, counts with `meter`, waits its turn in the `room`, and retries. `stream` makes one call, in the
//! words of `openai`, `responses` or `anthropic`, and ends in a reply or a `failure`.

mod anthropic;
mod failure;
mod history;
mod meter;
mod ollama;
mod openai;
mod quirks;
mod reply_builder;
mod responses;
mod room;
mod router;
mod routes;
mod routing;
mod stream;

use derive_more::Display;
use futures_util::future::BoxFuture;
use loom_schemas::{room::Priority, turn::Origin};

pub(crate) use self::{failure::cause, router::Router};
pub use loom_schemas::{Prices, Usage};

pub use self::{
    meter::Spending,
    room::Resident,
    routing::{Effort, Header, Routing, Wire},
};
use crate::{
    Event, Result,
    message::{Message, Reply},
    tool::Spec,
    transcript::estimate,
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
    /// Whether it takes images.
    pub(crate) has_vision: bool,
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
    pub(crate) priority: Priority,
}

impl<'a> Request<'a> {
    /// One message, with no tools, whose reply is of no use if it is cut short.
    pub(crate) fn lone(
        system: &'a str,
        message: &'a Message,
        origin: &'a Origin,
        priority: Priority,
    ) -> Self {
        let (messages, tokens) = (vec![message], estimate(system.len() + message.bytes()));
        Self { system, tools: &[], messages, tokens, needs_full_room: true, origin, priority }
    }

    fn has_images(&self) -> bool {
        self.messages
            .iter()
            .any(|it| matches!(it, Message::Result(result) if result.image.is_some()))
    }
}

pub(crate) struct Answer {
    pub(crate) reply: Reply,
    /// As the provider counted.
    pub(crate) usage: Option<Usage>,
    /// In US dollars.
    pub(crate) cost: Option<f64>,
    pub(crate) stop: Stop,
}

/// Why a reply has ended. Its calls may run only if it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub(crate) enum Stop {
    #[display("it was complete")]
    Done,
    /// The model goes on once it is sent the reply back.
    #[display("the provider paused it")]
    Paused,
    #[display("it reached its limit of tokens")]
    OutputLimit,
    #[display("it filled the window")]
    WindowFull,
    #[display("the model declined")]
    Declined,
    #[display("the provider's filter stopped it")]
    Filtered,
    #[display("it has calls, but its stop_reason is not tool_use")]
    CallsNotRequested,
}
