//! Counts what each source has sent by OpenTelemetry, so that one from which nothing comes can be told.

use std::collections::BTreeMap;

use loom_schemas::{Name, TelemetrySource};
use parking_lot::Mutex;

use crate::access::Caller;

/// Any writer can make up names, so no more than these are counted.
const SOURCES: usize = 1000;

/// Since the server started.
#[derive(Default)]
pub(crate) struct Telemetry(Mutex<BTreeMap<Name, TelemetrySource>>);

impl Telemetry {
    pub(crate) fn count(&self, more: TelemetrySource) {
        let mut sources = self.0.lock();
        if let Some(counts) = sources.get_mut(&more.source) {
            counts.received += more.received;
            counts.passed_over += more.passed_over;
            counts.with_content += more.with_content;
            counts.with_user += more.with_user;
            counts.stored_with_user += more.stored_with_user;
        } else if sources.len() < SOURCES {
            sources.insert(more.source.clone(), more);
        }
    }

    /// Those that the caller speaks for.
    pub(crate) fn sources(&self, caller: &Caller) -> Vec<TelemetrySource> {
        self.0.lock().values().filter(|it| caller.speaks_for(&it.source)).cloned().collect()
    }
}
