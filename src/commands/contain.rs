//! `loom contain` and `exec`.

use std::{
    convert::Infallible,
    env,
    future::ready,
    io,
    os::unix::process::CommandExt,
    path::{self, Path, PathBuf},
    process::Command,
};

use anyhow::{Context as _, Result, anyhow};
use loom_client::{Name, NewEntry};
use loom_contain::{Root, Sandbox, Script, job::Ending};
use loom_exec::{ADMISSION_REFUSED, Admission, Executor, Operator, Request};
use loom_schemas::{REMOTE_SECRET_VARIABLE, time::format_exactly};

use super::Context;
use crate::{
    cli::{Contain, Exec},
    exit::Exit,
    output,
};

/// Whatever the cause, so that it cannot be taken for the command's own status.
pub(super) fn not_run(error: &anyhow::Error) -> Exit {
    output::error(format_args!("the command was not run: {error:#}"));
    Exit::NotRun
}

pub(super) fn root(dir: &Path) -> Result<Root> {
    Ok(Root::new(path::absolute(dir).context("the root")?)?)
}

pub(super) fn absolute(paths: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    paths.iter().map(path::absolute).collect()
}

/// It returns only if this process could not become the command.
pub(super) async fn contain(context: &Context, arguments: Contain) -> Exit {
    let Err(error) = become_command(context, arguments).await;
    match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::NotFound) => not_run(&error).max(Exit::Passed(127)),
        _ => not_run(&error),
    }
}

async fn become_command(context: &Context, arguments: Contain) -> Result<Infallible> {
    let (root, operator) = (root(&arguments.root)?, Operator::of(&context.settings));
    let program = Path::new(&arguments.command[0]);
    let (is_contained, note) = operator.contains(&root);
    note.iter().for_each(output::warning);
    if !is_contained {
        let error = Command::new(program).args(&arguments.command[1..]).exec();
        return Err(error).with_context(|| program.display().to_string());
    }

    // Leaving --provider out is no way past a refusal.
    let script = Script::of(&arguments.command);
    let named = arguments.provider.as_deref();
    let named = named.filter(|name| operator.admission(name) == Admission::Refused);
    if let Some(name) = named.or_else(|| operator.uncontainable(&script)) {
        return Err(refuse(context, name, &root).await);
    }
    let mut sandbox = Sandbox::new(root);
    if let Some(provider) = &arguments.provider {
        operator.accommodate(provider, &mut sandbox)?;
    }
    for path in arguments.allow_write {
        sandbox.allow(&path::absolute(path)?)?;
    }
    operator.check(&sandbox)?;
    let main = sandbox.root().main_repository();
    if let Some(git) = main.filter(|git| !sandbox.may_write(&git.join("objects"))) {
        let git = git.display();
        note!("This is a worktree. To let git commit, add --allow-write {git}");
    }
    Err(anyhow!(
        "the helper cannot be started: {}",
        sandbox.command(&arguments.command, None)?.env_remove(REMOTE_SECRET_VARIABLE).exec()
    ))
}

async fn refuse(context: &Context, provider: &str, root: &Root) -> anyhow::Error {
    let reason = format!("{provider} is declared not containable in loom.toml");
    let record = async {
        let source = match context.caller(None, "--entity").await {
            Ok(entity) => entity,
            Err(_) => provider.parse()?,
        };
        let mut entry =
            NewEntry::new(source.clone(), format!("A worker was not started: {reason}."))
                .with_event_type(Name::known(ADMISSION_REFUSED))
                .with_project(loom_client::repository_of(root.path()));
        entry.context.set("provider", provider);
        entry.context.set("root", &root.path().to_string_lossy());
        anyhow::Ok(context.within(root.path(), context.client_for(&source)?)?.append(entry).await?)
    };
    if let Err(error) = record.await {
        warning!("the refusal could not be recorded: {error}");
    }
    anyhow!(reason)
}

pub(super) async fn executor(
    context: &Context,
    entity: Option<Name>,
    dir: &Path,
) -> Result<Executor> {
    let entity = context.caller(entity, "--entity").await?;
    let root = root(dir)?;
    let client = context
        .client_for(&entity)?
        .working_in(root.path(), Some(loom_client::project_of(root.path())))?;
    Ok(Executor::new(client, &context.settings, entity, root))
}

pub(super) async fn exec(context: &Context, arguments: Exec) -> Exit {
    let Exec { command, timeout, snapshot, session, root, allow_write } = arguments;
    let (limit, dir) = (timeout.unsigned_abs(), env::current_dir().ok());
    let request = Request { command, limit, dir, snapshot, session, ..Request::default() };
    let run = async {
        let executor =
            executor(context, None, &root).await?.allowing_writes(absolute(&allow_write)?)?;
        let ask =
            |action| ready(output::ask(format_args!("This is {action}. Run it?")).ok().flatten());
        let job = executor.admit_asking(request, ask).await?;
        job.notes().iter().for_each(|note| note!("loom: {note}"));
        Ok(job.attended().await)
    };
    let outcome = match run.await {
        Ok(outcome) => outcome,
        Err(error) => return not_run(&error),
    };
    if outcome.ending == Ending::TimedOut {
        let limit = format_exactly(timeout);
        output::error(format_args!(
            "the command was ended after {limit}; --timeout allows it longer"
        ));
    }
    outcome.output.lines().for_each(output::error);
    if let Err(error) = outcome.entry {
        warning!("the run was not recorded: {error}");
    }
    Exit::Passed(u8::try_from(outcome.ending.status()).unwrap_or(u8::MAX))
}
