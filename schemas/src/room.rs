//! The room: the queue for a model that takes only a few requests at once.

use derive_more::{Display, FromStr};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Name, TurnId};

/// The most requests that a model may be said to take at once.
pub const SLOTS: u32 = 256;

/// Whose request it is. The first goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, FromStr)]
#[derive(Serialize, Deserialize, JsonSchema)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// A turn that a person waits for.
    #[default]
    Person,
    /// A session that takes in the answer of a worker that it delegated to.
    Return,
    /// A delegate, or an agent at a task from the board.
    Worker,
    /// A scheduled job.
    Job,
    /// The review of proposed decisions.
    Review,
}

impl Priority {
    /// From the highest down.
    pub const ALL: [Self; 5] = [Self::Person, Self::Return, Self::Worker, Self::Job, Self::Review];
}

/// How a claim stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize, JsonSchema)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum ClaimState {
    /// It asks for a slot.
    Waiting,
    /// Its request is under way.
    Holding,
    /// It is over.
    Released,
}

/// One request's claim on a model. Sending it again renews it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// Any id that the entity has not used for a claim.
    pub id: TurnId,
    /// Who asks.
    pub entity: Name,
    /// The machine that it asks from.
    pub host: String,
    /// The queue that it joins.
    pub room: String,
    /// The model. In one room, requests to different models never run together.
    pub model: String,
    /// How many requests that takes at once.
    pub slots: u32,
    /// Whose request it is.
    pub priority: Priority,
    /// It lapses if it is not sent again within so long, from 1 to 300.
    pub lease_seconds: u32,
    /// What its sender knows of it.
    pub state: ClaimState,
}

/// How a claim stands now.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClaimReply {
    /// If it still waits, send it again. The reply then comes when it holds, or after a third of its lease.
    pub state: ClaimState,
}

/// A claim that has not lapsed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LiveClaim {
    /// What it says.
    #[serde(flatten)]
    pub claim: Claim,
    /// Since when it has been in its state.
    #[schemars(with = "String")]
    pub since_utc: Timestamp,
}

/// Who holds and who waits, in every room.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Claims {
    /// By room: the holders, and then the others by priority and by arrival.
    pub claims: Vec<LiveClaim>,
    /// The server's time.
    #[schemars(with = "String")]
    pub now_utc: Timestamp,
}
