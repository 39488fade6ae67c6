//! A map in the catalog's state that may grow large, and so is saved by the rows that have changed.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map},
    sync::Arc,
};

use derive_more::Deref;
use loom_schemas::Json;
use serde::{Serialize, de::DeserializeOwned};

/// It reads as a [`BTreeMap`]. Mark it `#[serde(skip)]`, and list it in [`tables`](super::Projection::tables).
#[derive(Clone, Debug, Deref)]
pub struct Table<K, V> {
    /// Shared, so that a checkpoint's copy of the state costs nothing for the rows that it does not save.
    #[deref(forward)]
    rows: Arc<BTreeMap<K, V>>,
    /// The keys that were set or removed since the last checkpoint.
    changed: BTreeSet<K>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: Arc::default(), changed: BTreeSet::new() }
    }
}

impl<K: Clone + Ord, V: Clone> Table<K, V> {
    /// The row for a key, to be set, changed or removed.
    pub fn entry(&mut self, key: K) -> btree_map::Entry<'_, K, V> {
        self.changed.insert(key.clone());
        Arc::make_mut(&mut self.rows).entry(key)
    }

    /// Sets a row, or with `None` removes it.
    pub fn set(&mut self, key: K, value: Option<V>) {
        if let Some(value) = value {
            self.entry(key).insert_entry(value);
        } else if self.rows.contains_key(&key) {
            Arc::make_mut(&mut self.rows).remove(&key);
            self.changed.insert(key);
        }
    }
}

/// A [`Table`] of any types, as a checkpoint sees it.
pub trait AnyTable {
    fn forget_changes(&mut self);

    /// Lets go of the rows that have not changed.
    fn keep_changes(&mut self);

    /// Each row that it has, and then each key that was removed.
    fn rows(&self) -> Box<dyn Iterator<Item = (Json, Option<Json>)> + '_>;

    fn load(&mut self, key: &str, value: &str) -> serde_json::Result<()>;
}

impl<K, V> AnyTable for Table<K, V>
where
    K: Clone + Ord + Serialize + DeserializeOwned,
    V: Clone + Serialize + DeserializeOwned,
{
    fn forget_changes(&mut self) {
        self.changed.clear();
    }

    fn keep_changes(&mut self) {
        let row = |key: &K| Some((key.clone(), self.rows.get(key)?.clone()));
        self.rows = Arc::new(self.changed.iter().filter_map(row).collect());
    }

    fn rows(&self) -> Box<dyn Iterator<Item = (Json, Option<Json>)> + '_> {
        let rows = self.rows.iter().map(|(key, value)| (Json::of(key), Some(Json::of(value))));
        let removed = self.changed.iter().filter(|key| !self.rows.contains_key(key));
        Box::new(rows.chain(removed.map(|key| (Json::of(key), None))))
    }

    fn load(&mut self, key: &str, value: &str) -> serde_json::Result<()> {
        Arc::make_mut(&mut self.rows)
            .insert(serde_json::from_str(key)?, serde_json::from_str(value)?);
        Ok(())
    }
}
