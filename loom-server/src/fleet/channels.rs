//! What the observer asks: which alerts hold, and which a channel has been told of.

use loom_pager::Channel;
use loom_schemas::{Alert, AlertKind, AlertPost, AlertState, Name, TurnId, text::count};
use loom_store::FailedWrite;

use super::{FleetMonitor, records::AlertPosted, state::FleetState};
use crate::{Result, access::Caller};

/// A group's words stay in the loom.
const UNGROUPED: fn(Option<&String>) -> bool = |group| group.is_none();

impl FleetMonitor {
    /// Every alert that holds, but that about the channel itself.
    pub(crate) fn alerts_holding(&self, channel: &Channel) -> Result<Vec<AlertPost>> {
        let fleet = self.fleet_within(&Caller::server(), &UNGROUPED)?;
        let own = self.failing_channels.lock().get(channel.name()).map(|alert| alert.id.clone());
        let entities = fleet.entities.into_iter().map(|entity| (entity.name, entity.alerts));
        let mut posts = Vec::new();
        for (entity, alerts) in entities.chain([(Name::bookkeeper(), fleet.alerts)]) {
            let others = alerts.into_iter().filter(|alert| Some(&alert.id) != own.as_ref());
            posts.extend(others.map(|it| AlertPost::new(AlertState::Raised, entity.clone(), it)));
        }
        Ok(posts)
    }

    /// Recent distress calls, open or not, that the channel has never been told of.
    pub(crate) fn calls_unheard(&self, channel: &Channel) -> Result<Vec<AlertPost>> {
        let fleet = self.store.projection::<FleetState>();
        let callers = fleet.entities.iter().filter(|(_, stats)| !stats.distress.is_empty());
        let callers: Vec<_> = callers.map(|(name, _)| name.clone()).collect();
        drop(fleet);
        let mut posts = Vec::new();
        for entity in &callers {
            for alert in self.view(&UNGROUPED).of(entity).recent_distress()? {
                if self.next_occurrence(channel, &alert.id)? == 1 {
                    posts.push(AlertPost::new(AlertState::Raised, entity.clone(), alert));
                }
            }
        }
        Ok(posts)
    }

    pub(crate) fn next_occurrence(&self, channel: &Channel, alert: &TurnId) -> Result<u32> {
        let mut nth = 1;
        while self.store.bookkeeping(&AlertPosted::raising_id(&channel.id(), alert, nth))?.is_some()
        {
            nth += 1;
        }
        Ok(nth)
    }

    /// The posts that would clear all that the log says the channel believes to hold.
    pub(crate) fn alerts_posted(&self, channel: &Channel) -> Result<Vec<AlertPost>> {
        let posted = self.store.projection::<FleetState>().posted.get(&channel.id()).cloned();
        let mut posts = Vec::new();
        for seq in posted.unwrap_or_default().into_values() {
            posts.extend(self.store.entry(seq)?.raw.and_then(|raw| raw.to::<AlertPost>()));
        }
        Ok(posts)
    }

    /// If this record is lost, a restart posts the alert again, with the same id.
    pub(crate) fn note_posted(&self, channel: &Channel, state: AlertState, clearing: &AlertPost) {
        drop(self.store.append_best_effort(vec![AlertPosted::entry(
            &channel.id(),
            state,
            clearing,
            self.store.now(),
        )]));
    }

    /// It holds until anything is stored.
    pub(crate) fn writes_failing(&self) -> Option<Alert> {
        let FailedWrite { head, since, error } = self.store.failed_write()?;
        let message = format!(
            "The loom cannot store anything ({error}): check its disk or its database. Until then writers queue, and entities may seem silent."
        );
        let cause = head.to_string();
        Some(
            Alert::new(&Name::bookkeeper(), AlertKind::WritesFailing, &cause, message).since(since),
        )
    }

    pub(crate) fn log_damaged(&self) -> Option<Alert> {
        let damage = self.store.damage()?;
        let message = format!(
            "{} cannot be read, and reads go on without: {}. Stop the server, run `loom verify`, and follow its advice.",
            count(damage.seqs.len(), "entry"),
            damage.cause.split(". ").next().unwrap_or_default(),
        );
        let cause = damage.since.to_string();
        Some(
            Alert::new(&Name::bookkeeper(), AlertKind::LogDamaged, &cause, message)
                .since(damage.since),
        )
    }

    /// Lets the other observer know whether this one works. Returns whether that has changed.
    pub(crate) fn note_channel(&self, channel: &Channel, failure: Option<&str>) -> bool {
        let mut failing = self.failing_channels.lock();
        let name = channel.name();
        let Some(failure) = failure else { return failing.remove(name).is_some() };
        let since = failing.get(name).and_then(|alert| alert.since_utc).unwrap_or(self.store.now());
        let message = format!(
            "Alerts cannot be posted ({failure}): check the server's {name} setting, and the service that it names."
        );
        let cause = format!("{name} {since}");
        let alert = Alert::new(&Name::bookkeeper(), AlertKind::ObserverFailing, &cause, message);
        failing.insert(name, alert.since(since)).is_none()
    }

    pub(crate) fn last_distress(&self) -> u64 {
        self.store.projection::<FleetState>().last_distress
    }
}
