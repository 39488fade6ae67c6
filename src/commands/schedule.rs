//! `loom schedule`.

use std::{env, ffi::OsString, path};

use anyhow::{Context as _, Result, bail, ensure};
use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use loom_client::{Client, Error};
use loom_contain::Sandbox;
use loom_exec::Operator;
use loom_runtimes::Runtime;
use loom_schedule::{Approvals, Runner, TIMEOUT_SECONDS, Timing};
use loom_schemas::{
    Object,
    schedule::{Action, Job, JobSpec},
    text::{one_line, shell_word},
};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Context, agent, contain};
use crate::{
    cli::{AddJob, Schedule, ScheduleCommand},
    exit::Exit,
    output,
    signals::told_to_end,
};

const WHAT_BYTES: usize = 50;
/// A shorter start of a digest could be a name.
const LEAST_DIGITS: usize = 8;

pub(super) async fn run(context: &Context, Schedule { command }: Schedule) -> Result<Exit> {
    let approvals = Approvals::of(context.settings.home());
    match command.unwrap_or(ScheduleCommand::List) {
        ScheduleCommand::List => list(context, &approvals).await,
        ScheduleCommand::Add(arguments) => add(context, &approvals, *arguments).await,
        ScheduleCommand::Show { job } => show(context, &approvals, &job).await,
        ScheduleCommand::Approve { job, undo: true, .. } => {
            let Listed { job, .. } = find(context, &job).await?;
            approvals.remove(&job)?;
            let name = &job.spec.name;
            context.print(&json!({"withdrawn": name}), || say!("{name} is not approved here."))
        }
        ScheduleCommand::Approve { job, digest, .. } => {
            approve(context, &approvals, &job, digest.as_deref()).await
        }
        ScheduleCommand::Remove { job } => {
            let Listed { job, loom } = find(context, &job).await?;
            let loom = loom_schedule::client_for(&context.settings, &loom, &job.entity);
            agent::refuse_worker(context, &job.entity, "remove a job").await?;
            loom.check_writes_as(&job.entity).await?;
            approvals.remove(&job)?;
            let name = &job.spec.name;
            let removed = loom_schedule::remove(&loom, &job).await;
            removed.with_context(|| format!("{name} will not run here, but is not removed"))?;
            context.print(&json!({"removed": name}), || say!("{name} is removed."))
        }
        ScheduleCommand::Run { lease } => keep_running(context, lease).await,
    }
}

/// A job, with the loom that has it.
struct Listed {
    job: Job,
    loom: Client,
}

/// The caller's loom, and the private one if there is that.
fn looms(context: &Context) -> Result<Vec<Client>> {
    let shared = context.client()?;
    let private = shared.private()?;
    Ok([shared].into_iter().chain(private).collect())
}

async fn all(context: &Context) -> Result<Vec<Listed>> {
    let mut all = Vec::new();
    for loom in looms(context)? {
        let listed = match loom.jobs().await {
            Err(error) if loom.is_private() && error.is_outage() => continue,
            listed => listed?,
        };
        all.extend(listed.jobs.into_iter().map(|job| Listed { job, loom: loom.clone() }));
    }
    Ok(all)
}

async fn find(context: &Context, sought: &str) -> Result<Listed> {
    let (mut found, sought) = (all(context).await?, sought.trim().to_lowercase());
    found.retain(|Listed { job, .. }| job.spec.name == *sought || has_digest(job, &sought));
    let is_own = |it: &Listed| Some(&it.job.entity) == context.settings.entity();
    if found.iter().any(is_own) {
        found.retain(is_own);
    }
    if found.len() > 1 {
        let one = |Listed { job, .. }: &Listed| format!("{:.12} of {}", digest(job), job.entity);
        let all: Vec<_> = found.iter().map(one).collect();
        bail!("several jobs are called {sought}; name one by its digest: {}", all.join(", "));
    }
    found.pop().with_context(|| format!("there is no job {sought}; `loom schedule` lists them"))
}

fn digest(job: &Job) -> String {
    job.digest().to_string()
}

fn has_digest(job: &Job, start: &str) -> bool {
    start.len() >= LEAST_DIGITS && digest(job).starts_with(start)
}

async fn list(context: &Context, approvals: &Approvals) -> Result<Exit> {
    let all = all(context).await?;
    let jobs: Vec<_> = all.iter().map(|it| as_json(&it.job, approvals)).collect();
    context.print(&json!({"jobs": jobs}), || {
        if all.is_empty() {
            note!("There is no job. Add one with `loom schedule add`.");
            return Ok(());
        }
        let row = |Listed { job, .. }: &Listed| {
            [
                job.spec.name.to_string(),
                job.entity.to_string(),
                job.spec.when.to_string(),
                job.next_line(),
                job.run_line(),
                if approvals.has(job) { "yes" } else { "no" }.into(),
                one_line(&job.spec.what(), WHAT_BYTES),
            ]
        };
        let heads = ["JOB", "ENTITY", "WHEN", "NEXT", "LAST RUN", "APPROVED HERE", "DOES"];
        output::table(heads, &all.iter().map(row).collect::<Vec<_>>())
    })
}

fn as_json(job: &Job, approvals: &Approvals) -> serde_json::Value {
    let mut value = json!(job);
    (value["digest"], value["approved"]) = (digest(job).into(), approvals.has(job).into());
    value
}

