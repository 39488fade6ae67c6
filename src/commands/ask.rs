//! `loom ask` and `loom answer`.

use anyhow::{Context as _, Result};
use loom_client::{Client, Delivery, Error, Name, NewEntry, TurnId};
use loom_schemas::{peer, time::format_exactly};
use serde_json::json;

use super::Context;
use crate::{
    cli::{Answer, Ask},
    exit::Exit,
    input, output,
};

pub(super) async fn ask(context: &Context, Ask { peer, text, project, wait }: Ask) -> Result<Exit> {
    let (asker, client) = (context.caller_or_operator().await, context.here(context.client()?)?);
    let question =
        peer::question(&asker, &peer, &input::text_for(&text.join(" "))?).map_err(Error::from)?;
    if let Some(project) = &project
        && client.projects().await.is_ok_and(|known| {
            !known.projects.iter().any(|it| it.name == *project || it.other_names.contains(project))
        })
    {
        warning!("no project {project} is known yet. `loom project` lists their whole names");
    }
    let (id, is_stored) = send(&client, question.with_project(project)).await?;
    if is_stored && is_unknown(&client, &peer).await {
        warning!("no entity {peer} is known yet. `loom fleet` lists those that are");
    }
    let Some(limit) = wait else {
        note!("{peer} will be shown it. The answer comes through the lens of {asker}.");
        return context.print(&json!({"turn_id": id}), || output::line(&id));
    };
    let answer = client.answer_to(&id, &peer, limit.unsigned_abs()).await?.with_context(|| {
        format!(
            "{peer} has not answered in {}. The question {id} stays open",
            format_exactly(limit)
        )
    })?;
    context.print(&json!({"turn_id": id, "answer": answer}), || {
        note!("{} answers:", answer.attribution());
        output::line(answer.gist().unwrap_or_default())
    })
}

pub(super) async fn answer(context: &Context, Answer { question, text }: Answer) -> Result<Exit> {
    let (entity, client) = (context.caller_or_operator().await, context.here(context.client()?)?);
    let answer =
        peer::answer(&entity, &client.get(&question).await?, &input::text_for(&text.join(" "))?);
    let (id, _) = send(&client, answer.map_err(Error::from)?).await?;
    context.print(&json!({"turn_id": id}), || output::line(&id))
}

/// Returns its id, and whether the loom has it yet.
async fn send(client: &Client, entry: NewEntry) -> Result<(TurnId, bool)> {
    Ok(match client.append(entry).await? {
        Delivery::Stored { turn_id, .. } => (turn_id, true),
        Delivery::Queued(mut queued) => {
            note!("It is queued: {}", queued.reason);
            (queued.turn_ids.remove(0), false)
        }
    })
}

async fn is_unknown(client: &Client, peer: &Name) -> bool {
    client.fleet().await.is_ok_and(|fleet| fleet.entities.iter().all(|it| it.name != *peer))
}
