//! Tells a session that a lesson which it was told has been replaced, and by what.

use loom_schemas::{LessonState, Notice, TurnId};

use super::Offer;
use crate::{
    Result,
    lens::{page::Page, tick::Scene},
};

pub(super) fn write(scene: &Scene, _: &Offer, page: &mut Page) -> Result<String> {
    let is_due = |seq| scene.session.seen.contains(seq) && !scene.session.replaced.contains(seq);
    let mut text = String::new();
    for old in
        scene.lessons.iter().filter(|it| it.state == LessonState::Replaced && is_due(it.seq()))
    {
        let new = scene.lessons.iter().find(|it| it.entry.supersedes.contains(&old.entry.turn_id));
        if new.is_some_and(|new| new.restates(old)) {
            continue;
        }
        let message = format!(
            "The {} {} that you were told has been replaced. Stop relying on it.",
            old.kind,
            TurnId::short(old.seq())
        );
        let notice = format!("\n## A lesson has changed\n{message}\n");
        let Some(room) = page.room.checked_sub(text.len() + notice.len()) else { break };
        let current =
            new.filter(|new| new.state.is_in_force() && !scene.session.seen.contains(new.seq()));
        let (told, items) = scene.tell(
            "In its place",
            current,
            "replaces a lesson that you were told",
            room,
            page,
        )?;
        text.extend([notice, told]);
        page.entries.extend(items);
        page.replaced.push(old.seq());
        let turn_ids = [old].into_iter().chain(new).map(|it| it.entry.turn_id.clone()).collect();
        page.notices.push(Notice { kind: "replaced".into(), turn_ids, reason: None, message });
    }
    Ok(text)
}
