//! `loom lens`, `anchor` and `login`.

use std::io;

use anyhow::Result;
use jiff::Timestamp;
use loom_client::{Endpoint, LoadedAnchor};
use loom_runtimes::Runtime;
use loom_schemas::{
    AnchorReply, AnchorRequest, Identity, LensReply, LensRequest, ListQuery, PastTick, Ranking,
    Show, TurnId,
};
use serde::Serialize;
use serde_json::json;
use serde_with::skip_serializing_none;

use super::{Context, connect::entity_of, sharing};
use crate::{
    cli::{Anchor, Lens},
    exit::Exit,
    output,
};

pub(super) async fn lens(context: &Context, arguments: Lens) -> Result<Exit> {
    let entity = context.caller(arguments.name, "its name").await?;
    if let Some(limit) = arguments.past {
        let mut query = ListQuery::default();
        query.filter.session_id.extend(arguments.session);
        query.filter.project.extend(arguments.project);
        query.filter.user_id.extend(arguments.user);
        query.limit = Some(limit);
        let past = context.here_for(&entity)?.past_ticks(&entity, &query).await?;
        return context.print(&past, || {
            if past.ticks.is_empty() {
                note!("No such tick is on record.");
            }
            past.ticks.iter().try_for_each(print_past)
        });
    }
    let request = LensRequest::default()
        .with_explain(arguments.explain.then_some(true))
        .with_session_id(arguments.session)
        .with_project(arguments.project)
        .with_user_id(arguments.user)
        .with_focus(arguments.focus)
        .recalling(arguments.prompt, arguments.error, arguments.file)
        .with_budget_tokens(arguments.budget)
        .with_peek(arguments.peek);
    let reply = context.here_for(&entity)?.lens(&entity, &request).await?;
    context.print(&reply, || {
        let is_recall = request.show == Some(Show::Recall);
        match (reply.text.is_empty(), is_recall) {
            (true, true) => note!("Nothing is recalled."),
            (true, false) => note!("Nothing new."),
            (false, _) => output::line(&reply.text)?,
        }
        if arguments.explain {
            print_explanation(&reply)?;
        }
        if reply.text.is_empty() || is_recall {
            return Ok(());
        }
        if reply.entries.is_empty() && reply.left_out == 0 && request.session_id.is_none() {
            note!("To see others' work, pass --project, or write {{\"watch\":{{\"sources\":[\"*\"]}}}} to \
                 entities/{}/lens.json in the server's home.", entity.to_file_name());
        }
        Ok(())
    })
}

fn print_explanation(reply: &LensReply) -> io::Result<()> {
    let items = reply.working_copy.iter().chain(&reply.entries).chain(&reply.recalled);
    for (nth, item) in items.chain(&reply.surprises).enumerate() {
        if nth == 0 {
            say!("\nWhy:")?;
        }
        print_reason(&item.turn_id, &item.reason, item.ranking)?;
    }
    if !reply.passed_over.is_empty() {
        say!("\nNot recalled:")?;
    }
    reply.passed_over.iter().try_for_each(|it| match &it.turn_id {
        Some(id) => print_reason(id, &it.reason, None),
        None => say!("  {}", it.reason),
    })
}

fn print_past(tick: &PastTick) -> io::Result<()> {
    let labels =
        [("session", &tick.session_id), ("subagent", &tick.subagent), ("project", &tick.project)];
    let labels =
        labels.map(|(name, it)| it.as_ref().map(|it| format!(", {name} {it}")).unwrap_or_default());
    say!("Tick {} at {}{}:", tick.tick, tick.ts_utc.strftime("%F %TZ"), labels.concat())?;
    let text =
        tick.text.as_deref().map(|text| if text.is_empty() { "Nothing was new." } else { text });
    text.into_iter().flat_map(str::lines).try_for_each(|line| say!("    {line}"))?;
    for item in &tick.shown {
        print_reason(&item.turn_id, &item.reason, item.ranking)?;
        if text.is_none() {
            say!("      {}", item.summary.as_deref().unwrap_or("(since taken back, or expired)"))?;
        }
    }
    Ok(())
}

fn print_reason(id: &TurnId, reason: &str, ranking: Option<Ranking>) -> io::Result<()> {
    say!("  {id}  {reason}")?;
    ranking
        .map_or(Ok(()), |it| say!("      {:.2} = 1{}", it.score(), output::factors(it.factors())))
}

pub(super) async fn anchor(context: &Context, arguments: Anchor) -> Result<Exit> {
    #[skip_serializing_none]
    #[derive(Serialize)]
    struct Loaded<'a> {
        #[serde(flatten)]
        reply: &'a AnchorReply,
        cached_at: Option<Timestamp>,
        age_seconds: Option<i64>,
    }

    let entity = context.caller(arguments.name, "its name").await?;
    let request = AnchorRequest::default().with_session_id(arguments.session);
    let LoadedAnchor { reply, cached_at, .. } =
        context.client_for(&entity)?.anchor(&entity, &request).await?;
    if let Some(time) = cached_at {
        warning!("the server is away; this is the cached anchor, loaded {} ago", output::ago(time));
    }
    let age_seconds = cached_at.map(|time| Timestamp::now().duration_since(time).as_secs());
    context.print(&Loaded { reply: &reply, cached_at, age_seconds }, || {
        output::line(output::readable(&reply.anchor).trim_end())?;
        note!("identity_hash {}", reply.identity_hash);
        Ok(())
    })
}

pub(super) async fn login(context: &Context, address: &str) -> Result<Exit> {
    let entity = context.entity(None, "--entity")?;
    let token = match context.given.token.as_deref() {
        Some("-") => Some(std::io::read_to_string(std::io::stdin())?),
        given => given.map(Into::into),
    };
    let endpoint = Endpoint::new(address, token)?.trusting(context.given.ca_cert.clone());
    let is_keyless_here = endpoint.token().is_none() && context.settings.is_own_server(&endpoint);
    match context.client_of(endpoint.clone())?.whoami().await {
        // A machine is often set up before its loom is.
        Err(error) if error.is_outage() => {
            warning!("{error}; saving the login all the same");
        }
        Err(_) if is_keyless_here => {
            warning!("with no token, {entity} calls with the operator's key, unverified");
        }
        Err(error) => return Err(error.into()),
        Ok(Identity { name: Some(name), operator: false, .. }) if name != entity => {
            anyhow::bail!("that is the token of {name}, not of {entity}");
        }
        _ => {}
    }
    let sharing = sharing::record_all(context)?;
    let path = context.settings.save_login(&entity, &endpoint)?;
    let has_moved = |runtime: &&Runtime| {
        let launch = loom_runtimes::connect::connection(**runtime).ok().flatten();
        launch.is_some_and(|it| entity_of(&it).unwrap_or_else(|| runtime.entity()) == entity)
            && sharing.get(&runtime.entity()).is_some_and(|connection| !connection.is_to(&endpoint))
    };
    let moved: Vec<_> =
        Runtime::ALL.iter().filter(|_| endpoint.token().is_some()).filter(has_moved).collect();
    context.print(
        &json!({"entity": entity, "url": endpoint.url(), "file": path.to_string_lossy()}),
        || {
            say!("{entity} now uses {}. Saved in {}.", endpoint.url(), path.display())?;
            note!("To call as {entity}, pass --entity or set LOOM_ENTITY.");
            for runtime in &moved {
                note!("{runtime} shares nothing with this loom until you run `loom connect {runtime} --share PATTERN`.");
            }
            Ok(())
        },
    )
}
