//! The tools. A new one is a file here, and a line in [`all`].

mod bash;
mod delegate;
mod edit;
mod read;
mod rem;
mod todo;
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
}
