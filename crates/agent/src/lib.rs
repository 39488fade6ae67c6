//! An agent loop whose memory is the loom. It is an ordinary client: end a session on one machine,
//! resume it on another, and the entity carries on.
//!
//! An [`Agent`] starts and resumes [`Session`]s, or drains a board, alone or as a swarm. A [`Frontend`] shows the work.
//! `turn.rs` is the loop, and each file in `tools/` is one tool. A [`dream`] and a [`review`] are the other uses of a model here.
//!
//! A program that uses this must call [`become_helper_if_asked`] first in `main`.

mod agent;
mod author;
mod calls;
mod claims;
mod code;
mod compaction;
mod drain;
pub mod dream;
mod error;
mod escalation;
mod frontend;
mod heartbeat;
mod helper;
mod hold;
mod identity;
mod infrastructure;
mod instructions;
mod journal;
mod mcp;
mod message;
mod model;
mod outage;
mod plugins;
mod proposals;
mod python;
mod remote;
pub mod review;
mod secrets;
mod session;
mod session_context;
mod steering;
mod swarm;
mod tool;
mod tools;
mod transcript;
mod turn;
mod vitals;
mod web;

use loom_client::{NewEntry, TurnId};
use loom_schemas::turn::Origin;

pub use crate::{
    agent::{Agent, Options},
    drain::Drained,
    error::{Error, Result},
    frontend::{Approval, Event, Frontend},
    helper::become_helper_if_asked,
    model::{Effort, Header, Prices, Resident, Routing, Spending, Usage, Wire},
    plugins::{Plugin, Plugins},
    remote::RemoteSecret,
    session::{Session, SessionHandle},
    swarm::{SwarmOptions, SwarmReport},
    vitals::Vitals,
};

/// In the environment of a worker's commands, the session that it works for.
pub const WORKER_VARIABLE: &str = "LOOM_WORKER_OF";

/// It is set for the commands of a swarm's workers.
pub const SWARM_VARIABLE: &str = "LOOM_IN_SWARM";

/// The record of a worker's attempt at what only its lead may do.
pub fn worker_refusal(origin: &Origin, lead: &str, action: &str) -> NewEntry {
    let text = format!("A worker of session {lead} tried to {action}, and was refused.");
    origin.entry(TurnId::generate(), "worker.refused", &text)
}
