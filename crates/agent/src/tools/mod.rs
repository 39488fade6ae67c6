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
mod view;
mod web;
mod write;

use crate::tool::Toolbox;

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
