//! Brings the start of a turn along, once a session in a loose folder turns out to work in a repository.

use loom_schemas::{ListQuery, NewEntry, turn::Origin};

use super::Hook;
use crate::runtime::{Memo, move_to};

impl Hook {
    /// What this turn has stored under the folder's name, as it should have been stored. Sending it again
    /// corrects it. With the server away there is nothing, and the transcript brings it at the turn's end.
    pub(super) async fn moved_to(&self, origin: &Origin, memo: &Memo) -> Vec<NewEntry> {
        let (Some(folder), Some(began)) = (&memo.site, memo.turn_began) else { return Vec::new() };
        let mut query = ListQuery::default();
        (query.filter.source, query.filter.since) = (vec![self.entity.clone()], Some(began));
        (query.filter.session_id, query.filter.project) =
            (vec![memo.session.clone()], vec![folder.project.clone()]);
        let stored = self.client.list(&query).await.map(|page| page.entries).unwrap_or_default();
        let moved = |mut entry: NewEntry| {
            entry.supersedes.clear();
            move_to(&mut entry, origin);
            entry
        };
        stored.into_iter().rev().map(NewEntry::from).map(moved).collect()
    }
}
