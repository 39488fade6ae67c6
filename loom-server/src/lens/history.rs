//! What each entity and session has been shown. The ticks in the log are the facts; this is a
//! cache of them, which also knows the ticks that are still on their way to the disk.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    mem,
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{Alert, CueKind, Entry, LensItem, Name, PastItem, Show, TurnId, text::count};
use loom_store::{Field, Predicate, Sort, Store, SystemRecord, View};
use parking_lot::Mutex;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::{outline::Passage, sections::surprise_interval, tick::Tick};
use crate::Result;

/// A surprise is not repeated within this many ticks.
const REMEMBERED_TICKS: usize = 256;
/// A session is told again of an alert that still holds after this long.
const REMINDER: SignedDuration = SignedDuration::from_hours(1);
/// How many of a session's abandoned requests may be served late, behind the one that followed them.
const LATE_REQUESTS: usize = 8;
/// Anything unused for this long has long been synced, and can be read back from the log.
const IDLE: SignedDuration = SignedDuration::from_hours(1);

/// The `context` of a tick's entry: ids and reasons, never the text of a focus.
#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct TickRecord {
    pub(super) tick: u64,
    /// The end of the log as the tick saw it.
    pub(super) head: u64,
    pub(super) shown: Vec<PastItem>,
    pub(super) surprises: Vec<PastItem>,
    /// Empty in the records of releases that did not keep it.
    #[serde(default)]
    pub(super) text: Vec<Passage>,
    /// The failures whose way round it showed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) workarounds: Vec<u64>,
    /// The lessons of which it said that they were replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) replaced: Vec<u64>,
    /// Whether it invited the agent to keep a lesson.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_invited: bool,
    /// The subagent that it was for, if it was not for the session itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) subagent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) cue: Option<CueKind>,
    /// Whether it was only for recall, and so did not look for news.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_recall: bool,
    /// Every `seq` that the text spoke for, those that threads cite and repeats included.
    pub(super) seen: Vec<u64>,
    pub(super) left_out: usize,
    /// Whether the session has had all of its briefing that must not be missed.
    pub(super) briefed: bool,
    /// Whether the session had lost all that it was shown before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) afresh: bool,
    /// For a tick whose arrival the caller will confirm: how far the entity had had its notices before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) notified_before: Option<u64>,
    /// The last such tick that did arrive, if a later one never did, and so counts for nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) resumes: Option<u64>,
    /// The entity, and the session, have had their notices up to these `seq`s.
    pub(super) notified: u64,
    pub(super) session_notified: u64,
    /// The alerts that the session was told of, and when.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) alerts: BTreeMap<TurnId, Timestamp>,
    pub(super) next_surprise: u64,
    pub(super) last_source: Option<Name>,
}

pub(super) fn past_item(item: &LensItem) -> PastItem {
    let (turn_id, reason) = (item.turn_id.clone(), item.reason.clone());
    PastItem { turn_id, seq: item.seq, reason, ranking: item.ranking, summary: None, text: None }
}

/// Of two servers that take the same tick, the first to write it wins.
fn tick_id(entity: &Name, number: u64) -> TurnId {
    TurnId::derive(&[TickRecord::TYPE, entity, &number.to_string()])
}

impl SystemRecord for TickRecord {
    const TYPE: &str = "lens_tick";

    fn describe(&self, entity: &Name) -> String {
        let shown = count(self.shown.len() + self.surprises.len(), "entry");
        format!("tick {} of {entity} showed {shown}", self.tick)
    }
}

impl TickRecord {
    pub(super) fn of_tick(&self, tick: &Tick) -> Entry {
        Entry {
            turn_id: tick_id(tick.entity, self.tick),
            session_id: tick.session.clone(),
            project: tick.project.clone(),
            ..self.to_entry(tick.entity, tick.now)
        }
    }

    /// The last `limit` ticks for which `predicate` holds, the oldest first.
    fn read(view: &View, entity: &Name, predicate: Predicate, limit: usize) -> Result<Vec<Self>> {
        let ticks =
            predicate.and(Field::Subject.is(entity)).and(Field::EventType.is(TickRecord::TYPE));
        let entries = view.entries(ticks, Sort::LastArrived, limit)?;
        Ok(entries.iter().rev().filter_map(Self::from_entry).collect())
    }
}

/// An entity's count of ticks, and where its surprises stand.
#[derive(Clone, Debug, Default)]
pub(super) struct Rounds {
    pub(super) ticks: u64,
    pub(super) notified: u64,
    /// The tick at which surprises are next due; 0 before the first.
    next_surprise: u64,
    /// The source that had the last turn.
    pub(super) last_source: Option<Name>,
    /// The recent surprises.
    pub(super) shown: VecDeque<u64>,
}

