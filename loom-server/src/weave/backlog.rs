//! What the weave has yet to do.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loom_schemas::{Entry, Level, Name, event_type};
use loom_store::{AnyTable, Event, IndexError, Past, Projection, Seqs, SystemRecord, Table};
use loom_weave::Stretch;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// Says that the weave would write these outdated threads as they are.
#[derive(Serialize, Deserialize)]
pub(super) struct ThreadsKept {
    pub(super) threads: Seqs,
}

impl SystemRecord for ThreadsKept {
    const TYPE: &str = "threads_kept";

    fn describe(&self, _: &Name) -> String {
        "threads of an earlier weave were checked, and stay".into()
    }
}

/// The work that waits in one stretch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pending {
    /// Live raw entries that are in no current thread.
    pub(crate) unwoven: RoaringTreemap,
    /// Entries that are no longer live, and still in a current thread.
    pub(crate) stale: RoaringTreemap,
    pub(crate) last_change: Timestamp,
    pub(crate) group: Option<String>,
    /// None of the stretch's threads came after this `seq`.
    pub(crate) threads_until: u64,
}

impl Pending {
    pub(crate) fn len(&self) -> u64 {
        self.unwoven.len() + self.stale.len()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Backlog {
    /// By the key of the stretch. One with nothing to do is not listed.
    #[serde(skip)]
    stretches: Table<u128, Pending>,
    /// The `seq` of the newest thread.
    last_thread: u64,
    /// The last entry that each current thread covers, which tells the thread, since no two cover one entry.
    /// A map from one to the other would be most of what a checkpoint copies and a start reads.
    ends: RoaringTreemap,
    /// The current threads that an earlier weave wrote, and this one has not yet checked.
    outdated: RoaringTreemap,
    /// The unwoven entries again, by their source and then their group, which is empty for none.
    by_source: BTreeMap<Name, BTreeMap<String, RoaringTreemap>>,
}

impl Projection for Backlog {
    const NAME: &str = "weave";

    fn tables(&mut self) -> Vec<&mut dyn AnyTable> {
        vec![&mut self.stretches]
    }

    fn apply(&mut self, event: Event, past: &Past) -> Result<(), IndexError> {
        match event {
            Event::Appended { entry, .. } => {
                ThreadsKept::from_entry(entry).inspect(|kept| self.outdated -= &*kept.threads);
            }
            Event::Shown(entry) if entry.level == Level::RAW => self.add_entry(entry, past.now),
            Event::Hidden(entry) if entry.level == Level::RAW => self.remove_entry(entry, past.now),
            Event::Retired(thread) if thread.event_type == event_type::THREAD => {
                let covered = past.history.resolve(&thread.refs)?;
                self.remove_thread(thread, &covered, &past.visibility.hidden, past.now);
            }
            Event::Expired { entries, sealed } => {
                self.outdated -= sealed;
                self.ends -= entries;
            }
            _ => {}
        }
        Ok(())
    }

    fn adopt(&mut self, entry: &Entry, sources: &RoaringTreemap) -> bool {
        entry.event_type == event_type::THREAD && self.add_thread(entry, sources)
    }
}

impl Backlog {
    pub(crate) fn stretches(&self) -> impl Iterator<Item = (u128, &Pending)> {
        self.stretches.iter().map(|(key, pending)| (*key, pending))
    }

    pub(crate) fn pending(&self, stretch: u128) -> Option<&Pending> {
        self.stretches.get(&stretch)
    }

    /// One entity's entries that are in no thread, by group.
    pub(crate) fn unwoven_of(
        &self,
        source: &Name,
    ) -> impl Iterator<Item = (Option<&String>, &RoaringTreemap)> {
        let groups = self.by_source.get(source).into_iter().flatten();
        groups.map(|(group, seqs)| (Some(group).filter(|group| !group.is_empty()), seqs))
    }

    pub(crate) fn outdated(&self) -> &RoaringTreemap {
        &self.outdated
    }

    /// The last entry of each current thread that covers nothing later than `seq`.
    pub(crate) fn ends_up_to(&self, seq: u64) -> impl Iterator<Item = u64> {
        self.ends.iter().take_while(move |end| *end <= seq)
    }

    /// Whether a raw entry is in a current thread.
    pub(crate) fn has_woven(&self, entry: &Entry) -> bool {
        entry.level == Level::RAW && !self.awaits(Stretch::of(entry).key(), &[entry.seq].into())
    }

    /// Whether all of `seqs` wait in this stretch.
    pub(crate) fn awaits(&self, stretch: u128, seqs: &RoaringTreemap) -> bool {
        seqs.is_empty()
            || self.pending(stretch).is_some_and(|pending| seqs.is_subset(&pending.unwoven))
    }

    fn add_entry(&mut self, entry: &Entry, now: Timestamp) {
        self.change(entry, now, |pending, of_source| {
            if !pending.stale.remove(entry.seq) {
                pending.unwoven.insert(entry.seq);
                of_source.insert(entry.seq);
            }
        });
    }

    fn remove_entry(&mut self, entry: &Entry, now: Timestamp) {
        self.change(entry, now, |pending, of_source| {
            of_source.remove(entry.seq);
            if !pending.unwoven.remove(entry.seq) {
                pending.stale.insert(entry.seq);
            }
        });
    }

    /// Takes a thread as the weave's own if it covers only entries that wait for one. That holds
    /// for an exported thread as well, and never lets two threads cover one entry.
    fn add_thread(&mut self, thread: &Entry, covers: &RoaringTreemap) -> bool {
        let last = covers.max().filter(|_| self.awaits(Stretch::of(thread).key(), covers));
        if let Some(last) = last {
            self.last_thread = thread.seq;
            self.outdated.extend(loom_weave::is_outdated(thread).then_some(thread.seq));
            self.ends.insert(last);
            self.change(thread, thread.received_utc, |pending, of_source| {
                pending.threads_until = thread.seq;
                pending.unwoven -= covers;
                *of_source -= covers;
            });
        }
        last.is_some()
    }

    fn remove_thread(
        &mut self,
        thread: &Entry,
        covered: &RoaringTreemap,
        hidden: &RoaringTreemap,
        now: Timestamp,
    ) {
        self.outdated.remove(thread.seq);
        self.ends -= covered;
        self.change(thread, now, |pending, of_source| {
            pending.unwoven |= covered - hidden;
            *of_source |= covered - hidden;
            pending.stale -= covered;
        });
    }

    fn change(
        &mut self,
        entry: &Entry,
        now: Timestamp,
        change: impl FnOnce(&mut Pending, &mut RoaringTreemap),
    ) {
        let stretch = Stretch::of(entry).key();
        let threads_until = self.last_thread;
        let new = || Pending { group: entry.group.clone(), threads_until, ..Pending::default() };
        let pending = self.stretches.entry(stretch).or_insert_with(new);
        let groups = self.by_source.entry(entry.source.clone()).or_default();
        change(pending, groups.entry(entry.group.clone().unwrap_or_default()).or_default());
        pending.last_change = now.max(pending.last_change);
        if pending.unwoven.is_empty() && pending.stale.is_empty() {
            self.stretches.set(stretch, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use loom_schemas::NewEntry;

    use super::*;
    use loom_store::complete;

    #[test]
    fn a_thread_that_is_replaced_leaves_no_end() {
        let (cairn, now) = (Name::known("cairn"), Timestamp::UNIX_EPOCH);
        let at =
            |seq| Entry { seq, ..complete(NewEntry::new(cairn.clone(), "x"), cairn.clone(), now) };
        let ends = |backlog: &Backlog| backlog.ends_up_to(u64::MAX).collect::<Vec<_>>();
        let mut backlog = Backlog::default();
        (1..=3).for_each(|seq| backlog.add_entry(&at(seq), now));
        assert!(backlog.add_thread(&at(4), &[1].into()) && backlog.add_thread(&at(5), &[2].into()));
        assert_eq!(ends(&backlog), [1, 2]);

        backlog.remove_thread(&at(5), &[2].into(), &RoaringTreemap::new(), now);
        assert!(backlog.add_thread(&at(6), &[2, 3].into()));
        assert_eq!(ends(&backlog), [1, 3]);
    }
}
