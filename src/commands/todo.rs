//! `loom todo`.

use std::env;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use loom_client::board::{Actor, Board, Change, State, Task};
use loom_schemas::{text::one_line, time::format_duration};
use serde_json::json;

use super::{Context, agent::refuse_worker};
use crate::{
    cli::{Todo, TodoCommand, Verdict},
    exit::Exit,
    output,
};

const TITLE_BYTES: usize = 100;

pub(super) async fn run(context: &Context, Todo { command, project }: Todo) -> Result<Exit> {
    let project = match project {
        Some(project) => project,
        None => loom_client::project_of(&env::current_dir()?.canonicalize()?),
    };
    let entity = context.caller_or_operator().await;
    let client = if context.settings.entity().is_some() {
        context.client_for(&entity)
    } else {
        context.client()
    };
    let board =
        Board::new(context.here(client?)?, project.clone(), Actor { entity, session: None });
    let result =
        perform(context, &board, &project, command.unwrap_or(TodoCommand::List { all: false }))
            .await;
    // So that an outage gets its own exit code.
    result.map_err(|error| match error.downcast() {
        Ok(loom_client::board::Error::Loom(error)) => error.into(),
        Ok(refusal) => anyhow::Error::from(refusal),
        Err(other) => other,
    })
}

async fn perform(
    context: &Context,
    board: &Board,
    project: &str,
    command: TodoCommand,
) -> Result<Exit> {
    let (number, change) = match command {
        TodoCommand::List { all } => return list(context, board, project, all).await,
        TodoCommand::Add { text, after } => {
            if env::var_os(loom_agent::SWARM_VARIABLE).is_some() {
                refuse_worker(context, &board.actor().entity, "add a task").await?;
            }
            let number = board.add(&text.join(" "), &after).await?;
            return context.print(&json!({"number": number}), || output::line(number));
        }
        TodoCommand::Show { task } => {
            let tasks = board.tasks().await?;
            let task = tasks.get(task)?;
            return context.print(task, || show(task));
        }
        TodoCommand::Claim { task, lease } => (task, Change::Claim(lease.unsigned_abs())),
        TodoCommand::Done(Verdict { task, note }) => (task, Change::Done(note.join(" "))),
        TodoCommand::Fail(Verdict { task, note }) => (task, Change::Fail(note.join(" "))),
        TodoCommand::Drop(Verdict { task, note }) => (task, Change::Drop(note.join(" "))),
        TodoCommand::Approve { task } => {
            ensure!(
                context.client()?.whoami().await?.operator,
                "only an operator can approve a task"
            );
            (task, Change::Approve)
        }
        TodoCommand::Reopen { task } => (task, Change::Reopen),
    };
    refuse_worker(context, &board.actor().entity, &format!("change task {number}")).await?;
    let task = board.change(number, &change).await?;
    context.print(&task, || say!("Task {number} is {}.", task.status_line()))
}

async fn list(context: &Context, board: &Board, project: &str, all: bool) -> Result<Exit> {
    let tasks = board.tasks().await?;
    let (shown, closed): (Vec<_>, Vec<_>) = tasks
        .tasks
        .iter()
        .partition(|task| all || !matches!(task.state, State::Done | State::Dropped));
    context.print(&json!({"project": project, "tasks": shown}), || {
        let row = |task: &&Task| {
            [task.number.to_string(), task.status_line(), one_line(&task.text, TITLE_BYTES)]
        };
        if !shown.is_empty() {
            output::table([">TASK", "STATE", "TEXT"], &shown.iter().map(row).collect::<Vec<_>>())?;
        }
        match (shown.len(), closed.len()) {
            (0, 0) => {
                note!("The board of {project} is empty. Add a task with `loom todo add TEXT`.");
            }
            (_, 0) => {}
            (_, closed) => {
                note!("{closed} done or dropped; `loom todo list --all` shows those too.");
            }
        }
        Ok(())
    })
}

fn show(task: &Task) -> std::io::Result<()> {
    say!("Task {}, added by {}, is {}.", task.number, task.added_by, task.status_line())?;
    if let Some(time) = task.lapses_utc.filter(|_| task.claimed) {
        let left = format_duration(time.duration_since(Timestamp::now()));
        say!("Unless it is renewed, the claim lapses in {left}.")?;
    }
    if !task.after.is_empty() {
        let numbers: Vec<_> = task.after.iter().map(u32::to_string).collect();
        say!("It follows {}.", numbers.join(", "))?;
    }
    if let Some(session) = task.changed_by.session.as_ref().filter(|_| task.attempts > 0) {
        say!("Session: {session}")?;
    }
    task.submission.iter().try_for_each(|work| say!("Commit: {}", work.commit))?;
    say!("\n{}", task.text)?;
    let mut earlier = task.rejections.iter().filter(|why| task.note.as_ref() != Some(why));
    earlier.try_for_each(|why| say!("\nSent back: {why}"))?;
    task.note.iter().try_for_each(|note| say!("\nNote: {note}"))
}
