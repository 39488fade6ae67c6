//! The server's own records that the fleet's state is worked out from.
//!
//! Whatever a caller wrote is in a record's `session_id` or `raw`, where a redaction looks for it.

use jiff::Timestamp;
use loom_schemas::{
    AlertPost, AlertState, Entry, Heartbeat, IdentityCheck, Json, Name, Object, TurnId,
};
use loom_store::SystemRecord;
use serde::{Deserialize, Serialize};

/// The type of the record that a session took its anchor.
pub(super) const PIN: &str = "anchor_pin";

pub(super) fn pin_id(entity: &Name, session: &str) -> TurnId {
    TurnId::derive(&[PIN, entity, session])
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct HeartbeatRecord {
    pub(super) identity: IdentityCheck,
    /// The `seq` of the last notice in its reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) notified: Option<u64>,
}

impl SystemRecord for HeartbeatRecord {
    const TYPE: &str = "heartbeat";

    fn describe(&self, entity: &Name) -> String {
        format!("a heartbeat of {entity}")
    }
}

impl HeartbeatRecord {
    pub(super) fn with_beat(&self, entity: &Name, mut beat: Heartbeat, now: Timestamp) -> Entry {
        let session_id = beat.session_id.take();
        Entry { session_id, raw: Some(Json::of(&beat)), ..self.to_entry(entity, now) }
    }
}

pub(crate) fn heartbeat_in(entry: &Entry) -> Option<Heartbeat> {
    let mut beat: Heartbeat = entry.raw.as_ref()?.to()?;
    beat.session_id.clone_from(&entry.session_id);
    Some(beat)
}

pub(super) fn host_in(beat: &Heartbeat) -> Option<String> {
    beat.health.as_ref()?.to::<Object>()?.get("host")
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DisciplineDone {
    discipline: Name,
}

impl SystemRecord for DisciplineDone {
    const TYPE: &str = "discipline_done";

    fn describe(&self, _: &Name) -> String {
        "a discipline was done".into()
    }
}

impl DisciplineDone {
    /// Stands in for an entry that marked a discipline done, and is about to expire.
    pub(crate) fn in_place_of(done: &Entry, now: Timestamp) -> Option<Entry> {
        let record = Self { discipline: done.discipline()? }.to_entry(&done.source, now);
        Some(Entry { ts_utc: done.happened_utc(), ..record })
    }
}

/// A channel was told that an alert was raised, or has cleared.
#[derive(Serialize, Deserialize)]
pub(crate) struct AlertPosted {
    pub(super) channel: TurnId,
    pub(super) alert: TurnId,
    pub(super) state: AlertState,
}

impl SystemRecord for AlertPosted {
    const TYPE: &str = "alert_posted";

    fn describe(&self, _: &Name) -> String {
        "a channel was told of an alert".into()
    }
}

impl AlertPosted {
    /// The id of the record that an alert was raised for the `nth` time.
    pub(super) fn raising_id(channel: &TurnId, alert: &TurnId, nth: u32) -> TurnId {
        TurnId::derive(&[Self::TYPE, channel, alert, &nth.to_string()])
    }

    /// `clearing` is the post that says that the alert is over, whether or not it is yet.
    pub(super) fn entry(
        channel: &TurnId,
        state: AlertState,
        clearing: &AlertPost,
        now: Timestamp,
    ) -> Entry {
        let AlertPost { entity, alert, occurrence, .. } = clearing;
        let record = Self { channel: channel.clone(), alert: alert.id.clone(), state };
        let mut entry = record.to_entry(&Name::bookkeeper(), now);
        entry.content = Some(format!("a channel was told of {} of {entity}", alert.kind));
        if state == AlertState::Raised {
            entry.turn_id = Self::raising_id(channel, &alert.id, *occurrence);
            entry.raw = Some(Json::of(clearing));
        }
        entry
    }
}
