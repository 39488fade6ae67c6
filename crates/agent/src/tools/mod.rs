//! The tools. A new one is a file here, and a line in [`all`].

mod ask;
mod bash;
mod decide;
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

pub(crate) const BASH: &str = bash::Bash::NAME;

fn all() -> Toolbox {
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
        .with::<decide::Decide>()
}

/// Those of `allowed` that an agent has. With no name, it has all that it can use.
pub(crate) fn of_agent(allowed: &[String], has_decider: bool) -> Result<Toolbox, String> {
    Ok(all().only(allowed)?.without(if has_decider { &[] } else { &[decide::Decide::NAME] }))
}

/// Those of an agent's that a swarm's member has. It needs `todo` to hand in its work.
pub(crate) fn of_member(tools: Toolbox) -> Toolbox {
    in_swarm(tools).with::<todo::Todo>()
}

/// Those that a swarm's reviewer has. Whatever it changes is thrown away.
pub(crate) fn of_reviewer(tools: Toolbox) -> Toolbox {
    in_swarm(tools).without(&[edit::Edit::NAME, write::Write::NAME]).with::<verdict::Verdict>()
}

fn in_swarm(tools: Toolbox) -> Toolbox {
    tools.without(&[delegate::Delegate::NAME, scheduler::Scheduler::NAME, todo::Todo::NAME])
}
