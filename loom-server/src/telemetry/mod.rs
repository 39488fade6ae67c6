//! What the server remembers of OpenTelemetry's exports: how their spans are related, and what each source has
//! sent, so that one from which nothing comes can be told.

mod ancestry;

use std::collections::{BTreeMap, BTreeSet};

use loom_schemas::{Name, TelemetrySource};
use parking_lot::Mutex;

use self::ancestry::Ancestry;
pub(crate) use self::ancestry::{Owner, Trace};
use crate::access::Caller;

/// Any writer can make up names, so no more than these are counted.
const SOURCES: usize = 1000;

/// Since the server started.
#[derive(Default)]
pub(crate) struct Telemetry {
    sources: Mutex<BTreeMap<Name, TelemetrySource>>,
    /// The services that have named an end user.
    with_users: Mutex<BTreeSet<Name>>,
    pub(crate) ancestry: Mutex<Ancestry>,
}

impl Telemetry {
    pub(crate) fn count(&self, more: TelemetrySource) {
        let mut sources = self.sources.lock();
        if let Some(counts) = sources.get_mut(&more.source) {
            counts.received += more.received;
            counts.passed_over += more.passed_over;
            counts.with_content += more.with_content;
        } else if sources.len() < SOURCES {
            sources.insert(more.source.clone(), more);
        }
    }

    pub(crate) fn note_user_of(&self, service: &Name) {
        let mut services = self.with_users.lock();
        if services.len() < SOURCES {
            services.insert(service.clone());
        }
    }

    pub(crate) fn has_users(&self, service: &Name) -> bool {
        self.with_users.lock().contains(service)
    }

    /// Those that the caller speaks for.
    pub(crate) fn sources(&self, caller: &Caller) -> Vec<TelemetrySource> {
        self.sources.lock().values().filter(|it| caller.speaks_for(&it.source)).cloned().collect()
    }
}
