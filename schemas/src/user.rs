//! End users, for whom an entity may work.
//!
//! `user_id` is kept among an entry's other fields, as it was sent, since logs hold it as any JSON.

use schemars::Schema;
use serde_json::json;

use crate::{Entry, Filter, Json, NewEntry, Object, TurnId};

const USER_ID: &str = "user_id";
const AWAITED_SPAN: &str = "awaited_span";
const AWAITING_ENTRIES: &str = "awaiting_entries";

impl Entry {
    /// The end user that it belongs to. Only a read that names them is given it.
    pub fn user_id(&self) -> Option<String> {
        user_in(&self.extra)
    }

    /// Whether it says outright that it has none, as a correction of a user's entry may.
    pub fn is_for_no_user(&self) -> bool {
        self.extra.get::<String>(USER_ID).is_some_and(|user| user == Filter::NO_USER)
    }

    /// The OpenTelemetry span that had not come when it was stored, and may name its user. A thread has one of its
    /// entries'.
    pub fn awaited_span(&self) -> Option<String> {
        (self.runtime == "otel" || self.is_derived()).then(|| self.provenance.get(AWAITED_SPAN))?
    }

    /// Those of a thread's entries that have an [awaited span](Entry::awaited_span).
    pub fn awaiting_entries(&self) -> Vec<TurnId> {
        self.provenance.get(AWAITING_ENTRIES).unwrap_or_default()
    }

    /// As if it had never had to wait for a span.
    #[must_use]
    pub fn without_awaited_span(mut self) -> Self {
        self.provenance.take(AWAITED_SPAN);
        self.provenance.take(AWAITING_ENTRIES);
        self
    }

    /// Gives it the user of another entry, unless it has one.
    pub fn inherit_user(&mut self, other: &Self) {
        if let (None, Some(user)) = (self.user_id(), other.user_id()) {
            self.extra.set(USER_ID, &user);
        }
    }
}

impl NewEntry {
    /// The end user that it belongs to.
    pub fn user_id(&self) -> Option<String> {
        user_in(&self.extra)
    }

    /// Makes it an end user's, if one is given.
    #[must_use]
    pub fn with_user_id(mut self, user: impl Into<Option<String>>) -> Self {
        user.into().inspect(|user| self.extra.set(USER_ID, user));
        self
    }

    /// Sets or clears its [awaited span](Entry::awaited_span).
    #[must_use]
    pub fn with_awaited_span(mut self, span: Option<&str>) -> Self {
        self.provenance.take(AWAITED_SPAN);
        span.inspect(|span| self.provenance.set(AWAITED_SPAN, span));
        self
    }

    /// Sets a thread's [awaiting entries](Entry::awaiting_entries), if it has any.
    #[must_use]
    pub fn with_awaiting_entries(mut self, ids: &[TurnId]) -> Self {
        if !ids.is_empty() {
            self.provenance.set(AWAITING_ENTRIES, &ids);
        }
        self
    }
}

/// A number is the same user as its digits. A list or an object is known by its JSON, and so stays apart too.
fn user_in(fields: &Object) -> Option<String> {
    let given = fields.get::<Json>(USER_ID).filter(|it| !it.is_blank())?;
    Some(given.scalar().map_or_else(|| given.text().into(), String::from))
        .filter(|user| user != Filter::NO_USER)
}

pub(crate) fn describe_user_id(schema: &mut Schema) {
    let description = "The end user that it belongs to: a text or a number. Only a read that names them is given it.";
    if let Some(fields) = schema.get_mut("properties") {
        fields[USER_ID] = json!({"description": description});
    }
}
