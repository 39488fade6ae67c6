//! How one entity stands at one moment: what the fleet's state has of it, held against its files.

use std::{cmp::Reverse, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    Completeness, Cost, Discipline, EntityStatus, Heartbeat, HostStatus, Name, QueueReport,
    SessionStatus, Usage,
};
use loom_store::Store;
use roaring::RoaringTreemap;

use super::{
    records::{heartbeat_in, host_in},
    state::{EntityStats, FleetState, Key, Mark, SessionStats, WriteCounts},
};
use crate::{
    Result,
    cost::{PriceTable, Spending},
    entity_files::{EntityFiles, Profile},
    weave::Backlog,
};

/// A machine that has said nothing for this long may be gone for good, and its queue with it.
const HOST_MEMORY: SignedDuration = SignedDuration::from_hours(24);

/// What an observer knows and may see.
#[derive(Clone, Copy)]
pub(crate) struct FleetView<'a> {
    pub(crate) store: &'a Store,
    pub(crate) files: &'a EntityFiles,
    pub(crate) may_read: &'a dyn Fn(Option<&String>) -> bool,
    /// When the weave was last known to be keeping up.
    pub(crate) woven_at: Option<Timestamp>,
    pub(crate) now: Timestamp,
}

pub(crate) struct EntityHealth<'a> {
    pub(super) view: FleetView<'a>,
    pub(super) entity: &'a Name,
    pub(super) stats: Arc<EntityStats>,
    pub(super) hidden: Arc<RoaringTreemap>,
    pub(super) erased: Arc<RoaringTreemap>,
    pub(super) profile: Profile,
    /// How many of its entries are in no thread, and the first of them.
    pub(super) unwoven: (u64, Option<u64>),
}

