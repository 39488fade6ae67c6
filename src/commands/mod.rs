//! What each command does.

mod agent;
mod append;
mod archive;
mod ask;
mod connect;
mod contain;
mod decide;
mod doctor;
mod dream;
mod entity;
mod export;
mod fleet;
mod git;
pub(crate) mod hook;
mod import;
mod lens;
mod lessons;
mod mcp;
mod operate;
mod pause;
mod plugin;
mod project;
mod queue;
mod read;
mod report;
mod room;
mod schedule;
mod serve;
mod setup;
mod sharing;
mod take_back;
mod todo;
mod uninstall;
mod upgrade;
mod weave;
mod why;

use std::{
    env, io,
    path::{Path, PathBuf},
    sync::{Arc, Once},
};

use anyhow::Result;
use clap::CommandFactory;
use jiff::Timestamp;
use loom_client::{Client, Endpoint, Given, Name, Queue, Settings, capture};
use loom_runtimes::Runtime;
use loom_server::{Database, Options};
use serde::Serialize;

use crate::{
    cli::{Cli, Command},
    exit::Exit,
    output,
};

/// What every command is given.
#[derive(Clone)]
pub(crate) struct Context {
    settings: Settings,
    given: Given,
    /// Whether the command line names the loom, and not only the environment.
    has_url_flag: bool,
    json: bool,
    /// The runtime whose work the command carries.
    runtime: Option<Runtime>,
    /// The loom's usual address, while a server of the moment stands in for it.
    known_as: Option<Endpoint>,
}

pub(crate) async fn run(Cli { command, global }: Cli) -> Result<Exit> {
    if let Command::Completions { shell } = command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "loom", &mut script);
        io::Write::write_all(&mut io::stdout(), &script)?;
        return Ok(Exit::Done);
    }
    let json = global.json;
    let mut given = Given::from(global);
    if let Command::Serve(serve) = &command {
        (given.webhook, given.ntfy) = (serve.webhook.clone(), serve.ntfy.clone());
    }
    let context = match (Context::new(given, json), &command) {
        (Err(error), Command::Contain(_) | Command::Exec(_)) => {
            return Ok(contain::not_run(&error.into()));
        }
        (context, _) => context?,
    };
    if matches!(command, Command::Forget(_) | Command::Redact(_) | Command::Retract(_))
        && let Some(entity) = context.settings.entity()
    {
        agent::refuse_worker(&context, entity, "take anything back").await?;
    }
    let warns = !matches!(command, Command::Serve(_) | Command::Doctor(_));
    let result = match command {
        Command::Serve(arguments) => serve::run(&context, arguments).await,
        Command::Append(arguments) => append::run(&context, arguments).await,
        Command::Learn(arguments) => lessons::learn(&context, arguments).await,
        Command::Lessons(arguments) => lessons::run(&context, arguments).await,
        Command::Confirm(arguments) => lessons::confirm(&context, arguments).await,
        Command::Forget(arguments) => lessons::forget(&context, arguments).await,
        Command::Why(arguments) => why::run(&context, arguments).await,
        Command::Dream(arguments) => Box::pin(dream::run(&context, arguments)).await,
        Command::Log(arguments) => read::log(&context, arguments).await,
        Command::Show { turn_id } => read::show(&context, &turn_id).await,
        Command::Search(arguments) => read::search(&context, arguments).await,
        Command::Report(arguments) => report::run(&context, arguments).await,
        Command::Project(arguments) => project::run(&context, arguments).await,
        Command::Status => read::status(&context).await,
        Command::Export(filters) => export::run(&context, filters).await,
        Command::Weave => weave::run(&context).await,
        Command::Lens(arguments) => lens::lens(&context, arguments).await,
        Command::Anchor(arguments) => lens::anchor(&context, arguments).await,
        Command::Login { address } => lens::login(&context, &address).await,
        Command::Ask(arguments) => ask::ask(&context, arguments).await,
        Command::Answer(arguments) => ask::answer(&context, arguments).await,
        Command::Fleet(arguments) => fleet::fleet(&context, &arguments).await,
        Command::Heartbeat(arguments) => fleet::heartbeat(&context, arguments).await,
        Command::Drift(arguments) => fleet::drift(&context, arguments).await,
        Command::Entity(command) => entity::run(&context, command).await,
        Command::Queue(command) => queue::run(&context, command).await,
        Command::Retract(arguments) => take_back::retract(&context, arguments).await,
        Command::Redact(arguments) => take_back::redact(&context, arguments).await,
        Command::Contain(arguments) => Ok(contain::contain(&context, arguments).await),
        Command::Exec(arguments) => Ok(Box::pin(contain::exec(&context, arguments)).await),
        Command::Agent(arguments) => Box::pin(agent::run(&context, arguments)).await,
        Command::Plugin(arguments) => plugin::run(&context, arguments),
        Command::Swarm(arguments) => Box::pin(agent::swarm::run(&context, arguments)).await,
        Command::Schedule(arguments) => Box::pin(schedule::run(&context, arguments)).await,
        Command::Room(arguments) => room::run(&context, arguments).await,
        Command::Decide(arguments) => Box::pin(decide::run(&context, arguments)).await,
        Command::Todo(arguments) => Box::pin(todo::run(&context, arguments)).await,
        Command::Token(command) => operate::token(&context, command).await,
        Command::Backup(arguments) => archive::backup(&context, arguments).await,
        Command::Verify(arguments) => archive::verify(&context, arguments).await,
        Command::Restore(arguments) => archive::restore(&context, arguments).await,
        Command::Mcp(arguments) => Box::pin(mcp::run(context.clone(), arguments)).await,
        Command::Setup(arguments) => setup::run(&context, &arguments).await,
        Command::Upgrade(arguments) => upgrade::run(&context, arguments),
        Command::Uninstall(arguments) => uninstall::run(&context, &arguments),
        Command::Connect(arguments) => connect::run(&context, &arguments).await,
        Command::Doctor(arguments) => doctor::run(&context, &arguments).await,
        Command::Pause(arguments) => pause::run(&context, arguments),
        Command::Import(arguments) => import::run(&context, arguments).await,
        Command::Completions { .. } | Command::Hook(_) => unreachable!("these are done by now"),
    };
    if warns {
        queue::warn_of_failures(&context);
    }
    result
}

