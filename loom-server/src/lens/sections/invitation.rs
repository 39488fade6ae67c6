//! Invites the agent to keep a lesson, when its prompt looks like a correction or a standing instruction.
//! The agent is a strong model, and can tell what wording alone cannot.

use loom_schemas::LessonKind;
use loom_weave::lessons::{Instruction, Relation, Strength, Terms, is_correction};

use super::Offer;
use crate::{
    Result,
    lens::{page::Page, tick::Scene},
};

const LINE: &str = "\nIf your user means this to hold in later sessions too, keep it with the tool loom_learn, quoting their sentence.\n";
/// An agent that has been invited so often knows of the tool.
const INVITATIONS: usize = 3;

pub(super) fn write(scene: &Scene, _: &Offer, page: &mut Page) -> Result<String> {
    let tick = scene.tick;
    // A caller that keeps its own anchor has its own tools.
    let is_open = tick.config.moments.prompt
        && tick.project.is_some()
        && tick.has_tools
        && !(tick.is_headless || tick.is_recall());
    let Some(prompt) =
        tick.cue.prompt.as_deref().filter(|_| is_open && scene.session.invitations < INVITATIONS)
    else {
        return Ok(String::new());
    };
    let is_new = |said: &Instruction| {
        let mut rules =
            scene.lessons.iter().filter(|it| it.kind == LessonKind::Rule && it.state.is_in_force());
        said.strength > Strength::Request
            && !rules
                .any(|rule| Terms::of(&said.text).relation_to(&rule.terms) == Relation::Repeats)
    };
    let is_due = Instruction::all_in(prompt, false).iter().any(is_new) || is_correction(prompt);
    page.has_invited = is_due && LINE.len() <= page.room;
    Ok(if page.has_invited { LINE.to_owned() } else { String::new() })
}
