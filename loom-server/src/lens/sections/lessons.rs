//! The lessons that are information: in a briefing the best of each kind, and later those that are news.

use loom_schemas::{
    FoundBy,
    LessonKind::{Decision, Fact, Howto, Pitfall, Rule},
    LessonState::{Confirmed, Suggested},
};

use super::Offer;
use crate::{
    Result,
    lens::{page::Page, tick::Scene},
    lessons::Kept,
};

/// A request must have been made in so many sessions to be briefed.
const SESSIONS: u64 = 3;

/// One part of the section.
struct Part {
    title: &'static str,
    /// How many it may have beside those that are confirmed, and how many tenths of the budget.
    most: usize,
    tenths: usize,
    has: fn(&Scene, &Kept) -> bool,
}

const PARTS: [Part; 6] = [
    Part {
        title: "Said since, and perhaps only for that task",
        most: 3,
        tenths: 1,
        has: disputes_a_rule,
    },
    Part {
        title: "Other people's rules",
        most: 3,
        tenths: 2,
        has: |scene, it| it.kind == Rule && it.state.is_in_force() && !scene.instructs(it),
    },
    Part {
        title: "Your user has asked for this in several sessions",
        most: 4,
        tenths: 1,
        has: |scene, it| {
            it.kind == Rule
                && it.state == Suggested
                && it.sessions() >= SESSIONS
                && scene.is_owners(it)
        },
    },
    Part {
        title: "Decisions and facts",
        most: 6,
        tenths: 2,
        has: |_, it| matches!(it.kind, Decision | Fact) && it.state.is_in_force(),
    },
    Part { title: "Commands that work here", most: 5, tenths: 1, has: is_working_command },
    Part {
        title: "Pitfalls here",
        most: 4,
        tenths: 2,
        has: |_, it| it.kind == Pitfall && it.state.is_in_force(),
    },
];

pub(super) fn write(scene: &Scene, _: &Offer, page: &mut Page) -> Result<String> {
    // What the weave has gathered is background, and never news.
    let wants_gathered = scene.session.is_new() && scene.tick.config.moments.start;
    let is_wanted = |it: &Kept| {
        let is_gathered =
            it.standing.found_by == FoundBy::Weave && !matches!(it.kind, Rule | Decision);
        it.state == Confirmed || wants_gathered || (it.state.is_in_force() && !is_gathered)
    };
    let mut text = String::new();
    for Part { title, most, tenths, has } in &PARTS {
        let due =
            scene.lessons.iter().filter(|it| has(scene, it) && is_wanted(it) && scene.is_due(it));
        let (confirmed, others): (Vec<_>, Vec<_>) = due.partition(|it| it.state == Confirmed);
        let tenths = if confirmed.is_empty() { *tenths } else { 3 };
        let share = (page.total * tenths / 10)
            .max(page.total.min(600))
            .min(page.room.saturating_sub(text.len()));
        let lessons = confirmed.into_iter().chain(others.into_iter().take(*most));
        let (told, items) = scene.tell(title, lessons, "a lesson of this project", share, page)?;
        text.push_str(&told);
        page.entries.extend(items);
    }
    Ok(text)
}

fn disputes_a_rule(scene: &Scene, lesson: &Kept) -> bool {
    lesson.state == Suggested
        && scene
            .lessons
            .iter()
            .any(|other| other.state.is_in_force() && lesson.may_conflict_with(other))
}

/// A command that once worked is no advice if a rule has since turned against its program.
fn is_working_command(scene: &Scene, lesson: &Kept) -> bool {
    let program = lesson.text.split_whitespace().next().unwrap_or_default();
    let forbids = |rule: &Kept| scene.instructs(rule) && rule.terms.is_against(program);
    lesson.kind == Howto
        && lesson.state.is_in_force()
        && (lesson.state == Confirmed || !scene.lessons.iter().any(forbids))
}
