//! `loom project`.

use std::io;

use anyhow::Result;
use loom_schemas::{Merge, Project, Projects, text::figure};

use super::Context;
use crate::{
    cli::{self, ProjectCommand},
    exit::Exit,
    output,
};

pub(super) async fn run(context: &Context, arguments: cli::Project) -> Result<Exit> {
    let client = context.client()?;
    let Some(ProjectCommand::Merge { from, into, undo }) = arguments.command else {
        let projects = client.projects().await?;
        return context.print(&projects, || print(&projects));
    };
    let merge = Merge { from, into, undo };
    let projects = client.merge(&merge).await?;
    context.print(&projects, || {
        let done = if undo {
            "are two projects again"
        } else {
            "are one project; --undo parts them again"
        };
        say!("{} and {} {done}.\n", merge.from, merge.into)?;
        print(&projects)
    })
}

fn print(Projects { projects }: &Projects) -> io::Result<()> {
    if projects.is_empty() {
        return say!("No entry has a project yet.");
    }
    let rows = projects.iter().flat_map(|Project { name, other_names, entries, last_utc }| {
        let others =
            other_names.iter().map(|name| [format!("also {name}"), String::new(), String::new()]);
        let own = [name.clone(), figure(*entries), format!("{} ago", output::ago(*last_utc))];
        [own].into_iter().chain(others)
    });
    output::table(["PROJECT", ">ENTRIES", ">LAST ACTIVE"], &rows.collect::<Vec<_>>())
}
