//! `loom agent`.

mod headless;
mod printer;
pub(super) mod swarm;
mod terminal;

use std::{
    env,
    io::{self, IsTerminal},
    path::{self, Path},
    sync::Arc,
};

use anyhow::{Result, bail};
use loom_agent::{
    Agent, Error, Event, Frontend, Options, RemoteSecret, Routing, Session, WORKER_VARIABLE,
    worker_refusal,
};
use loom_client::Name;
use loom_schemas::{
    REMOTE_SECRET_VARIABLE,
    text::{count, shell_word},
    turn::Origin,
};
use tokio_util::sync::CancellationToken;

use self::{printer::Printer, terminal::Relay};
use super::{Context, contain};
use crate::{cli, exit::Exit, output};

/// As a shell gives it for Ctrl-C.
const INTERRUPTED: Exit = Exit::Passed(130);
/// Who the agent is, if nothing says.
const DEFAULT_ENTITY: &str = "loom-agent";

pub(super) async fn run(context: &Context, arguments: cli::Agent) -> Result<Exit> {
    let task = arguments.prompt.as_deref().map(headless::read_task).transpose()?;
    let is_attended =
        task.is_none() && !arguments.drain && !context.json && terminal::is_available();
    let (relay, updates) = Relay::new();
    let frontend: Arc<dyn Frontend> = if is_attended { Arc::new(relay) } else { Arc::new(Printer) };
    let secret = arguments.remote.then(|| remote_secret(&*frontend)).transpose()?;
    let agent = start(context, &arguments.work, frontend, secret).await?;
    if arguments.drain {
        return Box::pin(headless::drain(context, &agent)).await;
    }
    let mut session = match arguments.resume.as_deref() {
        None => agent.start(),
        Some("last") => {
            let last = agent.last_session().await.inspect_err(|error| {
                if matches!(error, Error::Loom(error) if error.is_outage()) {
                    note!("Without the loom, a session can be resumed only by its id.");
                }
            });
            agent.resume(&last.map_err(plain)?).await.map_err(plain)?
        }
        Some(id) => agent.resume(id).await.map_err(plain)?,
    };
    let exit = if is_attended {
        let outcome;
        (session, outcome) = Box::pin(terminal::converse(&agent, session, updates)).await;
        outcome.map(|()| Exit::Done)
    } else {
        note!("Session {}, with {}", session.id(), agent.model_name());
        headless::work(context, &agent, &mut session, task).await
    };
    sign_off(&agent, &session, is_attended);
    session.close().await;
    exit
}

async fn start(
    context: &Context,
    arguments: &cli::Work,
    frontend: Arc<dyn Frontend>,
    remote_secret: Option<RemoteSecret>,
) -> Result<Agent> {
    let entity = entity(context).await?;
    refuse_worker(context, &entity, "start an agent").await?;
    let root = contain::root(Path::new("."))?;
    let project = arguments.project.clone().unwrap_or_else(|| loom_client::project_of(root.path()));
    let client = context.here_for(&entity)?.working_in(root.path(), Some(project))?;
    let options = options(arguments, remote_secret)?;
    Agent::new(client, &context.settings, entity, root, options, frontend).await.map_err(plain)
}

/// A new one is shown only at a terminal, since a contained command could read a file that it was written to.
fn remote_secret(frontend: &dyn Frontend) -> Result<RemoteSecret> {
    match env::var(REMOTE_SECRET_VARIABLE).ok().filter(|given| !given.is_empty()) {
        Some(given) => RemoteSecret::new(&given).map_err(plain),
        None if io::stderr().is_terminal() => {
            let secret = RemoteSecret::generate();
            frontend
                .show(Event::Note(&format!("The secret for the dashboard is {}", secret.reveal())));
            Ok(secret)
        }
        None => {
            let problem = format!(
                "--remote: with no terminal to show a secret on, put one in {REMOTE_SECRET_VARIABLE}"
            );
            Err(loom_client::Error::Setting(problem).into())
        }
    }
}

