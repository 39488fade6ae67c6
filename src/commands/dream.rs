//! `loom dream`.

use std::{path::Path, time::Duration};

use anyhow::Result;
use loom_agent::dream::{Options, Report, Source, dream};
use loom_client::{Error, Name};
use loom_runtimes::Runtime;
use loom_schemas::text::{count, count_as, one_line};

use super::{Context, agent, lessons::print};
use crate::{cli, exit::Exit};

const COMMAND_LIMIT: Duration = Duration::from_mins(10);
const REFUSAL_BYTES: usize = 300;

pub(super) async fn run(context: &Context, arguments: cli::Dream) -> Result<Exit> {
    let cli::Dream { command, max_tokens, budget, dry_run, project, model } = arguments;
    let source = match command {
        Some(command) => {
            let limit = model.timeout.map_or(COMMAND_LIMIT, jiff::SignedDuration::unsigned_abs);
            Source::Command { words: without_tools(&command)?, limit }
        }
        None => Source::Routed { routing: agent::routing(&model)?.into(), budget },
    };
    let (client, project) = context.in_project(project.name)?;
    let entity = context.caller(None, "--entity").await.unwrap_or_else(|_| Name::known("dream"));
    let (options, mut report) =
        (Options { entity, project, source, max_tokens, dry_run }, Report::default());
    let ending = dream(&client, &options, &mut report).await;
    if ending.is_ok() || report.threads > 0 {
        context.print(&report, || tell(&report, dry_run))?;
    }
    Ok(ending.map_or_else(agent::report, |()| Exit::Done))
}

/// A command's words. A runtime gets the arguments that take its tools away, since what it reads may be hostile.
fn without_tools(command: &str) -> Result<Vec<String>, Error> {
    let setting = |problem: &str| Error::Setting(format!("--command: {problem}"));
    let words = shlex::split(command).filter(|words| !words.is_empty());
    let mut words =
        words.ok_or_else(|| setting("give a program, with its quotation marks closed"))?;
    // It runs in another folder.
    if words[0].contains('/') {
        words[0] = std::path::absolute(&words[0])
            .map_or(words[0].clone(), |it| it.to_string_lossy().into());
    }
    let name = Path::new(&words[0]).file_name().and_then(|name| name.to_str());
    if let Some(runtime) = name.and_then(|name| name.parse::<Runtime>().ok()) {
        let arguments = runtime.without_tools().ok_or_else(|| {
            setting(&format!(
                "Loom cannot run {runtime} with no tools; use claude, pi, or a provider"
            ))
        })?;
        words.extend(arguments.iter().map(|&it| it.to_owned()));
    }
    Ok(words)
}

fn tell(report: &Report, dry_run: bool) -> std::io::Result<()> {
    let new: Vec<_> = report.lessons.iter().filter(|it| it.is_new).collect();
    for learned in &new {
        print::lesson(&learned.lesson)?;
        learned.note.iter().try_for_each(|note| say!("    Only suggested, since {note}."))?;
    }
    for refusal in &report.refused {
        note!("Refused: {}", one_line(refusal, REFUSAL_BYTES));
    }
    if report.threads == 0 && !report.is_unfinished {
        return say!("No thread is new since the last dream.");
    }
    let kept = if dry_run { "would keep" } else { "kept" };
    let (threads, tokens) = (count(report.threads, "thread"), count(report.tokens, "token"));
    say!("Read {threads} in about {tokens}, and {kept} {}.", count(new.len(), "new lesson"))?;
    if !report.refused.is_empty() {
        say!("{} refused.", count_as(report.refused.len(), "proposal was", "proposals were"))?;
    }
    if report.is_unfinished {
        say!("There are more threads. The next dream goes on from here.")
    } else {
        Ok(())
    }
}
