//! Lessons as a person reads them.

use std::{env, io};

use loom_client::{Lesson, TurnId};
use loom_schemas::{
    FoundBy, LessonKind, LessonState,
    text::{count, count_as, one_line},
};

const START_BYTES: usize = 100;

/// Such as "a confirmed rule".
pub(in crate::commands) fn title(lesson: &Lesson) -> String {
    format!(
        "{} {} {}",
        if lesson.state == LessonState::Active { "an" } else { "a" },
        lesson.state,
        lesson.kind
    )
}

pub(in crate::commands) fn start(lesson: &Lesson) -> String {
    one_line(&lesson.text, START_BYTES)
}

/// Its id and how it stands, and then its words.
pub(in crate::commands) fn lesson(lesson: &Lesson) -> io::Result<()> {
    let Lesson { seq, kind, state, text, details, ts_utc, .. } = lesson;
    // In a dry run it has no place.
    let id = if *seq == 0 { "new".into() } else { TurnId::short(*seq).to_string() };
    say!(
        "{id}  {state} {kind}, {}{}",
        ts_utc.strftime("%F"),
        facts(lesson).iter().flat_map(|it| [", ", it]).collect::<String>()
    )?;
    text.lines().try_for_each(|line| say!("    {line}"))?;
    details
        .said_after
        .iter()
        .try_for_each(|asked| say!("    Said after: {}", one_line(asked, usize::MAX)))?;
    details
        .rewording
        .iter()
        .try_for_each(|words| say!("    As a model puts it: {}", one_line(words, usize::MAX)))?;
    lesson.rewritten.iter().try_for_each(|file| say!("    {file} has since been rewritten."))?;
    let here = env::current_dir().unwrap_or_default();
    let is_here = lesson.project.is_some() && lesson.project == loom_client::repository_of(&here);
    let mut missing = details
        .names_files
        .iter()
        .filter(|file| is_here && !loom_client::top_of(&here).join(file).exists());
    missing.try_for_each(|file| say!("    {file} is no longer there."))
}

fn facts(lesson: &Lesson) -> Vec<String> {
    let Lesson { details, sessions, told, repeats, .. } = lesson;
    let wording = match (lesson.found_by, lesson.kind) {
        (FoundBy::Import, _) => {
            Some(format!("from {}", details.read_from.as_deref().unwrap_or("an export")))
        }
        (_, LessonKind::Rule) | (FoundBy::Person | FoundBy::Weave, _) => None,
        (FoundBy::Agent, _) => Some(format!("in the words of {}", lesson.source)),
        (FoundBy::Dream, _) => Some("in a model's words".into()),
    };
    let again = if lesson.kind == LessonKind::Rule { "repeated" } else { "met again" };
    let facts = [
        wording,
        lesson.is_anothers.then(|| format!("of the owner of {}", lesson.source)),
        lesson.project.is_none().then(|| "for every project".into()),
        (!details.paths.is_empty()).then(|| format!("for {}", details.paths.join(" and "))),
        details.branch.as_ref().map(|branch| format!("on {branch}")),
        lesson.group.as_ref().map(|group| format!("in the group {group}")),
        lesson.user_id.as_ref().map(|user| format!("for the user {user}")),
        (*sessions > 1).then(|| format!("seen in {}", count(*sessions, "session"))),
        (*told > 0).then(|| format!("told {}", count_as(*told, "time", "times"))),
        (*repeats > 0).then(|| format!("{again} in {} since", count(*repeats, "session"))),
        (!lesson.conflicts.is_empty()).then(|| "may conflict with another".into()),
    ];
    facts.into_iter().flatten().collect()
}
