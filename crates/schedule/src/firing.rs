//! One firing of a job: its claim, its run under a lease, and its record.

use std::{error::Error, process::Command, time::Duration};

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

use crate::{Approvals, Runner, discipline_prompt, entries};

const OUTPUT_BYTES: usize = 16 << 10;
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Firing<'a> {
    runner: &'a Runner<'a>,
    client: &'a Client,
    job: &'a Job,
    /// As it was last recorded, and the entry of that.
    run: Run,
    last: Option<TurnId>,
    was_refused: bool,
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
        Self { runner, client, job, run, last: job.run_id.clone(), was_refused: false }
    }

    /// Does nothing if another runner gets the firing.
    pub(crate) async fn run(mut self, stop: &CancellationToken) -> Result<(), Box<dyn Error>> {
        let (runner, client, job) = (self.runner, self.client, self.job);
        if !self.claim(stop).await? {
            return Ok(());
        }
        if !Approvals::of(runner.settings.home()).note_start(job, self.run.due_utc)? {
            self.run.state = RunState::Lost;
            self.tell("that firing has run here before, and the loom has lost its record");
            return Ok(self.record("", stop).await.map(drop)?);
        }
        self.tell("started");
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
                is_own = self.record("", stop).await;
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
        self.tell(format!("{} {remark}", self.run.state).trim_end());
        if !(is_own? && self.record(&(output + &remark), stop).await?) {
            self.tell("its lease lapsed, and another runner has the job");
        }
        // The agent records a discipline itself, since its answer could as well be an excuse.
        let is_agents = matches!(job.spec.action, Action::Prompt(_) | Action::Discipline);
        if let Some(done) = job.spec.discipline.as_ref().filter(|_| has_succeeded && !is_agents) {
            client.append(entries::of_discipline(job, done)).await?;
        }
        Ok(())
    }

    /// Returns whether the firing is this runner's.
    async fn claim(&mut self, stop: &CancellationToken) -> Result<bool> {
        let (entry, started) = (self.next_entry(""), Instant::now());
        loop {
            // It may have been stored, so it is sent again, for as long as its lease would be of use.
            let may_wait = started.elapsed() < self.runner.lease / 2 && !stop.is_cancelled();
            match self.write(&entry).await {
                Err(error) if error.is_outage() && may_wait => sleep(RETRY).await,
                written => return written,
            }
        }
    }

    /// Writes the next record, however long the loom is away or the project paused. Returns whether the job is
    /// still this runner's.
    async fn record(&mut self, output: &str, stop: &CancellationToken) -> Result<bool> {
        let mut entry = self.next_entry(output);
        loop {
            match self.write(&entry).await {
                Ok(false) if self.skip_taken_ids().await => entry = self.next_entry(output),
                Err(error) if !stop.is_cancelled() => {
                    if !error.is_outage() && !std::mem::replace(&mut self.was_refused, true) {
                        self.tell(&format!("its record waits, and will have no output: {error}"));
                        entry = self.next_entry("");
                    }
                    sleep(RETRY).await;
                }
                written => return written,
            }
        }
    }

    /// Returns whether the last record is still the job's latest, so that it was no runner that took the next id.
    async fn skip_taken_ids(&mut self) -> bool {
        let mut jobs = self.client.jobs().await.into_iter().flat_map(|listed| listed.jobs);
        let own = jobs.find(|job| job.run.is_some() && job.run_id == self.last);
        own.inspect(|job| self.run.step = job.steps).is_some()
    }

    /// What a run printed during a pause is not stored afterwards.
    fn next_entry(&self, output: &str) -> NewEntry {
        let run = Run { step: self.run.step + 1, ..self.run.clone() };
        entries::of_run(
            self.job,
            &run,
            self.last.clone(),
            if self.was_refused { "" } else { output },
        )
    }

    async fn write(&mut self, entry: &NewEntry) -> Result<bool> {
        let is_first = self.client.write_first(entry.clone()).await?;
        if is_first {
            (self.run.step, self.last) = (self.run.step + 1, entry.turn_id.clone());
        }
        Ok(is_first)
    }

    fn tell(&self, what: &str) {
        (self.runner.tell)(&format!("{}: {what}", self.job.spec.name));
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
