//! Where to look for how each entity stands, so that finding out costs the same however long the
//! log is.
//!
//! It holds counts, times and places in the log, a bounded number for each entity, and no text but
//! what headers keep for ever. What has been taken back is left out by whoever reads it.

mod calls;
mod entity;
mod marks;
mod reports;
mod session;
mod write_counts;

use std::{collections::BTreeMap, hash::Hasher, sync::Arc};

use loom_schemas::{AlertState, Entry, Name, TurnId, event_type};
use loom_store::{AnyTable, Event, IndexError, Past, Projection, SystemRecord, Table, subject_of};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

pub(crate) use self::{
    calls::OperatorCall,
    entity::EntityStats,
    marks::Mark,
    session::{CONTEXT_HIGH, SessionStats},
    write_counts::WriteCounts,
};
use super::records::{AlertPosted, DisciplineDone, HeartbeatRecord, PIN};
use crate::readers::NoticeRecord;

/// Stands for the name of a session, a machine or a discipline, or for the lack of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Default)]
pub(crate) struct Key(pub(crate) u64);

impl Key {
    pub(crate) fn of(name: Option<&str>) -> Self {
        let mut hasher = SipHasher13::new();
        hasher.write(name.unwrap_or_default().as_bytes());
        Self(hasher.finish())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FleetState {
    /// Shared, so that a reader holds up the writer only to take a reference.
    #[serde(skip)]
    pub(crate) entities: Table<Name, Arc<EntityStats>>,
    /// For each channel, the records of the alerts that it has been told of and that have not cleared.
    pub(crate) posted: BTreeMap<TurnId, BTreeMap<TurnId, u64>>,
    /// The last entry of type `distress`.
    pub(crate) last_distress: u64,
}

impl Projection for FleetState {
    const NAME: &str = "fleet";

    fn tables(&mut self) -> Vec<&mut dyn AnyTable> {
        vec![&mut self.entities]
    }

    fn apply(&mut self, event: Event, past: &Past) -> Result<(), IndexError> {
        let Event::Appended { entry, original } = event else { return Ok(()) };
        if entry.source.is_bookkeeper() {
            self.apply_record(entry);
        } else if !event_type::is_derived(entry.level, &entry.event_type) && !entry.is_lesson() {
            if entry.event_type == event_type::DISTRESS {
                self.last_distress = entry.seq;
            }
            self.stats(&entry.source).note_entry(entry, original, past)?;
        }
        Ok(())
    }
}

impl FleetState {
    /// The records that must outlast their retention.
    pub(crate) fn rests_on(&self) -> RoaringTreemap {
        let heard = self.entities.values().filter_map(|stats| Some(stats.heard?.seq));
        heard.chain(self.posted.values().flat_map(BTreeMap::values).copied()).collect()
    }

    /// The entries that last marked a discipline done.
    pub(crate) fn last_done(&self, hidden: &RoaringTreemap) -> RoaringTreemap {
        let all = self.entities.values().flat_map(|stats| stats.disciplines.values());
        all.filter_map(|marks| Some(marks.live(hidden).next_back()?.seq)).collect()
    }

    fn apply_record(&mut self, entry: &Entry) {
        if let Some(AlertPosted { channel, alert, state }) = AlertPosted::from_entry(entry) {
            let posted = self.posted.entry(channel).or_default();
            match state {
                AlertState::Raised => posted.insert(alert, entry.seq),
                AlertState::Cleared => posted.remove(&alert),
            };
        } else if [PIN, NoticeRecord::TYPE, HeartbeatRecord::TYPE, DisciplineDone::TYPE]
            .contains(&&*entry.event_type)
            && let Some(subject) = subject_of(entry)
        {
            self.stats(&subject).note_record(entry);
        }
    }

    fn stats(&mut self, entity: &Name) -> &mut EntityStats {
        Arc::make_mut(self.entities.entry(entity.clone()).or_default())
    }
}
