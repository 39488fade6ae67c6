//! Runs the weave over the log: which stretches, from where, and what each new thread replaces.

use std::{collections::HashMap, mem, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{Entry, TurnId, WeaveReport};
use loom_weave::{Stretch, Thread, Weaver};
use parking_lot::MutexGuard;
use roaring::RoaringTreemap;

use super::{Caller, Error, Service};
use crate::{
    index::{Backlog, Field, Pending, Position, Predicate, Sort},
    store::{Store, StoreError, View, bookkeeping, complete},
};

/// A stretch with no thread yet has gone quiet after this long.
const QUIET: SignedDuration = SignedDuration::from_secs(20);
/// The wait grows with the last thread, or a slow steady writer would have it rewritten each time.
const QUIET_PER_ENTRY: SignedDuration = SignedDuration::from_secs(2);
/// Fewer new entries than this never count as a doubling.
const DOUBLING_FLOOR: u64 = 32;
const THREADS_PER_APPEND: usize = 32;
/// How often a stretch is woven again at once because it changed meanwhile.
const ATTEMPTS: usize = 20;
/// How many threads of an earlier weave are checked between two looks at new work.
const OUTDATED_PER_ROUND: usize = 200;

/// How much of a stretch is woven.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extent {
    Changes,
    Whole,
}

impl Service {
    /// Weaves everything that is not yet woven. The report leaves out what the caller may not read.
    pub(crate) fn weave(&self, caller: &Caller) -> Result<WeaveReport, Error> {
        caller.require_write("start a weave")?;
        let _alone = self.weaving.lock();
        let is_readable = |pending: &Pending| caller.may_read_group(pending.group.as_ref());
        let report = self.weave_stretches(
            self.waiting_stretches(is_readable).into_iter().map(|(stretch, ..)| stretch),
            Extent::Changes,
        );
        let others = self.waiting_stretches(|pending| !is_readable(pending));
        let others =
            self.weave_stretches(others.into_iter().map(|(stretch, ..)| stretch), Extent::Changes);
        let outdated = self.weave_outdated(usize::MAX);
        let (mut report, outdated) = (others.and(report)?, outdated?);
        if caller.is_operator() {
            report.threads += outdated.threads;
            report.superseded += outdated.superseded;
        }
        self.note_woven();
        Ok(report)
    }

    /// Weaves again the stretches of the newest threads that an earlier weave wrote.
    fn weave_outdated(&self, threads: usize) -> Result<WeaveReport, Error> {
        let outdated: Vec<_> =
            self.store.standing().backlog.outdated().iter().rev().take(threads).collect();
        let is_still = |seq: &u64| self.store.standing().backlog.outdated().contains(*seq);
        // One that cannot be read is left to the alert about damage.
        let threads =
            outdated.into_iter().filter(is_still).flat_map(|seq| self.store.entry_once(seq));
        self.weave_stretches(threads.map(|thread| Stretch::of(&thread).key()), Extent::Whole)
    }

    /// Weaves the stretches in which any of these entries wait.
    pub(super) fn weave_again(
        &self,
        _alone: &MutexGuard<()>,
        seqs: &RoaringTreemap,
    ) -> Result<WeaveReport, Error> {
        let waiting = self.waiting_stretches(|pending| {
            !pending.unwoven.is_disjoint(seqs) || !pending.stale.is_disjoint(seqs)
        });
        self.weave_stretches(waiting.into_iter().map(|(stretch, ..)| stretch), Extent::Changes)
    }

    /// Weaves the stretches that have gone quiet or doubled.
    pub(crate) fn weave_due(&self) -> Result<WeaveReport, Error> {
        let _alone = self.weaving.lock();
        let view = self.store.view();
        let mut due = Vec::new();
        for (stretch, waiting, last_change) in self.waiting_stretches(|_| true) {
            let quiet = self.store.now().duration_since(last_change);
            if is_due(waiting, 0, quiet) {
                let last = view.entries(threads_of(stretch), Sort::NewestFirst, 1)?.pop();
                due.extend(
                    is_due(waiting, last.map_or(0, |last| last.refs.len()), quiet)
                        .then_some(stretch),
                );
            }
        }
        let report =
            self.weave_stretches(due.into_iter(), Extent::Changes).inspect(|_| self.note_woven());
        self.weave_outdated(OUTDATED_PER_ROUND).and(report)
    }

    pub(crate) fn note_woven(&self) {
        *self.woven_at.lock() = Some(self.now());
    }

    /// Each with how many entries wait in it and since when it is unchanged, the oldest work first.
    fn waiting_stretches(&self, wanted: impl Fn(&Pending) -> bool) -> Vec<(u128, u64, Timestamp)> {
        let standing = self.store.standing();
        let mut stretches: Vec<_> =
            standing.backlog.stretches().filter(|(_, pending)| wanted(pending)).collect();
        stretches.sort_unstable_by_key(|(_, pending)| pending.unwoven.min());
        stretches
            .into_iter()
            .map(|(stretch, pending)| (stretch, pending.len(), pending.last_change))
            .collect()
    }