async fn add(context: &Context, approvals: &Approvals, given: AddJob) -> Result<Exit> {
    let AddJob { name, cron, every, at, zone, discipline, model, budget, .. } = given;
    let [cron, every, at, zone] = [&cron, &every, &at, &zone].map(Option::as_deref);
    let when = Timing { cron, every, at, zone }.when()?;
    // A line that was pasted from a Windows file would run with a carriage return in it.
    let tidy = |text: String| text.replace("\r\n", "\n").trim().to_owned();
    let action = match (given.prompt, given.command) {
        (Some(prompt), _) => Action::Prompt(tidy(prompt)),
        (_, Some(line)) => Action::Command(tidy(line)),
        _ if given.weave => Action::Weave,
        _ if given.dream => Action::Dream,
        _ if given.review => Action::Review,
        _ => Action::Discipline,
    };
    let setting = |error| Error::Setting(format!("folder: {}: {error}", given.folder.display()));
    let folder = given.folder.canonicalize().map_err(setting)?;
    if action.is_contained() {
        let sandbox = Sandbox::new(contain::root(&folder).context("folder")?);
        Operator::of(&context.settings).check(&sandbox).context("folder")?;
    }
    let entity = agent::entity(context).await?;
    agent::refuse_worker(context, &entity, "add a job").await?;
    let client = context.within(&folder, context.client_for(&entity)?)?;
    let seconds = |time: SignedDuration| time.as_secs().try_into().unwrap_or(u32::MAX);
    let spec = JobSpec {
        folder: folder.to_str().context("folder: its path is not UTF-8")?.into(),
        timeout_seconds: given.timeout.map_or(TIMEOUT_SECONDS, seconds),
        name,
        when,
        action,
        discipline,
        model,
        budget,
    };
    let project = loom_client::repository_of(&folder);
    let job = loom_schedule::add(&client, &entity, project, spec).await?;
    let agents_variable = Runtime::agent_variable();
    if agents_variable.is_none() {
        approvals.add(&job)?;
    }
    let name = shell_word(&job.spec.name);
    context.print(&as_json(&job, approvals), || match agents_variable {
        Some(_) => {
            say!("{name} is added, and waits until a person runs `loom schedule approve {name}`.")
        }
        None => say!(
            "{name} is added and approved here. Its first run is at {}, if `loom schedule run` is running.",
            job.next_line()
        ),
    })
}

async fn show(context: &Context, approvals: &Approvals, sought: &str) -> Result<Exit> {
    let Listed { job, loom } = find(context, sought).await?;
    let printed = match &job.run_id {
        Some(id) => {
            loom.get(id).await?.raw.and_then(|raw| raw.to::<Object>()?.get::<String>("output"))
        }
        None => None,
    };
    let mut value = as_json(&job, approvals);
    value["output"] = json!(printed);
    context.print(&value, || {
        let not = if approvals.has(&job) { "" } else { "not " };
        say!(
            "{}\n\nIts digest is {:.12}, which is {not}approved here.",
            job.description(),
            digest(&job)
        )?;
        job.problem.iter().try_for_each(|problem| say!("It cannot run: {problem}"))?;
        say!("Next run: {}\nLast run: {}", job.next_line(), job.run_line())?;
        printed
            .iter()
            .filter(|text| !text.is_empty())
            .try_for_each(|text| say!("\n{}", text.trim_end()))
    })
}

async fn approve(
    context: &Context,
    approvals: &Approvals,
    sought: &str,
    read: Option<&str>,
) -> Result<Exit> {
    if let Some(variable) = Runtime::agent_variable() {
        bail!("only a person can approve a job, and {variable} says that an agent runs this");
    }
    let Listed { job, loom } = find(context, sought).await?;
    let (name, entity) = (&job.spec.name, &job.entity);
    loom_schedule::client_for(&context.settings, &loom, entity).check_writes_as(entity).await?;
    if let Some(read) = read {
        ensure!(
            has_digest(&job, read.trim()),
            "--digest: that is not {name}'s; read the job again"
        );
    } else {
        note!("{}\n\nNext run: {}", job.description(), job.next_line());
        match output::ask("Let this machine run it?")? {
            Some(is_yes) => ensure!(is_yes, "{name} is not approved"),
            None => bail!("approve it at a terminal, or with --digest {:.12}", digest(&job)),
        }
    }
    approvals.add(&job)?;
    context.print(&json!({"approved": name}), || say!("{name} is approved here."))
}

async fn keep_running(context: &Context, lease: SignedDuration) -> Result<Exit> {
    let (given, settings) = (&context.given, &context.settings);
    let whole =
        |path: &Option<_>| path.as_ref().and_then(|it: &path::PathBuf| path::absolute(it).ok());
    let environment: [(_, Option<OsString>); _] = [
        ("LOOM_HOME", whole(&given.home).map(Into::into)),
        ("LOOM_QUEUE_DIR", whole(&given.queue_dir).map(Into::into)),
        ("LOOM_CA_CERT", whole(&given.ca_cert).map(Into::into)),
        ("LOOM_URL", given.url.as_ref().map(Into::into)),
        ("LOOM_TOKEN", given.token.as_ref().map(Into::into)),
    ];
    let runner = Runner {
        settings,
        program: env::current_exe()?,
        environment: environment.into_iter().filter_map(|(name, it)| Some((name, it?))).collect(),
        lease: lease.unsigned_abs(),
        tell: &|line| note!("{:.0}  {line}", Timestamp::now()),
    };
    let (looms, stop) = (looms(context)?, CancellationToken::new());
    note!("Running the jobs that are approved here. Ctrl-C stops.");
    let work = join_all(looms.iter().map(|loom| runner.run(loom, &stop)));
    agent::stopping_at(told_to_end()?, &stop, work).await;
    Ok(Exit::Done)
}
