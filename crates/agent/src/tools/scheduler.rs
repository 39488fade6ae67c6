use loom_schedule::{Approvals, TIMEOUT_SECONDS, Timing};
use loom_schemas::{
    schedule::{self, Job, JobSpec},
    text::{label, one_line, quotation, shell_word},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    session_context::SessionContext,
    tool::{Context, Output, Tool, ToolResult, given},
};

const WHAT_BYTES: usize = 300;

/// Your jobs, each a prompt or a command that runs later in this workspace, once a person has approved it.
/// To add one, give its name, one of cron, every and at, and a prompt or a command.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Scheduler {
    action: Action,
    name: Option<String>,
    /// Five fields, in this machine's time zone.
    cron: Option<String>,
    /// As in 6h.
    every: Option<String>,
    /// Once: a time, or a wait such as 2h.
    at: Option<String>,
    prompt: Option<String>,
    command: Option<String>,
    /// For a prompt, US dollars a run.
    budget: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Add,
    Remove,
}

impl Tool for Scheduler {
    const NAME: &str = "scheduler";

    fn is_read_only(&self) -> bool {
        self.action == Action::List
    }

    async fn run(self, Context { session, .. }: &Context) -> ToolResult {
        if self.action == Action::Add {
            session.as_lead("add a job").await?;
            return self.add(session).await;
        }
        let (client, entity) = (&session.author.client, session.author.entity());
        let listed = client.jobs().await?;
        let mut own = listed.jobs.iter().filter(|job| job.entity == entity);
        if self.action == Action::List {
            let describe = |job: &Job| {
                let what = one_line(&job.spec.what(), WHAT_BYTES);
                let facts = format!("{}, last run {}\n{what}", job.spec.when, job.run_line());
                let next = job.next_line();
                format!("Job {}, next {next}:\n{}", label(&job.spec.name), quotation(&facts))
            };
            let list: String = own.map(describe).collect();
            return Ok(Output::of(if list.is_empty() { "You have no job.".into() } else { list }));
        }
        session.as_lead("remove a job").await?;
        let name = given(self.name.as_ref()).ok_or("name: is missing")?.to_lowercase();
        let job = own.find(|job| job.spec.name == *name).ok_or("name: you have no such job")?;
        loom_schedule::remove(client, job).await?;
        Approvals::of(client.home()).remove(job)?;
        Ok(Output::of("It is removed."))
    }
}

impl Scheduler {
    async fn add(self, session: &SessionContext) -> ToolResult {
        let [name, cron, every, at, prompt, command] =
            [&self.name, &self.cron, &self.every, &self.at, &self.prompt, &self.command]
                .map(|field| given(field.as_ref()));
        let action = match (prompt, command) {
            (Some(prompt), None) => schedule::Action::Prompt(prompt.into()),
            (None, Some(line)) => schedule::Action::Command(line.into()),
            _ => return Err("Give a prompt or a command.".into()),
        };
        let spec = JobSpec {
            name: name.unwrap_or_default().parse().map_err(|problem| format!("name: {problem}"))?,
            when: Timing { cron, every, at, zone: None }.when()?,
            folder: session.agent.executor().root().path().to_string_lossy().into(),
            budget: self.budget.filter(|usd| *usd != 0.0),
            discipline: None,
            model: None,
            timeout_seconds: TIMEOUT_SECONDS,
            action,
        };
        let (client, project) = (&session.author.client, session.agent.project().to_owned());
        let job = loom_schedule::add(client, &session.author.entity(), Some(project), spec).await?;
        let name = shell_word(&job.spec.name);
        if session.approve("a scheduled job", &job.description()).await == Some(true) {
            Approvals::of(client.home()).add(&job)?;
            return Ok(Output::of("It is added and approved. `loom schedule run` starts it."));
        }
        Ok(Output::of(format!(
            "It is added, and will not run until a person runs `loom schedule approve {name}`."
        )))
    }
}
