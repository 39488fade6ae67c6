//! Who is calling. Every feature takes a [`Caller`], so access is checked in one way on every path.

mod caller;
mod tokens;
mod waiting;

use std::sync::Arc;

use loom_schemas::{EntityConfig, Entry, Hash, Identity, Level, Name, text::count};
use loom_store::{Predicate, Store};

use self::tokens::DAY_SECONDS;
pub(crate) use self::{
    caller::{Caller, check_name},
    tokens::{TOKEN_SIGNS, TokenAdded, TokenRevoked, TokenTable},
    waiting::{Settled, Waiting, awaiting_span, is_settled},
};
use crate::{Error, Result, entity_files::EntityFiles};

/// What a request shows of itself.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    /// The hash of its bearer token.
    pub(crate) secret: Option<Hash>,
    /// The entity that it says it acts for. That grants nothing.
    pub(crate) acting_for: Option<Name>,
    /// Whether it comes from Loom's own client, which has checked who typed its prompts.
    pub(crate) is_witness: bool,
}

/// Turns credentials into callers.
pub(crate) struct Access {
    pub(crate) store: Arc<Store>,
    pub(crate) files: Arc<EntityFiles>,
    /// The hash of the key that the home's owner can read.
    pub(crate) operator_key: Hash,
}

impl Access {
    /// Whether the loom has never had a token, and so lets every caller do everything.
    pub(crate) fn is_open(&self) -> bool {
        !self.store.projection::<TokenTable>().is_locked
    }

    /// Whether two entities are one person's. On an open loom, all are.
    pub(crate) fn have_one_owner(&self, one: &Name, other: &Name) -> bool {
        let tokens = self.store.projection::<TokenTable>();
        !tokens.is_locked || tokens.owner_of(one) == tokens.owner_of(other)
    }

    /// Whether the caller is an operator, or has the token of one of the entities of this one's owner.
    pub(crate) fn is_owner_of(&self, caller: &Caller, entity: &Name) -> bool {
        caller.is_operator()
            || caller.identity.name.as_ref().is_some_and(|own| self.have_one_owner(own, entity))
    }

    pub(crate) fn authenticate(&self, credentials: &Credentials) -> Result<Caller> {
        let acting_for = credentials.acting_for.clone().filter(|name| !name.is_bookkeeper());
        let is_witness = credentials.is_witness;
        if self.is_open() || credentials.secret == Some(self.operator_key) {
            return Ok(Caller { acting_for, is_witness, ..Caller::server() });
        }
        let Some(secret) = credentials.secret else {
            return Err(Error::Unauthenticated(
                "this loom needs a token; set LOOM_TOKEN, or send Authorization: Bearer TOKEN",
            ));
        };
        let Some(token) = self.store.projection::<TokenTable>().find(secret).cloned() else {
            return Err(Error::Unauthenticated(
                "the token is unknown or revoked; an operator can make one with `loom token add`",
            ));
        };
        if token.has_expired(self.store.now()) {
            return Err(Error::Unauthenticated(
                "the token has expired; an operator can make another with `loom token add`",
            ));
        }
        let mut caller = self.as_entity(&token.name, token.operator);
        caller.identity.read_only = token.read_only;
        Ok(Caller { acting_for, is_witness, quota: token.quota_bytes, ..caller })
    }

    /// Keeps of a caller's entries as many as its quota has room for today. If that is not all, it says so.
    pub(crate) fn apply_quota(&self, caller: &Caller, entries: &mut Vec<Entry>) -> Result<()> {
        let (Some(quota), Some(name)) = (caller.quota, &caller.identity.name) else {
            return Ok(());
        };
        let now = self.store.now();
        let mut used = self.store.projection::<TokenTable>().used(name, now);
        for (at, entry) in entries.iter().enumerate() {
            // A duplicate takes no room, so sending a request again gets further each day.
            used += if matches!(self.store.seq_of(&entry.turn_id), Ok(Some(_))) {
                0
            } else {
                TokenTable::size_of(entry)
            };
            if used > quota {
                entries.truncate(at);
                let quota = count(quota, "byte");
                let refusal = format!(
                    "{name} has used its quota of {quota} a day; it may write again after midnight UTC, or with a token that has a larger one"
                );
                let wait = DAY_SECONDS - now.as_second().rem_euclid(DAY_SECONDS);
                return Err(Error::OverQuota(refusal, wait.unsigned_abs()));
            }
        }
        Ok(())
    }

    /// What a lens may draw on: what its entity may read, of any user, whoever asks for the tick.
    pub(crate) fn readable_by(&self, entity: &Name) -> Predicate {
        let is_operator = if self.is_open() {
            let config = self.files.config(entity);
            config.access_error.is_none() && config.sound.groups.is_none()
        } else {
            self.store
                .projection::<TokenTable>()
                .named(entity)
                .any(|token| token.operator && !token.has_expired(self.store.now()))
        };
        self.as_entity(entity, is_operator).readable_of_any_user()
    }

    pub(crate) fn as_entity(&self, name: &Name, operator: bool) -> Caller {
        // A broken file grants nothing, and stops no plain write.
        let config = self.files.config(name);
        let broken_file = config.access_error.filter(|_| !operator).map(|error| error.to_string());
        let config = if broken_file.is_some() { EntityConfig::default() } else { config.sound };
        let max_level = match (operator, &broken_file) {
            (true, _) => Level::BASE,
            (false, Some(_)) => Level::RAW,
            (false, None) => config.max_level.unwrap_or(Level::GROUP),
        };
        let identity = Identity {
            name: Some(name.clone()),
            operator,
            groups: config.groups.unwrap_or_default(),
            max_level,
            read_only: false,
        };
        Caller { identity, acting_for: None, broken_file, quota: None, is_witness: false }
    }
}

/// 256 random bits, behind a prefix by which masking knows them.
pub(crate) fn new_secret() -> String {
    format!("loom_{}", Hash(rand::random()))
}
