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

pub use crate::{
    approvals::Approvals,
    entries::{add, remove},
    runner::Runner,
    when::Timing,
};

/// How long a run may take unless its job says otherwise.
pub const TIMEOUT_SECONDS: u32 = 3600;

/// What the agent is asked when a discipline is due.
pub fn discipline_prompt(name: &str) -> String {
    format!(
        "Your discipline {name} is due. Do it now, as your anchor and your memory describe it. \
         Then record what you found with rem: action learn, discipline {name}."
    )
}