impl Rounds {
    /// When surprises are due, under an interval that may have been edited since it was drawn.
    pub(super) fn next_due(&self, tick: &Tick) -> u64 {
        match self.next_surprise {
            0 => surprise_interval(tick, 0),
            due => due.min(self.ticks.saturating_add(tick.config.surprise.every[1])),
        }
    }

    fn note(&mut self, record: &TickRecord) {
        if record.tick <= self.ticks {
            // The masked copy of an old tick.
            return;
        }
        self.ticks = record.tick;
        self.notified = record.notified;
        self.next_surprise = record.next_surprise;
        self.last_source.clone_from(&record.last_source);
        self.shown.extend(record.surprises.iter().map(|shown| shown.seq));
        self.shown.drain(..self.shown.len().saturating_sub(REMEMBERED_TICKS * 4));
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct SessionHistory {
    pub(super) seen: RoaringTreemap,
    /// The failures whose way round it has been shown as such.
    pub(super) workarounds: RoaringTreemap,
    /// The lessons that it knows to be replaced.
    pub(super) replaced: RoaringTreemap,
    /// How often it has been invited to keep a lesson.
    pub(super) invitations: usize,
    /// The end of the log at the session's first tick, and at its last.
    pub(super) began: Option<u64>,
    pub(super) last_head: Option<u64>,
    /// The end of the log when the session last lost its context, or 0.
    pub(super) forgotten: u64,
    pub(super) notified: u64,
    alerts: BTreeMap<TurnId, Timestamp>,
    briefed: bool,
    last_tick: u64,
    last_used: Timestamp,
    unconfirmed: Option<Box<Unconfirmed>>,
}

/// A tick that the caller may have given up on, and how things stood before it.
#[derive(Clone, Debug)]
struct Unconfirmed {
    tick: u64,
    before: Checkpoint,
    /// How things stood after each tick that was taken for lost. It may have arrived after all, if the request
    /// that said otherwise was an older one.
    overtaken: BTreeMap<u64, Checkpoint>,
}

#[derive(Clone, Debug)]
struct Checkpoint {
    session: SessionHistory,
    entity_notified: u64,
}

impl Unconfirmed {
    /// How things stand for a caller whose last tick is an earlier one.
    fn after(&self, received: u64) -> &Checkpoint {
        self.overtaken.get(&received).unwrap_or(&self.before)
    }
}

impl SessionHistory {
    /// What to go back to, if the session's last tick came after the last that the caller has received.
    fn lost_after(&self, received: Option<u64>) -> Option<&Checkpoint> {
        let (last, received) = self.unconfirmed.as_deref().zip(received)?;
        (received < last.tick).then(|| last.after(received))
    }

    pub(super) fn is_new(&self) -> bool {
        !self.briefed
    }

    pub(super) fn is_due(&self, alert: &Alert, now: Timestamp) -> bool {
        self.alerts.get(&alert.id).is_none_or(|told| now.duration_since(*told) >= REMINDER)
    }

    /// The session as it is once its context is lost. Its notices are not due again.
    fn forgetting(&self, head: u64) -> Self {
        let forgotten = if self.briefed { head } else { self.forgotten };
        Self { forgotten, notified: self.notified, last_used: self.last_used, ..Self::default() }
    }

    fn note(&mut self, record: &TickRecord) {
        let mut unconfirmed = self.unconfirmed.take();
        let mut overtaken = BTreeMap::new();
        if let Some(received) = record.resumes
            && let Some(lost) = unconfirmed.take()
        {
            let resumed =
                Self { last_used: self.last_used, ..lost.after(received).session.clone() };
            let entity_notified = lost.before.entity_notified.max(self.notified);
            let session = mem::replace(self, resumed);
            overtaken = lost.overtaken;
            overtaken.insert(lost.tick, Checkpoint { session, entity_notified });
            if overtaken.len() > LATE_REQUESTS {
                overtaken.pop_first();
            }
        }
        if let Some(entity_notified) = record.notified_before {
            let before = Checkpoint { session: self.clone(), entity_notified };
            unconfirmed = Some(Box::new(Unconfirmed { tick: record.tick, before, overtaken }));
        }
        if record.afresh {
            *self = self.forgetting(record.head);
        }
        (self.unconfirmed, self.last_tick) = (unconfirmed, record.tick);
        self.seen.extend(&record.seen);
        self.replaced -= record.seen.iter().collect::<RoaringTreemap>();
        self.replaced.extend(&record.replaced);
        self.invitations += usize::from(record.has_invited);
        self.workarounds.extend(&record.workarounds);
        self.alerts.extend(record.alerts.clone());
        self.began.get_or_insert(record.head);
        self.last_head = if record.is_recall { self.last_head } else { Some(record.head) };
        self.briefed |= record.briefed;
        self.notified = self.notified.max(record.session_notified);
    }
}

#[derive(Debug, Default)]
pub(super) struct EntityHistory {
    rounds: Option<Rounds>,
    /// By session and subagent. With no session, there is never a past: such a tick is always a briefing.
    sessions: HashMap<(Option<String>, Option<String>), SessionHistory>,
    /// Whether the sessions were read while the index was rebuilt, and so may lack ticks.
    is_partial: bool,
}

/// What one tick goes on from.
pub(super) struct Past {
    pub(super) rounds: Rounds,
    pub(super) session: SessionHistory,
    /// The entity has had its notices up to this `seq`.
    pub(super) notified: u64,
    /// The session's last tick, and the caller's if it never got that one.
    pub(super) last_tick: u64,
    pub(super) resumes: Option<u64>,
}

impl EntityHistory {
    /// With a view that has every tick so far.
    pub(super) fn recall<'a>(&mut self, store: &'a Store, tick: &Tick) -> Result<(View<'a>, Past)> {
        let view = store.view().without_waiting()?;
        let (rounds, latest) = self.read(store, &view, tick)?;
        let lost = latest.lost_after(tick.received);
        let session = lost.map_or(latest, |lost| &lost.session);
        let is_afresh = tick.show == Some(Show::Briefing);
        let past = Past {
            rounds: rounds.clone(),
            session: if is_afresh { session.forgetting(view.head) } else { session.clone() },
            notified: lost.map_or(u64::MAX, |lost| lost.entity_notified).min(rounds.notified),
            last_tick: latest.last_tick,
            resumes: lost.and(tick.received),
        };
        Ok((view, past))
    }

    fn read(
        &mut self,
        store: &Store,
        view: &View,
        tick: &Tick,
    ) -> Result<(&Rounds, &SessionHistory)> {
        if self.is_partial && view.lacking == 0 {
            self.sessions.clear();
        }
        self.is_partial = view.lacking > 0;
        if self.rounds.is_none() {
            let mut rounds = Rounds::default();
            for record in
                TickRecord::read(view, tick.entity, Predicate::bookkeeping(), REMEMBERED_TICKS)?
            {
                rounds.note(&record);
            }
            // An index that is being rebuilt may lack any number of ticks, which can be found by their ids.
            let stride = REMEMBERED_TICKS as u64;
            while store.bookkeeping(&tick_id(tick.entity, rounds.ticks + 2 * stride))?.is_some() {
                rounds.ticks += stride;
            }
            self.rounds = Some(rounds);
        }
        self.catch_up(store, view, tick.entity)?;
        let key = (tick.session.clone(), tick.subagent.clone());
        if !self.sessions.contains_key(&key) {
            self.sessions.retain(|_, session| tick.now.duration_since(session.last_used) < IDLE);
            let mut session = SessionHistory::default();
            for record in TickRecord::read(
                view,
                tick.entity,
                Field::Session.among(&tick.session),
                usize::MAX,
            )? {
                if record.subagent == tick.subagent {
                    session.note(&record);
                }
            }
            self.sessions.insert(key.clone(), session);
        }
        let session = self.sessions.entry(key).or_default();
        session.last_used = tick.now;
        Ok((self.rounds.get_or_insert_default(), session))
    }

    /// Takes in the ticks that other servers have given the entity.
    fn catch_up(&mut self, store: &Store, view: &View, entity: &Name) -> Result<()> {
        let rounds = self.rounds.get_or_insert_default();
        while let Some(entry) = store.bookkeeping(&tick_id(entity, rounds.ticks + 1))?
            && entry.seq <= view.head
        {
            let next = rounds.ticks + 1;
            // Of one that is erased, only the number is left.
            if let Some(record) = TickRecord::from_entry(&entry) {
                rounds.note(&record);
                if entry.session_id.is_some()
                    && let Some(session) =
                        self.sessions.get_mut(&(entry.session_id, record.subagent.clone()))
                {
                    session.note(&record);
                }
            }
            rounds.ticks = next;
        }
        Ok(())
    }

    pub(super) fn note(&mut self, tick: &Tick, record: &TickRecord) {
        self.rounds.get_or_insert_default().note(record);
        if tick.session.is_some() {
            let session =
                self.sessions.entry((tick.session.clone(), tick.subagent.clone())).or_default();
            session.note(record);
            // The rest of its briefing is due once the index is whole, and not at each tick until then.
            session.briefed |= self.is_partial && !record.is_recall;
        }
    }
}

type Shared = Arc<Mutex<EntityHistory>>;

/// Every entity's.
#[derive(Debug, Default)]
pub(crate) struct Histories(Mutex<HashMap<Name, (Timestamp, Shared)>>);

impl Histories {
    pub(super) fn of(&self, entity: &Name, now: Timestamp) -> Shared {
        let mut entities = self.0.lock();
        if !entities.contains_key(entity) {
            entities.retain(|_, (last_used, _)| now.duration_since(*last_used) < IDLE);
        }
        let (last_used, history) = entities.entry(entity.clone()).or_default();
        *last_used = now;
        Arc::clone(history)
    }
}
