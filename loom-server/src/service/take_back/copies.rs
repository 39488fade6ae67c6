//! What takes an entry's place: a masked copy, or a sealed thread with other lines.

use std::collections::HashSet;

use loom_schemas::{Entry, Leak, NewEntry, TurnId};

use super::{Action, Plan};
use crate::{
    log::Header,
    service::now,
    store::{StoreError, complete},
};

/// Derived, so that a redaction which is run again makes no second copy.
pub(super) fn masked_id(original: &TurnId) -> TurnId {
    TurnId::derive(&["masked", original])
}

impl Plan<'_> {
    pub(super) fn copy(&mut self) -> Result<(), StoreError> {
        let is_current =
            |header: &&Header| self.view.is_current(header.seq) && !header.source.is_bookkeeper();
        let is_sealed = |header: &&Header| self.store.standing().sealed.contains(header.seq);
        let mut copies = Vec::new();
        if let Some(leak) = self.leak {
            for header in self
                .targets
                .values()
                .filter(is_current)
                .filter(|it| is_sealed(it) || !self.is_thread(it))
            {
                copies.push(masked_copy(&self.store.entry(header.seq)?, leak));
            }
        }
        // The weave cannot make a sealed thread again, since its entries are gone.
        for thread in self.threads.values().filter(is_current).filter(is_sealed) {
            copies.push(self.sealed_copy(thread)?);
        }
        self.copies = copies;
        Ok(())
    }

    fn sealed_copy(&self, current: &Header) -> Result<Entry, StoreError> {
        // The oldest copy has the most lines, and some of them may be returning.
        let is_version = |thread: &&Header| {
            let standing = self.store.standing();
            standing.sealed.contains(thread.seq)
                && !standing.erased.contains(thread.seq)
                && thread.refs == current.refs
        };
        let fullest =
            self.store.entry(self.threads.values().find(is_version).unwrap_or(current).seq)?;
        let asked: HashSet<_> = self.taken().map(|header| header.seq).collect();
        let mut lines = Vec::new();
        for line in fullest.thread().into_iter().flat_map(|thread| thread.lines) {
            let is_gone = self.store.seq_of(&line.turn_id)?.is_none_or(|seq| {
                if asked.contains(&seq) {
                    self.action != Action::Restore
                } else {
                    self.store.standing().retracted.contains_key(&seq)
                }
            });
            lines.extend((!is_gone).then_some(line));
        }
        let mut copy = NewEntry::from(fullest.clone());
        loom_weave::restate(&mut copy, &lines);
        (copy.turn_id, copy.supersedes) = (None, vec![current.turn_id.clone()]);
        Ok(in_place_of(&fullest, copy))
    }
}

fn masked_copy(original: &Entry, leak: &Leak) -> Entry {
    let mut copy = NewEntry::from(original.clone());
    copy.mask_leak(leak);
    if original.sources_expired {
        let lines: Vec<_> = copy.context.get("lines").unwrap_or_default();
        loom_weave::restate(&mut copy, &lines);
    }
    copy.turn_id = Some(masked_id(&original.turn_id));
    copy.supersedes.push(original.turn_id.clone());
    in_place_of(original, copy)
}

fn in_place_of(original: &Entry, copy: NewEntry) -> Entry {
    Entry {
        verified: original.verified,
        by_operator: original.by_operator,
        ..complete(copy, original.source.clone(), now())
    }
}
