//! The sections of a tick's text. A new one is a file here, and a line in [`SECTIONS`].

#![expect(clippy::unnecessary_wraps, reason = "every section has the one signature")]

mod alerts;
mod anchor;
mod inbox;
mod invitation;
mod lessons;
mod memory;
mod more;
mod notices;
mod recall;
mod replaced;
mod rules;
mod surprises;
mod working_copy;

pub(crate) use self::surprises::surprise_interval;
use super::{candidates::Candidate, inbox::Inbox, page::Page, recall::Recall, tick::Scene};
use crate::{Result, entity_files::Anchor};

/// In the order in which they take their room. Surprises come early, which is what reserves it for them.
pub(super) const SECTIONS: &[Section] = &[
    Section { position: 30, write: notices::write },
    Section { position: 32, write: replaced::write },
    Section { position: 20, write: alerts::write },
    Section { position: 15, write: rules::write },
    Section { position: 35, write: inbox::write },
    Section { position: 60, write: surprises::write },
    Section { position: 10, write: anchor::write },
    Section { position: 70, write: recall::write },
    Section { position: 40, write: working_copy::write },
    Section { position: 45, write: lessons::write },
    Section { position: 50, write: memory::write },
    Section { position: 75, write: invitation::write },
    Section { position: 80, write: more::write },
];

pub(super) struct Section {
    /// Where it stands in the text, the lowest first.
    pub(super) position: u8,
    /// Returns its text, which must fit the page's room, and notes on the page what that shows.
    pub(super) write: fn(&Scene, &Offer, &mut Page) -> Result<String>,
}

/// What is gathered once for a tick, since more than one section depends on it.
#[derive(Default)]
pub(super) struct Offer<'a> {
    pub(super) anchor: Option<&'a Anchor>,
    pub(super) working_copy: Option<Candidate>,
    pub(super) working_copy_is_news: bool,
    /// The most useful first.
    pub(super) entries: Vec<Candidate>,
    pub(super) recall: Recall,
    pub(super) inbox: Inbox,
}
