//! Pins a session to the anchor that it first loaded.
//!
//! A pin's id is derived from the entity and the session, so the first write wins. The anchor's
//! text is stored apart, once for each version, so that a pin stays small.

use jiff::Timestamp;
use loom_schemas::{
    AnchorReply, AnchorRequest, Entry, Hash, Name, NewEntry, Policy, TurnId, event_type,
};
use loom_store::{Store, bookkeeping};

use super::{
    FleetMonitor,
    records::{PIN, pin_id},
};
use crate::{Error, Result, access::Caller, entity_files::Anchor, error::check_label};

const VERSION: &str = "anchor";

impl FleetMonitor {
    pub(crate) fn load_anchor(
        &self,
        caller: &Caller,
        entity: &Name,
        request: AnchorRequest,
    ) -> Result<AnchorReply> {
        caller.require_entity(entity)?;
        let session =
            check_label("session_id", request.session_id)?.map(|id| self.masking.text(id));
        let Some(mut anchor) = self.anchor_of(entity, session.as_deref())? else {
            let path = self.files.dir().join(entity.to_file_name()).join("anchor.json");
            return Err(Error::NotFound(format!(
                "{entity} has no anchor; its operator can write one at {}, or run `loom entity add`",
                path.display()
            )));
        };
        if let Some(session) = &session {
            self.store.append_best_effort(pin_anchor(
                &anchor,
                entity,
                session,
                self.store.now(),
            ))?;
            // Another load may have pinned an older file in the meantime.
            anchor = pinned_anchor(&self.store, entity, session)?.unwrap_or(anchor);
        }

        let mut reanchor = NewEntry::new(entity.clone(), "loaded its anchor")
            .with_event_type(Name::known(event_type::REANCHOR))
            .with_session_id(session)
            .with_identity_hash(anchor.hash.to_string());
        reanchor.provenance.set("written_by", &Name::bookkeeper());
        if !caller.identity().read_only {
            let reanchor = caller.admit(reanchor, self.store.now());
            self.store.append_best_effort(vec![
                reanchor.map_err(|refusal| Error::Forbidden(refusal.reason))?,
            ])?;
        }

        let policy = self.files.policy(entity);
        Ok(AnchorReply { anchor: anchor.contents, identity_hash: anchor.hash, entity: policy })
    }

    /// Unlike loading the anchor, asking for this changes nothing.
    pub(crate) fn policy(
        &self,
        caller: &Caller,
        entity: &Name,
        request: AnchorRequest,
    ) -> Result<Policy> {
        caller.require_entity(entity)?;
        let session =
            check_label("session_id", request.session_id)?.map(|id| self.masking.text(id));
        let age = self.view(&|_| false).of(entity).anchor_age(session.as_deref());
        Ok(Policy {
            entity: self.files.policy(entity),
            has_anchor: !matches!(self.files.anchor(entity), Ok(None)),
            anchor_age_seconds: age.map(|age| age.as_secs_f64()),
        })
    }

    /// The anchor that the session first loaded, or else the file as it is now.
    pub(crate) fn anchor_of(&self, entity: &Name, session: Option<&str>) -> Result<Option<Anchor>> {
        match session
            .map(|session| pinned_anchor(&self.store, entity, session))
            .transpose()?
            .flatten()
        {
            None => Ok(self.files.anchor(entity)?),
            pinned => Ok(pinned),
        }
    }
}

/// The anchor that a session holds, if it has loaded one.
pub(crate) fn pinned_anchor(store: &Store, entity: &Name, session: &str) -> Result<Option<Anchor>> {
    let pin = store.bookkeeping(&pin_id(entity, session))?;
    let Some(hash) = pin.and_then(|pin| pin.identity_hash?.parse::<Hash>().ok()) else {
        return Ok(None);
    };
    let version = store.bookkeeping(&version_id(entity, hash))?;
    Ok(version.and_then(|version| version.raw).map(|contents| Anchor { contents, hash }))
}

/// The entries that pin an anchor, unless the session has one already.
pub(crate) fn pin_anchor(
    anchor: &Anchor,
    entity: &Name,
    session: &str,
    now: Timestamp,
) -> Vec<Entry> {
    let mut version = bookkeeping(VERSION, entity, format!("an anchor of {entity}"), now);
    version.turn_id = version_id(entity, anchor.hash);
    version.identity_hash = Some(anchor.hash.to_string());
    version.raw = Some(anchor.contents.clone());

    let mut pin = bookkeeping(PIN, entity, format!("a session of {entity} took its anchor"), now);
    pin.turn_id = pin_id(entity, session);
    pin.identity_hash = Some(anchor.hash.to_string());
    pin.session_id = Some(session.to_owned());
    vec![version, pin]
}

fn version_id(entity: &Name, hash: Hash) -> TurnId {
    TurnId::derive(&[VERSION, entity, &hash.to_string()])
}
