//! `loom connect`.

use std::{env, io, path};

use anyhow::Result;
use loom_client::{
    Endpoint, Name,
    capture::{Connection, Sharing},
};
use loom_runtimes::{
    Runtime,
    connect::{Change, Launch},
    hook::Hook,
};
use serde::Serialize;

use super::{Context, sharing};
use crate::{cli::Connect, exit::Exit, output};

#[derive(Serialize)]
pub(super) struct Report {
    runtime: Runtime,
    entity: Name,
    dry_run: bool,
    removed: bool,
    changes: Vec<Change>,
    /// The address that was saved for the entity, with any token.
    login: Option<String>,
    /// What it shares, and with which loom.
    sharing: Option<Connection>,
    #[serde(skip)]
    what_goes_where: Option<String>,
    /// The tools that it may now call without asking.
    allowed_tools: Vec<&'static str>,
    remarks: Vec<String>,
    pub(super) left_to_do: Option<&'static str>,
}

pub(super) async fn run(context: &Context, arguments: &Connect) -> Result<Exit> {
    let report = connect(context, arguments).await?;
    context.print(&report, || {
        report.print()?;
        report.left_to_do.map_or(Ok(()), |step| say!("Left for you: {step}."))
    })
}

/// The entity that a runtime is to write as, if it is not to use its own name.
pub(super) async fn named_entity(
    context: &Context,
    runtime: Runtime,
    remove: bool,
) -> Result<Option<Name>> {
    let named = match context.writer().await {
        Err(error) if !error.is_outage() && !remove => return Err(error.into()),
        named => named.unwrap_or_default(),
    };
    // Connecting again, as after an upgrade, keeps the entity.
    Ok(named.or_else(|| entity_of(&loom_runtimes::connect::connection(runtime).ok()??)))
}

pub(super) async fn connect(context: &Context, arguments: &Connect) -> Result<Report> {
    let Connect { runtime, dry_run, remove, .. } = *arguments;
    let named = named_entity(context, runtime, remove).await?;
    let mut plan = if remove {
        loom_runtimes::connect::disconnect(runtime)?
    } else {
        loom_runtimes::connect::connect(
            runtime,
            &launch(context)?.with("--entity", named.as_ref()),
        )?
    };
    let entity = named.unwrap_or_else(|| runtime.entity());
    let login = if remove { None } else { login(context, &entity)? };
    let mut choice = arguments.choice.clone();
    let connection = if remove {
        None
    } else {
        Some(sharing::choose(context, runtime, &entity, &mut choice).await?)
    };
    let describe = |connection| sharing::describe(connection, &context.client_for(&entity)?);
    let what_goes_where = connection.as_ref().map(describe).transpose()?;
    if !dry_run {
        // First, so that no hook runs with a login and without its limits.
        if let Some(connection) = &connection {
            sharing::record_all(context)?.set(runtime.entity(), connection.clone())?;
        }
        login.as_ref().map(|login| context.settings.save_login(&entity, login)).transpose()?;
        plan.apply()?;
        if remove {
            plan.remarks.extend(forget(context, runtime, &entity)?);
        }
    }
    Ok(Report {
        runtime,
        entity,
        dry_run,
        removed: remove,
        changes: plan.changes,
        login: login.map(|login| login.url().to_owned()),
        sharing: connection,
        what_goes_where,
        allowed_tools: plan.allowed_tools,
        remarks: plan.remarks,
        left_to_do: (!remove).then(|| runtime.steps_left()),
    })
}

/// Removes what Loom's home has for a runtime's connection. Returns why some of that stays, if it does.
fn forget(context: &Context, runtime: Runtime, entity: &Name) -> Result<Option<String>> {
    let settings = &context.settings;
    Hook::remove_state(settings.home(), runtime)?;
    // The choice of what to share limits whatever is still sent, so it stays for as long as anything may be.
    if !settings.queues().of(entity).is_empty()? {
        let again = "once `loom queue flush` has sent them, run this again";
        return Ok(Some(format!(
            "{entity} has queued entries, so its login and what it shares stay; {again}"
        )));
    }
    if *entity == runtime.entity() {
        settings.remove_login(entity)?;
    } else if settings.login(entity)?.is_some() {
        return Ok(Some(format!(
            "other programs may use the login of {entity}, so that stays, with what it shares"
        )));
    }
    Sharing::of(settings.home())?.remove(&runtime.entity())?;
    Ok(None)
}

/// This program, with the folders that it was given, since a runtime may not pass the environment on.
pub(super) fn launch(context: &Context) -> io::Result<Launch> {
    let absolute = |dir: &Option<_>| {
        let dir = dir.as_ref().map(path::absolute::<&path::PathBuf>).transpose();
        dir.map(|dir| dir.map(|dir| dir.display().to_string()))
    };
    // The usual home moves with this variable.
    let is_moved = context.given.home.is_some() || env::var_os("XDG_DATA_HOME").is_some();
    Ok(Launch::of(&env::current_exe()?)
        .with("--home", is_moved.then(|| context.settings.home().display()))
        .with("--queue-dir", absolute(&context.given.queue_dir)?))
}

pub(super) fn entity_of(launch: &Launch) -> Option<Name> {
    launch.option("--entity")?.parse().ok()
}

/// An address or a token that was given goes into Loom's private home, never into a runtime's files.
fn login(context: &Context, entity: &Name) -> Result<Option<Endpoint>> {
    let given = &context.given;
    if given.url.is_none() && given.token.is_none() {
        return Ok(None);
    }
    let (saved, meant) =
        (context.settings.login(entity)?, context.settings.endpoint(Some(entity))?);
    let is_known = match &saved {
        Some(saved) => saved.is_same_server(&meant),
        None => context.settings.is_own_server(&meant),
    };
    if is_known && given.token.is_none() {
        return Ok(None);
    }
    Ok(Some(meant).filter(|meant| saved.as_ref() != Some(meant)))
}

impl Report {
    pub(super) fn print(&self) -> io::Result<()> {
        let Self { runtime, entity, .. } = self;
        output::line(match (self.removed, self.changes.is_empty(), self.dry_run) {
            (true, true, _) => format!("{runtime} is not connected."),
            (true, false, true) => format!("Disconnecting {runtime} would change:"),
            (true, false, false) => {
                format!("Disconnected {runtime}. What it wrote stays. Changed:")
            }
            (false, true, _) => format!("{runtime} is connected already, as {entity}."),
            (false, false, true) => format!("Connecting {runtime} as {entity} would change:"),
            (false, false, false) => format!("Connected {runtime} as {entity}. Changed:"),
        })?;
        for change in &self.changes {
            say!("    {}", change.path.display())?;
            for edit in change.edits.iter().filter(|_| self.dry_run) {
                say!("        {edit}")?;
            }
        }
        if !self.allowed_tools.is_empty() {
            let (verb, tools) =
                (if self.dry_run { "would be" } else { "are" }, self.allowed_tools.join(", "));
            say!("These tools only read or add, and {verb} allowed without asking: {tools}.")?;
        }
        if let Some(url) = &self.login {
            let saved = if self.dry_run { "would be saved" } else { "is saved" };
            say!("The login of {entity} to {url} {saved} in Loom's home.")?;
        }
        if let Some(what_goes_where) = &self.what_goes_where {
            say!("From {runtime}, {what_goes_where}.")?;
        }
        self.remarks.iter().for_each(output::warning);
        Ok(())
    }
}
