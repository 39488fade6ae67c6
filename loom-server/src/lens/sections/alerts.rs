//! The alerts about the entity, in up to a third of the room. Those that do not fit stay due.

use loom_schemas::{
    Alert, AlertKind,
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
        if scene.tick.memory_only && alert.kind == AlertKind::Distress && is_own_call(scene, alert)?
        {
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

/// A session that has called for help is not to be told to look into that itself.
fn is_own_call(scene: &Scene, alert: &Alert) -> Result<bool> {
    let call = alert.turn_id.as_ref().map(|id| scene.store.seq_of(id)).transpose()?.flatten();
    let call = call.map(|seq| scene.store.shared_entry(seq)).transpose()?;
    Ok(call.is_some_and(|call| scene.filter.this_session().holds(&call)))
}
