//! One firing of a job: its claim, its run under a lease, and its record.

use std::{process::Command, time::Duration};

use jiff::Timestamp;
use loom_client::{Client, NewEntry, Result, TurnId, host_name};
use loom_contain::{
    Root,
    job::{self, Ending},
};
use loom_exec::{Executor, Request};
use loom_schemas::schedule::{Action, Job, Run, RunState};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{Runner, discipline_prompt, entries};

const OUTPUT_BYTES: usize = 16 << 10;
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Firing<'a> {
    runner: &'a Runner<'a>,
    client: &'a Client,
    job: &'a Job,
    /// As it was last recorded, and the entry of that.
    run: Run,
    last: Option<TurnId>,
}

impl<'a> Firing<'a> {
    pub(crate) fn new(
        runner: &'a Runner,
        client: &'a Client,
        job: &'a Job,
        due: Timestamp,
    ) -> Self {
        let run = Run {
            job: job.turn_id.clone(),
            step: job.steps,
            due_utc: due,
            host: host_name(),
            state: RunState::Running,
            lease_seconds: runner.lease.as_secs().try_into().unwrap_or(u32::MAX),
            failures: job.run.as_ref().map_or(0, |run| run.failures),
        };
        Self { runner, client, job, run, last: job.run_id.clone() }
    }

    /// Does nothing if another runner gets the firing.
    pub(crate) async fn run(mut self, stop: &CancellationToken) -> Result<()> {
        let (Self { runner, client, job, .. }, name) = (&self, &self.job.spec.name);
        let (runner, client, job) = (*runner, *client, *job);
        // Past its lease, a claim would be good for nothing.
        let lapses = Instant::now() + runner.lease / 2;
        if !self.record("", || stop.is_cancelled() || Instant::now() > lapses).await? {
            return Ok(());
        }
        (runner.tell)(&format!("{name}: started"));
        let over = stop.child_token();
        let work = async {
            let ran = perform(runner, client, job, &over).await;
            over.cancel();
            ran.unwrap_or_else(|problem| (Ending::Exited(loom_contain::REFUSED.into()), problem))
        };
        let hold = async {
            let mut is_own = Ok(true);
            while matches!(is_own, Ok(true))
                && over.run_until_cancelled(sleep(runner.lease / 3)).await.is_some()
            {
                is_own = self.record("", || stop.is_cancelled()).await;
            }
            over.cancel();
            is_own
        };
        let ((ending, output), is_own) = tokio::join!(Box::pin(work), hold);
        let has_succeeded = ending == Ending::Exited(0);
        (self.run.state, self.run.failures) = match ending {
            _ if has_succeeded => (RunState::Succeeded, 0),
            Ending::Stopped => (RunState::Failed, self.run.failures),
            _ => (RunState::Failed, self.run.failures.saturating_add(1)),
        };
        let remark = if has_succeeded { String::new() } else { format!("[{ending}]") };
        (runner.tell)(format!("{name}: {} {remark}", self.run.state).trim_end());
        // The agent records a discipline itself, since its answer could as well be an excuse.
        let is_agents = matches!(job.spec.action, Action::Prompt(_) | Action::Discipline);
        if let Some(done) = job.spec.discipline.as_ref().filter(|_| has_succeeded && !is_agents) {
            client.append(entries::of_discipline(job, done)).await?;
        }
        if !(is_own? && self.record(&(output + &remark), || stop.is_cancelled()).await?) {
            (runner.tell)(&format!("{name}: its lease lapsed, and another runner has the job"));
        }
        Ok(())
    }

    /// Writes the next record, through an outage too unless it `gives_up`. Returns whether the job is still its own.
    async fn record(&mut self, output: &str, gives_up: impl Fn() -> bool) -> Result<bool> {
        self.run.step += 1;
        let entry: NewEntry = entries::of_run(self.job, &self.run, self.last.take(), output);
        self.last.clone_from(&entry.turn_id);
        loop {
            match self.client.write_first(entry.clone()).await {
                Err(error) if error.is_outage() && !gives_up() => sleep(RETRY).await,
                written => return written,
            }
        }
    }
}

/// How it ended and what it printed, or why it was not run.
async fn perform(
    runner: &Runner<'_>,
    client: &Client,
    job: &Job,
    stop: &CancellationToken,
) -> Result<(Ending, String), String> {
    let (spec, limit) = (&job.spec, Duration::from_secs(job.spec.timeout_seconds.into()));
    let agent = |prompt: Option<&str>| {
        let duty = spec.discipline.as_deref().map(discipline_prompt);
        let prompt = prompt.into_iter().chain(duty.as_deref()).collect::<Vec<_>>().join("\n\n");
        vec!["agent".to_owned(), "--priority=job".into(), format!("--prompt={prompt}")]
    };
    let arguments = match &spec.action {
        Action::Command(line) => {
            let root = Root::new(&spec.folder).map_err(|error| error.to_string())?;
            let client = client.clone().working_in(root.path(), job.project.clone());
            let client = client.map_err(|error| error.to_string())?;
            let executor = Executor::new(client, runner.settings, job.entity.clone(), root);
            let command = ["bash", "-c", line].map(Into::into).into();
            let environment = vec![("LOOM_ENTITY".into(), Some(job.entity.as_str().into()))];
            let request = Request { command, limit, environment, ..Request::default() };
            let admitted = Box::pin(executor.admit(request)).await;
            let admitted = admitted.map_err(|refusal| format!("It was refused: {refusal}.\n"))?;
            return Ok(admitted.unrecorded(OUTPUT_BYTES, stop.cancelled()).await);
        }
        Action::Prompt(prompt) => agent(Some(prompt)),
        Action::Discipline => agent(None),
        Action::Weave => vec!["weave".into()],
        Action::Dream => vec!["dream".into()],
        Action::Review => vec!["decide".into(), "review".into()],
    };
    let mut command = Command::new(&runner.program);
    command.args(arguments).current_dir(&spec.folder);
    command.args(spec.model.iter().map(|name| format!("--model={name}")));
    command.args(spec.budget.map(|usd| format!("--budget={usd}")));
    command.envs(runner.environment.clone()).env("LOOM_ENTITY", job.entity.as_str());
    let ran = job::captured(command, limit, OUTPUT_BYTES, stop.cancelled()).await;
    ran.map_err(|error| format!("{} cannot be started: {error}\n", runner.program.display()))
}
