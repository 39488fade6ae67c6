//! `loom swarm`.

use std::sync::Arc;

use anyhow::Result;
use loom_agent::{SwarmOptions, SwarmReport};
use tokio_util::sync::CancellationToken;

use super::{headless::listed, printer::Printer, report, start, stopping_at, tell_spending};
use crate::{cli, commands::Context, exit::Exit, signals::told_to_end};

pub(in crate::commands) async fn run(context: &Context, arguments: cli::Swarm) -> Result<Exit> {
    let cli::Swarm { workers, rounds, branch, work } = arguments;
    let agent = start(context, &work, Arc::new(Printer), None).await?;
    let options = SwarmOptions { workers: workers.into(), rounds: rounds.into(), branch };
    let (stop, mut result) = (CancellationToken::new(), SwarmReport::default());
    let outcome =
        stopping_at(told_to_end()?, &stop, Box::pin(agent.swarm(&options, &mut result, &stop)))
            .await;
    let parts = [
        (&*format!("Merged onto {}", options.branch), &result.accepted),
        ("Failed", &result.failed),
        ("Still blocked", &result.blocked),
        ("Waiting for `loom todo approve`", &result.unapproved),
        ("Waiting for work that the branch lacks", &result.elsewhere),
        ("Still open", &result.open),
    ];
    context.print(&result, || {
        if result == SwarmReport::default() && outcome.is_ok() {
            note!("There was nothing for this swarm to do.");
        }
        let mut parts = parts.iter().filter(|(_, tasks)| !tasks.is_empty());
        parts.try_for_each(|(title, tasks)| say!("{title}: {}", listed(*tasks)))
    })?;
    tell_spending(&agent);
    Ok(outcome.map_or_else(report, |()| Exit::failed_if(!result.is_board_empty())))
}
