//! Entries whose user is not known, since the span that names it has not come, and may never come.

use std::collections::BTreeSet;

use loom_schemas::{Filter, text::count_as};
use loom_store::{Field, Predicate};
use roaring::RoaringTreemap;

use super::{Action, Plan};
use crate::Result;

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
                .and(Field::HasAwaitedSpan.is("yes"));
            let waiting = self.view.all(waiting)?;
            if !waiting.is_empty() && !self.view.has_had(within.and(of_others.clone()))? {
                self.select_unless_threads(&waiting)?;
            }
        }
        let left = self.view.all(held.and(self.caller.readable_of_any_user()))?;
        let mut count = 0_u64;
        for seq in left.iter().filter(|seq| !self.targets.contains_key(seq)) {
            let header = self.store.header(seq)?;
            count += u64::from(self.caller.speaks_for(&header.source) && !self.is_thread(&header));
        }
        if count > 0 {
            self.advice.push(format!(
                "{} for a span to name a user, who may be this one. `loom redact --user {}` erases them all.",
                count_as(count, "other entry waits", "other entries wait"),
                Filter::PENDING_USER
            ));
        }
        Ok(())
    }

    /// A thread follows its entries.
    fn select_unless_threads(&mut self, seqs: &RoaringTreemap) -> Result<()> {
        for seq in seqs {
            let header = self.store.header(seq)?;
            if !self.is_thread(&header) {
                self.add_target(header)?;
            }
        }
        Ok(())
    }
}
