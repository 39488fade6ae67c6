//! What each command does.

mod append;
mod entity;
mod import;
mod mcp;
mod queue;
mod read;
mod serve;
mod weave;

use std::{env, io};

use anyhow::Result;
use clap::CommandFactory;
use loom_client::{Client, Endpoint, Given, Name, Settings};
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
    json: bool,
}

pub(crate) async fn run(Cli { command, global }: Cli) -> Result<Exit> {
    if let Command::Completions { shell } = command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "loom", &mut script);
        io::Write::write_all(&mut io::stdout(), &script)?;
        return Ok(Exit::Done);
    }
    let json = global.json;
    let given = Given::from(global).or_env()?;
    let context = Context { settings: Settings::resolve(given.clone())?, given, json };
    let is_client = !matches!(command, Command::Serve(_));
    let result = match command {
        Command::Serve(arguments) => serve::run(&context, arguments).await,
        Command::Append(arguments) => append::run(&context, arguments).await,
        Command::Log(arguments) => read::log(&context, arguments).await,
        Command::Show { turn_id } => read::show(&context, &turn_id).await,
        Command::Search(arguments) => read::search(&context, arguments).await,
        Command::Status => read::status(&context).await,
        Command::Export(filters) => read::export(&context, filters).await,
        Command::Weave => weave::run(&context).await,
        Command::Lens(arguments) => entity::lens(&context, arguments).await,
        Command::Anchor(arguments) => entity::anchor(&context, arguments).await,
        Command::Login { address } => entity::login(&context, &address).await,
        Command::Queue(command) => queue::run(&context, command).await,
        Command::Mcp => mcp::run(&context).await,
        Command::Import(arguments) => import::run(&context, arguments).await,
        Command::Completions { .. } => unreachable!("completions need no settings, and are done"),
    };
    if is_client {
        queue::warn_of_failures(&context);
    }
    result
}

impl Context {
    /// A client of the calling entity's loom.
    fn client(&self) -> Result<Client, loom_client::Error> {
        self.client_of(self.settings.endpoint(None)?)
    }

    /// A client of the loom that an entity's entries, lens and anchor are in.
    fn client_for(&self, entity: &Name) -> Result<Client, loom_client::Error> {
        self.client_of(self.settings.endpoint(Some(entity))?)
    }

    fn client_of(&self, endpoint: Endpoint) -> Result<Client, loom_client::Error> {
        Ok(Client::new(endpoint, &self.settings)?.with_drainer(env::current_exe().ok()))
    }

    /// The entity that an argument names, or else the calling entity.
    fn entity(&self, named: Option<Name>, how: &str) -> Result<Name, loom_client::Error> {
        let unnamed =
            || loom_client::Error::Setting(format!("which entity? Give {how}, or set LOOM_ENTITY"));
        named.or_else(|| self.settings.entity().cloned()).ok_or_else(unnamed)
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
