//! Which entries still wait for a span to say whose they are.
//!
//! An entry names the span that it awaited when it was stored. If the run then ends with no user, which is usual,
//! a revision would store the entry twice. One small record settles all of them instead.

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
                } else if entry.awaited_span().is_some() && entry.user_id().is_none() {
                    self.add(entry, original, past)?;
                }
            }
            Event::Retired(thread) => self.threads.set(thread.seq, None),
            // A rebuild could not tell that they had waited.
            Event::Expired { entries, .. } => self.settle(entries),
            Event::Shown(_) | Event::Hidden(_) => {}
        }
        Ok(())
    }
}

impl Waiting {
    fn add(&mut self, entry: &Entry, original: Option<u64>, past: &Past) -> Result<(), IndexError> {
        let waits = if entry.is_derived() {
            let awaited = past.history.resolve(&entry.refs)? & &self.entries;
            self.threads.set(entry.seq, (!awaited.is_empty()).then_some(Seqs(awaited)));
            self.threads.contains_key(&entry.seq)
        } else {
            original.is_none_or(|original| self.entries.contains(original))
        };
        self.entries.extend(waits.then_some(entry.seq));
        Ok(())
    }

    fn settle(&mut self, entries: &RoaringTreemap) {
        let Some(first) = (entries & &self.entries).min() else { return };
        self.entries -= entries;
        let threads = self.threads.range(first..);
        let free = threads.filter(|(_, awaited)| awaited.is_disjoint(&self.entries));
        for thread in free.map(|(thread, _)| *thread).collect::<Vec<_>>() {
            self.threads.set(thread, None);
            self.entries.remove(thread);
        }
    }
}
