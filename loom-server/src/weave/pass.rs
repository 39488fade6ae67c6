//! One weaving of one stretch: which threads it starts from, and what each new one replaces.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
    sync::Arc,
};

use jiff::Timestamp;
use loom_schemas::{Entry, Name, TurnId, WeaveReport};
use loom_store::{
    CatalogState, Field, Position, Predicate, Seqs, Sort, Store, StoreError, SystemRecord, View,
    bookkeeping, complete,
};
use loom_weave::{Thread, Weaver};
use parking_lot::RwLock;
use roaring::RoaringTreemap;

use super::{
    Weave,
    backlog::{Backlog, Pending, ThreadsKept},
};

/// The writer looks up each entry that a thread covers, and other writes wait meanwhile.
const ENTRIES_PER_APPEND: u64 = 400;

/// How much of a stretch is woven.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Changes,
    Whole,
}

pub(super) fn threads_of(stretch: u128) -> Predicate {
    Field::Stretch.is(&stretch)
}

/// A current thread that the pass may replace.
struct Old {
    entry: Entry,
    covers: RoaringTreemap,
}

/// One weaving of one stretch.
pub(super) struct Pass<'a> {
    store: &'a Store,
    appending: &'a RwLock<()>,
    stretch: u128,
    /// By `seq`. A thread leaves when it is kept or replaced.
    old: HashMap<u64, Old>,
    /// The `seq` of the old thread that covers an entry.
    covered_by: HashMap<TurnId, u64>,
    batch: Batch,
    report: &'a mut WeaveReport,
}

/// Threads that are ready to append, and what they depend on.
#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    covers: RoaringTreemap,
    replaces: RoaringTreemap,
    /// What the threads in `replaces` cover.
    releases: RoaringTreemap,
    /// Threads of an earlier weave that need no change.
    kept: RoaringTreemap,
    report: WeaveReport,
}

impl<'a> Pass<'a> {
    pub(super) fn run(
        Weave { store, appending, .. }: &'a Weave,
        view: &View,
        stretch: u128,
        extent: Extent,
        report: &'a mut WeaveReport,
    ) -> Result<(), StoreError> {
        let pending = store.projection::<Backlog>().pending(stretch).cloned();
        let Some(pending) = pending.or((extent == Extent::Whole).then(Pending::default)) else {
            return Ok(());
        };
        // Another pass has woven here since the view was taken.
        if pending.threads_until > view.head {
            return Err(StoreError::Outdated);
        }
        let mut pass = Self {
            store,
            appending,
            stretch,
            old: HashMap::new(),
            covered_by: HashMap::new(),
            batch: Batch::default(),
            report,
        };
        let timed = |seqs: &RoaringTreemap| {
            seqs.iter()
                .map(|seq| Ok((store.header(seq)?.ts_utc, seq)))
                .collect::<Result<Vec<_>, StoreError>>()
        };
        let (mut in_order, mut wanted) = (timed(&pending.unwoven)?, RoaringTreemap::new());
        let earliest = in_order.iter().map(|(time, _)| *time).min().unwrap_or(Timestamp::MAX);
        // An imported thread's time need not be its entries', so a stale entry's thread is sought in them all.
        let is_partial = extent == Extent::Changes && pending.stale.is_empty();
        for seq in affected_threads(store, view, stretch, is_partial.then_some(earliest))? {
            let entry = store.entry(seq)?;
            let covers = store.places(&entry.refs)?;
            wanted |= &covers;
            pass.covered_by.extend(entry.refs.iter().map(|id| (id.clone(), seq)));
            pass.old.insert(seq, Old { entry, covers });
        }
        in_order.extend(timed(&(wanted - &pending.unwoven))?);
        let hidden = Arc::clone(&store.visibility().hidden);
        in_order.retain(|(_, seq)| !hidden.contains(*seq));
        drop(hidden);
        in_order.sort_unstable();
        // The user is no part of a stretch, so that threads which once mixed users are found, and replaced.
        let mut by_user: BTreeMap<_, (Weaver, RoaringTreemap)> = BTreeMap::new();
        for (_, seq) in in_order {
            let entry = store.entry_once(seq)?;
            let (weaver, covers) = by_user.entry(entry.user_id()).or_default();
            if let Some(thread) = weaver.push(&entry) {
                pass.place(thread, &mem::take(covers))?;
            }
            covers.insert(seq);
        }
        for (weaver, covers) in by_user.into_values() {
            if let Some(thread) = weaver.finish() {
                pass.place(thread, &covers)?;
            }
        }
        pass.withdraw_the_rest();
        pass.append()
    }

