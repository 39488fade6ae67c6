//! The sum of the records: which entries are lessons, and how each stands.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loom_schemas::{FoundBy, LessonState, Name, TurnId};
use loom_store::{AnyTable, Event, IndexError, Past, Projection, SystemRecord, Table, subject_of};
use serde::{Deserialize, Serialize};

use super::records::{LessonsChanged, LessonsTold, Sighting, What};

/// Of a lesson's sightings, the first and the last few are kept, and the others only counted.
const SIGHTINGS: usize = 12;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Standing {
    /// `suggested` or `active`, which a confirmation stands above.
    pub(crate) unconfirmed: LessonState,
    pub(crate) found_by: FoundBy,
    pub(crate) is_confirmed: bool,
    pub(crate) by_operator: bool,
    /// The record that kept or last confirmed it.
    pub(crate) since: u64,
    pub(crate) sightings: Vec<Sighting>,
    pub(crate) other_sightings: u64,
    /// The lessons that may disagree with it, until a person confirms this one.
    pub(crate) conflicts: Vec<u64>,
    pub(crate) told: u64,
    first_told: Option<Timestamp>,
    pub(crate) repeats: u64,
}

/// A briefing that had no room for some rules.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Overflow {
    pub(crate) rules: usize,
    /// When that first happened, and last.
    pub(crate) since: Timestamp,
    pub(crate) last: Timestamp,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Standings {
    #[serde(skip)]
    pub(super) by_seq: Table<u64, Standing>,
    /// The last entry that a pass is on record as having read.
    pub(crate) read_until: u64,
    /// The last record of a change. A change is made only on top of the last that its maker saw.
    pub(crate) last_change: u64,
    /// By entity, until a briefing has room for all its rules.
    pub(crate) overflows: BTreeMap<Name, Overflow>,
}

impl Projection for Standings {
    const NAME: &str = "lessons";

    fn tables(&mut self) -> Vec<&mut dyn AnyTable> {
        vec![&mut self.by_seq]
    }

    fn apply(&mut self, event: Event, past: &Past) -> Result<(), IndexError> {
        let Event::Appended { entry, original } = event else { return Ok(()) };
        if let Some(original) = original {
            self.by_seq.set(entry.seq, self.by_seq.get(&original).cloned());
            self.by_seq.set(original, None);
        } else if let Some(record) = LessonsChanged::from_entry(entry) {
            self.change(record, entry.seq, past)?;
        } else if let Some(LessonsTold { lessons, left_out }) = LessonsTold::from_entry(entry) {
            for seq in lessons {
                self.update(past.visibility.latest_copy(seq), |standing| {
                    standing.told += 1;
                    standing.first_told.get_or_insert(past.now);
                });
            }
            match subject_of(entry).zip(left_out) {
                Some((entity, 0)) => drop(self.overflows.remove(&entity)),
                Some((entity, rules)) => {
                    let since = self.overflows.get(&entity).map_or(past.now, |it| it.since);
                    self.overflows.insert(entity, Overflow { rules, since, last: past.now });
                }
                None => {}
            }
        }
        Ok(())
    }
}

impl Standings {
    pub(crate) fn has(&self, seq: u64) -> bool {
        self.by_seq.contains_key(&seq)
    }

    fn change(&mut self, record: LessonsChanged, at: u64, past: &Past) -> Result<(), IndexError> {
        self.last_change = at;
        self.read_until = self.read_until.max(record.read_until.unwrap_or(0));
        let place = |id: &TurnId| {
            let seq = past.history.resolve(std::slice::from_ref(id))?.min();
            Ok::<_, IndexError>(seq.map(|seq| past.visibility.latest_copy(seq)))
        };
        for change in record.changes {
            let Some(seq) = place(&change.lesson)? else { continue };
            match change.what {
                What::Kept { state, found_by } => {
                    self.by_seq.set(seq, Some(Standing::new(state, found_by, at)));
                }
                What::MayConflict { with } => {
                    let Some(other) = place(&with)? else { continue };
                    self.update(seq, |standing| standing.conflicts.push(other));
                    self.update(other, |standing| standing.conflicts.push(seq));
                }
                what => self.update(seq, |standing| standing.apply(&what, at)),
            }
        }
        Ok(())
    }

    fn update(&mut self, seq: u64, change: impl FnOnce(&mut Standing)) {
        if self.has(seq) {
            self.by_seq.entry(seq).and_modify(change);
        }
    }
}

impl Standing {
    pub(crate) fn new(unconfirmed: LessonState, found_by: FoundBy, since: u64) -> Self {
        Self {
            unconfirmed,
            found_by,
            is_confirmed: false,
            by_operator: false,
            since,
            sightings: Vec::new(),
            other_sightings: 0,
            conflicts: Vec::new(),
            told: 0,
            first_told: None,
            repeats: 0,
        }
    }

    pub(crate) fn state(&self) -> LessonState {
        if self.is_confirmed { LessonState::Confirmed } else { self.unconfirmed }
    }

    pub(crate) fn is_new(&self, sighting: Sighting) -> bool {
        self.sightings.iter().all(|known| known.is_apart_from(sighting))
    }

    /// Applies a change that concerns no other lesson.
    pub(crate) fn apply(&mut self, what: &What, at: u64) {
        match *what {
            What::Confirmed { by_operator } => {
                self.since = if self.is_confirmed && by_operator == self.by_operator {
                    self.since
                } else {
                    at
                };
                (self.is_confirmed, self.by_operator) = (true, self.by_operator || by_operator);
                self.conflicts.clear();
            }
            What::Unconfirmed => (self.is_confirmed, self.by_operator) = (false, false),
            What::Seen(sighting) => {
                self.repeats += u64::from(self.first_told.is_some_and(|told| sighting.at > told));
                self.sightings.push(sighting);
                if self.sightings.len() > SIGHTINGS {
                    self.sightings.remove(1);
                    self.other_sightings += 1;
                }
            }
            What::Kept { .. } | What::MayConflict { .. } => {}
        }
    }
}
