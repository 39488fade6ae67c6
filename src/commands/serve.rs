//! `loom serve`.

use std::io::{self, IsTerminal};

use anyhow::Result;
use loom_client::{Client, Endpoint, Queue};
use loom_schemas::DEFAULT_ADDRESS;
use loom_server::{Options, Server};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{EnvFilter, filter::LevelFilter, fmt, prelude::*};

use super::Context;
use crate::{cli::Serve, exit::Exit};

pub(super) async fn run(context: &Context, arguments: Serve) -> Result<Exit> {
    let (home, file) = (context.settings.home(), context.settings.file());
    start_logging(context.json || arguments.log_json.or(file.log_json).unwrap_or(false));
    let mut options =
        Options::new(home, arguments.listen.or(file.listen).unwrap_or(DEFAULT_ADDRESS.parse()?));
    options.weave = arguments.no_weave.map(|off| !off).or(file.weave).unwrap_or(true);
    if let Some(dir) =
        arguments.entities_dir.or_else(|| file.entities_dir.as_ref().map(|dir| home.join(dir)))
    {
        options.entities_dir = dir;
    }

    tracing::info!(version = env!("CARGO_PKG_VERSION"), home = %home.display(), "starting");
    // Until the log is open, a signal may end the process as it likes: that is as safe as a kill.
    let server = Server::bind(options).await?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::spawn(flush_queues(own_queues(context, &server)));
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    server.run(stop).await?;
    Ok(Exit::Done)
}

/// The local queues, each with a client of this server, but for those of entities logged in to another.
fn own_queues(context: &Context, server: &Server) -> Vec<(Queue, Client)> {
    let client = |queue: &Queue| match context.settings.login(queue.entity())? {
        Some(login) if login.loopback_port() != Some(server.address().port()) => Ok(None),
        Some(login) => context.client_of(login).map(Some),
        None => context.client_of(Endpoint::new(&server.address().to_string(), None)?).map(Some),
    };
    let warn =
        |error: &dyn std::fmt::Display| tracing::warn!(%error, "an offline queue was not flushed");
    let queues =
        context.settings.queues().all().inspect_err(|error| warn(error)).unwrap_or_default();
    let paired = queues.into_iter().filter_map(|queue| {
        let client = client(&queue).inspect_err(|error| warn(error)).ok()??;
        Some((queue, client))
    });
    paired.collect()
}

async fn flush_queues(queues: Vec<(Queue, Client)>) {
    for (queue, client) in queues {
        let entity = queue.entity().as_str();
        match client.flush(&queue).await {
            Ok(flushed) if flushed == loom_client::Flushed::default() => {}
            Ok(flushed) => tracing::info!(
                entity,
                flushed.stored,
                flushed.set_aside,
                "flushed an offline queue"
            ),
            Err(error) => tracing::warn!(entity, %error, "an offline queue was not flushed"),
        }
    }
}

fn start_logging(json: bool) {
    let wanted = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .with_env_var("LOOM_LOG");
    // The libraries narrate their every step, and rmcp logs whole requests, whatever they hold.
    let own = tracing_subscriber::filter::filter_fn(|event| {
        event.target().starts_with("loom")
            || (event.target().starts_with("tantivy") && *event.level() == tracing::Level::ERROR)
    });
    let layer = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let layer = if json {
        layer.json().flatten_event(true).boxed()
    } else {
        layer.with_ansi(io::stderr().is_terminal()).boxed()
    };
    tracing_subscriber::registry()
        .with(wanted.from_env_lossy())
        .with(layer.with_filter(own))
        .init();
}
