//! How a feature keeps state of its own, worked out from the log.

use std::any::Any;

use jiff::Timestamp;
use loom_schemas::{Entry, Json, TurnId};
use roaring::RoaringTreemap;
use serde::{Serialize, de::DeserializeOwned};

use super::AnyTable;
use super::visibility::Visibility;
use crate::derived_files::Result;

/// State that is a function of the log. The catalog feeds it each entry before the append is acknowledged,
/// saves it, and rebuilds it when the saved one cannot be used.
///
/// After a change of many entries, their `Hidden`, `Shown` and `Retired` may come behind the events of later
/// entries, with the visibility of that later time. The state must come to the same in either order.
///
/// It runs under the catalog's write lock, so it must be quick. It keeps numbers, digests and what headers
/// hold. Any other text must go when its entry is `Hidden`, or an erasure would leave it on the disk.
pub trait Projection: Any + Clone + Default + Send + Sync + Serialize + DeserializeOwned {
    /// What it is saved under. Change it when its fields or its rules change, and it is rebuilt.
    const NAME: &str;

    fn apply(&mut self, event: Event, past: &Past) -> Result<()>;

    /// Whether it takes a derived entry with these sources as one of its own, which makes that live.
    fn adopt(&mut self, _entry: &Entry, _sources: &RoaringTreemap) -> bool {
        false
    }

    /// Its fields that are a [`Table`](super::Table). All the rest is saved whole at each checkpoint.
    fn tables(&mut self) -> Vec<&mut dyn AnyTable> {
        Vec::new()
    }
}

/// What a projection is told. Only `Appended` is told of the server's own records.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// Every entry, in the log's order. `original` is the one whose masked copy it is.
    Appended { entry: &'a Entry, original: Option<u64> },
    /// The entry has become current: as it arrived, or again.
    Shown(&'a Entry),
    /// The entry is no longer current.
    Hidden(&'a Entry),
    /// A live derived entry has been replaced or withdrawn. This comes in place of `Hidden`.
    Retired(&'a Entry),
    /// `entries` are erased for their age, with no `Hidden` for each. `sealed` were derived from them, and stay.
    Expired { entries: &'a RoaringTreemap, sealed: &'a RoaringTreemap },
}

/// What a projection may consult.
pub struct Past<'a> {
    pub history: &'a dyn History,
    pub visibility: &'a Visibility,
    /// When the entry arrived that has caused the event.
    pub now: Timestamp,
}

/// Reads earlier entries, for one who is under the catalog's lock.
pub trait History {
    fn entry(&self, seq: u64) -> Result<Entry>;

    fn bookkeeping(&self, id: &TurnId) -> Result<Option<Entry>>;

    /// The places of those of `ids` that are stored.
    fn resolve(&self, ids: &[TurnId]) -> Result<RoaringTreemap>;
}

/// The projections of one store.
#[derive(Default)]
pub struct Projections(pub(super) Vec<(&'static str, Box<dyn AnyProjection>)>);

impl Projections {
    pub fn with<P: Projection>(mut self) -> Self {
        self.0.push((P::NAME, Box::<P>::default()));
        self
    }

    pub(super) fn get<P: Projection>(&self) -> &P {
        let found =
            self.0.iter().find_map(|(_, projection)| (&**projection as &dyn Any).downcast_ref());
        found.expect("every projection is registered")
    }

    pub(super) fn apply(&mut self, event: Event, past: &Past) -> Result<()> {
        self.0.iter_mut().try_for_each(|(_, projection)| projection.apply(event, past))
    }

    pub(super) fn adopt(&mut self, entry: &Entry, sources: &RoaringTreemap) -> bool {
        self.0.iter_mut().any(|(_, projection)| projection.adopt(entry, sources))
    }
}

impl Clone for Projections {
    fn clone(&self) -> Self {
        Self(self.0.iter().map(|(name, projection)| (*name, projection.boxed())).collect())
    }
}

/// A [`Projection`] of any type.
pub(super) trait AnyProjection: Any + Send + Sync {
    fn apply(&mut self, event: Event, past: &Past) -> Result<()>;
    fn adopt(&mut self, entry: &Entry, sources: &RoaringTreemap) -> bool;
    fn tables(&mut self) -> Vec<&mut dyn AnyTable>;
    fn boxed(&self) -> Box<dyn AnyProjection>;
    fn save(&self) -> Json;
    fn load(&mut self, saved: &str) -> serde_json::Result<()>;
}

impl<P: Projection> AnyProjection for P {
    fn apply(&mut self, event: Event, past: &Past) -> Result<()> {
        Projection::apply(self, event, past)
    }

    fn adopt(&mut self, entry: &Entry, sources: &RoaringTreemap) -> bool {
        Projection::adopt(self, entry, sources)
    }

    fn tables(&mut self) -> Vec<&mut dyn AnyTable> {
        Projection::tables(self)
    }

    fn boxed(&self) -> Box<dyn AnyProjection> {
        Box::new(self.clone())
    }

    fn save(&self) -> Json {
        Json::of(self)
    }

    fn load(&mut self, saved: &str) -> serde_json::Result<()> {
        serde_json::from_str(saved).map(|saved| *self = saved)
    }
}
