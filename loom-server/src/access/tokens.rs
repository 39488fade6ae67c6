//! The tokens that are in force, from the entries that added and revoked them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loom_schemas::{Entry, Hash, Json, Name, Token};
use loom_store::{Event, IndexError, Past, Projection, SystemRecord};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

pub(crate) const DAY_SECONDS: i64 = 24 * 60 * 60;
/// Damaged bytes that hold one of these show that a loom had tokens.
pub(crate) const TOKEN_SIGNS: [&str; 2] = [r#""token_added""#, r#""token":{"id""#];

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TokenTable {
    /// Whether there has ever been a token. A loom never opens again.
    pub(crate) is_locked: bool,
    /// Each with the hash of its secret, the oldest first.
    pub(crate) tokens: Vec<(Hash, Token)>,
    /// The entries that it is worked out from.
    pub(crate) records: RoaringTreemap,
    /// The person whose each entity is, as its last token that named one said. That outlasts the token.
    #[serde(default)]
    owners: BTreeMap<Name, Name>,
    /// For each entity that has had a quota: the day of its last entry, and the bytes that it stored then.
    used: BTreeMap<Name, (i64, u64)>,
}

impl TokenTable {
    pub(crate) fn find(&self, secret: Hash) -> Option<&Token> {
        self.tokens.iter().find(|(hash, _)| *hash == secret).map(|(_, token)| token)
    }

    pub(crate) fn named(&self, name: &Name) -> impl Iterator<Item = &Token> {
        self.tokens.iter().map(|(_, token)| token).filter(move |token| token.name == *name)
    }

    pub(crate) fn owner_of<'a>(&'a self, entity: &'a Name) -> &'a Name {
        self.owners.get(entity).unwrap_or(entity)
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

    fn count(&mut self, entry: &Entry) {
        if entry.verified && self.used.contains_key(&entry.source) {
            let bytes = self.used(&entry.source, entry.received_utc) + Self::size_of(entry);
            let day = entry.received_utc.as_second().div_euclid(DAY_SECONDS);
            self.used.insert(entry.source.clone(), (day, bytes));
        }
    }

    /// Whether an entry is one that this is worked out from, and so must never be erased.
    pub(crate) fn rests_on(entry: &Entry) -> bool {
        TokenAdded::is(entry) || TokenRevoked::is(entry)
    }
}

impl Projection for TokenTable {
    const NAME: &str = "tokens";

    fn apply(&mut self, event: Event, _: &Past) -> Result<(), IndexError> {
        let Event::Appended { entry, .. } = event else { return Ok(()) };
        self.count(entry);
        if Self::rests_on(entry) {
            self.is_locked = true;
            self.records.insert(entry.seq);
        }
        if let Some(TokenAdded { token, hash }) = TokenAdded::from_entry(entry) {
            if token.quota_bytes.is_some() {
                self.used.entry(token.name.clone()).or_default();
            }
            self.owners.extend(token.owner.clone().map(|owner| (token.name.clone(), owner)));
            self.tokens.retain(|(_, known)| *known != token);
            self.tokens.push((hash, token));
        } else if let Some(TokenRevoked { token: Some(token) }) = TokenRevoked::from_entry(entry) {
            self.tokens.retain(|(_, known)| *known != token);
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TokenAdded {
    pub(crate) token: Token,
    /// Of its secret.
    pub(crate) hash: Hash,
}

impl SystemRecord for TokenAdded {
    const TYPE: &str = "token_added";

    fn describe(&self, _: &Name) -> String {
        format!("token {} was added", self.token.id)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TokenRevoked {
    /// With none, it keeps a loom locked although the entries that locked it are lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) token: Option<Token>,
}

impl TokenRevoked {
    pub(crate) fn entry(token: Option<&Token>, now: Timestamp) -> Entry {
        let subject = token.map_or_else(Name::bookkeeper, |token| token.name.clone());
        Self { token: token.cloned() }.to_entry(&subject, now)
    }
}

impl SystemRecord for TokenRevoked {
    const TYPE: &str = "token_revoked";

    fn describe(&self, _: &Name) -> String {
        match &self.token {
            Some(token) => format!("token {} was revoked", token.id),
            None => "tokens may have been lost to damage".into(),
        }
    }
}
