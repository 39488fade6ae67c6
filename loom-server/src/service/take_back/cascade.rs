//! Follows `refs` to all that is built on the entries taken back.

use std::collections::{BTreeMap, HashSet};

use loom_schemas::TurnId;

use super::{Action, Plan, copies::masked_id};
use crate::{
    index::{Field, Predicate},
    log::Header,
    store::{Selection, StoreError},
};

const IDS_PER_QUERY: usize = 10_000;

impl Plan<'_> {
    pub(super) fn cascade(&mut self) -> Result<(), StoreError> {
        let mut threads = Vec::new();
        // In the order of arrival, so that what an entry rests on is decided before it is.
        for (seq, header) in self.built_on_targets()? {
            if self.is_thread(&header) {
                threads.push(header);
            } else if self.leak.is_some() {
                // A masked copy stands in for the entry, so what was built on it still holds.
            } else if self.action == Action::Restore {
                self.restore_if_sound(header)?;
            } else if !self.caller.speaks_for(&header.source) {
                self.flagged.extend(self.view.is_current(seq).then_some((seq, header)));
            } else if self.would_change(seq) {
                self.knowledge.insert(seq, header);
            }
        }
        let taken: HashSet<_> = self.taken().map(|header| header.turn_id.clone()).collect();
        threads.retain(|thread| thread.refs.iter().any(|id| taken.contains(id)));
        self.threads.extend(threads.into_iter().map(|thread| (thread.seq, thread)));
        Ok(())
    }

    /// Everything that reaches a target through any chain of `refs`, whatever its standing.
    fn built_on_targets(&self) -> Result<BTreeMap<u64, Header>, StoreError> {
        let mut found = BTreeMap::new();
        let mut frontier = Vec::new();
        for header in self.targets.values() {
            self.add_ids(header, &mut frontier)?;
        }
        while !frontier.is_empty() {
            let ids = frontier.split_off(frontier.len().saturating_sub(IDS_PER_QUERY));
            let selection = Selection::with_erased(Predicate::one_of(Field::Ref, ids));
            for seq in &self.view.seqs(&selection, usize::MAX, |_| true)? {
                if !self.targets.contains_key(&seq) && !found.contains_key(&seq) {
                    let header = self.store.header(seq)?;
                    self.add_ids(&header, &mut frontier)?;
                    found.insert(seq, header);
                }
            }
        }
        Ok(found)
    }

    /// The ids by which others may refer to an entry: its own, and those that it is a masked copy of.
    fn add_ids(&self, header: &Header, ids: &mut Vec<TurnId>) -> Result<(), StoreError> {
        let original = |header: &Header| {
            header.supersedes.iter().find(|id| masked_id(id) == header.turn_id).cloned()
        };
        ids.push(header.turn_id.clone());
        let mut next = original(header);
        while let Some(id) = next {
            next = self
                .store
                .seq_of(&id)?
                .map(|seq| self.store.header(seq))
                .transpose()?
                .as_ref()
                .and_then(original);
            ids.push(id);
        }
        Ok(())
    }

    /// Knowledge returns with what it went with, unless it also rests on something that stays away.
    fn restore_if_sound(&mut self, header: Header) -> Result<(), StoreError> {
        let standing = self.store.standing();
        let went_along =
            standing.retracted.get(&header.seq).is_some_and(|retraction| retraction.cascaded);
        let is_flagged = standing.flagged.contains_key(&header.seq)
            && !standing.retracted.contains_key(&header.seq);
        drop(standing);
        if (is_flagged || went_along && self.would_change(header.seq)) && self.is_sound(&header)? {
            if is_flagged { &mut self.flagged } else { &mut self.knowledge }
                .insert(header.seq, header);
        }
        Ok(())
    }

    fn is_sound(&self, header: &Header) -> Result<bool, StoreError> {
        for seq in &self.store.places(&header.refs)? {
            let returns = [&self.targets, &self.knowledge, &self.flagged]
                .iter()
                .any(|set| set.contains_key(&seq));
            let standing = self.store.standing();
            let is_marked =
                standing.retracted.contains_key(&seq) || standing.flagged.contains_key(&seq);
            // An entry that was only replaced by its masked copy is as sound as it was.
            let is_replaced = standing.redacted.contains(seq) && standing.superseder(seq).is_some();
            drop(standing);
            let base = self.store.header(seq)?;
            if (is_marked && !returns && !is_replaced)
                || (seq < header.seq && self.is_thread(&base) && !self.is_sound(&base)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