impl Context {
    fn new(given: Given, json: bool) -> loom_client::Result<Self> {
        let has_url_flag = given.url.is_some();
        let given = given.or_env()?;
        let settings = Settings::resolve(given.clone())?;
        Ok(Self { settings, given, has_url_flag, json, runtime: None, known_as: None })
    }

    /// This context with another calling entity.
    fn as_entity(&self, entity: Name) -> loom_client::Result<Self> {
        Self::new(self.given.clone().with_entity(entity), self.json)
    }

    /// A client of the calling entity's loom.
    fn client(&self) -> loom_client::Result<Client> {
        Ok(self
            .client_of(self.settings.endpoint(None)?)?
            .acting_for(self.settings.entity().cloned()))
    }

    /// A client of the loom that an entity's entries, lens and anchor are in.
    fn client_for(&self, entity: &Name) -> loom_client::Result<Client> {
        self.client_of(self.settings.endpoint(Some(entity))?)
    }

    fn client_of(&self, endpoint: Endpoint) -> loom_client::Result<Client> {
        let client = Client::new(endpoint, &self.settings)?.with_drainer(env::current_exe().ok());
        Ok(client.of_runtime(self.runtime.map(Runtime::entity)).known_as(self.known_as.clone()))
    }

    /// An entity's client for the work in the working folder.
    fn here_for(&self, entity: &Name) -> loom_client::Result<Client> {
        self.here(self.client_for(entity)?)
    }

    /// The client for the work in the working folder, or the private loom's if that takes it.
    fn here(&self, client: Client) -> loom_client::Result<Client> {
        match env::current_dir() {
            Ok(dir) => self.within(&dir, client),
            Err(_) => Ok(client),
        }
    }

    /// The project that is named, or else the working folder's, and the client of the loom that has it.
    fn in_project(&self, named: Option<String>) -> Result<(Client, String)> {
        let dir = env::current_dir()?.canonicalize()?;
        let client = self.client()?;
        Ok(match named {
            Some(project) if project != loom_client::project_of(&dir) => (client, project),
            _ => (self.within(&dir, client)?, loom_client::project_of(&dir)),
        })
    }

    fn within(&self, dir: &Path, client: Client) -> loom_client::Result<Client> {
        static TOLD: Once = Once::new();
        let shared = client.endpoint().url().to_owned();
        let client = client.working_in(dir, self.project_of(dir))?;
        if client.is_private() {
            let private = client.endpoint().url();
            TOLD.call_once(|| {
                note!("This project is not shared with {shared}, so it uses the private loom at {private}.");
            });
        }
        Ok(client)
    }

