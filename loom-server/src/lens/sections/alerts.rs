//! The alerts about the entity, in up to a third of the room. Those that do not fit stay due.

use loom_schemas::{
    AlertKind,
    text::{defused, one_line},
};

use super::Offer;
use crate::{
    Result,
    lens::{page::Page, tick::Scene},
};

const TITLE: &str = "\n## Alerts about you, from the loom\n";

pub(super) fn write(scene: &Scene, offer: &Offer, page: &mut Page) -> Result<String> {
    let (mut text, mut is_whole) = (String::new(), true);
    for alert in
        scene.tick.alerts.iter().filter(|alert| scene.session.is_due(alert, page.reader.now))
    {
        // An anchor that is being shown is about to be fresh.
        if alert.kind == AlertKind::AnchorStale && offer.anchor.is_some() {
            continue;
        }
        let lead = if text.is_empty() { TITLE } else { "" };
        let line = format!("{lead}- {}\n", defused(&one_line(&alert.message, usize::MAX)));
        if text.len() + line.len() <= page.room / 3 {
            text.push_str(&line);
            page.alerts.push(alert.clone());
        } else {
            is_whole = false;
        }
    }
    page.missing.extend((!is_whole).then_some("an alert"));
    Ok(text)
}
