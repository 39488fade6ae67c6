//! `loom lens`, `anchor` and `login`.

use anyhow::Result;
use jiff::Timestamp;
use loom_client::{Endpoint, LoadedAnchor};
use loom_schemas::{AnchorReply, AnchorRequest, Identity, LensRequest};
use serde::Serialize;
use serde_json::json;

use super::Context;
use crate::{
    cli::{Anchor, Lens},
    exit::Exit,
    output,
};

pub(super) async fn lens(context: &Context, arguments: Lens) -> Result<Exit> {
    let entity = context.caller(arguments.name, "its name").await?;
    let mut request = LensRequest::default();
    (request.session_id, request.project, request.focus) =
        (arguments.session, arguments.project, arguments.focus);
    (request.budget_tokens, request.peek) = (arguments.budget, Some(arguments.peek));
    let reply = context.client_for(&entity)?.lens(&entity, &request).await?;
    context.print(&reply, || {
        if reply.text.is_empty() {
            output::note("Nothing new.");
            return Ok(());
        }
        output::line(&reply.text)?;
        if reply.entries.is_empty() && reply.left_out == 0 && request.session_id.is_none() {
            output::note(format_args!(
                "To see others' work, pass --project, or write {{\"watch\":{{\"sources\":[\"*\"]}}}} to \
                 entities/{}/lens.json in the server's home.",
                entity.to_file_name()
            ));
        }
        Ok(())
    })
}

pub(super) async fn anchor(context: &Context, arguments: Anchor) -> Result<Exit> {
    #[derive(Serialize)]
    struct Loaded<'a> {
        #[serde(flatten)]
        reply: &'a AnchorReply,
        #[serde(skip_serializing_if = "Option::is_none")]
        cached_at: Option<Timestamp>,
        #[serde(skip_serializing_if = "Option::is_none")]
        age_seconds: Option<i64>,
    }

    let entity = context.caller(arguments.name, "its name").await?;
    let mut request = AnchorRequest::default();
    request.session_id = arguments.session;
    let LoadedAnchor { reply, cached_at, .. } =
        context.client_for(&entity)?.anchor(&entity, &request).await?;
    if let Some(time) = cached_at {
        output::warning(format_args!(
            "the server is away; this is the cached anchor, loaded {} ago",
            output::ago(time)
        ));
    }
    let age_seconds = cached_at.map(|time| Timestamp::now().duration_since(time).as_secs());
    context.print(&Loaded { reply: &reply, cached_at, age_seconds }, || {
        output::line(output::readable(&reply.anchor).trim_end())?;
        output::note(format_args!("identity_hash {}", reply.identity_hash));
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
            output::warning(format_args!("{error}; saving the login all the same"));
        }
        Err(_) if is_keyless_here => output::warning(format_args!(
            "with no token, {entity} calls with the operator's key, unverified"
        )),
        Err(error) => return Err(error.into()),
        Ok(Identity { name: Some(name), operator: false, .. }) if name != entity => {
            anyhow::bail!("that is the token of {name}, not of {entity}");
        }
        _ => {}
    }
    let path = context.settings.save_login(&entity, &endpoint)?;
    context.print(
        &json!({"entity": entity, "url": endpoint.url(), "file": path.to_string_lossy()}),
        || {
            output::line(format_args!(
                "{entity} now uses {}. Saved in {}.",
                endpoint.url(),
                path.display()
            ))?;
            output::note(format_args!("To call as {entity}, pass --entity or set LOOM_ENTITY."));
            Ok(())
        },
    )
}
