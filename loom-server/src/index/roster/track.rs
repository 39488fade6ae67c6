//! What is known of one entity.

use std::collections::BTreeMap;

use loom_schemas::{Entry, Heartbeat, Name, event_type};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{Arrival, Calls, Key, Mark, Marks, Reports, Session, Tally, record};
use crate::index::{IndexError, standing::Earlier};

const SESSIONS: usize = 64;
const HOSTS: usize = 16;
const DISCIPLINES: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Track {
    /// By group. Entries with none are under the empty name.
    tallies: BTreeMap<String, Tally>,
    /// Its last entry that is a sign of life, and its last heartbeat.
    pub(crate) wrote: Option<Mark>,
    pub(crate) heard: Option<Mark>,
    pub(crate) reports: Reports,
    /// Those that were last active.
    pub(crate) sessions: Vec<Session>,
    /// The last heartbeat that told of each machine.
    pub(crate) hosts: BTreeMap<Key, Mark>,
    pub(crate) disciplines: BTreeMap<Key, Marks>,
    pub(crate) reanchors: Marks,
    pub(crate) drifts: Marks,
    pub(crate) distress: Calls<{ u32::MAX }>,
    /// What is lost stays lost, so a gap needs no more than a day's attention.
    pub(crate) gaps: Calls<24>,
    /// The notices that no heartbeat has been given.
    pub(crate) notices: RoaringTreemap,
}

impl Track {
    pub(crate) fn tallies(&self) -> impl Iterator<Item = (Option<&String>, &Tally)> {
        self.tallies.iter().map(|(group, tally)| (Some(group).filter(|it| !it.is_empty()), tally))
    }

    pub(crate) fn session(&self, id: Option<&str>) -> Option<&Session> {
        let key = Key::of(id);
        self.sessions.iter().find(|session| session.key == key)
    }

    /// Takes in an entry that the entity wrote.
    pub(super) fn note_entry(
        &mut self,
        &Arrival { entry, original, hidden }: &Arrival,
        earlier: &impl Earlier,
    ) -> Result<(), IndexError> {
        let (mark, kind) = (Mark::of(entry), entry.event_type.as_str());
        // An operator writes these in an entity's name too, and they say nothing of its life.
        let is_report =
            entry.session_id.is_none() && entry.context.get::<Name>("discipline").is_some();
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
            self.tallies.entry(entry.group.clone().unwrap_or_default()).or_default().add(entry);
        }
        self.note_discipline(entry);
        if crate::log::is_erased(entry) || (is_about_it && entry.session_id.is_none()) {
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
            let pin = earlier.bookkeeping(&record::pin_id(&entry.source, id))?;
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
            record::PIN => mark.advance(&mut self.session_of(entry).loaded),
            record::NOTICE => drop(self.notices.insert(entry.seq)),
            record::DISCIPLINE_DONE => self.note_discipline(entry),
            record::HEARTBEAT => {
                let beat = record::heartbeat_in(entry).unwrap_or_default();
                let check = entry.context.get("identity").unwrap_or_default();
                self.session_of(entry).note_heartbeat(mark, &beat, check);
                self.note_host(mark, &beat);
                self.notices.remove_range(..=entry.context.get("notified").unwrap_or(0));
                mark.advance(&mut self.heard);
            }
            _ => {}
        }
    }

    fn note_discipline(&mut self, entry: &Entry) {
        let Some(name) = entry.context.get::<Name>("discipline") else { return };
        self.disciplines.entry(Key::of(Some(&name))).or_default().add(Mark::of(entry));
        trim(&mut self.disciplines, DISCIPLINES, Marks::last);
    }

    fn note_host(&mut self, mark: Mark, beat: &Heartbeat) {
        if beat.queue.is_some() || beat.health.is_some() {
            let last = self.hosts.entry(Key::of(record::host_in(beat).as_deref())).or_insert(mark);
            *last = mark.max(*last);
            trim(&mut self.hosts, HOSTS, |mark| Some(*mark));
        }
    }

    /// The entry's session, with the entry noted as a sign of its life.
    fn session_of(&mut self, entry: &Entry) -> &mut Session {
        let (key, mark) = (Key::of(entry.session_id.as_deref()), Mark::of(entry));
        let at = self.sessions.iter().position(|it| it.key == key).unwrap_or_else(|| {
            if self.sessions.len() >= SESSIONS {
                let idlest = (0..SESSIONS).min_by_key(|at| self.sessions[*at].active);
                self.sessions.swap_remove(idlest.unwrap_or(0));
            }
            self.sessions.push(Session::new(key, mark));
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