/// The calling entity, which a loom with no tokens does not insist on.
pub(super) async fn entity(context: &Context) -> loom_client::Result<Name> {
    match context.caller(None, "--entity").await {
        Err(_) if !context.has_token() => Ok(Name::known(DEFAULT_ENTITY)),
        named => named,
    }
}

pub(super) fn routing(model: &cli::Model) -> io::Result<Routing> {
    Ok(Routing {
        table: model.routes.as_ref().map(path::absolute).transpose()?,
        model: model.name.clone(),
        base_url: model.base_url.clone(),
        wire: model.wire,
        key_env: model.key_env.clone(),
        window: model.window,
        reserve: model.reserve,
        effort: model.effort,
        vision: model.vision.then_some(true),
        headers: model.headers.clone(),
        prices: model.prices,
        timeout: model.timeout.map(jiff::SignedDuration::unsigned_abs),
    })
}

fn options(arguments: &cli::Work, remote_secret: Option<RemoteSecret>) -> io::Result<Options> {
    let routing = routing(&arguments.model)?;
    let cli::Work { budget, max_steps, lease, priority, .. } = *arguments;
    let project = arguments.project.clone();
    let (tools, also_writable) =
        (arguments.allow.clone(), contain::absolute(&arguments.allow_write)?);
    Ok(Options {
        routing,
        project,
        budget,
        max_steps,
        priority,
        remote_secret,
        lease: lease.unsigned_abs(),
        tools,
        also_writable,
    })
}

fn sign_off(agent: &Agent, session: &Session, is_attended: bool) {
    tell_spending(agent);
    if !session.is_empty() && session.is_resumable() && (is_attended || session.is_unfinished()) {
        note!("To go on with this session, add --resume {}", shell_word(session.id()));
    }
}

fn tell_spending(agent: &Agent) {
    let spending = agent.spending();
    if spending.tokens.total() > 0 {
        let cost = spending.cost_usd.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
        let (calls, tokens) =
            (count(spending.calls, "model call"), count(spending.tokens.total(), "token"));
        note!("{calls}, {tokens}{cost}");
    }
}

/// Refuses what a worker's command may not do, and records that.
pub(super) async fn refuse_worker(context: &Context, entity: &Name, action: &str) -> Result<()> {
    let Ok(lead) = env::var(WORKER_VARIABLE) else { return Ok(()) };
    let mut origin = Origin::new(entity.clone(), Name::known(loom_exec::RUNTIME), "loom");
    origin.project = env::current_dir().ok().map(|dir| loom_client::project_of(&dir));
    // If this fails, the worker's own record of the command still tells of it.
    let _ = context.here_for(entity)?.write(&[worker_refusal(&origin, &lead, action)]).await;
    bail!("a worker cannot {action}")
}

/// The loom's own errors have their exit codes and their advice.
fn plain(error: Error) -> anyhow::Error {
    match error {
        Error::Loom(error) => error.into(),
        error => error.into(),
    }
}

/// Prints why a turn or a drain ended early.
pub(super) fn report(error: Error) -> Exit {
    let exit = match &error {
        Error::Stopped => INTERRUPTED,
        Error::ModelAway(_) => Exit::Unreachable,
        _ => Exit::Failed,
    };
    match error {
        Error::Loom(error) => return crate::exit::report(&error.into()),
        _ => output::error(advice_on(&error)),
    }
    exit
}

/// An error, with the flag that helps against it.
fn advice_on(error: &Error) -> String {
    match error {
        Error::Steps(_) => format!("{error}; --max-steps allows more"),
        Error::Cut(why) if why.contains("limit") => format!("{error}; --reserve allows more"),
        _ => error.to_string(),
    }
}

/// Runs `work`, and cancels `stop` when `signal` comes. The work then winds down by itself.
pub(super) async fn stopping_at<T>(
    signal: impl Future<Output = ()>,
    stop: &CancellationToken,
    work: impl Future<Output = T>,
) -> T {
    let watch = async {
        signal.await;
        stop.cancel();
        std::future::pending().await
    };
    tokio::select! {
        result = work => result,
        never = watch => never,
    }
}
