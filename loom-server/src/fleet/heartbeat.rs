//! Takes a heartbeat, and stores it if it says something new.

use jiff::SignedDuration;
use loom_schemas::{Alert, Entry, Hash, Heartbeat, HeartbeatReply, IdentityCheck, Notice};
use loom_store::SystemRecord;

use super::{
    alerts::concerns,
    anchor::pinned_anchor,
    health::EntityHealth,
    records::{HeartbeatRecord, host_in},
    state::{CONTEXT_HIGH, Key},
};
use crate::{Result, readers::NoticeRecord};

/// A heartbeat that changes nothing is stored this often at most.
const KEEP_ALIVE: SignedDuration = SignedDuration::from_mins(5);
const NOTICES_PER_REPLY: usize = 20;

/// What is known of a heartbeat before it is stored.
pub(crate) struct Received {
    identity: IdentityCheck,
    notices: Vec<Notice>,
    /// The silence that it ends.
    silence: Option<Alert>,
    session: Option<String>,
}

impl EntityHealth<'_> {
    /// Also returns its record, if it is worth storing.
    pub(crate) fn receive(&self, mut beat: Heartbeat) -> Result<(Received, Option<Entry>)> {
        let identity = self.identity(&beat)?;
        let (mut notices, mut notified) = (Vec::new(), None);
        for seq in self.stats.notices.iter().take(NOTICES_PER_REPLY) {
            notices.extend(
                NoticeRecord::from_entry(&self.view.store.entry(seq)?)
                    .map(NoticeRecord::into_notice),
            );
            notified = Some(seq);
        }
        let is_news =
            self.complete_session(&mut beat, identity)? | self.complete_host(&mut beat)?;
        let silence = self.last_seen().and_then(|_| self.silence());
        let received = Received { identity, notices, silence, session: beat.session_id.clone() };
        let record = (is_news || notified.is_some()).then(|| {
            HeartbeatRecord { identity, notified }.with_beat(self.entity, beat, self.view.now)
        });
        Ok((received, record))
    }

    pub(crate) fn reply(&self, received: Received) -> Result<HeartbeatReply> {
        let Received { identity, notices, silence, session } = received;
        let status = self.status(None)?;
        let mut alerts = status.alerts;
        alerts.retain(|alert| concerns(alert, session.as_deref()));
        alerts.extend(silence.filter(|silence| alerts.iter().all(|alert| alert.id != silence.id)));
        alerts.sort_by_key(|alert| alert.kind);
        let (disciplines, completeness) = (status.disciplines, status.completeness);
        Ok(HeartbeatReply { identity, disciplines, alerts, notices, completeness })
    }

    /// A session is held to the anchor that it loaded, and anything else to the file as it is.
    fn identity(&self, beat: &Heartbeat) -> Result<IdentityCheck> {
        let Some(claimed) = &beat.identity_hash else { return Ok(IdentityCheck::Unknown) };
        let claimed = claimed.trim().parse::<Hash>().ok();
        let on_file = self.profile.anchor.as_ref().map(|anchor| anchor.hash);
        let expected = match &beat.session_id {
            // With none loaded, another hash may well be that of an earlier file.
            Some(session) => pinned_anchor(self.view.store, self.entity, session)?
                .map(|anchor| anchor.hash)
                .or(on_file.filter(|hash| Some(*hash) == claimed)),
            None => on_file,
        };
        Ok(match expected {
            None => IdentityCheck::Unknown,
            _ if expected == claimed => IdentityCheck::Ok,
            _ => IdentityCheck::Mismatch,
        })
    }

    /// Fills in what the session said last, and returns whether anything has changed.
    fn complete_session(&self, beat: &mut Heartbeat, identity: IdentityCheck) -> Result<bool> {
        let session = self.stats.session(beat.session_id.as_deref());
        let Some((session, mark)) = session.and_then(|it| Some((it, it.beat?))) else {
            return Ok(true);
        };
        let Some(last) = self.heartbeat_at(Some(mark))?.filter(|last| last.ended != Some(true))
        else {
            return Ok(true);
        };
        beat.task = beat.task.take().or_else(|| last.task.clone());
        beat.context_used = beat.context_used.or(last.context_used);
        beat.route = beat.route.take().or(last.route);

        let fullness = |used: f64| (used > CONTEXT_HIGH, (used * 10.0).floor());
        let is_stray = session.stray_beat.is_some_and(|stray| Some(stray) > self.loaded(session));
        let config = &self.profile.config;
        // Often enough for the rules that go by when it was last received.
        let keep_alive = KEEP_ALIVE.min(config.silent_after().min(config.anchor_max_age()) / 4);
        Ok(self.age(mark.at) >= keep_alive
            || beat.task != last.task
            || beat.context_used.map(fullness) != last.context_used.map(fullness)
            || beat.ended == Some(true)
            || identity == if is_stray { IdentityCheck::Ok } else { IdentityCheck::Mismatch })
    }

    /// Fills in what the heartbeat leaves out of its machine, and says whether it has news of that. Vitals always change, and so never count.
    fn complete_host(&self, beat: &mut Heartbeat) -> Result<bool> {
        if beat.queue.is_none() && beat.health.is_none() {
            return Ok(false);
        }
        let mark = self.stats.hosts.get(&Key::of(host_in(beat).as_deref())).copied();
        let Some(last) = self.heartbeat_at(mark)? else { return Ok(true) };
        beat.queue = beat.queue.take().or_else(|| last.queue.clone());
        beat.health = beat.health.take().or(last.health);
        Ok(beat.queue != last.queue || mark.is_some_and(|mark| self.age(mark.at) >= KEEP_ALIVE))
    }
}
