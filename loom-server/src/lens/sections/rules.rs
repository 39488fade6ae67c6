//! The rules that the session has not been told. Confirmed ones come first, and may take half of the
//! anchor's room.

use loom_schemas::LessonState;

use super::Offer;
use crate::{
    Result,
    lens::{page::Page, tick::Scene},
    lessons::Kept,
};

pub(super) const TITLE: &str = "Rules from your user, to follow";

pub(super) fn write(scene: &Scene, offer: &Offer, page: &mut Page) -> Result<String> {
    page.seen.extend(scene.lessons.iter().filter(|it| scene.has_loaded(it)).map(Kept::seq));
    let due: Vec<_> =
        scene.lessons.iter().filter(|it| scene.instructs(it) && scene.is_due(it)).collect();
    let (confirmed, active) =
        due.split_at(due.partition_point(|it| it.state == LessonState::Confirmed));
    let for_anchor =
        offer.anchor.map_or(0, |anchor| anchor.contents.text().len().min(page.total / 2));
    let share = page.room.saturating_sub(for_anchor);
    // Rules that nobody has reviewed leave half of the budget to the rest.
    let mut room = page.total / 2;
    let active = active
        .iter()
        .filter(|it| room.checked_sub(it.text.len()).inspect(|left| room = *left).is_some());
    let rules = confirmed.iter().chain(active).copied();
    let (text, items) = scene.tell(TITLE, rules, "a rule that holds here", share, page)?;

    let is_left_out = |rule: &&&Kept| !page.lessons.contains(&rule.seq());
    page.rules_left_out = due.iter().filter(is_left_out).count();
    page.missing.extend((page.rules_left_out > 0).then_some("some rules"));
    page.entries.extend(items);
    Ok(text)
}
