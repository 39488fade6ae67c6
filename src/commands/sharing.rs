//! Settles what a runtime shares, when it is connected.

use std::{env, time::Duration};

use anyhow::{Result, ensure};
use loom_client::{
    Client, Error, Name,
    capture::{Connection, Sharing},
};
use loom_runtimes::Runtime;
use tokio::time::timeout;

use super::{Context, connect::entity_of};
use crate::{
    cli::{self, Choice},
    output,
};

const WAIT_LIMIT: Duration = Duration::from_secs(5);

/// What the user has chosen, now or for the same loom before. An answer at the terminal is kept in
/// `choice`, for the next runtime.
pub(super) async fn choose(
    context: &Context,
    runtime: Runtime,
    entity: &Name,
    choice: &mut Choice,
) -> Result<Connection> {
    let client = context.client_for(entity)?;
    let earlier = of(context, runtime)?.filter(|connection| connection.is_to(client.endpoint()));
    let mut connection =
        earlier.clone().unwrap_or_else(|| Connection::sharing_all(client.endpoint()));
    if choice.share.is_empty() && earlier.is_none() && has_tokens(context, &client).await {
        choice.share = ask(client.endpoint().url())?;
    }
    if !choice.share.is_empty() {
        connection.share.clone_from(&choice.share);
    }
    if let Some(group) = &choice.group {
        connection.group = Some(group.clone()).filter(|group| group != "-");
    }
    if let Some(group) = &connection.group
        && let Ok(Ok(identity)) = timeout(WAIT_LIMIT, client.whoami()).await
    {
        ensure!(
            identity.operator || identity.groups.contains(group),
            "{entity} is in no group {group}, so its entries would be refused; \
             the operator adds it to \"groups\" in the entity.json of {entity}"
        );
    }
    Ok(connection)
}

/// What a runtime shares. One that was connected with no choice shares all with the loom that it has.
pub(super) fn of(context: &Context, runtime: Runtime) -> Result<Option<Connection>, Error> {
    if let Some(connection) = Sharing::of(context.settings.home())?.get(&runtime.entity()) {
        return Ok(Some(connection.clone()));
    }
    let Ok(Some(launch)) = loom_runtimes::connect::connection(runtime) else { return Ok(None) };
    let mut given = context.given.clone();
    (given.url, given.token, given.entity) = (None, None, entity_of(&launch));
    let settings = loom_client::Settings::resolve(given)?;
    let entity = settings.entity().cloned().unwrap_or_else(|| runtime.entity());
    Ok(Some(Connection::sharing_all(&settings.endpoint(Some(&entity))?)))
}

/// Writes down what each connected runtime shares, before a login or another's choice can change that.
pub(super) fn record_all(context: &Context) -> Result<Sharing, Error> {
    let mut sharing = Sharing::of(context.settings.home())?;
    for &runtime in Runtime::ALL {
        if sharing.get(&runtime.entity()).is_none()
            && let Some(connection) = of(context, runtime)?
        {
            sharing.set(runtime.entity(), connection)?;
        }
    }
    Ok(sharing)
}

/// Says what goes to the loom of `client`, and what becomes of the rest.
pub(super) fn describe(connection: &Connection, client: &Client) -> Result<String, Error> {
    let url = client.endpoint().url();
    let group =
        connection.group.as_ref().map(|it| format!(", in the group {it}")).unwrap_or_default();
    if connection.shares_all() {
        return Ok(format!("every project goes to {url}{group}"));
    }
    let rest = match client.private()? {
        Some(private) => {
            format!("other projects go to the private loom at {}", private.endpoint().url())
        }
        None => "other projects are not captured".into(),
    };
    Ok(format!("work in {} goes to {url}{group}; {rest}", connection.share.join(", ")))
}

async fn has_tokens(context: &Context, client: &Client) -> bool {
    match timeout(WAIT_LIMIT, client.capture_rules()).await {
        Ok(Ok(rules)) => rules.has_tokens,
        Ok(Err(Error::Refused { status: 401, .. })) => true,
        _ if context.settings.is_own_server(client.endpoint()) => {
            context.settings.private_loom().is_none()
        }
        _ => client.endpoint().token().is_some(),
    }
}

fn ask(url: &str) -> Result<Vec<String>> {
    let here = env::current_dir().ok().and_then(|dir| loom_client::repository_of(&dir));
    let example = here.unwrap_or_else(|| "github.com/acme/*".into());
    let why = format!("the loom at {url} has tokens, so others may read what goes there");
    let question = format!(
        "Which projects do you share? Note that {why}.\n\
         Name projects or folders with commas between, as in {example}, or * for all:"
    );
    let answer = output::ask_for_text(question)?.unwrap_or_default();
    let named = answer.split(',').map(|name| name.trim().trim_matches(['\'', '"']));
    let patterns: Vec<_> = named.filter_map(|answer| cli::pattern(answer).ok()).collect();
    if patterns.is_empty() {
        let advice = format!(
            "{why}. Name the projects to share, as in --share '{example}', or all with --share '*'"
        );
        anyhow::bail!(Error::Setting(advice));
    }
    Ok(patterns)
}
