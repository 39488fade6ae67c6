//! What takes an entry's place: a masked copy, or a sealed thread with other lines.

use std::collections::{BTreeMap, HashSet};

use loom_schemas::{Entry, NewEntry};
use loom_store::{Header, Masks, copy_of, in_place_of};

use super::{Action, Plan, scrub::Scrub};
use crate::Result;

impl Plan<'_> {
    pub(super) fn copy(&mut self) -> Result<()> {
        // The weave makes its other threads again, and cannot make these, whose entries are gone.
        let is_sealed = |header: &&Header| {
            let visibility = self.store.visibility();
            visibility.derived.sealed.contains(header.seq)
                && !visibility.derived.retired.contains(header.seq)
                && !visibility.erased.contains(header.seq)
        };
        let (mut copies, mut masks) = (Vec::new(), BTreeMap::new());
        if let Some(scrub) = self.scrub {
            for header in self.targets.values().filter(|it| is_sealed(it) || !self.is_thread(it)) {
                let original = self.store.entry(header.seq)?;
                let Some(copy) = masked(&original, scrub) else { continue };
                let places = Masks::between(original.clone().into(), copy.clone());
                masks.extend(places.map(|masks| (header.seq, masks)));
                copies.push(copy_of(&original, copy, self.store.now()));
            }
        }
        for thread in self.threads.values().filter(is_sealed) {
            copies.push(self.sealed_copy(thread)?);
        }
        (self.copies, self.masks) = (copies, masks);
        Ok(())
    }

    fn sealed_copy(&self, current: &Header) -> Result<Entry> {
        // The oldest copy has the most lines, and some of them may be returning.
        let is_version = |thread: &&Header| {
            let visibility = self.store.visibility();
            visibility.derived.sealed.contains(thread.seq)
                && !visibility.erased.contains(thread.seq)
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
                    self.store.visibility().is_retracted(seq)
                }
            });
            lines.extend((!is_gone).then_some(line));
        }
        let mut copy = NewEntry::from(fullest.clone());
        loom_weave::restate(&mut copy, &lines);
        (copy.turn_id, copy.supersedes) =
            (Some(current.turn_id.of_copy()), vec![current.turn_id.clone()]);
        Ok(in_place_of(&fullest, copy, self.store.now()))
    }
}

fn masked(original: &Entry, scrub: &Scrub) -> Option<NewEntry> {
    // A session's anchor is served as it was written, or not at all.
    scrub
        .masked(original)
        .filter(|_| !(original.source.is_bookkeeper() && original.identity_hash.is_some()))
}
