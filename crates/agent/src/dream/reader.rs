//! The model that reads for a dream: a row of the routing table, or a command.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use loom_client::{Client, Name};
use loom_schemas::{
    EntityConfig, NO_CAPTURE_VARIABLE, limits::BYTES_PER_TOKEN, room::Priority, text::one_line,
    turn::Origin,
};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{Options, prompt::Prompt};
use crate::{
    Error, Result, Routing,
    message::Message,
    model::{Model, Request, Router},
};

const ERROR_BYTES: usize = 300;

/// Where a dream's model is.
#[derive(Clone, Debug)]
pub enum Source {
    /// At a provider.
    Routed {
        /// Which.
        routing: Box<Routing>,
        /// The most to spend, in US dollars.
        budget: Option<f64>,
    },
    /// Behind a program that answers its standard input.
    Command {
        /// The program and its arguments.
        words: Vec<String>,
        /// How long one answer may take.
        limit: Duration,
    },
}

pub(super) enum Reader {
    Routed(Box<(Router, Origin)>),
    Command { words: Vec<String>, limit: Duration, folder: PathBuf },
}

impl Reader {
    pub(super) fn new(client: &Client, options: &Options, config: &EntityConfig) -> Result<Self> {
        Ok(match options.source.clone() {
            Source::Routed { routing, budget } => {
                let router = Router::new(client, client.home(), *routing, budget, Some(config))?;
                let origin = Origin::new(
                    options.entity.clone(),
                    Name::known(loom_exec::RUNTIME),
                    "loom dream",
                );
                Self::Routed((router, origin).into())
            }
            // In the project's folder, a runtime would load the project's settings and instructions.
            Source::Command { words, limit } => {
                Self::Command { words, limit, folder: client.home().join("dreams") }
            }
        })
    }

    /// How many bytes a prompt may have.
    pub(super) fn room(&self) -> usize {
        match self {
            Self::Routed(routed) => usize::try_from(routed.0.limits().room())
                .unwrap_or(usize::MAX)
                .saturating_mul(BYTES_PER_TOKEN),
            Self::Command { .. } => usize::MAX,
        }
    }

    pub(super) async fn ask(&self, prompt: &Prompt) -> Result<String> {
        match self {
            Self::Routed(provider) => {
                let (router, origin) = &**provider;
                let message = Message::User(prompt.material.clone());
                let request = Request::lone(&prompt.instructions, &message, origin, Priority::Job);
                Ok(router.reply(&request, &|_| ()).await?.reply.text())
            }
            Self::Command { words, limit, folder } => {
                let input = format!("{}\n\n{}", prompt.instructions, prompt.material);
                let answer = tokio::time::timeout(*limit, run(words, folder, &input)).await;
                let answer = answer.unwrap_or_else(|_| {
                    Err("it gave no answer in time; --timeout allows longer".into())
                });
                answer.map_err(|problem| Error::ModelAway(format!("{}: {problem}", words[0])))
            }
        }
    }
}

async fn run(words: &[String], folder: &Path, input: &str) -> Result<String, String> {
    fs::create_dir_all(folder).map_err(|error| error.to_string())?;
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .current_dir(folder)
        .env(NO_CAPTURE_VARIABLE, "1")
        .env_remove("LOOM_TOKEN");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| format!("it cannot be run: {error}"))?;
    let mut stdin = child.stdin.take().expect("it is piped");
    // A program that fails without reading says why in its own words.
    let feed = async move { drop(stdin.write_all(input.as_bytes()).await) };
    let ((), output) = tokio::join!(feed, child.wait_with_output());
    let output = output.map_err(|error| error.to_string())?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if output.status.success() {
        Ok(stdout.into_owned())
    } else {
        Err(format!("{}: {}", output.status, one_line(&format!("{stderr} {stdout}"), ERROR_BYTES)))
    }
}
