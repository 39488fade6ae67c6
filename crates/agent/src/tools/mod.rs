//! The tools. A new one is a file here, and a line in [`all`].

mod ask;
mod bash;
mod delegate;
mod edit;
mod plugin;
mod python;
mod read;
mod rem;
mod scheduler;
mod sessions;
mod todo;
mod verdict;
mod view;
mod web;
mod write;

use crate::tool::{Tool, Toolbox};

pub(crate) const ASK: &str = ask::Ask::NAME;

pub(crate) fn all() -> Toolbox {
    Toolbox::default()
        .with::<bash::Bash>()
        .with::<read::Read>()
        .with::<write::Write>()
        .with::<edit::Edit>()
        .with::<rem::Rem>()
        .with::<todo::Todo>()
        .with::<delegate::Delegate>()
        .with::<python::Python>()
        .with::<web::Web>()
        .with::<view::View>()
        .with::<sessions::Sessions>()
        .with::<plugin::Plugin>()
        .with::<scheduler::Scheduler>()
        .with::<ask::Ask>()
}

/// Those of `allowed` that a swarm's member has. It needs `todo` to hand in its work.
pub(crate) fn of_member(allowed: &[String]) -> Result<Toolbox, String> {
    Ok(in_swarm(allowed)?.with::<todo::Todo>())
}

/// Those that a swarm's reviewer has. Whatever it changes is thrown away.
pub(crate) fn of_reviewer(allowed: &[String]) -> Result<Toolbox, String> {
    let tools = in_swarm(allowed)?.without(&[edit::Edit::NAME, write::Write::NAME]);
    Ok(tools.with::<verdict::Verdict>())
}

fn in_swarm(allowed: &[String]) -> Result<Toolbox, String> {
    let withheld = [delegate::Delegate::NAME, scheduler::Scheduler::NAME, todo::Todo::NAME];
    Ok(all().only(allowed)?.without(&withheld))
}
