//! The notices that are due. One that finds no room stays due.

use loom_schemas::Notice;
use loom_store::{Field, Predicate, SystemRecord};

use super::Offer;
use crate::{
    Result,
    lens::{page::Page, quote::quote_notice, tick::Scene},
    readers::NoticeRecord,
};

const TITLE: &str = "\n## Notices from the loom\n";
const NOTICES_PER_TICK: usize = 20;

pub(super) fn write(scene: &Scene, _: &Offer, page: &mut Page) -> Result<String> {
    // A subagent would take them with it when it ends, and an index that is being rebuilt may lack some.
    if scene.tick.subagent.is_some() || scene.view.lacking > 0 {
        return Ok(String::new());
    }
    let (due, all_noticed) = due(scene)?;
    let (mut text, mut told) = (String::new(), 0);
    for (_, notice) in &due {
        // The first may take all the room. The others leave half of it.
        let (lead, share) = if told == 0 { (TITLE, page.room) } else { ("\n", page.room / 2) };
        let Some(words) = quote_notice(notice, share.saturating_sub(text.len() + lead.len()))
        else {
            page.missing.push("a notice");
            break;
        };
        text.extend([lead, &words]);
        told += 1;
    }
    page.notified = due.get(told).map_or(all_noticed, |(untold, _)| untold - 1);
    page.notices = due.into_iter().take(told.max(1)).map(|(_, notice)| notice).collect();
    Ok(text)
}

/// Each with its `seq`, the oldest first. Also returns the `seq` up to which there are no others.
fn due(
    Scene { store, view, tick, session, notified, .. }: &Scene,
) -> Result<(Vec<(u64, Notice)>, u64)> {
    let told = session.began.map_or(*notified, |began| began.max(session.notified).min(*notified));
    let later = Field::Subject
        .is(tick.entity)
        .and(Field::EventType.is(NoticeRecord::TYPE))
        .and(Predicate::After(told));
    let mut due = Vec::new();
    for seq in view.all(later)? {
        if due.len() == NOTICES_PER_TICK {
            return Ok((due, seq - 1));
        }
        let record = NoticeRecord::from_entry(&store.entry(seq)?);
        let record = record.filter(|record| seq > *notified || record.concerns(&session.seen));
        due.extend(record.map(|record| (seq, record.into_notice())));
    }
    Ok((due, view.head))
}
