//! `loom learn`, `loom lessons`, `loom confirm` and `loom forget`.

pub(super) mod print;
mod review;

use std::{env, path::Path};

use anyhow::{Context as _, Result, bail};
use loom_client::{Client, LearnRequest, Learned, LessonChange, LessonQuery, Name};
use loom_runtimes::{Runtime, notes::write_block};
use loom_schemas::{FoundBy, LessonState, TurnId, text::count};
use serde_json::json;

use super::Context;
use crate::{
    cli::{Curate, Learn, Lessons, LessonsCommand},
    exit::Exit,
};

const FILES: usize = 3;

pub(super) async fn learn(context: &Context, arguments: Learn) -> Result<Exit> {
    let Learn { text, kind, everywhere, path, branch, group, user, replaces, project } = arguments;
    // A correction stays where the old lesson is.
    let is_placed = everywhere || (project.name.is_none() && !replaces.is_empty());
    let (client, project) = context.in_project(project.name)?;
    let (mut request, agent) = (request_for(text.join(" ")), Runtime::agent_variable());
    request.names_files.retain(|_| !everywhere);
    let request = request
        .with_kind(kind)
        .with_project((!is_placed || (agent.is_some() && !everywhere)).then_some(project))
        .with_everywhere(everywhere)
        .with_paths(path)
        .with_branch(branch)
        .with_group(group)
        .with_user_id(user)
        .with_replaces(replaces)
        .with_source(source(context).await);
    if let Some(variable) = agent {
        note!(
            "{variable} is set, so this counts as an agent's proposal, and not as a person's word."
        );
    }
    match client.learn_or_queue(&request).await? {
        Some(learned) => context.print(&learned, || tell_learned(&learned)),
        None => context.print(&json!({"status": "queued"}), || {
            say!("The server is away. The lesson is queued, and holds once it is back.")
        }),
    }
}

/// A person's word, unless an agent runs this process.
pub(super) fn request_for(text: String) -> LearnRequest {
    LearnRequest::default()
        .with_found_by(Runtime::agent_variable().map_or(FoundBy::Person, |_| FoundBy::Agent))
        .with_names_files(files_named_in(&text))
        .with_text(text)
}

/// A person need not be an entity to keep lessons.
pub(super) async fn source(context: &Context) -> Option<Name> {
    context.caller(None, "--entity").await.ok()
}

fn tell_learned(Learned { lesson, is_new, replaced, note, .. }: &Learned) -> std::io::Result<()> {
    let (id, place) =
        (TurnId::short(lesson.seq), lesson.project.as_deref().unwrap_or("every project"));
    let lead = if *is_new { "Kept" } else { "The loom has this already, as" };
    say!("{lead} {id}, {} for {place}.", print::title(lesson))?;
    note.iter().try_for_each(|note| say!("It is not in force, since {note}."))?;
    if !replaced.is_empty() {
        say!(
            "It replaces {}; `loom lessons --state replaced` shows what that said.",
            count(replaced.len(), "lesson")
        )?;
    }
    if !lesson.conflicts.is_empty() {
        say!(
            "It may conflict with another, and agents are told both. `loom lessons review` settles that."
        )?;
    }
    Ok(())
}

/// The words of a text that are files of the working repository.
fn files_named_in(text: &str) -> Vec<String> {
    let top = loom_client::top_of(&env::current_dir().unwrap_or_default());
    let words = text.split(|c: char| c.is_whitespace() || "`'\",()".contains(c));
    let paths =
        words.map(|word| word.trim_start_matches("./").trim_end_matches(['.', ':', '?', '!']));
    let files = paths.filter(|path| !path.starts_with(['/', '.']) && top.join(path).is_file());
    files.take(FILES).map(Into::into).collect()
}

pub(super) async fn run(context: &Context, arguments: Lessons) -> Result<Exit> {
    let Lessons { command, state, kind, user, write, project } = arguments;
    let (client, project) = context.in_project(project.name)?;
    let query =
        LessonQuery::default().with_project(project.clone()).with_kind(kind).with_user_id(user);
    if let Some(LessonsCommand::Review) = command {
        return review::run(context, &client, query).await;
    } else if let Some(path) = write {
        return write_to(context, &client, query, &path).await;
    }
    let listed = client.lessons(&query.clone().with_state(state.clone())).await?;
    let waiting = if state.is_empty() && !context.json {
        client.lessons(&query.with_review(true)).await?.lessons.len()
    } else {
        0
    };
    context.print(&listed, || {
        listed.lessons.iter().try_for_each(print::lesson)?;
        if listed.lessons.is_empty() {
            let which = if state.is_empty() { "lesson in force" } else { "such lesson" };
            note!("{project} has no {which}. Add one with `loom learn TEXT`.");
        }
        if waiting > 0 {
            note!("`loom lessons review` has {} for you to look at.", count(waiting, "lesson"));
        }
        Ok(())
    })
}

async fn write_to(
    context: &Context,
    client: &Client,
    query: LessonQuery,
    path: &Path,
) -> Result<Exit> {
    let mut lessons = client.lessons(&query.with_state([LessonState::Confirmed])).await?.lessons;
    // A file instructs whoever reads it, and knows no groups.
    let all = lessons.len();
    lessons.retain(|it| it.group.is_none() && it.user_id.is_none() && !it.is_anothers);
    lessons.sort_by_key(|it| (it.kind, it.seq));
    let is_changed = write_block(path, &lessons).with_context(|| path.display().to_string())?;
    context.print(&json!({"path": path, "lessons": lessons, "is_changed": is_changed}), || {
        if all > lessons.len() {
            note!(
                "Left out {}: a group's, an end user's, or another person's.",
                count(all - lessons.len(), "lesson")
            );
        }
        let state = if is_changed { "now has" } else { "is as it was, with" };
        say!("{} {state} {}.", path.display(), count(lessons.len(), "confirmed lesson"))
    })
}

pub(super) async fn confirm(context: &Context, arguments: Curate) -> Result<Exit> {
    curate(context, arguments, "confirm", async |client, change| client.confirm(change).await).await
}

pub(super) async fn forget(context: &Context, arguments: Curate) -> Result<Exit> {
    curate(context, arguments, "forget", async |client, change| client.forget(change).await).await
}

async fn curate(
    context: &Context,
    Curate { ids, undo, project }: Curate,
    action: &str,
    change: impl AsyncFn(&Client, &LessonChange) -> loom_client::Result<loom_client::Lesson>,
) -> Result<Exit> {
    require_person(&format!("{action} a lesson"))?;
    let (client, project) = context.in_project(project.name)?;
    let query = LessonQuery::default().with_project(project);
    let before = client.lessons(&query).await?.lessons;
    let mut changed = Vec::new();
    for turn_id in ids {
        let lesson = change(&client, &LessonChange { turn_id, undo, dry_run: false }).await?;
        if !context.json {
            say!("{} is {}: {}", TurnId::short(lesson.seq), lesson.state, print::start(&lesson))?;
        }
        changed.push(lesson);
    }
    let mut returned = client.lessons(&query).await?.lessons;
    returned.retain(|it| before.iter().chain(&changed).all(|known| known.seq != it.seq));
    context.print(&loom_client::Lessons { lessons: changed }, || {
        returned.iter().try_for_each(|it| {
            say!("{} is in force again: {}", TurnId::short(it.seq), print::start(it))
        })
    })
}

fn require_person(action: &str) -> Result<()> {
    match Runtime::agent_variable() {
        Some(variable) => bail!(
            "only a person may {action}, and {variable} says that an agent runs this; ask your user to run it in their own terminal"
        ),
        None => Ok(()),
    }
}
