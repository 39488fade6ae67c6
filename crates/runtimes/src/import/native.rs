//! Loom's own JSON.

use std::collections::VecDeque;

use loom_schemas::{Json, Name, NewEntry, Object, Piece};

use super::{Found, Options};
use crate::recorder::Occurrences;

/// A recording of a runtime's hooks also has `source` and `turn_id`.
pub(super) fn is_record(record: &Object) -> bool {
    record.iter().any(|(key, _)| matches!(key, "source" | "content" | "raw" | "turn_id"))
        && record.iter().all(|(key, _)| key != "hook_event_name")
}

pub(super) struct Entries {
    source: Option<Name>,
    occurrences: Occurrences,
    pub(super) found: VecDeque<Found>,
}

impl Entries {
    pub(super) fn new(options: Options) -> Self {
        Self { source: options.source, occurrences: Occurrences::default(), found: VecDeque::new() }
    }

    pub(super) fn read(&mut self, piece: &Piece) {
        self.found.push_back(match NewEntry::from_piece(piece) {
            Ok(mut entry) => {
                entry.source = entry.source.or_else(|| self.source.clone());
                if entry.turn_id.is_none() {
                    // From the entry and not its place, so that mending one line moves no other's id.
                    entry.turn_id = Some(self.occurrences.id(&["import", Json::of(&entry).text()]));
                }
                Found::Entry(piece.line, Box::new(entry))
            }
            Err(rejection) => Found::Rejected(rejection),
        });
    }
}
