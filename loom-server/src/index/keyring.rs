//! The tokens that are in force, from the entries that added and revoked them.

use jiff::Timestamp;
use loom_schemas::{Entry, Hash, Name, Token};
use serde::{Deserialize, Serialize};

use crate::store::bookkeeping;

const ADDED: &str = "token_added";
const REVOKED: &str = "token_revoked";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Keyring {
    /// Whether there has ever been a token. A loom never opens again.
    pub(crate) is_locked: bool,
    /// Each with the hash of its secret, the oldest first.
    pub(crate) tokens: Vec<(Hash, Token)>,
}

impl Keyring {
    pub(crate) fn find(&self, secret: Hash) -> Option<&Token> {
        self.tokens.iter().find(|(hash, _)| *hash == secret).map(|(_, token)| token)
    }

    pub(crate) fn named(&self, name: &Name) -> impl Iterator<Item = &Token> {
        self.tokens.iter().map(|(_, token)| token).filter(move |token| token.name == *name)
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
            self.tokens.extend(entry.context.get("hash").zip(token));
        }
    }
}
