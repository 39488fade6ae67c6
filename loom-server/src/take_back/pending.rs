//! Entries whose user is not known, since the span that names it has not come, and may never come.

use std::collections::BTreeSet;

use loom_schemas::{Filter, TurnId, text::count_as};
use loom_store::{Field, Header, Predicate, Selection, Store};

use super::{Action, Plan};
use crate::{Result, access::awaiting_span};

impl Plan<'_> {
    /// An erased user's go too, from the sessions that were that user's alone. The caller is told of any others.
    pub(super) fn select_pending(&mut self, filter: &Filter) -> Result<()> {
        let users = filter.users();
        let names = |user| users.iter().any(|it| it == user);
        if self.action != Action::Redact || users.is_empty() || names(Filter::PENDING_USER) {
            return Ok(());
        }
        let held = Field::User.is(Filter::PENDING_USER);
        let of_others =
            Field::HasUser.is("yes").and(!held.clone()).and(!Predicate::of_users(users));
        let mut sessions = BTreeSet::new();
        for seq in self.targets.keys() {
            let entry = self.store.entry_once(*seq)?;
            sessions.extend(entry.session_id.map(|session| (entry.source, session)));
        }
        for (source, session) in sessions {
            let within = Field::Source.is(&source).and(Field::Session.is(&session));
            let waiting = (within.clone().and(self.caller.readable_of_any_user()))
                .and(awaiting_span(self.store));
            let waiting = self.still_waiting(waiting)?;
            if !waiting.is_empty() && !self.view.has_had(within.and(of_others.clone()))? {
                waiting.into_iter().try_for_each(|header| self.add_target(header))?;
            }
        }
        let left = self.still_waiting(held.and(self.caller.readable_of_any_user()))?;
        let count = left.iter().filter(|header| !self.targets.contains_key(&header.seq)).count();
        if count > 0 {
            self.advice.push(format!(
                "{} for a span to name a user, who may be this one. `loom redact --user {}` erases them all.",
                count_as(count, "other entry waits", "other entries wait"),
                Filter::PENDING_USER
            ));
        }
        Ok(())
    }

    /// The caller's, retracted or not. A thread follows its entries.
    fn still_waiting(&self, among: Predicate) -> Result<Vec<Header>> {
        let mut waiting = Vec::new();
        for seq in &self.view.all(Selection::with_history(among))? {
            let header = self.store.header(seq)?;
            if self.caller.speaks_for(&header.source)
                && !self.is_thread(&header)
                && !is_revised(self.store, &header.turn_id)?
            {
                waiting.push(header);
            }
        }
        Ok(waiting)
    }

    /// Whether an entry was held back once, and has since been settled. It then goes only with its revision.
    pub(super) fn was_settled(&self, header: &Header) -> Result<bool> {
        Ok(is_revised(self.store, &header.turn_id)?
            && self.store.entry_once(header.seq)?.user_id().as_deref()
                == Some(Filter::PENDING_USER))
    }
}

pub(crate) fn is_revised(store: &Store, id: &TurnId) -> Result<bool> {
    Ok(store.seq_of(&id.of_revision())?.is_some())
}