impl<'a> FleetView<'a> {
    pub(crate) fn of(self, entity: &'a Name) -> EntityHealth<'a> {
        self.with_profile(entity, self.files.profile(entity))
    }

    /// What anyone may know of an entity: as much as its readable entries tell.
    pub(crate) fn outline(self, entity: &'a Name) -> Option<EntityStatus> {
        let status = self.with_profile(entity, Profile::default()).outline();
        (status.completeness.stored > 0).then_some(status)
    }

    /// With no table, no cost is estimated.
    pub(crate) fn spent_by(self, entity: &Name, prices: Option<&PriceTable>) -> (Usage, Cost) {
        let (mut tokens, mut cost) = <(Usage, Cost)>::default();
        let state = self.store.state();
        for (_, spend) in
            state.projection::<Spending>().of(entity).filter(|(group, _)| (self.may_read)(*group))
        {
            tokens += spend.usage;
            cost.add(spend, prices.and_then(|prices| prices.of(spend)));
        }
        (tokens, cost)
    }

    fn with_profile(self, entity: &'a Name, profile: Profile) -> EntityHealth<'a> {
        let damage = self.store.damage();
        let state = self.store.state();
        let with_damaged = |seqs: &Arc<RoaringTreemap>| {
            damage.as_ref().map_or_else(|| Arc::clone(seqs), |it| Arc::new(&**seqs | &*it.seqs))
        };
        let is_sound = |seq| damage.as_ref().is_none_or(|damage| !damage.seqs.contains(seq));
        let waiting = || {
            let all = state.projection::<Backlog>().unwoven_of(entity);
            all.filter(|(group, _)| (self.may_read)(*group)).map(|(_, seqs)| seqs)
        };
        EntityHealth {
            view: self,
            entity,
            stats: state
                .projection::<FleetState>()
                .entities
                .get(entity)
                .cloned()
                .unwrap_or_default(),
            hidden: with_damaged(&state.visibility.hidden),
            erased: with_damaged(&state.visibility.erased),
            profile,
            unwoven: (
                waiting().map(RoaringTreemap::len).sum(),
                waiting().filter_map(|seqs| seqs.iter().find(|seq| is_sound(*seq))).min(),
            ),
        }
    }
}

impl EntityHealth<'_> {
    pub(crate) fn status(&self, prices: Option<&PriceTable>) -> Result<EntityStatus> {
        let hosts = self.hosts()?;
        let mut status = self.outline();
        let total = |count: fn(&QueueReport) -> u64| {
            hosts.iter().flat_map(|host| &host.queue).map(count).fold(0, u64::saturating_add)
        };
        status.completeness = Completeness {
            queued: total(|queue| queue.queued),
            set_aside: total(|queue| queue.set_aside),
            undelivered: total(|queue| queue.undelivered)
                .saturating_add(self.stats.gaps.lost(&self.hidden)),
            last_seen_utc: self
                .last_seen()
                .map(|mark| mark.at)
                .or(status.completeness.last_seen_utc),
            ..status.completeness
        };
        let live = self.recent_sessions().into_iter().filter(|session| !session.has_ended());
        let sessions = live.map(|session| self.session_status(session));
        let (tokens, cost) = self.view.spent_by(self.entity, prices);
        Ok(EntityStatus {
            tokens,
            cost,
            class: Some(self.profile.config.class.unwrap_or_default()),
            alerts: self.alerts(&hosts)?,
            disciplines: self.disciplines(),
            sessions: sessions.collect::<Result<_, _>>()?,
            drifting_since_utc: self.open_drift().map(|mark| mark.at),
            hosts,
            ..status
        })
    }

    fn outline(&self) -> EntityStatus {
        let counts = self.counts();
        EntityStatus {
            name: self.entity.clone(),
            class: None,
            alerts: Vec::new(),
            completeness: Completeness {
                stored: counts.iter().map(|count| count.entries).sum(),
                unwoven: self.unwoven.0,
                last_seen_utc: counts.iter().filter_map(|count| Some(count.last?.at)).max(),
                ..Completeness::default()
            },
            disciplines: Vec::new(),
            sessions: Vec::new(),
            hosts: Vec::new(),
            drifting_since_utc: None,
            tokens: Usage::default(),
            cost: Cost::default(),
            activity: WriteCounts::activity(&counts, self.view.now),
        }
    }

    fn counts(&self) -> Vec<&WriteCounts> {
        let readable = self.stats.counts().filter(|(group, _)| (self.view.may_read)(*group));
        readable.map(|(_, count)| count).collect()
    }

    pub(super) fn age(&self, time: Timestamp) -> SignedDuration {
        self.view.now.duration_since(time)
    }

    pub(super) fn last_seen(&self) -> Option<Mark> {
        let sure = self.stats.wrote.max(self.stats.heard);
        self.stats.reports.last_sign(sure, self.profile.config.silent_after())
    }

    pub(super) fn last_done(&self, discipline: &Name) -> Option<Mark> {
        self.stats.disciplines.get(&Key::of(Some(discipline)))?.live(&self.hidden).next_back()
    }

    pub(super) fn disciplines(&self) -> Vec<Discipline> {
        let all = self.profile.config.disciplines.iter().flatten();
        all.map(|(name, every)| {
            let last_done_utc = self.last_done(name).map(|mark| mark.at);
            let age = last_done_utc.map(|time| self.age(time));
            Discipline {
                name: name.clone(),
                every_seconds: every.duration().as_secs(),
                last_done_utc,
                age_seconds: age.map(|age| age.as_secs()),
                overdue: age.is_none_or(|age| age > every.duration()),
            }
        })
        .collect()
    }

    pub(super) fn last_reanchor(&self) -> Option<Mark> {
        self.stats.reanchors.live(&self.hidden).next_back()
    }

    /// When a session last loaded its anchor. Outside any session, every load counts.
    pub(super) fn loaded(&self, session: &SessionStats) -> Option<Mark> {
        session.loaded.max(self.last_reanchor().filter(|_| session.key == Key::of(None)))
    }

    /// How long ago a session loaded its anchor, or with none named any session did.
    pub(crate) fn anchor_age(&self, session: Option<&str>) -> Option<SignedDuration> {
        let loaded = match session {
            Some(_) => self.stats.session(session)?.loaded,
            None => self
                .stats
                .sessions
                .iter()
                .filter_map(|session| session.loaded)
                .chain(self.last_reanchor())
                .max(),
        };
        loaded.map(|mark| self.age(mark.at))
    }

    /// The first drift that no reanchor has followed.
    pub(super) fn open_drift(&self) -> Option<Mark> {
        let answered = self.last_reanchor();
        self.stats.drifts.live(&self.hidden).find(|drift| Some(*drift) > answered)
    }

    /// Those that were active of late, whether or not they have ended since. The last active first.
    pub(super) fn recent_sessions(&self) -> Vec<&SessionStats> {
        let is_recent = |session: &&SessionStats| {
            let mut signs = self.signs_of(session);
            signs.any(|sign| self.age(sign.at) <= self.profile.config.silent_after())
        };
        let mut recent: Vec<_> = self.stats.sessions.iter().filter(is_recent).collect();
        recent.sort_unstable_by_key(|session| Reverse(session.active));
        recent
    }

    /// The entries that can still tell of a session, the smallest first.
    fn signs_of(&self, session: &SessionStats) -> impl Iterator<Item = Mark> {
        session.beat.into_iter().chain([session.active]).filter(|it| !self.erased.contains(it.seq))
    }

    /// A session's name is kept only in the log.
    pub(super) fn session_id(&self, session: &SessionStats) -> Result<Option<String>> {
        let sign = self.signs_of(session).next().map(|sign| self.view.store.entry(sign.seq));
        Ok(sign.transpose()?.and_then(|entry| entry.session_id))
    }

    pub(super) fn heartbeat_at(&self, mark: Option<Mark>) -> Result<Option<Heartbeat>> {
        let live = mark.filter(|mark| !self.hidden.contains(mark.seq));
        let entry = live.map(|mark| self.view.store.entry(mark.seq)).transpose()?;
        Ok(entry.as_ref().and_then(heartbeat_in))
    }

    fn session_status(&self, session: &SessionStats) -> Result<SessionStatus> {
        let beat = self.heartbeat_at(session.beat)?;
        let session_id = match &beat {
            Some(beat) => beat.session_id.clone(),
            None => self.session_id(session)?,
        };
        let beat = beat.unwrap_or_default();
        Ok(SessionStatus {
            session_id,
            last_seen_utc: session.active.at,
            anchor_loaded_utc: self.loaded(session).map(|mark| mark.at),
            task: beat.task.filter(|task| !task.is_empty()),
            context_used: beat.context_used,
            route: beat.route,
        })
    }

    /// The last heard first.
    pub(super) fn hosts(&self) -> Result<Vec<HostStatus>> {
        let mut hosts = Vec::new();
        for mark in self.stats.hosts.values().filter(|mark| self.age(mark.at) < HOST_MEMORY) {
            hosts.extend(self.heartbeat_at(Some(*mark))?.map(|beat| HostStatus {
                host: host_in(&beat),
                reported_utc: mark.at,
                queue: beat.queue,
                health: beat.health,
            }));
        }
        hosts.sort_unstable_by_key(|host| Reverse(host.reported_utc));
        Ok(hosts)
    }
}
