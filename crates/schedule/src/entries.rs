//! The entries that add a job, remove it, and tell of its runs.

use std::collections::BTreeMap;

use loom_client::{Client, Error, Json, Level, Name, NewEntry, Result, TurnId};
use loom_schemas::{
    event_type,
    schedule::{Job, JobSpec, RUNTIME, Run},
};

/// Adds a job of an entity's, and returns it as the loom has it.
pub async fn add(
    client: &Client,
    entity: &Name,
    project: Option<String>,
    spec: JobSpec,
) -> Result<Job> {
    spec.check().map_err(Error::Setting)?;
    let name = &spec.name;
    if client.jobs().await?.jobs.iter().any(|it| it.entity == *entity && it.spec.name == *name) {
        return Err(Error::Setting(format!("name: {entity} has a job {name}; remove that first")));
    }
    let text = format!("Scheduled the job {name}, {}, for {}", spec.when, spec.what());
    let (id, mut entry) = (TurnId::generate(), entry(entity, project, event_type::JOB, text));
    entry.context.set("job", &spec);
    client.write_first(entry.with_turn_id(id.clone())).await?;
    let stored = client.jobs().await?.jobs.into_iter().find(|job| job.turn_id == id);
    let problem = match &stored {
        Some(job) if job.spec == spec && job.problem.is_none() => return Ok(job.clone()),
        Some(Job { problem: Some(problem), .. }) => problem.clone(),
        _ => "the job holds a credential or private text, which the loom masks. Have it read that from a file".into(),
    };
    if let Some(job) = stored {
        remove(client, &job).await?;
    }
    Err(Error::Setting(problem))
}

/// Removes a job. A runner that is at it stops.
pub async fn remove(client: &Client, job: &Job) -> Result<()> {
    let text = format!("Removed the job {}", job.spec.name);
    let mut entry = entry(&job.entity, job.project.clone(), event_type::JOB, text);
    entry.supersedes = [job.turn_id.clone()].into_iter().chain(job.run_id.clone()).collect();
    client.write_first(entry.with_turn_id(TurnId::generate())).await.map(drop)
}

/// The record of a run, which takes the place of the job's last.
pub(crate) fn of_run(job: &Job, run: &Run, last: Option<TurnId>, output: &str) -> NewEntry {
    let Run { state, host, due_utc, .. } = run;
    let text = format!("The job {} of {due_utc:.0} on {host}: {state}", job.spec.name);
    let mut entry = entry(&job.entity, job.project.clone(), event_type::JOB_RUN, text);
    entry.turn_id = Some(Run::id(&run.job, run.step));
    // Only the nonce makes two runners' equal claims a conflict, and not duplicates.
    entry.raw =
        Some(Json::of(&BTreeMap::from([("output", output), ("nonce", &TurnId::generate())])));
    (entry.refs, entry.supersedes) = (vec![job.turn_id.clone()], Vec::from_iter(last));
    entry.context.set("run", run);
    entry
}

/// Says that a job has done its discipline. It stands apart from the run's record, which will be superseded.
pub(crate) fn of_discipline(job: &Job, discipline: &Name) -> NewEntry {
    let text = format!("The job {} did the discipline {discipline}.", job.spec.name);
    let mut entry = entry(&job.entity, job.project.clone(), event_type::CRON_TICK, text);
    entry.context.set("discipline", discipline);
    entry.with_level(Level::RAW)
}

/// It is above the raw level, so that no retention loses a job or has it fire again.
fn entry(entity: &Name, project: Option<String>, kind: &'static str, text: String) -> NewEntry {
    NewEntry::new(entity.clone(), text)
        .with_event_type(Name::known(kind))
        .with_runtime(Name::known(RUNTIME))
        .with_project(project)
        .with_level(Level::THREAD)
}
