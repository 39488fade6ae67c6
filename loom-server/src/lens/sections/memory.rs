//! Threads, knowledge and events, in all the room that the other sections have left.

use super::Offer;
use crate::{
    Result,
    lens::{
        page::{ITEM_BYTES, Page},
        tick::Scene,
    },
};

const TITLE: &str = "\n## Memory\n";

pub(super) fn write(_: &Scene, offer: &Offer, page: &mut Page) -> Result<String> {
    let quarter = page.total / 4;
    let fair = |room: usize, waiting: usize| quarter.max(room / waiting).max(ITEM_BYTES);
    let (text, items) = page.quote_all(TITLE, &offer.entries, usize::MAX, fair);
    page.left_out += offer.entries.len() - items.len();
    page.entries = items;
    Ok(text)
}
