//! `loom lessons review`.

use std::{
    collections::HashSet,
    io::{self, IsTerminal},
};

use anyhow::Result;
use loom_client::{Client, LearnRequest, Lesson, LessonChange, LessonQuery, TurnId};
use loom_schemas::{
    LessonState,
    text::{count, one_line},
};
use rustyline::{DefaultEditor, error::ReadlineError};

use super::{print, require_person, source};
use crate::{commands::Context, exit::Exit, output};

const EVIDENCE_BYTES: usize = 240;

pub(super) async fn run(context: &Context, client: &Client, query: LessonQuery) -> Result<Exit> {
    let due = query.clone().with_review(true);
    if context.json || !io::stdin().is_terminal() {
        let listed = client.lessons(&due).await?;
        return context.print(&listed, || {
            listed.lessons.iter().try_for_each(print::lesson)?;
            note!("{} to review. At a terminal this asks about each; or use `loom confirm` and `loom forget`.", count(listed.lessons.len(), "lesson"));
            Ok(())
        });
    }
    require_person("review lessons")?;
    let current =
        query.with_state([LessonState::Suggested, LessonState::Active, LessonState::Confirmed]);
    let mut asked = HashSet::new();
    // Each answer may settle others, so the list is read afresh.
    loop {
        let mut waiting = client.lessons(&due).await?.lessons;
        waiting.retain(|it| !asked.contains(&it.seq));
        let Some(lesson) = waiting.first() else {
            say!("Nothing {}to review.", if asked.is_empty() { "" } else { "more " })?;
            return Ok(Exit::Done);
        };
        asked.insert(lesson.seq);
        say!("\n{} left.", waiting.len())?;
        let mut rivals = client.lessons(&current).await?.lessons;
        rivals.retain(|it| lesson.conflicts.contains(&it.turn_id));
        asked.extend(rivals.first().map(|rival| rival.seq));
        let goes_on = match rivals.first() {
            Some(rival) if !lesson.is_failing() => settle(client, lesson, rival).await?,
            _ => judge(context, client, lesson).await?,
        };
        if !goes_on {
            return Ok(Exit::Done);
        }
    }
}

/// Returns whether the review goes on.
async fn settle(client: &Client, one: &Lesson, other: &Lesson) -> Result<bool> {
    say!("These two may disagree.")?;
    [one, other].into_iter().try_for_each(print::lesson)?;
    let (kept, dropped) = match choose(
        "Which holds? [1] the first, [2] the second, [b]oth, [s]kip, [q]uit:",
        "12bsq",
    )? {
        '1' => (vec![one], Some(other)),
        '2' => (vec![other], Some(one)),
        'b' => (vec![one, other], None),
        answer => return Ok(answer == 's'),
    };
    if let Some(lesson) = dropped {
        client.forget(&change_of(lesson)).await?;
    }
    for lesson in kept {
        client.confirm(&change_of(lesson)).await?;
    }
    Ok(true)
}

/// Returns whether the review goes on.
async fn judge(context: &Context, client: &Client, lesson: &Lesson) -> Result<bool> {
    if lesson.is_failing() {
        say!("This one does not seem to work. Plainer words may help.")?;
    }
    print::lesson(lesson)?;
    if let Some(id) = lesson.evidence.first()
        && let Ok(entry) = client.get(id).await
        && let Some(words) = entry.gist().filter(|words| words.trim() != lesson.text)
    {
        say!("    From {}: {}", TurnId::short(entry.seq), one_line(&words, EVIDENCE_BYTES))?;
    }
    let is_wider = lesson.may_hold_everywhere && lesson.project.is_some();
    let answer = if is_wider {
        choose(
            "Another project has it too. [k]eep here, [a]ll projects, [e]dit, [f]orget, [s]kip, [q]uit:",
            "kaefsq",
        )
    } else {
        choose("[k]eep, [e]dit, [f]orget, [s]kip, [q]uit:", "kefsq")
    };
    let correction = LearnRequest::default()
        .with_replaces([lesson.turn_id.clone()])
        .with_source(source(context).await);
    let changed = match answer? {
        'k' => client.confirm(&change_of(lesson)).await,
        'f' => client.forget(&change_of(lesson)).await,
        'a' => client
            .learn(&correction.with_text(&lesson.text).with_everywhere(true))
            .await
            .map(|it| it.lesson),
        'e' => match edit(client, lesson, correction).await? {
            Some(edited) => Ok(edited),
            None => return Ok(true),
        },
        answer => return Ok(answer == 's'),
    };
    match changed {
        Ok(lesson) => say!("{} is {}.", TurnId::short(lesson.seq), lesson.state)?,
        Err(error) if !error.is_outage() => output::error(error),
        Err(error) => return Err(error.into()),
    }
    Ok(true)
}

/// Words that the loom refuses come back to be mended. `None` if the person gives up.
async fn edit(
    client: &Client,
    lesson: &Lesson,
    correction: LearnRequest,
) -> Result<Option<Lesson>> {
    let mut text = one_line(lesson.details.rewording.as_ref().unwrap_or(&lesson.text), usize::MAX);
    loop {
        text = match DefaultEditor::new()?.readline_with_initial("> ", (&text, "")) {
            Err(ReadlineError::Interrupted | ReadlineError::Eof) => return Ok(None),
            typed => typed?,
        };
        match client.learn(&correction.clone().with_text(&text)).await {
            Ok(learned) => return Ok(Some(learned.lesson)),
            Err(error) => {
                output::error(error);
                note!(
                    "Nothing has changed. Enter tries again, and Ctrl-C leaves the lesson as it is."
                );
            }
        }
    }
}

fn change_of(lesson: &Lesson) -> LessonChange {
    LessonChange { turn_id: lesson.turn_id.clone(), undo: false, dry_run: false }
}

/// Asks until the answer begins with one of some letters. The end of the input is `q`.
fn choose(question: &str, letters: &str) -> io::Result<char> {
    loop {
        let answer = output::ask_for_text(question)?.unwrap_or_default();
        match answer.trim().to_lowercase().chars().next() {
            None if answer.is_empty() => return Ok('q'),
            Some(letter) if letters.contains(letter) => return Ok(letter),
            _ => {}
        }
    }
}
