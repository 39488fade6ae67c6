//! `loom token`, `backup`, `verify` and `restore`.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use indicatif::ProgressBar;
use loom_client::{Client, Download, Endpoint};
use loom_schemas::{Head, Token, TokenRequest, text::count};
use loom_server::{
    Options, Server,
    archive::{self, Report},
};
use tokio::runtime::Handle;
use walkdir::WalkDir;

use super::Context;
use crate::{cli, exit::Exit, output};

/// Works through the server. If that is this machine's and is stopped, one is run for the moment.
pub(super) async fn with_server<T>(
    context: &Context,
    may_create: bool,
    work: impl AsyncFnOnce(Client) -> Result<T>,
) -> Result<T> {
    let client = context.client()?;
    let home = context.settings.home();
    // A dropped tunnel to another loom must not pass for this home's server being stopped.
    let is_own = match context.settings.own_server() {
        Some(own) => own.is_same_server(client.endpoint()),
        None => {
            client.endpoint().loopback_port().is_some() && (may_create || home.join("log").exists())
        }
    };
    let away = match client.status().await {
        Err(away) if is_own && away.is_connection_refused() => away,
        _ => return work(client).await,
    };
    let mut options = Options::new(home, ([127, 0, 0, 1], 0).into());
    (options.weave, options.tick_retention, options.entities_dir) =
        (false, jiff::SignedDuration::MAX, context.entities_dir(None));
    let server = Server::bind(options)
        .await
        .map_err(|error| if error.is_home_in_use() { anyhow!(away) } else { error.into() })?;
    output::note(format_args!("No server is running, so this is done in {}.", home.display()));
    let client =
        context.client_of(Endpoint::new(&server.url(), Some(server.operator_key().to_owned()))?)?;
    let mut result = None;
    server.run(async { result = Some(work(client).await) }).await?;
    result.expect("the server runs until the work is done")
}

pub(super) async fn token(context: &Context, command: cli::Token) -> Result<Exit> {
    let list = |tokens: &[Token]| {
        tokens.iter().try_for_each(|Token { id, name, operator, created_utc }| {
            let role = if *operator { "operator" } else { "entity" };
            output::line(format_args!(
                "{id}  {}  {role:<8}  {name}",
                created_utc.strftime("%F %TZ")
            ))
        })
    };
    match command {
        cli::Token::Add { name, operator } => {
            let mut request = TokenRequest::new(name);
            request.operator = operator;
            let new =
                with_server(context, true, async |client| Ok(client.add_token(&request).await?))
                    .await?;
            context.print(&new, || {
                output::line(&new.token)?;
                output::note(format_args!(
                    "This token is not shown again, and every request now needs one. Where {0} runs, set LOOM_TOKEN to it, \
                     or save it with `loom login URL --entity {0} --token -`.",
                    request.name
                ));
                Ok(())
            })
        }
        cli::Token::List => {
            let all =
                with_server(context, false, async |client| Ok(client.tokens().await?)).await?;
            context.print(&all, || {
                if all.tokens.is_empty() { output::line("No tokens.") } else { list(&all.tokens) }
            })
        }
        cli::Token::Revoke { name } => {
            let gone =
                with_server(context, false, async |client| Ok(client.revoke_tokens(&name).await?))
                    .await?;
            context.print(&gone, || output::line("Revoked:").and_then(|()| list(&gone.tokens)))
        }
    }
}

pub(super) async fn backup(context: &Context, dir: PathBuf) -> Result<Exit> {
    let report = with_server(context, false, async |client| {
        let bar = output::progress("{spinner} backing up, {bytes}", 0);
        let tar = bar.wrap_read(Downloading {
            download: client.backup().await?,
            runtime: Handle::current(),
            chunk: io::Cursor::default(),
        });
        let dir = dir.clone();
        Ok(tokio::task::spawn_blocking(move || archive::unpack(tar, &dir)).await??)
    });
    let report = report.await?;
    let done = format!("Backed up to {}, and verified", dir.display());
    conclude(context, &report, &done, "The backup was not kept.")
}

const BROKEN_OFF: &str = "the backup broke off. If the server is running, its log says why";

/// A download, for a thread that may wait.
struct Downloading {
    download: Download,
    runtime: Handle,
    chunk: io::Cursor<Vec<u8>>,
}

impl Read for Downloading {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            match self
                .runtime
                .block_on(self.download.next_chunk())
                .map_err(|_| io::Error::other(BROKEN_OFF))?
            {
                Some(chunk) => self.chunk = io::Cursor::new(chunk),
                None => break,
            }
        }
        self.chunk.read(buffer)
    }
}

pub(super) fn verify(context: &Context, dir: Option<PathBuf>, noted: Option<Head>) -> Result<Exit> {
    let dir = dir.unwrap_or_else(|| context.settings.home().to_owned());
    let bar = reading("verifying", &dir);
    let report = archive::verify(&dir, noted, |bytes| bar.inc(bytes))?;
    drop(bar);
    let advice = format!(
        "{} intact. Restore a backup, or save them with `loom restore --salvage {} --home NEW`.",
        count(report.entries, "entry is", "entries are"),
        dir.display()
    );
    conclude(context, &report, "Intact", &advice)
}

pub(super) fn restore(
    context: &Context,
    cli::Restore { from, salvage, entities_dir }: cli::Restore,
) -> Result<Exit> {
    let home = context.settings.home();
    let bar = reading("restoring", &from);
    let report =
        archive::restore(&from, home, &context.entities_dir(entities_dir), salvage, |bytes| {
            bar.inc(bytes);
        })?;
    drop(bar);
    if salvage && !report.damage.is_empty() {
        report.damage.iter().chain(&report.notes).for_each(output::warning);
        if report.lost > 0 {
            output::warning(
                "a lost entry may have been a retraction or a token: take back again what returns, and check `loom token list` and that requests still need a token",
            );
        }
        let saved = format!(
            "Salvaged into {}, with {} lost",
            home.display(),
            count(report.lost, "entry", "entries")
        );
        return context.print(&report, || summary(&report, &saved));
    }
    conclude(
        context,
        &report,
        &format!("Restored into {}", home.display()),
        "Nothing was restored. --salvage saves every intact entry.",
    )
}

fn reading(what: &str, dir: &Path) -> ProgressBar {
    let sizes =
        WalkDir::new(dir.join("log")).into_iter().flatten().filter_map(|file| file.metadata().ok());
    output::progress(
        &format!("{what} {{wide_bar}} {{percent}}%"),
        sizes.map(|file| file.len()).sum(),
    )
}

fn conclude(context: &Context, report: &Report, if_sound: &str, if_damaged: &str) -> Result<Exit> {
    context.print(report, || {
        report.notes.iter().for_each(output::note);
        if report.damage.is_empty() {
            return summary(report, if_sound);
        }
        report.damage.iter().for_each(output::error);
        output::note(if_damaged);
        Ok(())
    })?;
    Ok(Exit::failed_if(!report.damage.is_empty()))
}

fn summary(report: &Report, lead: &str) -> io::Result<()> {
    let erased =
        if report.erased > 0 { format!(" ({} erased)", report.erased) } else { String::new() };
    output::line(format_args!(
        "{lead}: {}{erased}, bookkeeping included.",
        count(report.entries, "entry", "entries")
    ))?;
    output::line(format_args!("head {}:{}", report.head.seq, report.head.hash))
}
