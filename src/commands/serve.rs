//! `loom serve`.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use loom_client::{Client, Endpoint, Queue};
use loom_schemas::DEFAULT_ADDRESS;
use loom_server::{DEFAULT_MODEL, Options, Server, Tls};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{EnvFilter, filter::LevelFilter, fmt, prelude::*};

use super::Context;
use crate::{cli::Serve, exit::Exit};

pub(super) async fn run(context: &Context, arguments: Serve) -> Result<Exit> {
    let (home, file) = (context.settings.home(), context.settings.file());
    start_logging(context.json || arguments.log_json.or(file.log_json).unwrap_or(false));
    let mut options =
        Options::new(home, arguments.listen.or(file.listen).unwrap_or(DEFAULT_ADDRESS.parse()?));
    options.database = context.database(arguments.database_url)?;
    options.weave = arguments.no_weave.map(|off| !off).or(file.weave).unwrap_or(true);
    options.entities_dir = context.entities_dir(arguments.entities_dir);
    let in_file = file.semantic_model.as_ref().map(|model| match home.join(model) {
        folder if folder.is_dir() => folder.display().to_string(),
        _ => model.clone(),
    });
    let named = arguments.semantic_model.filter(|model| !model.is_empty());
    let is_semantic = arguments.semantic.or(named.as_ref().map(|_| true)).or(file.semantic);
    options.semantic = is_semantic
        .unwrap_or(in_file.is_some())
        .then(|| named.or(in_file).unwrap_or_else(|| DEFAULT_MODEL.to_owned()));
    context.screen(&mut options);
    options.retention = arguments.retention.or(file.retention);
    options.tick_retention =
        arguments.tick_retention.or(file.tick_retention).unwrap_or(options.tick_retention);
    options.channels = context.settings.channels();
    if let Some(interval) = arguments.alert_interval.or(file.alert_interval) {
        options.alert_interval = interval.unsigned_abs().max(Duration::from_millis(100));
    }
    options.operator_key =
        context.settings.own_server().and_then(|own| own.token().map(Into::into));
    let path = |given: Option<PathBuf>, in_file: &Option<PathBuf>| {
        given.or_else(|| in_file.as_ref().map(|path| home.join(path)))
    };
    options.tls =
        match (path(arguments.tls_cert, &file.tls_cert), path(arguments.tls_key, &file.tls_key)) {
            (Some(certificate), Some(key)) => Some(Tls { certificate, key }),
            (None, None) => None,
            _ => {
                anyhow::bail!(loom_client::Error::Setting(
                    "HTTPS takes both --tls-cert and --tls-key".into(),
                ));
            }
        };
    let certificate = options.tls.as_ref().map(|tls| tls.certificate.clone());
    allow_many_connections();

    tracing::info!(version = env!("CARGO_PKG_VERSION"), home = %home.display(), "starting");
    // Until the log is open, a signal may end the process as it likes: that is as safe as a kill.
    let server = Server::bind(options).await?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let own =
        Endpoint::new(&server.url(), Some(server.operator_key().to_owned()))?.trusting(certificate);
    if let Err(error) = context.settings.save_own_server(&own) {
        tracing::warn!(%error, "commands on this machine will need a token of their own");
    }
    tokio::spawn(flush_queues(own_queues(context, &own)));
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
fn own_queues(context: &Context, own: &Endpoint) -> Vec<(Queue, Client)> {
    let named =
        context.settings.file().url.as_deref().and_then(|url| Endpoint::new(url, None).ok());
    let is_elsewhere = named.is_some_and(|named| !own.is_among(&named));
    let client = |queue: &Queue| match context.settings.login(queue.entity())? {
        Some(login) if !own.is_among(&login) => Ok(None),
        // With its own token, an entity's entries are verified, and bound by its rights.
        Some(login) if login.token().is_some() => context.client_of(login).map(Some),
        None if is_elsewhere => Ok(None),
        _ => context.client_of(own.clone()).map(Some),
    };
    let warn =
        |error: &dyn std::fmt::Display| tracing::warn!(%error, "an offline queue was not flushed");
    let queues =
        context.settings.queues().all().inspect_err(|error| warn(error)).unwrap_or_default();
    let paired = queues.into_iter().filter_map(|queue| {
        let client = client(&queue).inspect_err(|error| warn(error)).ok()??;
        Some((queue, client))
    });
    let private = context.settings.private_queues().all().unwrap_or_default().into_iter();
    let client =
        context.client_of(own.clone()).ok().filter(|_| context.settings.private_loom().is_some());
    paired.chain(private.filter_map(|queue| Some((queue, client.clone()?)))).collect()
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

/// The usual soft limit on open files is below the server's own on connections.
fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(8192);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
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
