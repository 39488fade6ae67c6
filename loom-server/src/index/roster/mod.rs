//! Where to look for how each entity stands, so that finding out costs the same however long the
//! log is.
//!
//! It holds counts, times and places in the log, a bounded number for each entity, and no text but
//! what headers keep for ever. What has been taken back is left out by whoever reads it.

mod calls;
mod marks;
pub(crate) mod record;
mod reports;
mod session;
mod tally;
mod track;

use std::{collections::BTreeMap, hash::Hasher, sync::Arc};

use loom_schemas::{AlertState, Entry, Level, Name, TurnId, event_type};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

pub(crate) use self::{
    calls::Call,
    marks::Mark,
    session::{CONTEXT_HIGH, Session},
    tally::Tally,
    track::Track,
};
use self::{calls::Calls, marks::Marks, reports::Reports};
use super::{IndexError, standing::Earlier};

/// Stands for the name of a session, a machine or a discipline, or for the lack of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Key(pub(crate) u64);

impl Key {
    pub(crate) fn of(name: Option<&str>) -> Self {
        let mut hasher = SipHasher13::new();
        hasher.write(name.unwrap_or_default().as_bytes());
        Self(hasher.finish())
    }
}

/// An entry that has just been appended.
pub(super) struct Arrival<'a> {
    pub(super) entry: &'a Entry,
    /// The entry whose masked copy it is.
    pub(super) original: Option<u64>,
    pub(super) hidden: &'a RoaringTreemap,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// Shared, so that a reader holds up the writer only to take a reference.
    pub(crate) tracks: BTreeMap<Name, Arc<Track>>,
    /// For each channel, the records of the alerts that it has been told of and that have not cleared.
    pub(crate) posted: BTreeMap<TurnId, BTreeMap<TurnId, u64>>,
    /// The last entry of type `distress`.
    pub(crate) last_distress: u64,
}

impl Roster {
    /// The records that must outlast their retention.
    pub(crate) fn rests_on(&self) -> RoaringTreemap {
        let heard = self.tracks.values().filter_map(|track| Some(track.heard?.seq));
        heard.chain(self.posted.values().flat_map(BTreeMap::values).copied()).collect()
    }

    /// The entries that last marked a discipline done.
    pub(crate) fn last_done(&self, hidden: &RoaringTreemap) -> RoaringTreemap {
        let all = self.tracks.values().flat_map(|track| track.disciplines.values());
        all.filter_map(|marks| Some(marks.live(hidden).next_back()?.seq)).collect()
    }

    pub(super) fn apply(
        &mut self,
        arrival: &Arrival,
        earlier: &impl Earlier,
    ) -> Result<(), IndexError> {
        let entry = arrival.entry;
        match entry.event_type.as_str() {
            _ if entry.source.is_bookkeeper() => self.apply_record(entry),
            // A thread is the weave's doing. Once it is erased, only its shape tells.
            event_type::THREAD if entry.level == Level::THREAD => {}
            kind => {
                if kind == event_type::DISTRESS {
                    self.last_distress = entry.seq;
                }
                self.track(&entry.source).note_entry(arrival, earlier)?;
            }
        }
        Ok(())
    }

    fn apply_record(&mut self, entry: &Entry) {
        match entry.event_type.as_str() {
            record::ALERT_POSTED => {
                let Some((channel, alert, state)) = record::posted_in(entry) else { return };
                let posted = self.posted.entry(channel).or_default();
                match state {
                    AlertState::Raised => posted.insert(alert, entry.seq),
                    AlertState::Cleared => posted.remove(&alert),
                };
            }
            record::PIN | record::NOTICE | record::HEARTBEAT | record::DISCIPLINE_DONE => {
                if let Some(subject) = entry.context.get::<Name>("entity") {
                    self.track(&subject).note_record(entry);
                }
            }
            _ => {}
        }
    }

    fn track(&mut self, entity: &Name) -> &mut Track {
        Arc::make_mut(self.tracks.entry(entity.clone()).or_default())
    }
}
