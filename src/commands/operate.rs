//! `loom token`, and running a server for the moment.

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use jiff::Timestamp;
use loom_client::{Client, Endpoint};
use loom_schemas::{Token, TokenRequest};
use loom_server::{Options, Server};

use super::Context;
use crate::{cli, exit::Exit, output};

/// Works through the server. If that is this machine's and is stopped, one is run for the moment.
pub(super) async fn with_server<T>(
    context: &Context,
    may_create: bool,
    work: impl AsyncFnOnce(Client) -> Result<T>,
) -> Result<T> {
    let client = context.client()?;
    let (home, database) = (context.settings.home(), context.database(None)?);
    // A dropped tunnel to another loom must not pass for this home's server being stopped.
    let is_own = match context.settings.own_server() {
        Some(own) => own.is_same_server(client.endpoint()),
        None => {
            client.endpoint().loopback_port().is_some()
                && (may_create || database.is_some() || home.join("log").exists())
        }
    };
    let away = match client.status().await {
        Err(away) if is_own && away.is_connection_refused() => away,
        _ => return work(client).await,
    };
    let mut options = Options::new(home, ([127, 0, 0, 1], 0).into());
    options.weave = false;
    options.tick_retention = jiff::SignedDuration::MAX;
    options.entities_dir = context.entities_dir(None);
    context.screen(&mut options);
    let place = database.as_ref().map_or_else(|| home.display().to_string(), ToString::to_string);
    (options.database, options.waits_for_database) = (database, false);
    let server = Server::bind(options)
        .await
        .map_err(|error| if error.is_home_in_use() { anyhow!(away) } else { error.into() })?;
    note!("No server is running, so this is done in {place}.");
    let client =
        context.client_of(Endpoint::new(&server.url(), Some(server.operator_key().to_owned()))?)?;
    let mut result = None;
    Box::pin(server.run(async { result = Some(work(client).await) })).await?;
    result.expect("the server runs until the work is done")
}

pub(super) async fn token(context: &Context, command: cli::Token) -> Result<Exit> {
    let list = |tokens: &[Token]| {
        tokens.iter().try_for_each(|token @ Token { id, name, operator, created_utc, .. }| {
            let role = if *operator { "operator" } else { "entity" };
            say!("{id}  {}  {role:<8}  {name}{}", created_utc.strftime("%F %TZ"), limits(token))
        })
    };
    match command {
        cli::Token::Add { name, operator, read_only, expires, quota, owner } => {
            let request = TokenRequest::new(name)
                .with_operator(operator)
                .with_read_only(read_only)
                .with_expires(expires)
                .with_quota_bytes(quota)
                .with_owner(owner);
            let new =
                with_server(context, true, async |client| Ok(client.add_token(&request).await?))
                    .await?;
            context.print(&new, || {
                output::line(&new.token)?;
                note!("This token is not shown again, and every request now needs one. Where {0} runs, set LOOM_TOKEN to it, \
                     or save it with `loom login URL --entity {0} --token -`.", request.name);
                output::note(match new.projects.as_slice() {
                    [] => "No project is stored yet that its holder could read.".into(),
                    projects => format!(
                        "Its holder can read these stored projects:\n    {}\n\
                         To erase one before you hand it over, run `loom redact --project PROJECT`.",
                        projects.join("\n    ")
                    ),
                });
                Ok(())
            })
        }
        cli::Token::List => {
            let all =
                with_server(context, false, async |client| Ok(client.tokens().await?)).await?;
            context.print(&all, || {
                if all.tokens.is_empty() { say!("No tokens.") } else { list(&all.tokens) }
            })
        }
        cli::Token::Revoke { name } => {
            let gone =
                with_server(context, false, async |client| Ok(client.revoke_tokens(&name).await?))
                    .await?;
            context.print(&gone, || say!("Revoked:").and_then(|()| list(&gone.tokens)))
        }
    }
}

fn limits(token: &Token) -> String {
    let end = if token.has_expired(Timestamp::now()) { "expired" } else { "expires" };
    let limits = [
        token.owner.as_ref().map(|owner| format!("owned by {owner}")),
        token.read_only.then(|| "read-only".to_owned()),
        token.expires_utc.map(|time| format!("{end} {}", time.strftime("%F %TZ"))),
        token.quota_bytes.map(|bytes| format!("{} a day", ByteSize(bytes).display().si())),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    if limits.is_empty() { String::new() } else { format!("  ({})", limits.join(", ")) }
}
