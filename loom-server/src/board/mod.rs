//! The boards of tasks. A change is an ordinary entry, which its writer makes; this says how a board stands.

mod tasks;

use std::sync::Arc;

use loom_schemas::{
    Hash,
    board::{RUNTIME, Tasks},
};
use loom_store::{AnyTable, Event, IndexError, Past, Projection, Store, Table};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::{Result, access::Caller, projects::ProjectIndex, readers::Readers};

/// The current changes of each board, by the digest of its project's name. Their words stay in the log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct BoardChanges {
    #[serde(skip)]
    by_project: Table<u128, RoaringTreemap>,
}

impl Projection for BoardChanges {
    const NAME: &str = "board";

    fn tables(&mut self) -> Vec<&mut dyn AnyTable> {
        vec![&mut self.by_project]
    }

    fn apply(&mut self, event: Event, _: &Past) -> Result<(), IndexError> {
        if let Event::Shown(entry) | Event::Hidden(entry) = event
            && let Some(project) = entry.project.as_deref().filter(|_| entry.runtime == RUNTIME)
        {
            let seqs = self.by_project.entry(digest(project)).or_default();
            if matches!(event, Event::Shown(_)) {
                seqs.insert(entry.seq)
            } else {
                seqs.remove(entry.seq)
            };
        }
        Ok(())
    }
}

pub(crate) struct Boards {
    pub(crate) store: Arc<Store>,
    pub(crate) projects: Arc<ProjectIndex>,
    pub(crate) readers: Arc<Readers>,
}

impl Boards {
    /// A project's board, under all of its names, as far as the caller may read it.
    pub(crate) fn tasks(&self, caller: &Caller, project: &str) -> Result<Tasks> {
        self.store.despite_damage(|| {
            // The time comes first, so that a claim renewed in between is not taken for lapsed.
            let (now_utc, view, names) =
                (self.store.now(), self.store.view(), self.projects.names()?);
            let state = self.store.state();
            let boards = &state.projection::<BoardChanges>().by_project;
            let mut seqs = RoaringTreemap::new();
            for name in names.names_in(project) {
                boards.get(&digest(&name)).inspect(|own| seqs |= *own);
            }
            drop(state);
            let is_wanted = names.entries_of(project).and(caller.readable());
            let current = seqs.iter().filter(|seq| view.is_current(*seq));
            let mut entries =
                current.map(|seq| self.store.shared_entry(seq)).collect::<Result<Vec<_>, _>>()?;
            entries.retain(|entry| is_wanted.holds(entry));
            self.readers.note(caller, view.head, entries.iter().map(|entry| entry.seq));
            Ok(Tasks { tasks: tasks::tasks_of(&entries, now_utc), now_utc, seq: view.head })
        })
    }
}

fn digest(project: &str) -> u128 {
    Hash::of(&[project.as_bytes()]).short()
}
