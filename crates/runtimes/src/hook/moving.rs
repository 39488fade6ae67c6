//! Brings the words of a turn along, once it is known which repository a session in a loose folder worked in.

use loom_schemas::{Filter, Level, ListQuery, NewEntry, limits};

use super::Hook;
use crate::recorder::{ParserState, PlacedTurn, move_to};

impl Hook {
    /// What the turn has stored under the folder's name, as it should have been stored. Sending it again
    /// corrects it. With the server away there is nothing, and it stays with the folder until a transcript brings it.
    pub(super) async fn moved_to(&self, turn: &PlacedTurn, parser: &ParserState) -> Vec<NewEntry> {
        let (Some(folder), Some(began)) = (&parser.site, turn.began) else { return Vec::new() };
        let filter =
            Filter::of_session(&self.entity, &parser.session).with_project(&folder.project);
        let mut query = ListQuery::newest(limits::PAGE_ENTRIES, filter);
        query.filter.level = vec![Level::RAW];
        query.filter.since = Some(began);
        query.filter.until = turn.ended;
        let stored = self.client.list(&query).await.map(|page| page.entries).unwrap_or_default();
        let moved = |mut entry: NewEntry| {
            entry.supersedes.clear();
            move_to(&mut entry, &turn.origin);
            entry
        };
        stored.into_iter().rev().map(NewEntry::from).map(moved).collect()
    }
}
