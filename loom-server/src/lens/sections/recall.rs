//! What the prompt, a failure or a file recalls, in up to half of the room.

use loom_schemas::text::{label, shorten};

use super::Offer;
use crate::{
    Result,
    lens::{
        candidates::Candidate,
        outline::Quotation,
        page::{ITEM_BYTES, Page},
        tick::Scene,
    },
};

const CARD_BYTES: usize = 1100;
const PATH_BYTES: usize = 120;

pub(super) fn write(
    scene: &Scene,
    Offer { recall, .. }: &Offer,
    page: &mut Page,
) -> Result<String> {
    let share = if scene.tick.is_recall() { page.room } else { (page.room / 2).max(ITEM_BYTES) };
    let (rules, others): (Vec<_>, Vec<_>) =
        recall.lessons.iter().partition(|it| scene.instructs(it));
    let mut text = String::new();
    for (title, lessons) in [(super::rules::TITLE, rules), ("Lessons that bear on this", others)] {
        let room = share.min(page.room).saturating_sub(text.len());
        let (told, items) =
            scene.tell(title, lessons, "a lesson that fits this moment", room, page)?;
        text.push_str(&told);
        page.recalled.extend(items);
    }
    let mut add = |title: &str, cards: &[Candidate]| {
        let room = share.min(page.room).saturating_sub(text.len());
        let (quoted, items) =
            page.quote_all(&format!("\n## {title}\n"), cards, room, |_, _| CARD_BYTES);
        text.push_str(&quoted);
        page.recalled.extend(items);
    };
    add("This error has come before", &recall.workarounds);
    let order = if recall.on_subject.len() > 1 {
        ", newest first; the older may be out of date"
    } else {
        ""
    };
    add(&format!("Earlier work on this subject{order}"), &recall.on_subject);
    for (path, card) in &recall.on_files {
        add(&title_of(path), std::slice::from_ref(card));
    }
    page.quotations.extend(recall.on_files.iter().map(|(path, card)| Quotation {
        text: format!("## {}\n", title_of(path)),
        of: vec![card.entry.seq],
    }));
    Ok(text)
}

fn title_of(path: &str) -> String {
    format!("About {}", label(&shorten(path, PATH_BYTES)))
}
