//! The entries that are read the most, decoded. A lens, a dashboard and a list each come back to the
//! same few hundred.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

use loom_schemas::{Entry, Json, Object};
use quick_cache::{Weighter, sync::Cache};
use serde::{Serialize, Serializer};

use crate::log::{Log, LogError};

const BYTES: u64 = 32 << 20;
const USUAL_ENTRY_BYTES: u64 = 2500;
/// An abridged entry has no `raw` that is larger.
const RAW_BYTES: usize = 4 << 10;
/// What a field of an object, and a link, take in memory beside their text.
const FIELD_BYTES: usize = 120;
const LINK_BYTES: usize = 40;

/// An entry that many replies may hold. It is copied for none of them, and encoded once.
#[derive(Clone)]
pub struct SharedEntry(Arc<(Entry, OnceLock<Json>)>);

impl SharedEntry {
    /// About how much memory it takes before it is encoded.
    pub fn bytes(&self) -> usize {
        let fields = [&self.context, &self.provenance, &self.extra].into_iter();
        let fields = fields.flat_map(Object::iter);
        let fields = fields.map(|(key, value)| FIELD_BYTES + key.len() + value.text().len());
        let links = self.refs.iter().chain(&self.supersedes).map(|id| LINK_BYTES + id.len());
        let texts = self.content.as_deref().into_iter().chain(self.raw.as_ref().map(Json::text));
        size_of::<Entry>() + fields.chain(links).chain(texts.map(str::len)).sum::<usize>()
    }

    pub fn into_owned(self) -> Entry {
        Arc::try_unwrap(self.0).map_or_else(|shared| shared.0.clone(), |(entry, _)| entry)
    }
}

impl From<Entry> for SharedEntry {
    fn from(entry: Entry) -> Self {
        Self(Arc::new((entry, OnceLock::new())))
    }
}

impl Deref for SharedEntry {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.0.0
    }
}

impl Serialize for SharedEntry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (entry, json) = &*self.0;
        json.get_or_init(|| Json::of(entry)).serialize(serializer)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Whole(u64),
    Abridged(u64),
}

/// An entry, with the size of its record.
type Cached = (SharedEntry, usize);

#[derive(Clone)]
struct Size;

impl Weighter<Key, Cached> for Size {
    /// Once it has been encoded, it also holds about as much as its record.
    fn weight(&self, _: &Key, (entry, record): &Cached) -> u64 {
        (entry.bytes() + record) as u64
    }
}

pub(super) struct EntryCache(Cache<Key, Cached, Size>);

impl EntryCache {
    pub(super) fn new() -> Self {
        Self(Cache::with_weighter((BYTES / USUAL_ENTRY_BYTES) as usize, BYTES, Size))
    }

    /// Not for an entry that has been marked as erased, of which this may still have the body.
    pub(super) fn read(&self, log: &dyn Log, seq: u64) -> Result<SharedEntry, LogError> {
        if let Some((entry, _)) = self.0.get(&Key::Whole(seq)) {
            return Ok(entry);
        }
        let record = log.read(seq)?;
        let entry = SharedEntry::from(record.entry()?);
        self.0.insert(Key::Whole(seq), (entry.clone(), record.size()));
        Ok(entry)
    }

    pub(super) fn read_abridged(&self, log: &dyn Log, seq: u64) -> Result<SharedEntry, LogError> {
        if let Some((entry, _)) = self.0.get(&Key::Abridged(seq)) {
            return Ok(entry);
        }
        let entry = self.read(log, seq)?;
        if entry.content.is_none()
            || entry.raw.as_ref().is_none_or(|raw| raw.text().len() <= RAW_BYTES)
        {
            return Ok(entry);
        }
        self.0.remove(&Key::Whole(seq));
        let entry = SharedEntry::from(Entry { raw: None, ..entry.into_owned() });
        self.0.insert(Key::Abridged(seq), (entry.clone(), 0));
        Ok(entry)
    }

    pub(super) fn retain(&self, is_kept: impl Fn(u64) -> bool) {
        self.0.retain(|(Key::Whole(seq) | Key::Abridged(seq)), _| is_kept(*seq));
    }
}