    fn weave_stretches(
        &self,
        stretches: impl Iterator<Item = u128>,
        extent: Extent,
    ) -> Result<WeaveReport, Error> {
        let mut report = WeaveReport::default();
        // One stretch that cannot be woven must not hold up the others.
        let mut first_error = None;
        let mut view = self.store.view();
        for stretch in stretches {
            if self.stopping.is_cancelled() {
                return Err(Error::Unavailable(
                    "the server is stopping; the weave resumes where it left off".into(),
                ));
            }
            for attempt in 1..=ATTEMPTS {
                match Pass::run(&self.store, &view, stretch, extent, &mut report) {
                    Err(StoreError::Outdated) if attempt < ATTEMPTS => view = self.store.view(),
                    result => {
                        first_error = first_error.or(result.err());
                        break;
                    }
                }
            }
        }
        if report.threads > 0 {
            tracing::info!(entries = report.entries, threads = report.threads, "wove");
        }
        first_error.map_or(Ok(report), |error| Err(error.into()))
    }
}

fn is_due(waiting: u64, last_thread: usize, quiet: SignedDuration) -> bool {
    let doubled = waiting >= DOUBLING_FLOOR.max(last_thread as u64);
    doubled || quiet >= QUIET + QUIET_PER_ENTRY * i32::try_from(last_thread).unwrap_or(i32::MAX)
}

fn threads_of(stretch: u128) -> Predicate {
    Predicate::is(Field::Stretch, &stretch)
}

/// A current thread that the pass may replace.
struct Old {
    entry: Entry,
    covers: RoaringTreemap,
}

/// One weaving of one stretch.
struct Pass<'a> {
    store: &'a Store,
    stretch: u128,
    /// By `seq`. A thread leaves when it is kept or replaced.
    old: HashMap<u64, Old>,
    /// The `seq` of the old thread that covers an entry.
    covered_by: HashMap<TurnId, u64>,
    draft: Draft,
    report: &'a mut WeaveReport,
}

/// Threads that are ready to append, and what they depend on.
#[derive(Default)]
struct Draft {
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
    fn run(
        store: &'a Store,
        view: &View,
        stretch: u128,
        extent: Extent,
        report: &'a mut WeaveReport,
    ) -> Result<(), StoreError> {
        let pending = store.standing().backlog.pending(stretch).cloned();
        let Some(pending) = pending.or((extent == Extent::Whole).then(Pending::default)) else {
            return Ok(());
        };
        // Another server has woven here since the view was taken.
        if pending.threads_until > view.head {
            return Err(StoreError::Outdated);
        }
        let mut pass = Self {
            store,
            stretch,
            old: HashMap::new(),
            covered_by: HashMap::new(),
            draft: Draft::default(),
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
        let hidden = Arc::clone(&store.standing().hidden);
        in_order.retain(|(_, seq)| !hidden.contains(*seq));
        drop(hidden);
        in_order.sort_unstable();
        let mut weaver = Weaver::default();
        let mut covers = RoaringTreemap::new();
        for (_, seq) in in_order {
            if let Some(thread) = weaver.push(&store.entry_once(seq)?) {
                pass.place(thread, &mem::take(&mut covers))?;
            }
            covers.insert(seq);
        }
        if let Some(thread) = weaver.finish() {
            pass.place(thread, &covers)?;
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
            if self.store.standing().backlog.outdated().contains(old.entry.seq) {
                self.draft.kept.insert(old.entry.seq);
            }
            return Ok(());
        }
        self.draft.report.threads += 1;
        self.draft.report.entries +=
            thread.refs().iter().filter(|id| !self.covered_by.contains_key(*id)).count() as u64;
        self.draft.covers |= covers;
        let (source, verified, by_operator) =
            (thread.source().clone(), thread.verified(), thread.by_operator());
        self.draft.add(
            Entry {
                verified,
                by_operator,
                ..complete(thread.into_entry(), source, self.store.now())
            },
            replaced,
        );
        if self.draft.entries.len() >= THREADS_PER_APPEND { self.append() } else { Ok(()) }
    }

    /// A thread with no live entry left has no successor to supersede it.
    fn withdraw_the_rest(&mut self) {
        for (_, old) in self.old.drain() {
            let content = "a thread was withdrawn: none of its entries is current".to_owned();
            self.draft.add(
                bookkeeping("thread_withdrawn", &old.entry.source, content, self.store.now()),
                vec![old],
            );
        }
    }

    fn append(&mut self) -> Result<(), StoreError> {
        let Draft { mut entries, covers, replaces, releases, kept, report } =
            mem::take(&mut self.draft);
        entries.extend((!kept.is_empty()).then(|| Backlog::record_of_kept(kept, self.store.now())));
        if entries.is_empty() {
            return Ok(());
        }
        let stretch = self.stretch;
        let still_holds = Box::new(move |standing: &crate::index::Standing| {
            standing.hidden.is_disjoint(&covers)
                && replaces.iter().all(|seq| standing.backlog.is_thread(seq))
                && standing.backlog.awaits(stretch, &(covers - releases))
        });
        self.store.append_if(entries, still_holds).wait()?;
        self.report.entries += report.entries;
        self.report.threads += report.threads;
        self.report.superseded += report.superseded;
        Ok(())
    }
}

impl Draft {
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
            store.standing().backlog.is_thread(seq)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_is_due_once_quiet_or_doubled() {
        let seconds = SignedDuration::from_secs;
        assert!(!is_due(1, 0, seconds(19)) && is_due(1, 0, seconds(20)));
        assert!(!is_due(31, 0, seconds(0)) && is_due(32, 0, seconds(0)));
        assert!(
            !is_due(99, 100, seconds(60))
                && is_due(100, 100, seconds(0))
                && is_due(1, 100, seconds(220))
        );
    }
}
