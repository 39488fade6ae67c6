//! In a briefing, the commands that keep working in this project, and the errors that keep coming.
//!
//! Each must have held in two sessions, so that one odd or planted command is never briefed.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use loom_schemas::{Entry, LineKind, text::quotation, turn::CallOutcome};
use loom_weave::{Signatures, step};

use super::Offer;
use crate::{
    Result,
    lens::{
        candidates::{Body, Cited},
        page::Page,
        recall::{Need, Search},
        tick::Scene,
    },
};

const COMMANDS_TITLE: &str = "\n## Commands that have passed here in several sessions\n";
const ERRORS_TITLE: &str = "\n## Errors that have come in several sessions\n";
const SESSIONS: usize = 2;
const COMMANDS: usize = 4;
const ERRORS: usize = 2;
/// So many of the most frequent errors are looked up.
const ERRORS_TRIED: usize = 4;
const ERROR_BYTES: usize = 700;

/// The lines that have one text, each with its session.
type Mentions<'a> = Vec<(&'a Cited, &'a Option<String>)>;
type Tally<'a> = BTreeMap<String, Mentions<'a>>;

pub(super) fn write(scene: &Scene, offer: &Offer, page: &mut Page) -> Result<String> {
    if !(scene.session.is_new() && scene.tick.config.moments.start && scene.tick.project.is_some())
    {
        return Ok(String::new());
    }
    let (mut commands, mut errors) = (Tally::new(), Tally::new());
    for thread in offer.entries.iter().filter(|it| scene.filter.is_of_project(&it.entry)) {
        let Body::Lines { lines, .. } = &thread.body else { continue };
        for cited @ Cited { line, .. } in lines {
            let command = step::command(&line.text);
            let (tally, text) = match line.kind {
                LineKind::Did | LineKind::Passed if step::is_check(command) && !line.cut => {
                    (&mut commands, command.split_once(": ").map(|(_, it)| it.to_owned()))
                }
                LineKind::Error => {
                    (&mut errors, Signatures::of_output(&line.text).iter().next().map(Into::into))
                }
                _ => continue,
            };
            if let Some(text) = text {
                tally.entry(text).or_default().push((cited, &thread.entry.session_id));
            }
        }
    }
    let mut text = working_commands(scene, commands, page)?;
    let mut found = Vec::new();
    for (_, lines) in most_frequent(errors).into_iter().take(ERRORS_TRIED) {
        let error = Signatures::of_output(&lines[0].0.line.text);
        if found.len() < ERRORS
            && let Search::Found(workaround) = scene.way_round(&error, Need::Ahead)?
            && offer
                .recall
                .candidates()
                .chain(&found)
                .all(|it| it.entry.seq != workaround.entry.seq)
        {
            found.push(*workaround);
        }
    }
    let (quoted, items) =
        page.quote_all(ERRORS_TITLE, &found, page.room - text.len(), |_, _| ERROR_BYTES);
    text.push_str(&quoted);
    page.entries.extend(items);
    Ok(text)
}

fn working_commands(scene: &Scene, mut commands: Tally, page: &mut Page) -> Result<String> {
    let has_passed = |call: Entry| call.context.get("outcome") == Some(CallOutcome::Passed);
    commands.retain(|_, lines| sessions(lines) >= SESSIONS);
    for lines in commands.values_mut() {
        lines.dedup_by_key(|(_, session)| *session);
        let calls = lines.iter().map(|(cited, _)| scene.store.entry(cited.seq).map(has_passed));
        let mut verdicts = calls.collect::<Result<Vec<_>, _>>()?.into_iter();
        lines.retain(|_| verdicts.next() == Some(true));
    }
    let mut text = String::new();
    for (command, lines) in most_frequent(commands).into_iter().take(COMMANDS) {
        let title = if text.is_empty() { COMMANDS_TITLE } else { "" };
        let quoted = format!("{title}{}", quotation(&command));
        if text.len() + quoted.len() <= page.room {
            text.push_str(&quoted);
            page.seen.push(lines[0].0.seq);
        }
    }
    Ok(text)
}

fn most_frequent(tally: Tally<'_>) -> Vec<(String, Mentions<'_>)> {
    let mut habits: Vec<_> =
        tally.into_iter().filter(|(_, lines)| sessions(lines) >= SESSIONS).collect();
    habits.sort_by_key(|(_, lines)| Reverse(sessions(lines)));
    habits
}

fn sessions(lines: &Mentions) -> usize {
    lines.iter().map(|(_, session)| session).collect::<BTreeSet<_>>().len()
}
