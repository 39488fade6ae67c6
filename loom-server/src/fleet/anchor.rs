//! Pins a session to the anchor that it first loaded.
//!
//! A pin's id is derived from the entity and the session, so the first write wins. The anchor's
//! text is stored apart, once for each version, so that a pin stays small.

use jiff::Timestamp;
use loom_schemas::{Entry, Hash, Json, Name, TurnId};

use super::files::json_or_text;
use crate::{
    index::roster::record::{PIN, pin_id},
    store::{Store, StoreError, bookkeeping},
};

const VERSION: &str = "anchor";

#[derive(Clone, Debug)]
pub(crate) struct Anchor {
    /// The file's JSON, or its text if it is not JSON.
    pub(crate) contents: Json,
    pub(crate) hash: Hash,
}

impl Anchor {
    pub(super) fn of_file(bytes: &[u8]) -> Self {
        Self { contents: json_or_text(bytes), hash: Hash::of(&[bytes]) }
    }

    /// The anchor that a session holds, if it has loaded one.
    pub(crate) fn pinned(
        store: &Store,
        entity: &Name,
        session: &str,
    ) -> Result<Option<Self>, StoreError> {
        let pin = store.bookkeeping(&pin_id(entity, session))?;
        let Some(hash) = pin.and_then(|pin| pin.identity_hash?.parse::<Hash>().ok()) else {
            return Ok(None);
        };
        let version = store.bookkeeping(&version_id(entity, hash))?;
        Ok(version.and_then(|version| version.raw).map(|contents| Self { contents, hash }))
    }

    /// The entries that pin this anchor, unless the session has one already.
    pub(crate) fn pin(&self, entity: &Name, session: &str, now: Timestamp) -> Vec<Entry> {
        let mut version = bookkeeping(VERSION, entity, format!("an anchor of {entity}"), now);
        version.turn_id = version_id(entity, self.hash);
        version.identity_hash = Some(self.hash.to_string());
        version.raw = Some(self.contents.clone());

        let mut pin =
            bookkeeping(PIN, entity, format!("a session of {entity} took its anchor"), now);
        pin.turn_id = pin_id(entity, session);
        pin.identity_hash = Some(self.hash.to_string());
        pin.session_id = Some(session.to_owned());
        vec![version, pin]
    }
}

fn version_id(entity: &Name, hash: Hash) -> TurnId {
    TurnId::derive(&[VERSION, entity, &hash.to_string()])
}
