//! The fleet, heartbeats and the drift log.

use std::collections::BTreeSet;

use loom_schemas::{
    Cost, Drift, DriftLog, EntityDetail, Fleet, Heartbeat, HeartbeatReply, Json, ListQuery, Name,
    NewEntry, Usage, event_type, text::shorten,
};
use loom_store::{Field, Position, Sort, time_key};

use super::{
    FleetMonitor,
    alerts::broken_file,
    health::FleetView,
    state::{FleetState, Mark},
};
use crate::{
    Error, Result,
    access::{Caller, TokenTable},
    cost::PriceTable,
    error::check_label,
};

const TEXT_BYTES: usize = 500;
const DETAILS_BYTES: usize = 4096;

impl FleetMonitor {
    pub(crate) fn fleet(&self, caller: &Caller) -> Result<Fleet> {
        self.fleet_within(caller, &|group| caller.may_read_group(group))
    }

    pub(crate) fn fleet_within(
        &self,
        caller: &Caller,
        may_read: &dyn Fn(Option<&String>) -> bool,
    ) -> Result<Fleet> {
        let view = self.view(may_read);
        let (with_files, errors) = self.files.entities();
        let mut names = BTreeSet::from_iter(with_files);
        let state = self.store.state();
        let tokens = state.projection::<TokenTable>().tokens.iter().map(|(_, token)| token);
        names.extend(tokens.filter(|token| !token.operator).map(|token| token.name.clone()));
        names.extend(state.projection::<FleetState>().entities.keys().cloned());
        drop(state);

        let (mut entities, prices) = (Vec::new(), PriceTable::load(&self.options.home));
        for name in &names {
            if caller.speaks_for(name) {
                let status = || view.of(name).status(prices.as_ref().ok());
                entities.push(self.store.despite_damage(status)?);
            } else {
                entities.extend(view.outline(name));
            }
        }
        let mut alerts = Vec::new();
        if caller.is_operator() {
            alerts.extend(self.writes_failing());
            alerts.extend(self.log_damaged());
            alerts.extend(
                errors
                    .iter()
                    .chain(prices.as_ref().err())
                    .map(|error| broken_file(&Name::bookkeeper(), error)),
            );
            alerts.extend(self.failing_channels.lock().values().cloned());
        }
        let complete = caller.is_operator();
        let entities_dir = complete.then(|| self.files.dir().display().to_string());
        Ok(Fleet { now_utc: view.now, entities, alerts, complete, entities_dir })
    }

    /// The tokens of each entity that the caller speaks for, and their cost.
    pub(crate) fn spending(&self, caller: &Caller) -> Vec<(Name, Usage, Cost)> {
        let prices = PriceTable::load(&self.options.home).ok();
        let may_read = |group: Option<&String>| caller.may_read_group(group);
        let (view, sources) = (self.view(&may_read), self.store.state().counts.sources.clone());
        let of = |name: Name| {
            let (tokens, cost) = view.spent_by(&name, prices.as_ref());
            (name, tokens, cost)
        };
        sources.into_iter().filter(|name| caller.speaks_for(name)).map(of).collect()
    }

    pub(crate) fn entity(&self, caller: &Caller, entity: &Name) -> Result<EntityDetail> {
        caller.require_entity(entity)?;
        let may_read = |group: Option<&String>| caller.may_read_group(group);
        let view = self.view(&may_read);
        let prices = PriceTable::load(&self.options.home).ok();
        let (status, files) =
            (view.of(entity).status(prices.as_ref())?, self.files.contents(entity));
        let state = self.store.state();
        let is_known = state.projection::<FleetState>().entities.contains_key(entity)
            || state.projection::<TokenTable>().named(entity).next().is_some();
        drop(state);
        if !is_known && !std::path::Path::new(&files.dir).is_dir() {
            return Err(Error::NotFound(format!(
                "{entity} has no files and has written nothing; `loom entity add` starts one"
            )));
        }
        Ok(EntityDetail { now_utc: view.now, status, files })
    }

