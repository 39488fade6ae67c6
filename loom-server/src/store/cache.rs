//! The entries that are read the most, decoded. A lens, a dashboard and a list each come back to the
//! same few hundred.

use std::sync::Arc;

use loom_schemas::Entry;
use quick_cache::{Weighter, sync::Cache};

use crate::log::{Log, LogError};

const BYTES: u64 = 32 << 20;
const USUAL_ENTRY_BYTES: u64 = 1500;

/// An entry, with the size of its record.
type Cached = (Arc<Entry>, usize);

#[derive(Clone)]
struct Size;

impl Weighter<u64, Cached> for Size {
    fn weight(&self, _: &u64, (_, record): &Cached) -> u64 {
        (size_of::<Entry>() + record) as u64
    }
}

pub(super) struct EntryCache(Cache<u64, Cached, Size>);

impl EntryCache {
    pub(super) fn new() -> Self {
        Self(Cache::with_weighter((BYTES / USUAL_ENTRY_BYTES) as usize, BYTES, Size))
    }

    /// Not for an entry that has been ruled erased, of which this may still have the body.
    pub(super) fn read(&self, log: &dyn Log, seq: u64) -> Result<Entry, LogError> {
        if let Some((entry, _)) = self.0.get(&seq) {
            return Ok(Entry::clone(&entry));
        }
        let record = log.read(seq)?;
        let entry = record.entry()?;
        self.0.insert(seq, (Arc::new(entry.clone()), record.size()));
        Ok(entry)
    }

    pub(super) fn retain(&self, is_kept: impl Fn(u64) -> bool) {
        self.0.retain(|seq, _| is_kept(*seq));
    }
}
