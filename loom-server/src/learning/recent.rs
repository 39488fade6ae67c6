//! What has come up once in a project, and is no lesson unless it comes up again.
//!
//! It is kept only in memory. After a start, it is read again from a project's last prompts and threads.

use std::collections::{HashMap, VecDeque, hash_map};

use loom_schemas::{Entry, event_type};
use loom_store::{Field, Predicate, Sort};

use super::{
    done::{Failure, Step},
    draft::{Draft, Scope},
    said::Request,
};
use crate::Result;

const ENTRIES_READ: usize = 1500;
const REQUESTS: usize = 500;
/// Past these, it is forgotten and read again.
const KEYS: usize = 4000;
const SCOPES: usize = 500;

#[derive(Default)]
pub(super) struct Recent {
    pub(super) requests: VecDeque<Request>,
    /// The last call that ran each command.
    pub(super) commands: HashMap<String, Step>,
    /// The last few failures with each error, from different sessions.
    pub(super) failures: HashMap<String, Vec<Failure>>,
}

impl Recent {
    pub(super) fn note_request(&mut self, request: Request) {
        self.requests.push_front(request);
        self.requests.truncate(REQUESTS);
    }
}

#[derive(Default)]
pub(super) struct Recents(HashMap<Scope, Recent>);

impl Recents {
    /// That of an entry's scope. `start` is the last entry that earlier passes have read.
    pub(super) fn of(&mut self, entry: &Entry, draft: &Draft, start: u64) -> Result<&mut Recent> {
        let place = match self.0.entry(draft.scope_of(entry)) {
            hash_map::Entry::Occupied(known) => return Ok(known.into_mut()),
            hash_map::Entry::Vacant(place) => place,
        };
        let earlier = (draft.names.entries_of(&place.key().project))
            .and(Field::EventType.among([event_type::PROMPT, event_type::THREAD]))
            .and(!Predicate::After(start));
        let mut recent = Recent::default();
        for position in draft
            .view
            .positions(&earlier.into(), Sort::LastArrived, ENTRIES_READ, |_| true)?
            .iter()
            .rev()
        {
            let entry = draft.learner.store.entry_once(position.seq)?;
            if draft.scope_of(&entry) == *place.key() {
                Request::all_in(&entry).for_each(|request| recent.note_request(request));
                recent.note_steps(&entry);
            }
        }
        Ok(place.insert(recent))
    }

    pub(super) fn trimmed(mut self) -> Self {
        self.0.retain(|_, recent| recent.commands.len() + recent.failures.len() <= KEYS);
        if self.0.len() > SCOPES { Self::default() } else { self }
    }
}
