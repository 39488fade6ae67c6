//! The rules that raise alerts. An alert holds exactly while its rule does, so none is ever stored.
//!
//! A message may reach a prompt. It holds the loom's words and names, and never an entry's text.

use jiff::SignedDuration;
use loom_schemas::{
    Alert, AlertKind as Kind, Entry, HostStatus, Name, TurnId,
    text::{count, one_line, shell_word},
    time::spell_duration,
};
use loom_store::Field;

use super::{
    health::EntityHealth,
    state::{Key, Mark, OperatorCall, SessionStats},
};
use crate::{Result, error::FileError, lessons::Standings, schedule::jobs_of};

const QUEUE_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);
const JOB_TIMEOUT: SignedDuration = SignedDuration::from_hours(24);
const CALL_MEMORY: SignedDuration = SignedDuration::from_hours(24);
const LABEL_BYTES: usize = 128;
const ERROR_BYTES: usize = 600;

pub(crate) fn broken_file(entity: &Name, error: &FileError) -> Alert {
    let error = one_line(&error.to_string(), ERROR_BYTES);
    Alert::new(entity, Kind::BrokenFile, &error, format!("Have an operator mend {error}"))
}

impl EntityHealth<'_> {
    /// Those that concern a session: the entity's, and its own. With none named, every session's.
    pub(crate) fn alerts_for(&self, session: Option<&str>) -> Result<Vec<Alert>> {
        let mut alerts = self.alerts(&self.hosts()?)?;
        alerts.retain(|alert| concerns(alert, session));
        Ok(alerts)
    }

    /// The most urgent first.
    pub(super) fn alerts(&self, hosts: &[HostStatus]) -> Result<Vec<Alert>> {
        let mut alerts = self.calls()?;
        alerts.extend(self.silence());
        alerts.extend(self.drift()?);
        alerts.extend(self.overdue());
        alerts.extend(self.jobs()?);
        alerts.extend(self.weave()?);
        alerts.extend(self.overflow());
        alerts.extend(hosts.iter().flat_map(|host| self.queue(host)));
        alerts.extend(self.profile.errors.iter().map(|error| broken_file(self.entity, error)));
        for session in self.recent_sessions() {
            alerts.extend(self.mismatch(session)?);
            if !session.has_ended() {
                alerts
                    .extend(self.stale_anchor(session)?.into_iter().chain(self.crowded(session)?));
            }
        }
        alerts.sort_by_key(|alert| alert.kind);
        Ok(alerts)
    }

    fn alert(&self, kind: Kind, cause: &str, message: String) -> Alert {
        Alert::new(self.entity, kind, cause, message)
    }

    fn quoting(&self, alert: Alert, entry: &Entry) -> Alert {
        let is_readable = (self.view.may_read)(entry.group.as_ref())
            && !self.hidden.contains(entry.seq)
            && entry.user_id().is_none();
        alert.quoting(entry.gist().filter(|_| is_readable).as_deref())
    }

    fn calls(&self) -> Result<Vec<Alert>> {
        let distress = self.stats.distress.open(&self.hidden, self.view.now);
        let gaps = self.stats.gaps.open(&self.hidden, self.view.now);
        let gap =
            |call: &OperatorCall| self.call(call, |entity, id| Alert::gap(entity, id, call.lost));
        distress.map(|call| self.call(call, Alert::distress)).chain(gaps.map(gap)).collect()
    }

    /// The distress calls that arrived in the last day, open or not.
    pub(crate) fn recent_distress(&self) -> Result<Vec<Alert>> {
        let recent = self.stats.distress.all().filter(|call| self.age(call.arrived) < CALL_MEMORY);
        recent.map(|call| self.call(call, Alert::distress)).collect()
    }

    /// Its id stays that of the first entry, so that a masked copy pages nobody again.
    fn call(&self, call: &OperatorCall, alert: impl Fn(&Name, &TurnId) -> Alert) -> Result<Alert> {
        let entry = self.view.store.entry(call.mark.seq)?;
        let mut alert = alert(self.entity, &self.view.store.header(call.first)?.turn_id);
        alert.turn_id = Some(entry.turn_id.clone());
        Ok(self.quoting(alert, &entry).since(call.mark.at))
    }

    pub(super) fn silence(&self) -> Option<Alert> {
        let config = Some(&self.profile.config).filter(|config| config.is_cumulative())?;
        let last = self.last_seen();
        let from =
            last.map(|mark| mark.at).or_else(|| self.view.files.configured_at(self.entity))?;
        let message = match last {
            Some(_) => format!(
                "Nothing was heard for {}: check that it runs and reaches the loom, and what it has missed.",
                spell_duration(self.age(from))
            ),
            None => "It has never been heard: start it, and check that it reaches the loom.".into(),
        };
        let alert = self.alert(Kind::Silent, &seq_of(last), message);
        (self.age(from) > config.silent_after()).then(|| alert.since(from + config.silent_after()))
    }

    fn drift(&self) -> Result<Option<Alert>> {
        let limit = self.profile.config.drift_max_age();
        let Some(drift) = self.open_drift().filter(|drift| self.age(drift.at) > limit) else {
            return Ok(None);
        };
        let name = shell_word(self.entity);
        let reanchor = match self.profile.anchor {
            Some(_) => format!("loom anchor {name}"),
            None => format!("loom append --source {name} --type reanchor 'what was done'"),
        };
        let message = format!(
            "It drifted {} ago and has not reanchored: review its work since then (`loom drift --source {name}`), then run `{reanchor}`.",
            spell_duration(self.age(drift.at))
        );
        let entry = self.view.store.entry(drift.seq)?;
        let mut alert = self.alert(Kind::DriftReview, &entry.turn_id, message);
        alert.turn_id = Some(entry.turn_id.clone());
        Ok(Some(self.quoting(alert, &entry).since(drift.at + limit)))
    }

    fn overdue(&self) -> impl Iterator<Item = Alert> {
        self.profile.config.disciplines.iter().flatten().filter_map(|(name, every)| {
            let done = self.last_done(name);
            let late = done.map(|done| self.age(done.at) - every.duration());
            let state = match late {
                Some(late) if !late.is_positive() => return None,
                Some(late) => format!("is {} overdue", spell_duration(late)),
                None => "has never been done".into(),
            };
            let message = format!(
                "{word} {state}: run it now, or record why not. Either way, say so with `loom append --source {} --discipline {word} 'what was done'`.",
                shell_word(self.entity),
                word = shell_word(name)
            );
            let cause = format!("{name} {}", seq_of(done));
            let due = done.map(|done| done.at + every.duration());
            Some(self.alert(Kind::DisciplineOverdue, &cause, message).since(due))
        })
    }

    /// A job in a group is left out, since an alert may be posted anywhere.
    fn jobs(&self) -> Result<impl Iterator<Item = Alert>> {
        let public = (!Field::HasGroup.is("yes")).and(!Field::HasUser.is("yes"));
        let jobs = jobs_of(self.view.store, Some(self.entity), &public, self.view.now)?;
        Ok(jobs.into_values().filter_map(|job| {
            let name = label(&job.spec.name);
            if job.is_failing() {
                let failed = match job.run?.failures {
                    ..2 => "failed".into(),
                    failures => format!("had {failures} failures in a row"),
                };
                let message = format!(
                    "The job {name} has {failed}: see why with `loom schedule show {name}`, and mend or remove it."
                );
                return Some(self.alert(Kind::JobFailing, &job.turn_id, message));
            }
            let due = job.due_utc.filter(|due| self.age(*due) >= JOB_TIMEOUT)?;
            let message = format!(
                "The job {name} has been due for {}: have a person check that it is approved and that `loom schedule run` is running, or remove it.",
                spell_duration(self.age(due))
            );
            Some(self.alert(Kind::JobOverdue, &format!("{} {due}", job.turn_id), message).since(due + JOB_TIMEOUT))
        }))
    }

    fn overflow(&self) -> Option<Alert> {
        let overflow = *self.view.store.projection::<Standings>().overflows.get(self.entity)?;
        let message = format!(
            "A briefing had no room for {}: have a person forget some (`loom lessons`), or raise budget_tokens in lens.json.",
            count(overflow.rules, "confirmed rule")
        );
        let alert = self.alert(Kind::RulesOverflow, &overflow.since.to_string(), message);
        (self.age(overflow.last) < CALL_MEMORY).then(|| alert.since(overflow.since))
    }

    fn weave(&self) -> Result<Option<Alert>> {
        let limit = self.profile.config.weave_max_age();
        // A weave that runs may leave a slow, steady stretch for days, and that is no fault.
        let is_idle = self.view.woven_at.is_none_or(|time| self.age(time) > limit);
        let (waiting, Some(first)) = self.unwoven else { return Ok(None) };
        let arrived = is_idle.then(|| self.view.store.header(first)).transpose()?;
        let overdue = arrived.map(|it| it.received_utc).filter(|time| self.age(*time) > limit);
        Ok(overdue.map(|arrived| {
            let message = format!(
                "The weave is {} and {} behind: run `loom weave`, and if that fails read the server's log.",
                count(waiting, "entry"),
                spell_duration(self.age(arrived))
            );
            self.alert(Kind::WeaveBehind, &first.to_string(), message).since(arrived + limit)
        }))
    }

    fn queue(&self, HostStatus { host, queue, .. }: &HostStatus) -> Vec<Alert> {
        let Some(queue) = queue else { return Vec::new() };
        let host = host.as_deref().unwrap_or_default();
        let its_queue = match host {
            "" => "Its queue".to_owned(),
            _ => format!("Its queue on {}", label(host)),
        };
        let mut alerts = Vec::new();
        if let Some(since) = queue.failing_since.filter(|time| self.age(*time) >= QUEUE_TIMEOUT) {
            let message = format!(
                "{its_queue} has failed for {}, with {} waiting: run `loom queue flush` there, and mend what it reports.",
                spell_duration(self.age(since)),
                count(queue.queued, "entry")
            );
            let alert = self.alert(Kind::QueueFailing, &format!("{host} {since}"), message);
            alerts.push(alert.since(since + QUEUE_TIMEOUT).quoting(queue.error.as_deref()));
        }
        if queue.undelivered > 0 {
            let message = format!(
                "{its_queue} is full and has given up {}: run `loom queue flush` there before it loses more.",
                count(queue.undelivered, "entry")
            );
            alerts.push(self.alert(Kind::Undelivered, &format!("on {host}"), message));
        }
        if queue.set_aside > 0 {
            let message = format!(
                "{its_queue} has set aside {}: run `loom queue status` there to see why, mend them, and run `loom queue retry`.",
                count(queue.set_aside, "line")
            );
            alerts.push(self.alert(Kind::SetAside, host, message));
        }
        alerts
    }

    fn mismatch(&self, session: &SessionStats) -> Result<Option<Alert>> {
        let loaded = self.loaded(session);
        let is_open = |mark: &Mark| !self.hidden.contains(mark.seq) && Some(*mark) >= loaded;
        let (entry, beat) =
            (session.stray_entry.filter(is_open), session.stray_beat.filter(is_open));
        if entry.or(beat).is_none() {
            return Ok(None);
        }
        let mut alert = self.about(session, Kind::IdentityMismatch, loaded, |who, load| {
            let verb = if entry.is_some() { "has written under" } else { "claims" };
            format!(
                "{who} {verb} another identity_hash than its anchor's: load the anchor again with {load}, use the hash that it gives, and check what was done meanwhile."
            )
        })?;
        let header = entry.map(|mark| self.view.store.header(mark.seq)).transpose()?;
        alert.turn_id = header.map(|header| header.turn_id);
        Ok(Some(alert.since(entry.or(beat).map(|mark| mark.at))))
    }

    fn stale_anchor(&self, session: &SessionStats) -> Result<Option<Alert>> {
        let config = &self.profile.config;
        // An entry outside any session may be a script's or an operator's, who need no anchor.
        let sign = if session.key == Key::of(None) { session.beat } else { Some(session.active) };
        let Some(sign) = sign.filter(|sign| self.age(sign.at) <= config.silent_after()) else {
            return Ok(None);
        };
        // One that has loaded none is given as long to do so, from its start or any other load.
        let from = session.loaded.filter(|_| session.key != Key::of(None)).unwrap_or_else(|| {
            let loads = self.stats.sessions.iter().filter_map(|session| session.loaded);
            loads.chain(self.last_reanchor()).fold(session.began, Mark::max)
        });
        // A session that rests is not acting on what it has forgotten.
        let until = if config.is_cumulative() { self.view.now } else { sign.at };
        if self.profile.anchor.is_none() || until.duration_since(from.at) <= config.anchor_max_age()
        {
            return Ok(None);
        }
        let alert = self.about(session, Kind::AnchorStale, Some(from), |who, load| {
            let age = spell_duration(self.age(from.at));
            format!("{who} has gone {age} without loading its anchor: load it now with {load}.")
        })?;
        Ok(Some(alert.since(from.at + config.anchor_max_age())))
    }

    fn crowded(&self, session: &SessionStats) -> Result<Option<Alert>> {
        let beat = self.heartbeat_at(session.crowded.and(session.beat))?;
        let Some(used) = beat.and_then(|beat| beat.context_used) else { return Ok(None) };
        let alert = self.about(session, Kind::ContextHigh, session.crowded, |who, _| {
            format!(
                "{who} has filled {:.0}% of its context: append a working_copy, then compact it or start a new session.",
                used * 100.0
            )
        })?;
        Ok(Some(alert.since(session.crowded.map(|mark| mark.at))))
    }

    /// `message` is given words for the session, and for how it loads its anchor.
    fn about(
        &self,
        session: &SessionStats,
        kind: Kind,
        cause: Option<Mark>,
        message: impl FnOnce(&str, &str) -> String,
    ) -> Result<Alert> {
        let id = self.session_id(session)?;
        let name = shell_word(self.entity);
        let (who, load) = match id.as_deref().map(label) {
            Some(id) => (
                format!("Session {id}"),
                format!(
                    "rig_anchor_load (with session_id {id}) or `loom anchor {name} --session {id}`"
                ),
            ),
            None => ("It".to_owned(), format!("rig_anchor_load or `loom anchor {name}`")),
        };
        let cause = format!("{} {}", session.key.0, seq_of(cause));
        let mut alert = self.alert(kind, &cause, message(&who, &load));
        alert.session_id = id;
        Ok(alert)
    }
}

pub(super) fn concerns(alert: &Alert, session: Option<&str>) -> bool {
    session.is_none() || !alert.kind.is_about_a_session() || session == alert.session_id.as_deref()
}

fn label(name: &str) -> String {
    shell_word(&one_line(name, LABEL_BYTES)).into_owned()
}

fn seq_of(mark: Option<Mark>) -> String {
    mark.map_or(0, |mark| mark.seq).to_string()
}
