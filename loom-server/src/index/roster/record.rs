//! The bookkeeping entries that the roster is worked out from.
//!
//! Whatever a caller wrote is in a record's `session_id` or `raw`, where a redaction looks for it.

use jiff::Timestamp;
use loom_schemas::{
    AlertPost, AlertState, Entry, Heartbeat, IdentityCheck, Json, Name, Object, TurnId,
};

use crate::store::bookkeeping;

pub(crate) const PIN: &str = "anchor_pin";
pub(crate) const NOTICE: &str = "notice";
pub(crate) const HEARTBEAT: &str = "heartbeat";
pub(crate) const ALERT_POSTED: &str = "alert_posted";
pub(super) const DISCIPLINE_DONE: &str = "discipline_done";

pub(crate) fn pin_id(entity: &Name, session: &str) -> TurnId {
    TurnId::derive(&[PIN, entity, session])
}

/// `notified` is the `seq` of the last notice in its reply.
pub(crate) fn heartbeat(
    entity: &Name,
    mut beat: Heartbeat,
    check: IdentityCheck,
    notified: Option<u64>,
    now: Timestamp,
) -> Entry {
    let mut entry = bookkeeping(HEARTBEAT, entity, format!("a heartbeat of {entity}"), now);
    entry.session_id = beat.session_id.take();
    entry.raw = Some(Json::of(&beat));
    entry.context.set("identity", &check);
    if let Some(seq) = notified {
        entry.context.set("notified", &seq);
    }
    entry
}

pub(crate) fn heartbeat_in(entry: &Entry) -> Option<Heartbeat> {
    let mut beat: Heartbeat = entry.raw.as_ref()?.to()?;
    beat.session_id.clone_from(&entry.session_id);
    Some(beat)
}

pub(crate) fn host_in(beat: &Heartbeat) -> Option<String> {
    beat.health.as_ref()?.to::<Object>()?.get("host")
}

/// Stands in for an entry that marked a discipline done, and is about to expire.
pub(crate) fn discipline_done(done: &Entry, now: Timestamp) -> Option<Entry> {
    let name: Name = done.context.get("discipline")?;
    let mut entry = bookkeeping(DISCIPLINE_DONE, &done.source, "a discipline was done".into(), now);
    entry.ts_utc = super::Mark::of(done).at;
    entry.context.set("discipline", &name);
    Some(entry)
}

/// The id of the record that an alert was raised for the `nth` time.
pub(crate) fn raising_id(channel: &TurnId, alert: &TurnId, nth: u32) -> TurnId {
    TurnId::derive(&[ALERT_POSTED, channel, alert, &nth.to_string()])
}

/// `clearing` is the post that says that the alert is over, whether or not it is yet.
pub(crate) fn alert_posted(
    channel: &TurnId,
    state: AlertState,
    clearing: &AlertPost,
    now: Timestamp,
) -> Entry {
    let AlertPost { entity, alert, occurrence, .. } = clearing;
    let content = format!("a channel was told of {} of {entity}", alert.kind);
    let mut entry = bookkeeping(ALERT_POSTED, &Name::bookkeeper(), content, now);
    entry.context.set("channel", channel);
    entry.context.set("alert", &alert.id);
    entry.context.set("state", &state);
    if state == AlertState::Raised {
        entry.turn_id = raising_id(channel, &alert.id, *occurrence);
        entry.raw = Some(Json::of(clearing));
    }
    entry
}

/// The channel, the alert and its state.
pub(super) fn posted_in(entry: &Entry) -> Option<(TurnId, TurnId, AlertState)> {
    let context = &entry.context;
    Some((context.get("channel")?, context.get("alert")?, context.get("state")?))
}
