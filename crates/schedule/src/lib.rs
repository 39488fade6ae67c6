//! Scheduled jobs, as their writers and their runners see them.
//!
//! Anyone who can write to a loom can [`add`] a job, so a [`Runner`] starts only those that are among its
//! home's [`Approvals`]. The server says which job is due. A job's records are numbered, and a record's id
//! is derived from its number, so of the runners that try for a firing exactly one gets it.

mod approvals;
mod entries;
mod firing;
mod runner;
mod when;

use loom_client::{Client, Name, Settings};

pub use crate::{
    approvals::Approvals,
    entries::{add, remove},
    runner::Runner,
    when::Timing,
};

/// How long a run may take unless its job says otherwise.
pub const TIMEOUT_SECONDS: u32 = 3600;

/// A client of `loom` with an entity's own login, if this home has one.
pub fn client_for(settings: &Settings, loom: &Client, entity: &Name) -> Client {
    let own = settings.client(Some(entity)).ok();
    own.filter(|own| own.endpoint().is_same_server(loom.endpoint())).unwrap_or_else(|| loom.clone())
}

/// What the agent is asked when a discipline is due.
pub fn discipline_prompt(name: &str) -> String {
    format!(
        "Your discipline {name} is due. Do it now, as your anchor and your memory describe it. \
         Then record what you found with rem: action learn, discipline {name}."
    )
}
