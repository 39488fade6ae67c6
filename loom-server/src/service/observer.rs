//! What the observer asks of the service: which alerts hold, and which a channel has been told of.

use loom_pager::Channel;
use loom_schemas::{Alert, AlertKind, AlertPost, AlertState, Name};

use super::{Caller, Error, Service};
use crate::index::roster::record;

impl Service {
    /// Every alert but that about the channel itself. A group's words stay in the loom.
    pub(crate) fn alerts_to_post(&self, channel: &Channel) -> Result<Vec<AlertPost>, Error> {
        let fleet = self.fleet_within(&Caller::server(), &|group| group.is_none())?;
        let own = self.failing_channels.lock().get(channel.name()).map(|alert| alert.id.clone());
        let entities = fleet.entities.into_iter().map(|entity| (entity.name, entity.alerts));
        let mut posts = Vec::new();
        for (entity, alerts) in entities.chain([(Name::bookkeeper(), fleet.alerts)]) {
            let others = alerts.into_iter().filter(|alert| Some(&alert.id) != own.as_ref());
            posts.extend(others.map(|it| AlertPost::new(AlertState::Raised, entity.clone(), it)));
        }
        Ok(posts)
    }

    /// The alerts that the log says were posted to the channel, and not since cleared.
    pub(crate) fn alerts_posted(&self, channel: &Channel) -> Result<Vec<AlertPost>, Error> {
        let posted = self.store.standing().roster.posted.get(&channel.id()).cloned();
        let mut posts = Vec::new();
        for seq in posted.unwrap_or_default().into_values() {
            posts.extend(self.store.entry(seq)?.raw.and_then(|raw| raw.to::<AlertPost>()));
        }
        Ok(posts)
    }

    /// If this record is lost, a restart posts the alert again, with the same id.
    pub(crate) fn note_posted(&self, channel: &Channel, post: &AlertPost) {
        drop(self.store.append(vec![record::alert_posted(&channel.id(), post, self.now())]));
    }

    /// Lets the other observer know whether this one works. Returns whether that has changed.
    pub(crate) fn note_channel(&self, channel: &Channel, fault: Option<&str>) -> bool {
        let mut failing = self.failing_channels.lock();
        let name = channel.name();
        let Some(fault) = fault else { return failing.remove(name).is_some() };
        let since = failing.get(name).and_then(|alert| alert.since_utc).unwrap_or(self.now());
        let message = format!(
            "Alerts cannot be posted ({fault}): check the server's {name} setting, and the service that it names."
        );
        let cause = format!("{name} {since}");
        let alert = Alert::new(&Name::bookkeeper(), AlertKind::ObserverFailing, &cause, message);
        failing.insert(name, alert.since(since)).is_none()
    }

    pub(crate) fn last_distress(&self) -> u64 {
        self.store.standing().roster.last_distress
    }
}