    /// A connected runtime's hooks name a folder outside any repository by its path.
    fn project_of(&self, dir: &Path) -> Option<String> {
        loom_client::repository_of(dir)
            .or_else(|| self.runtime.map(|_| dir.to_string_lossy().into()))
    }

    /// The entity that an argument names, or else the calling entity.
    fn entity(&self, named: Option<Name>, how: &str) -> loom_client::Result<Name> {
        let unnamed =
            || loom_client::Error::Setting(format!("which entity? Give {how}, or set LOOM_ENTITY"));
        named.or_else(|| self.settings.entity().cloned()).ok_or_else(unnamed)
    }

    /// The entity that is named or set, or else the one whose token the caller has.
    async fn caller(&self, named: Option<Name>, how: &str) -> loom_client::Result<Name> {
        match self.entity(named, how) {
            Err(unnamed) if self.has_token() => {
                // A writer never waits on a sick server, not even to learn its own name.
                let identity =
                    tokio::time::timeout(self.settings.write_deadline(), self.client()?.whoami())
                        .await;
                match identity {
                    Ok(Err(refusal @ loom_client::Error::Refused { status: 401, .. })) => {
                        Err(refusal)
                    }
                    other => other.ok().and_then(|identity| identity.ok()?.name).ok_or(unnamed),
                }
            }
            known => known,
        }
    }

    /// The calling entity. A person need not be one.
    async fn caller_or_operator(&self) -> Name {
        self.caller(None, "--entity").await.unwrap_or_else(|_| Name::known("operator"))
    }

    /// The calling entity, or else the only one that the caller's token can write as.
    async fn writer(&self) -> loom_client::Result<Option<Name>> {
        if self.settings.entity().is_some() || !self.has_token() {
            return Ok(self.settings.entity().cloned());
        }
        let identity = self.client()?.whoami().await?;
        Ok(identity.name.filter(|_| !identity.operator))
    }

    fn has_token(&self) -> bool {
        let login = self.settings.only_login();
        self.given.token.is_some()
            || self.settings.file().token.is_some()
            || login.is_some_and(|endpoint| endpoint.token().is_some())
    }

    /// The database that a flag names, else the environment, else `loom.toml`.
    fn database(&self, given: Option<String>) -> loom_client::Result<Option<Database>> {
        let in_environment =
            env::var("LOOM_DATABASE_URL").ok().filter(|url| !url.trim().is_empty());
        let urls = [
            ("--database-url", given),
            ("LOOM_DATABASE_URL", in_environment),
            ("database_url in loom.toml", self.settings.file().database_url.clone()),
        ];
        let first = urls.into_iter().find_map(|(place, url)| Some((place, url?)));
        first
            .map(|(place, url)| {
                url.parse()
                    .map_err(|problem| loom_client::Error::Setting(format!("{place}: {problem}")))
            })
            .transpose()
    }

    fn entities_dir(&self, given: Option<PathBuf>) -> PathBuf {
        let in_home = self.settings.file().entities_dir.as_deref().unwrap_or(Path::new("entities"));
        let given = given.or_else(|| {
            env::var_os("LOOM_ENTITIES_DIR").filter(|dir| !dir.is_empty()).map(Into::into)
        });
        given.unwrap_or_else(|| self.settings.home().join(in_home))
    }

    /// Every offline queue, those of the private loom too.
    fn all_queues(&self) -> loom_client::Result<Vec<Queue>> {
        Ok([self.settings.queues().all()?, self.settings.private_queues().all()?].concat())
    }

    /// What a server in this home keeps out of its log.
    fn screen(&self, options: &mut Options) {
        options.masker = self.settings.masker().clone();
        options.ignored = capture::exclusions(&self.settings.ignore_projects());
        let home = self.settings.home().to_owned();
        options.paused = Arc::new(move || {
            let (pauses, now) = (capture::Pauses::of(&home), Timestamp::now());
            Box::new(move |entry| {
                let time = entry.ts_utc.unwrap_or(now);
                pauses.as_ref().is_ok_and(|pauses| pauses.hold_for(entry.project.as_deref(), time))
            })
        });
    }

    /// Prints a result: as JSON if that was asked for, and otherwise for a person.
    fn print(
        &self,
        result: &impl Serialize,
        for_a_person: impl FnOnce() -> io::Result<()>,
    ) -> Result<Exit> {
        if self.json { output::json(result) } else { for_a_person() }?;
        Ok(Exit::Done)
    }
}
