//! The working copy. One that the session knows already is in the reply, and not in its text.

use super::Offer;
use crate::{
    Result,
    lens::{
        page::{ITEM_BYTES, Page},
        quote::quote,
        tick::Scene,
    },
};

const TITLE: &str = "\n## Your working copy\n";

pub(super) fn write(_: &Scene, offer: &Offer, page: &mut Page) -> Result<String> {
    let copy = &offer.working_copy;
    if !offer.working_copy_is_news {
        let quoted = copy.as_ref().and_then(|copy| quote(copy, page.budget, &page.reader));
        page.working_copy = quoted.map(|quoted| quoted.item);
        return Ok(String::new());
    }
    let share =
        if offer.entries.is_empty() { page.room } else { (page.room * 2 / 3).max(ITEM_BYTES) };
    let (text, mut items) = page.quote_all(TITLE, copy.as_slice(), share, |room, _| room);
    page.working_copy = items.pop();
    page.left_out += usize::from(text.is_empty());
    page.lacks_essentials |= text.is_empty();
    Ok(text)
}
