//! Runs the weave over the log. `backlog` knows which entries wait, this module which stretches are due,
//! and `pass` weaves one.

mod backlog;
mod pass;
mod turns;

use std::{iter, num::NonZero, panic, sync::Arc, thread, time::Duration};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::WeaveReport;
use loom_store::{Sort, Store, StoreError};
use loom_weave::Stretch;
use parking_lot::{Mutex, RwLock};
use roaring::RoaringTreemap;

use self::pass::{Extent, Pass, threads_of};
pub(crate) use self::{
    backlog::{Backlog, Pending},
    turns::Turns,
};
use crate::{Error, Result, access::Caller, jobs::Jobs};

const INTERVAL: Duration = Duration::from_secs(2);
/// A stretch with no thread yet has gone quiet after this long.
const QUIET: SignedDuration = SignedDuration::from_secs(20);
/// The wait grows with the last thread, or a slow steady writer would have it rewritten each time.
const QUIET_PER_ENTRY: SignedDuration = SignedDuration::from_secs(2);
/// Fewer new entries than this never count as a doubling.
const DOUBLING_FLOOR: u64 = 32;
/// How often a stretch is woven again at once because it changed meanwhile.
const ATTEMPTS: usize = 20;
/// How many threads of an earlier weave are checked between two looks at new work.
const OUTDATED_PER_ROUND: usize = 200;
/// How long a taking-back waits for a pass that is under way.
const PATIENCE: Duration = Duration::from_millis(250);
/// A weave that somebody waits for takes another thread for each so many stretches, up to the most.
const STRETCHES_PER_THREAD: usize = 64;
const THREADS: usize = 4;

pub(crate) struct Weave {
    pub(crate) store: Arc<Store>,
    pub(crate) turns: Turns,
    /// Shared by passes while they append, and held alone by whatever else changes which threads there are.
    pub(crate) appending: RwLock<()>,
    /// When the weave was last known to be keeping up.
    pub(crate) woven_at: Mutex<Option<Timestamp>>,
}

impl Weave {
    pub(crate) fn schedule(self: &Arc<Self>, jobs: &mut Jobs) {
        let weave = Arc::clone(self);
        let work = jobs.repeat("the weave", INTERVAL, self, |weave| weave.weave_due().map(drop));
        jobs.spawn_as_leader("the weave", "weave".into(), work, move || weave.note_woven());
    }

    /// Weaves everything that is not yet woven. The report leaves out what the caller may not read.
    pub(crate) fn weave_all(&self, caller: &Caller) -> Result<WeaveReport> {
        caller.require_write("start a weave")?;
        let is_readable = |pending: &Pending| caller.may_read_group(pending.group.as_ref());
        let report = self.weave_side_by_side(&self.waiting_stretches(is_readable));
        let others =
            self.weave_side_by_side(&self.waiting_stretches(|pending| !is_readable(pending)));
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
    fn weave_outdated(&self, threads: usize) -> Result<WeaveReport> {
        let outdated: Vec<_> =
            self.store.projection::<Backlog>().outdated().iter().rev().take(threads).collect();
        let is_still = |seq: &u64| self.store.projection::<Backlog>().outdated().contains(*seq);
        // One that cannot be read is left to the alert about damage.
        let threads =
            outdated.into_iter().filter(is_still).flat_map(|seq| self.store.entry_once(seq));
        self.weave_stretches(threads.map(|thread| Stretch::of(&thread).key()), Extent::Whole)
    }

    /// Weaves the stretches in which any of these entries wait, unless a long pass is in the way.
    pub(crate) fn weave_again(&self, seqs: &RoaringTreemap) -> Result<WeaveReport> {
        self.weave_soon(|it| !it.unwoven.is_disjoint(seqs) || !it.stale.is_disjoint(seqs))
    }

    /// As [`Self::weave_again`], but only where a thread still quotes one of them that is no longer current.
    pub(crate) fn weave_stale(&self, seqs: &RoaringTreemap) -> Result<WeaveReport> {
        self.weave_soon(|pending| !pending.stale.is_disjoint(seqs))
    }

    fn weave_soon(&self, wanted: impl Fn(&Pending) -> bool) -> Result<WeaveReport> {
        let waiting = self.waiting_stretches(wanted);
        let stretches: Vec<_> = waiting.into_iter().map(|(stretch, ..)| stretch).collect();
        if !self.turns.are_free(&stretches, PATIENCE) {
            return Err(Error::Unavailable("a long weave is under way".into()));
        }
        self.weave_stretches(stretches.into_iter(), Extent::Changes)
    }

    /// Weaves the stretches that have gone quiet or doubled.
    fn weave_due(&self) -> Result<WeaveReport> {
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

    fn note_woven(&self) {
        *self.woven_at.lock() = Some(self.store.now());
    }

    /// Each with how many entries wait in it and since when it is unchanged, the oldest work first.
    fn waiting_stretches(&self, wanted: impl Fn(&Pending) -> bool) -> Vec<(u128, u64, Timestamp)> {
        let backlog = self.store.projection::<Backlog>();
        let mut stretches: Vec<_> =
            backlog.stretches().filter(|(_, pending)| wanted(pending)).collect();
        stretches.sort_unstable_by_key(|(_, pending)| pending.unwoven.min());
        stretches
            .into_iter()
            .map(|(stretch, pending)| (stretch, pending.len(), pending.last_change))
            .collect()
    }

    fn weave_side_by_side(&self, waiting: &[(u128, u64, Timestamp)]) -> Result<WeaveReport> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let helpers = (waiting.len() / STRETCHES_PER_THREAD).min(cores.min(THREADS) - 1);
        let rest = Mutex::new(waiting.iter().map(|(stretch, ..)| *stretch));
        let weave = || self.weave_stretches(iter::from_fn(|| rest.lock().next()), Extent::Changes);
        thread::scope(|scope| {
            let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(weave)).collect();
            let mut report = weave()?;
            for helper in helpers {
                let more = helper.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?;
                report.entries += more.entries;
                report.threads += more.threads;
                report.superseded += more.superseded;
            }
            Ok(report)
        })
    }

    fn weave_stretches(
        &self,
        stretches: impl Iterator<Item = u128>,
        extent: Extent,
    ) -> Result<WeaveReport> {
        let mut report = WeaveReport::default();
        // One stretch that cannot be woven must not hold up the others.
        let mut first_error = None;
        let mut view = self.store.view();
        for stretch in stretches {
            let _turn = self.turns.take(stretch);
            if self.store.stopping().is_cancelled() {
                return Err(Error::Unavailable(
                    "the server is stopping; the weave resumes where it left off".into(),
                ));
            }
            for attempt in 1..=ATTEMPTS {
                match Pass::run(self, &view, stretch, extent, &mut report) {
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
