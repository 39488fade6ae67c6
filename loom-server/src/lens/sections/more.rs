//! In a briefing that shows any memory, how to ask for more.

use super::Offer;
use crate::{
    Result,
    lens::{page::Page, tick::Scene},
};

const LINE: &str = "\nFor more, search with the tool loom_search or with `loom search`. loom_get and `loom show` read an id whole.\n";

pub(super) fn write(scene: &Scene, _: &Offer, page: &mut Page) -> Result<String> {
    let is_due = scene.session.is_new() && scene.tick.has_tools && !page.entries.is_empty();
    Ok(if is_due && LINE.len() <= page.room { LINE.to_owned() } else { String::new() })
}
