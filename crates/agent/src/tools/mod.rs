//! The tools. A new one is a file here, and a line in [`all`].

mod bash;
mod delegate;
mod edit;
mod plugin;
mod python;
mod read;
mod rem;
mod sessions;
mod todo;
mod verdict;
mod view;
mod web;
mod write;

use crate::tool::{Tool, Toolbox};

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
}

/// Those of `allowed` that a swarm's member has. It needs `todo` to hand in its work.
pub(crate) fn of_member(allowed: &[String]) -> Result<Toolbox, String> {
    let tools = all().only(allowed)?.without(&[delegate::Delegate::NAME, todo::Todo::NAME]);
    Ok(tools.with::<todo::Todo>())
}

/// Those that a swarm's reviewer has. Whatever it changes is thrown away.
pub(crate) fn of_reviewer(allowed: &[String]) -> Result<Toolbox, String> {
    let withheld =
        [delegate::Delegate::NAME, edit::Edit::NAME, todo::Todo::NAME, write::Write::NAME];
    Ok(all().only(allowed)?.without(&withheld).with::<verdict::Verdict>())
}