    pub(crate) fn heartbeat(
        &self,
        caller: &Caller,
        entity: &Name,
        beat: Heartbeat,
    ) -> Result<HeartbeatReply> {
        caller.require_entity(entity)?;
        caller.require_write("send a heartbeat")?;
        let beat = self.admit_heartbeat(entity, beat)?;
        self.readers.record_if_taken_back()?;
        let may_read = |group: Option<&String>| caller.may_read_group(group);
        let mut health = self.view(&may_read).of(entity);
        let (received, record) = health.receive(beat)?;
        if let Some(record) = record {
            self.store.append_best_effort(vec![record])?;
            health = self.view(&may_read).of(entity);
        }
        health.reply(received)
    }

    /// Drifts, each with the reanchor that followed it.
    pub(crate) fn drift_log(&self, caller: &Caller, query: &ListQuery) -> Result<DriftLog> {
        let drifts = Field::EventType.is(event_type::DRIFT);
        let page = self.entries.list_where(caller, query, &drifts)?;
        let view = self.store.view();
        let mut drifts = Vec::new();
        for entry in page.entries {
            let reanchors = (caller
                .readable_for(&self.store, &entry.user_id())?
                .and(Field::Source.is(&entry.source)))
            .and(Field::EventType.is(event_type::REANCHOR));
            let drift = Position { time: time_key(Mark::of(&entry).at), seq: entry.seq };
            let first = view.positions(&reanchors.into(), Sort::OldestFirst, 1, |it| it > drift)?;
            let first =
                first.first().map(|position| self.store.header(position.seq)).transpose()?;
            let (reanchor, reanchored_utc) = first.map(|it| (it.turn_id, it.ts_utc)).unzip();
            drifts.push(Drift { entry: entry.into_owned(), reanchor, reanchored_utc });
        }
        Ok(DriftLog { drifts, next_cursor: page.next_cursor })
    }

    pub(crate) fn view<'a>(
        &'a self,
        may_read: &'a dyn Fn(Option<&String>) -> bool,
    ) -> FleetView<'a> {
        let (store, files) = (&*self.store, &*self.files);
        FleetView {
            store,
            files,
            may_read,
            woven_at: *self.weave.woven_at.lock(),
            now: store.now(),
        }
    }

    /// Checks, masks and shortens it. A sign of life is not refused for being wordy.
    fn admit_heartbeat(&self, entity: &Name, mut beat: Heartbeat) -> Result<Heartbeat> {
        beat.session_id = check_label("session_id", beat.session_id)?;
        beat.identity_hash = check_label("identity_hash", beat.identity_hash)?;
        if beat.context_used.is_some_and(|used| !(0.0..=1.0).contains(&used)) {
            return Err(Error::parameter("context_used", "give a share from 0 to 1, as in 0.4"));
        }
        for (field, details) in [("health", &beat.health), ("route", &beat.route)] {
            if details.as_ref().is_some_and(|details| details.text().len() > DETAILS_BYTES) {
                return Err(Error::Invalid(format!("{field}: is over 4 KiB; send less")));
            }
        }
        let mut carrier = NewEntry::default();
        beat.task.take_if(|_| self.access.is_open() && (self.options.paused)()(&carrier));
        (carrier.source, carrier.raw) = (Some(entity.clone()), Some(Json::of(&beat)));
        self.masking.entry(&mut carrier);
        beat = carrier.raw.and_then(|raw| raw.to()).ok_or_else(|| {
            Error::Invalid("the heartbeat holds a credential that cannot be masked".into())
        })?;
        let error = beat.queue.as_mut().and_then(|queue| queue.error.as_mut());
        for text in beat.task.iter_mut().chain(error) {
            *text = shorten(text.trim(), TEXT_BYTES).into_owned();
        }
        Ok(beat)
    }
}
