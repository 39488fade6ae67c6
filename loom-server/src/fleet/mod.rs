//! The entities: the anchors that their sessions hold, their heartbeats, and the alerts about them.
//!
//! `state` is a projection that knows where each entity's latest entries of each kind are. An
//! [`EntityHealth`] holds that against the entity's files and the clock, and `alerts` are rules over it,
//! which are never stored. The `observer` posts the difference between the alerts that hold and those that
//! the log says it has posted.

mod alerts;
mod anchor;
mod channels;
mod health;
mod heartbeat;
mod observer;
mod operations;
mod records;
mod state;

use std::{collections::BTreeMap, sync::Arc};

use loom_schemas::Alert;
use loom_store::Store;
use parking_lot::Mutex;

use self::observer::Observer;
pub(crate) use self::{
    anchor::pin_anchor,
    records::{AlertPosted, DisciplineDone, HeartbeatRecord, heartbeat_in},
    state::FleetState,
};
use crate::{
    access::Access, entity_files::EntityFiles, entries::Entries, jobs::Jobs, masking::Masking,
    options::Options, readers::Readers, weave::Weave,
};

pub(crate) struct FleetMonitor {
    pub(crate) store: Arc<Store>,
    pub(crate) options: Arc<Options>,
    pub(crate) files: Arc<EntityFiles>,
    pub(crate) access: Arc<Access>,
    pub(crate) masking: Arc<Masking>,
    pub(crate) readers: Arc<Readers>,
    pub(crate) entries: Arc<Entries>,
    pub(crate) weave: Arc<Weave>,
    /// By the channel's name.
    pub(crate) failing_channels: Mutex<BTreeMap<&'static str, Alert>>,
}

impl FleetMonitor {
    pub(crate) fn schedule(self: &Arc<Self>, jobs: &mut Jobs) {
        for channel in self.options.channels.clone() {
            let (name, key) = (channel.name(), channel.id().to_string());
            let (fleet, failing) = (Arc::clone(self), channel.clone());
            let forget = move || _ = fleet.note_channel(&failing, None);
            let fleet = Arc::clone(self);
            jobs.spawn_as_leader(
                name,
                key,
                move || Observer::run(Arc::clone(&fleet), channel.clone()),
                forget,
            );
        }
    }
}
