//! Which entries still wait for a span to say whose they are.
//!
//! An entry names the span that it awaited when it was stored. If the run then ends with no user, which is usual,
//! a revision would store the entry twice. One small record settles all of them instead.
//!
//! Only that record ends a wait. An erased entry no longer says that it waited, so a rebuild could otherwise set
//! its masked copy or its sealed thread free.

use loom_schemas::{Entry, Name, text::count};
use loom_store::{
    AnyTable, Event, Field, IndexError, Past, Predicate, Projection, Seqs, Store, SystemRecord,
    Table,
};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

/// Says that all the spans above these entries have come, and that none names a user.
#[derive(Serialize, Deserialize)]
pub(crate) struct Settled {
    pub(crate) entries: Seqs,
}

impl SystemRecord for Settled {
    const TYPE: &str = "spans_settled";

    fn describe(&self, source: &Name) -> String {
        format!("{} of {source} turned out to have no end user", count(self.entries.len(), "entry"))
    }
}

/// Only of entries with no user. One that is held back under a placeholder is settled by its revision.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Waiting {
    /// With their threads.
    entries: RoaringTreemap,
    /// Those that wait no longer, likewise.
    settled: RoaringTreemap,
    /// The entries that each current one of those threads waits for.
    #[serde(skip)]
    threads: Table<u64, Seqs>,
}

/// The entries and threads that may yet turn out to be some user's, or have.
pub(crate) fn awaiting_span(store: &Store) -> Predicate {
    let state = store.state();
    let waiting = state.projection::<Waiting>().entries.clone();
    let unsettled = vec![
        Predicate::Among(waiting.into()),
        Predicate::After(state.head.seq),
        Field::HasUser.is("yes"),
    ];
    Predicate::Any(unsettled).and(Field::HasAwaitedSpan.is("yes"))
}

/// Whether the entry names a span that it no longer waits for.
pub(crate) fn is_settled(store: &Store, entry: &Entry) -> bool {
    entry.awaited_span().is_some() && store.projection::<Waiting>().settled.contains(entry.seq)
}

impl Projection for Waiting {
    const NAME: &str = "awaited_spans";

    fn tables(&mut self) -> Vec<&mut dyn AnyTable> {
        vec![&mut self.threads]
    }

    fn apply(&mut self, event: Event, past: &Past) -> Result<(), IndexError> {
        match event {
            Event::Appended { entry, original } => {
                if let Some(settled) = Settled::from_entry(entry) {
                    self.settle(&settled.entries);
                } else if original.is_some_and(|original| self.settled.contains(original)) {
                    self.settled.insert(entry.seq);
                } else if entry.awaited_span().is_some() && entry.user_id().is_none() {
                    self.add(entry, past)?;
                }
            }
            Event::Retired(thread) => self.threads.set(thread.seq, None),
            Event::Shown(_) | Event::Hidden(_) | Event::Expired { .. } => {}
        }
        Ok(())
    }
}

impl Waiting {
    fn add(&mut self, entry: &Entry, past: &Past) -> Result<(), IndexError> {
        let mut is_settled = false;
        if entry.is_derived() {
            let ids = entry.awaiting_entries();
            let awaited = past.history.resolve(&ids)?;
            // An imported thread may lack its entries, and then waits for good.
            if !ids.is_empty() && awaited.len() == ids.len() as u64 {
                is_settled = awaited.is_subset(&self.settled);
                self.threads.set(entry.seq, (!is_settled).then_some(Seqs(awaited)));
            }
        }
        if is_settled { &mut self.settled } else { &mut self.entries }.insert(entry.seq);
        Ok(())
    }

    fn settle(&mut self, entries: &RoaringTreemap) {
        self.entries -= entries;
        self.settled |= entries;
        let threads = self.threads.range(entries.min().unwrap_or(u64::MAX)..);
        let free = threads.filter(|(_, awaited)| awaited.is_subset(&self.settled));
        for thread in free.map(|(thread, _)| *thread).collect::<Vec<_>>() {
            self.threads.set(thread, None);
            self.entries.remove(thread);
            self.settled.insert(thread);
        }
    }
}
