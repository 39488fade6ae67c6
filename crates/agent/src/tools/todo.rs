use loom_client::board::{Change, Task};
use loom_schemas::text::{label, one_line, quotation};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    outage::retry_through_outage,
    tool::{Context, Output, Tool, ToolResult},
};

const TITLE_BYTES: usize = 300;
/// How many tasks with a verdict a list shows.
const CLOSED_TASKS: usize = 10;

/// The project's board of tasks, which other agents and people share. Claim a task before you work on
/// it. Then mark it done or fail it, or release it for somebody else.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Todo {
    action: Action,
    /// The task's number.
    task: Option<u32>,
    /// For add, what is to be done, in words that stand alone. For done and fail, a note on the outcome.
    text: Option<String>,
    /// For add, the tasks that must be done first.
    after: Option<Vec<u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Add,
    Claim,
    Done,
    Fail,
    Release,
}

impl Tool for Todo {
    const NAME: &str = "todo";

    fn is_read_only(&self) -> bool {
        self.action == Action::List
    }

    async fn run(self, Context { session, stop, .. }: &Context) -> ToolResult {
        let (claims, text) = (&session.claims, self.text.unwrap_or_default());
        let (change, verb) = match self.action {
            Action::List => {
                let tasks = claims.board.tasks().await?;
                let (closed, open): (Vec<_>, Vec<_>) =
                    tasks.tasks.iter().partition(|task| task.has_verdict());
                let shown = closed[closed.len().saturating_sub(CLOSED_TASKS)..].iter().chain(&open);
                let list: String =
                    shown.map(|task| describe(task, &one_line(&task.text, TITLE_BYTES))).collect();
                return Ok(Output::of(if list.is_empty() {
                    "The board is empty.".into()
                } else {
                    list
                }));
            }
            Action::Add => {
                // Or a swarm could keep itself at work for ever.
                if session.agent.assignment().is_some() {
                    session.as_lead("add a task").await?;
                }
                let number = claims.board.add(&text, &self.after.unwrap_or_default()).await?;
                return Ok(Output::of(format!("Added task {number}.")));
            }
            Action::Claim => (Change::Claim(claims.lease), "claim"),
            Action::Done => (Change::Done(text), "finish"),
            Action::Fail => (Change::Fail(text), "fail"),
            Action::Release => (Change::Release, "release"),
        };
        if let Some(own) = session.agent.assignment()
            && self.task.is_none_or(|number| number == own.task)
        {
            let said = match self.action {
                Action::Claim => return Ok(Output::of("It is claimed for you already.")),
                Action::Done => match own.stage(session).await?.problems.join(". ") {
                    none if none.is_empty() => "goes to review",
                    problems => return Err(format!("Not handed in: {problems}.").into()),
                },
                Action::Fail => "fails",
                _ => "is released",
            };
            own.decide(change);
            return Ok(Output::of(format!("Task {} {said} when you end your turn.", own.task)));
        }
        let which = self.task.map_or_else(|| "a task".into(), |number| format!("task {number}"));
        session.as_lead(&format!("{verb} {which}")).await?;
        let number = self.task.ok_or("That needs the number of a task.")?;
        let make = || claims.board.change(number, &change);
        // Work that is done is not to be lost to a restart of the loom.
        let task = if claims.holds(number) {
            retry_through_outage(&*session.frontend, stop, make).await?
        } else {
            make().await?
        };
        if self.action == Action::Claim {
            claims.keep(number, || ());
            return Ok(Output::of(describe(&task, &task.text)));
        }
        Ok(Output::of(format!("Task {number} is now {}.", task.state)))
    }
}

fn describe(task: &Task, text: &str) -> String {
    let note = one_line(task.note.as_deref().unwrap_or_default(), TITLE_BYTES);
    let words = quotation(&format!("{text}\n{note}"));
    format!(
        "Task {}, added by {}, {}:\n{words}",
        task.number,
        label(&task.added_by),
        task.status_line()
    )
}