    /// Keeps the old thread that says the same, or drafts the new one in place of all it overlaps.
    /// So after any number of appends, no entry is in two current threads.
    fn place(&mut self, thread: Thread, covers: &RoaringTreemap) -> Result<(), StoreError> {
        let overlapped: RoaringTreemap =
            thread.refs().iter().filter_map(|id| self.covered_by.get(id)).collect();
        let replaced: Vec<Old> =
            overlapped.iter().filter_map(|seq| self.old.remove(&seq)).collect();
        if let [old] = replaced.as_slice()
            && thread.is_stored_as(&old.entry)
        {
            if self.store.projection::<Backlog>().outdated().contains(old.entry.seq) {
                self.batch.kept.insert(old.entry.seq);
            }
            return Ok(());
        }
        self.batch.report.threads += 1;
        self.batch.report.entries +=
            thread.refs().iter().filter(|id| !self.covered_by.contains_key(*id)).count() as u64;
        self.batch.covers |= covers;
        let (source, verified, by_operator) =
            (thread.source().clone(), thread.verified(), thread.by_operator());
        self.batch.add(
            Entry {
                verified,
                by_operator,
                ..complete(thread.into_entry(), source, self.store.now())
            },
            replaced,
        );
        if self.batch.covers.len() >= ENTRIES_PER_APPEND { self.append() } else { Ok(()) }
    }

    /// A thread with no live entry left has no successor to supersede it.
    fn withdraw_the_rest(&mut self) {
        for (_, old) in self.old.drain() {
            let content = "a thread was withdrawn: none of its entries is current".to_owned();
            self.batch.add(
                bookkeeping("thread_withdrawn", &old.entry.source, content, self.store.now()),
                vec![old],
            );
        }
    }

    fn append(&mut self) -> Result<(), StoreError> {
        let Batch { mut entries, covers, replaces, releases, kept, report } =
            mem::take(&mut self.batch);
        if !kept.is_empty() {
            entries.push(
                ThreadsKept { threads: Seqs(kept) }.to_entry(&Name::bookkeeper(), self.store.now()),
            );
        }
        if entries.is_empty() {
            return Ok(());
        }
        let stretch = self.stretch;
        let still_holds = Box::new(move |state: &CatalogState| {
            state.visibility.hidden.is_disjoint(&covers)
                && replaces.iter().all(|seq| state.visibility.derived.live.contains(seq))
                && state.projection::<Backlog>().awaits(stretch, &(covers - releases))
        });
        let _shared = self.appending.read();
        self.store.append_if(entries, still_holds).wait()?;
        self.report.entries += report.entries;
        self.report.threads += report.threads;
        self.report.superseded += report.superseded;
        Ok(())
    }
}

impl Batch {
    fn add(&mut self, mut entry: Entry, replaced: Vec<Old>) {
        for old in replaced {
            self.replaces.insert(old.entry.seq);
            self.releases |= old.covers;
            self.report.superseded += 1;
            entry.supersedes.push(old.entry.turn_id);
        }
        self.entries.push(entry);
    }
}

/// The current threads from the last one that ends before any change. Those before it cannot differ.
fn affected_threads(
    store: &Store,
    view: &View,
    stretch: u128,
    first_change: Option<Timestamp>,
) -> Result<Vec<u64>, StoreError> {
    let threads = |predicate: Predicate, sort, limit| {
        view.positions(&predicate.into(), sort, limit, |Position { seq, .. }| {
            store.visibility().derived.live.contains(seq)
        })
    };
    let mut wanted = threads_of(stretch);
    if let Some(change) = first_change
        && let [last_before] =
            threads(wanted.clone().and(!Predicate::Since(change)), Sort::NewestFirst, 1)?[..]
    {
        wanted = wanted.and(Predicate::Since(store.header(last_before.seq)?.ts_utc));
    }
    Ok(threads(wanted, Sort::OldestFirst, usize::MAX)?
        .into_iter()
        .map(|position| position.seq)
        .collect())
}
