//! Loom's own JSON.

use std::collections::VecDeque;

use loom_schemas::{Json, Name, NewEntry, Object, Piece};

use super::{Adapter, Found, Occurrences, Options};

pub(super) fn is_record(record: &Object) -> bool {
    record.iter().any(|(key, _)| matches!(key, "source" | "content" | "raw" | "turn_id"))
}

pub(super) struct Entries {
    source: Option<Name>,
    occurrences: Occurrences,
}

impl Entries {
    pub(super) fn new(options: Options) -> Self {
        Self { source: options.source, occurrences: Occurrences::default() }
    }
}

impl Adapter for Entries {
    fn read(&mut self, piece: &Piece, found: &mut VecDeque<Found>) {
        found.push_back(match NewEntry::from_piece(piece) {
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
