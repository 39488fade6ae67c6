//! The tokens that are in force, from the entries that added and revoked them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loom_schemas::{Entry, Hash, Json, Name, Token};
use serde::{Deserialize, Serialize};

use crate::store::bookkeeping;

pub(crate) const DAY_SECONDS: i64 = 24 * 60 * 60;
const ADDED: &str = "token_added";
const REVOKED: &str = "token_revoked";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Keyring {
    /// Whether there has ever been a token. A loom never opens again.
    pub(crate) is_locked: bool,
    /// Each with the hash of its secret, the oldest first.
    pub(crate) tokens: Vec<(Hash, Token)>,
    /// For each entity that has had a quota: the day of its last entry, and the bytes that it stored then.
    used: BTreeMap<Name, (i64, u64)>,
}

impl Keyring {
    pub(crate) fn find(&self, secret: Hash) -> Option<&Token> {
        self.tokens.iter().find(|(hash, _)| *hash == secret).map(|(_, token)| token)
    }

    pub(crate) fn named(&self, name: &Name) -> impl Iterator<Item = &Token> {
        self.tokens.iter().map(|(_, token)| token).filter(move |token| token.name == *name)
    }

    /// How many bytes an entity with a quota has stored on this day, in UTC.
    pub(crate) fn used(&self, name: &Name, now: Timestamp) -> u64 {
        let today = now.as_second().div_euclid(DAY_SECONDS);
        self.used.get(name).filter(|(day, _)| *day == today).map_or(0, |(_, bytes)| *bytes)
    }

    /// What an entry takes of a quota.
    pub(crate) fn size_of(entry: &Entry) -> u64 {
        Json::of(entry).text().len() as u64
    }

    pub(super) fn count(&mut self, entry: &Entry) {
        if entry.verified && self.used.contains_key(&entry.source) {
            let bytes = self.used(&entry.source, entry.received_utc) + Self::size_of(entry);
            let day = entry.received_utc.as_second().div_euclid(DAY_SECONDS);
            self.used.insert(entry.source.clone(), (day, bytes));
        }
    }

    /// The token that an entry revokes.
    pub(crate) fn revoked_by(entry: &Entry) -> Option<Token> {
        entry.context.get("token").filter(|_| Self::rests_on(entry) && entry.event_type == REVOKED)
    }

    /// Whether an entry is one that this is worked out from, and so must never be erased.
    pub(crate) fn rests_on(entry: &Entry) -> bool {
        entry.source.is_bookkeeper() && [ADDED, REVOKED].contains(&entry.event_type.as_str())
    }

    pub(crate) fn addition(secret: Hash, token: &Token) -> Entry {
        let mut entry = bookkeeping(
            ADDED,
            &token.name,
            format!("token {} was added", token.id),
            token.created_utc,
        );
        entry.context.set("token", token);
        entry.context.set("hash", &secret);
        entry
    }

    pub(crate) fn revocation(token: &Token, now: Timestamp) -> Entry {
        let mut entry =
            bookkeeping(REVOKED, &token.name, format!("token {} was revoked", token.id), now);
        entry.context.set("token", token);
        entry
    }

    /// Keeps a loom locked although the entries that locked it are lost.
    pub(crate) fn lock(now: Timestamp) -> Entry {
        bookkeeping(REVOKED, &Name::bookkeeper(), "tokens may have been lost to damage".into(), now)
    }

    pub(super) fn apply(&mut self, entry: &Entry) {
        if !Self::rests_on(entry) {
            return;
        }
        self.is_locked = true;
        let token: Option<Token> = entry.context.get("token");
        self.tokens.retain(|(_, known)| Some(known) != token.as_ref());
        if entry.event_type == ADDED {
            if let Some(token) = token.as_ref().filter(|token| token.quota_bytes.is_some()) {
                self.used.entry(token.name.clone()).or_default();
            }
            self.tokens.extend(entry.context.get("hash").zip(token));
        }
    }
}
