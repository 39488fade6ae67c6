//! The anchor. The operator wrote it, so it is not quoted.

use loom_schemas::{
    Json,
    text::{defused, shorten},
};

use super::Offer;
use crate::{
    Result,
    entity_files::Anchor,
    lens::{page::Page, quote::fit, tick::Scene},
};

const TITLE: &str = "\n## Your anchor, from your operator\n";
const CUT: &str = "(The rest was left out. Load the anchor to read it all.)\n";

pub(super) fn write(_: &Scene, offer: &Offer, page: &mut Page) -> Result<String> {
    let Some(Anchor { contents, .. }) = offer.anchor else { return Ok(String::new()) };
    page.anchor = Some(match contents.text() {
        whole if whole.len() <= page.budget => contents.clone(),
        whole => Json::of(&shorten(whole, page.budget)),
    });
    let whole = contents.to::<String>().unwrap_or_else(|| contents.text().to_owned());
    let text = format!("{TITLE}{}\n", defused(whole.trim()));
    if text.len() <= page.room {
        return Ok(text);
    }
    // If it must be cut, it leaves a quarter to any others.
    let others_wait = offer.working_copy_is_news || !offer.entries.is_empty();
    let share = if others_wait { page.room * 3 / 4 } else { page.room };
    let room = share.checked_sub(TITLE.len() + 1 + CUT.len());
    let Some(start) = room.and_then(|room| fit(&whole, room, |text| defused(text).len())) else {
        page.missing.push("your anchor");
        page.lacks_essentials = true;
        return Ok(String::new());
    };
    Ok(format!("{TITLE}{}\n{CUT}", defused(&start)))
}
