//! What is known of one entity.

use std::collections::BTreeMap;

use loom_schemas::{Entry, Heartbeat, event_type};
use loom_store::{IndexError, Past, SystemRecord, is_erased};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{
    Key,
    calls::OperatorCalls,
    marks::{Mark, Marks},
    reports::DisciplineReports,
    session::SessionStats,
    write_counts::WriteCounts,
};
use crate::{
    fleet::records::{DisciplineDone, HeartbeatRecord, PIN, heartbeat_in, host_in, pin_id},
    readers::NoticeRecord,
};

const SESSIONS: usize = 64;
const HOSTS: usize = 16;
const DISCIPLINES: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct EntityStats {
    /// By group. Entries with none are under the empty name.
    counts: BTreeMap<String, WriteCounts>,
    /// Its last entry that is a sign of life, and its last heartbeat.
    pub(crate) wrote: Option<Mark>,
    pub(crate) heard: Option<Mark>,
    pub(crate) reports: DisciplineReports,
    /// Those that were last active.
    pub(crate) sessions: Vec<SessionStats>,
    /// The last heartbeat that told of each machine.
    pub(crate) hosts: BTreeMap<Key, Mark>,
    pub(crate) disciplines: BTreeMap<Key, Marks>,
    pub(crate) reanchors: Marks,
    pub(crate) drifts: Marks,
    pub(crate) distress: OperatorCalls<{ u32::MAX }>,
    /// What is lost stays lost, so a gap needs no more than a day's attention.
    pub(crate) gaps: OperatorCalls<24>,
    /// The notices that no heartbeat has been given.
    pub(crate) notices: RoaringTreemap,
}

impl EntityStats {
    pub(crate) fn counts(&self) -> impl Iterator<Item = (Option<&String>, &WriteCounts)> {
        self.counts.iter().map(|(group, count)| (Some(group).filter(|it| !it.is_empty()), count))
    }

    pub(crate) fn session(&self, id: Option<&str>) -> Option<&SessionStats> {
        let key = Key::of(id);
        self.sessions.iter().find(|session| session.key == key)
    }

    /// Takes in an entry that the entity wrote.
    pub(super) fn note_entry(
        &mut self,
        entry: &Entry,
        original: Option<u64>,
        past: &Past,
    ) -> Result<(), IndexError> {
        let (earlier, hidden) = (past.history, &*past.visibility.hidden);
        let (mark, kind) = (Mark::of(entry), entry.event_type.as_str());
        // An operator writes these in an entity's name too, and they say nothing of its life.
        let is_report = entry.session_id.is_none() && entry.discipline().is_some();
        let is_about_it = !entry.verified
            && (is_report
                || [event_type::RESOLVED, event_type::REANCHOR, event_type::DRIFT].contains(&kind));
        if kind != event_type::RESOLVED || original.is_some() {
            for replaced in &earlier.resolve(&entry.supersedes)? {
                self.distress.replace(replaced, entry.seq);
                self.gaps.replace(replaced, entry.seq);
            }
        }
        match kind {
            event_type::DISTRESS | event_type::GAP | event_type::RESOLVED if original.is_some() => {
            }
            event_type::DISTRESS => self.distress.add(entry, 0, hidden),
            event_type::GAP => {
                self.gaps.add(entry, entry.context.get("count").unwrap_or(0), hidden);
            }
            event_type::RESOLVED => {
                let named = (!entry.refs.is_empty()).then(|| earlier.resolve(&entry.refs));
                let named = named.transpose()?;
                self.distress.resolve(mark, named.as_ref(), hidden);
                self.gaps.resolve(mark, named.as_ref(), hidden);
            }
            event_type::REANCHOR => self.reanchors.add(mark),
            event_type::DRIFT => {
                let answered = self.reanchors.last();
                self.drifts.add_keeping(mark, |drift| Some(drift) > answered);
            }
            _ => {}
        }
        if !is_about_it {
            mark.advance(&mut self.wrote);
        } else if is_report {
            self.reports.add(mark, self.wrote.max(self.heard));
        }
        if original.is_none() {
            self.counts.entry(entry.group.clone().unwrap_or_default()).or_default().add(entry);
        }
        self.note_discipline(entry);
        if is_erased(entry) || (is_about_it && entry.session_id.is_none()) {
            return Ok(());
        }

        let session = self.session_of(entry);
        if kind == event_type::REANCHOR {
            mark.advance(&mut session.loaded);
        }
        let Some((claimed, id)) = entry.identity_hash.as_ref().zip(entry.session_id.as_ref())
        else {
            return Ok(());
        };
        if session.pinned.is_none() {
            let pin = earlier.bookkeeping(&pin_id(&entry.source, id))?;
            session.pinned = pin.and_then(|pin| pin.identity_hash?.parse().ok());
        }
        if session.pinned.is_some_and(|pinned| claimed.trim().parse() != Ok(pinned)) {
            mark.advance(&mut session.stray_entry);
        }
        Ok(())
    }

    /// Takes in one of the loom's own records about the entity.
    pub(super) fn note_record(&mut self, entry: &Entry) {
        let mark = Mark::of(entry);
        match entry.event_type.as_str() {
            PIN => mark.advance(&mut self.session_of(entry).loaded),
            NoticeRecord::TYPE => drop(self.notices.insert(entry.seq)),
            DisciplineDone::TYPE => self.note_discipline(entry),
            HeartbeatRecord::TYPE => {
                let beat = heartbeat_in(entry).unwrap_or_default();
                let HeartbeatRecord { identity, notified } =
                    HeartbeatRecord::from_entry(entry).unwrap_or_default();
                self.session_of(entry).note_heartbeat(mark, &beat, identity);
                self.note_host(mark, &beat);
                self.notices.remove_range(..=notified.unwrap_or(0));
                mark.advance(&mut self.heard);
            }
            _ => {}
        }
    }

    fn note_discipline(&mut self, entry: &Entry) {
        let Some(name) = entry.discipline() else { return };
        self.disciplines.entry(Key::of(Some(&name))).or_default().add(Mark::of(entry));
        trim(&mut self.disciplines, DISCIPLINES, Marks::last);
    }

    fn note_host(&mut self, mark: Mark, beat: &Heartbeat) {
        if beat.queue.is_some() || beat.health.is_some() {
            let last = self.hosts.entry(Key::of(host_in(beat).as_deref())).or_insert(mark);
            *last = mark.max(*last);
            trim(&mut self.hosts, HOSTS, |mark| Some(*mark));
        }
    }

    /// The entry's session, with the entry noted as a sign of its life.
    fn session_of(&mut self, entry: &Entry) -> &mut SessionStats {
        let (key, mark) = (Key::of(entry.session_id.as_deref()), Mark::of(entry));
        let at = self.sessions.iter().position(|session| session.key == key).unwrap_or_else(|| {
            if self.sessions.len() >= SESSIONS {
                let idlest = (0..SESSIONS).min_by_key(|at| self.sessions[*at].active);
                self.sessions.swap_remove(idlest.unwrap_or(0));
            }
            self.sessions.push(SessionStats::new(key, mark));
            self.sessions.len() - 1
        });
        let session = &mut self.sessions[at];
        (session.began, session.active) = (session.began.min(mark), session.active.max(mark));
        session
    }
}

/// Drops the item that was last used longest ago, if there are too many.
fn trim<T>(items: &mut BTreeMap<Key, T>, most: usize, used: impl Fn(&T) -> Option<Mark>) {
    if items.len() > most
        && let Some((&key, _)) = items.iter().min_by_key(|(_, item)| used(item))
    {
        items.remove(&key);
    }
}
