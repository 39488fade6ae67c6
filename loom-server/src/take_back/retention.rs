//! Expires old raw entries, a thread's at a time, and old bookkeeping, and sees each erasure through.

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{Entry, Level, Name, event_type};
use loom_store::{
    CatalogState, Field, Predicate, Selection, Sort, StoreError, SystemRecord, View,
    VisibilityChange, subject_of,
};
use roaring::RoaringTreemap;
use tokio::time::sleep;

use super::Retractor;
use crate::{
    Error, Result,
    fleet::{AlertPosted, DisciplineDone, FleetState, HeartbeatRecord},
    jobs::{Jobs, call},
    lens::TickRecord,
    options::Options,
    readers::{ReadRecord, SearchRecord},
    room::ClaimRecord,
    schedule::orphaned_runs,
    weave::Backlog,
};

/// One ruling expires about this many, so that takings-back and the weave get between.
const ENTRIES_PER_CHANGE: usize = 20_000;
/// A visibility change is often full after a few of the threads that are due, so they are sought in parts.
const THREADS_PER_LOOKUP: usize = 1000;

const RETRY: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Retractor {
    pub(crate) fn schedule(self: &Arc<Self>, jobs: &mut Jobs) {
        let Options { retention, tick_retention, .. } = *self.options;
        let shortest = retention.unwrap_or(SignedDuration::MAX).min(tick_retention).unsigned_abs();
        let interval = (shortest / 10).clamp(Duration::from_secs(1), Duration::from_hours(1));
        // A server whose settings differ has a job of its own, so that none goes undone.
        let key = format!("expiry after {retention:?} and {tick_retention:?}");
        jobs.spawn_as_leader(
            "expiry",
            key,
            jobs.repeat("expiry", interval, self, Self::sweep),
            || (),
        );
        let retractor = Arc::clone(self);
        jobs.spawn(move || Arc::clone(&retractor).keep_erasing());
    }

    /// Erases from this server's files what any server has erased, and notes it in the ledger, as soon
    /// as it hears of it. What fails, as on a full disk, is tried again each second.
    async fn keep_erasing(self: Arc<Self>) {
        let (mut head, mut is_failing) = (self.store.follow(), false);
        loop {
            head.mark_unchanged();
            if !self.store.owes_a_purge() && !self.ledger.is_behind() {
                let _ = head.changed().await;
                sleep(POLL_INTERVAL).await;
                continue;
            }
            let erase = |retractor: &Self| {
                let noted = retractor.ledger.update();
                retractor.store.purge().map_err(Error::from).and(noted)
            };
            let error = call(&self, erase).await.err();
            if let Some(error) = &error {
                if !is_failing {
                    tracing::error!(%error, "an erasure failed, and will be tried again");
                }
                sleep(RETRY).await;
            }
            is_failing = error.is_some();
        }
    }

    /// Expires all that is due, and finishes any erasure that was cut short.
    fn sweep(&self) -> Result<()> {
        while !self.store.stopping().is_cancelled() && self.expire_some()? {}
        Ok(self.store.purge()?)
    }

    /// Returns whether there was anything to expire.
    fn expire_some(&self) -> Result<bool> {
        let _alone = self.weave.appending.write();
        let view = self.store.view();
        let mut change = VisibilityChange::default();
        // What must stay as it is until the change is in.
        let (mut live, mut hidden) = (RoaringTreemap::new(), RoaringTreemap::new());
        if let Some(retention) = self.options.retention {
            let last_old = self.last_arrived_before(view.head, retention)?;
            live = self.seal_threads(&view, last_old, &mut change)?;
            live.extend(orphaned_runs(&self.store, &view)?.iter().filter(|seq| *seq <= last_old));
            hidden = self.old_history(&view, last_old)?;
            *change.expired = &live | &hidden;
            let versions = self.old_versions(&view, &change.expired)?;
            *change.expired |= versions - &*change.sealed;
        }
        *change.expired |= self.old_ticks(&view)? | self.old_fleet_records(&view)?;
        if change.expired.is_empty() {
            return Ok(false);
        }

        let mut entries = self.disciplines_done_in(&change.expired)?;
        entries.push(change.to_entry(&Name::bookkeeper(), self.store.now()));
        let (expired, sealed) = (change.expired.clone(), change.sealed.clone());
        let still_holds = Box::new(move |state: &CatalogState| {
            state.visibility.hidden.is_disjoint(&live)
                && hidden.is_subset(&state.visibility.hidden)
                && state
                    .projection::<Backlog>()
                    .stretches()
                    .all(|(_, pending)| pending.stale.is_disjoint(&expired))
                && sealed.iter().all(|seq| state.visibility.derived.live.contains(seq))
        });
        let _unseen = self.readers.showing.write();
        match self.store.append_if(entries, still_holds).wait() {
            // The next sweep looks again.
            Err(StoreError::Outdated) => Ok(false),
            appended => {
                appended?;
                tracing::info!(
                    entries = change.expired.len(),
                    threads = change.sealed.len(),
                    "expired"
                );
                Ok(true)
            }
        }
    }

    /// The last `seq` that arrived longer ago than `age`.
    fn last_arrived_before(&self, head: u64, age: SignedDuration) -> Result<u64, StoreError> {
        let cutoff = self.store.now().checked_sub(age).unwrap_or(Timestamp::MIN);
        self.store.last_arrived_before(head, cutoff)
    }

    /// Seals the threads whose every entry is old, and returns those entries.
    fn seal_threads(
        &self,
        view: &View,
        last_old: u64,
        change: &mut VisibilityChange,
    ) -> Result<RoaringTreemap, StoreError> {
        let ends: Vec<_> = self.store.projection::<Backlog>().ends_up_to(last_old).collect();
        let is_thread = |seq| self.store.visibility().derived.live.contains(seq);
        let mut entries = RoaringTreemap::new();
        for part in ends.chunks(THREADS_PER_LOOKUP) {
            let threads = Selection::with_history(self.citing(part.iter().copied())?);
            for thread in view.all_where(threads, is_thread)? {
                let covers = self.store.places(&self.store.header(thread)?.refs)?;
                // The index has only a digest of each id, and an erasure must not rest on that.
                let is_old = covers.max() <= Some(last_old);
                // A thread that still quotes a corrected entry must be woven again first.
                if is_old && self.store.visibility().hidden.is_disjoint(&covers) {
                    change.sealed.insert(thread);
                    entries |= covers;
                }
                if entries.len() >= ENTRIES_PER_CHANGE as u64 {
                    return Ok(entries);
                }
            }
        }
        Ok(entries)
    }

    /// Old raw entries that are in no thread because they were superseded or retracted, and such jobs and runs.
    fn old_history(&self, view: &View, last_old: u64) -> Result<RoaringTreemap, StoreError> {
        let mut stale = RoaringTreemap::new();
        self.store
            .projection::<Backlog>()
            .stretches()
            .for_each(|(_, pending)| stale |= &pending.stale);
        let of_jobs = Field::EventType.among([event_type::JOB, event_type::JOB_RUN]);
        let raw = Predicate::Any(vec![Field::Level.is(&Level::RAW), of_jobs])
            .and(!Predicate::bookkeeping())
            .and(!Predicate::After(last_old));
        let is_history = |seq| !view.is_current(seq) && !stale.contains(seq);
        view.seqs(Selection::with_history(raw), ENTRIES_PER_CHANGE, is_history)
    }

    /// Replaced threads quote these entries too, and would keep the disk from being freed.
    fn old_versions(
        &self,
        view: &View,
        entries: &RoaringTreemap,
    ) -> Result<RoaringTreemap, StoreError> {
        let is_replaced = |seq| !view.is_current(seq) && self.store.is_derived(seq);
        view.all_where(Selection::with_history(self.citing(entries.iter())?), is_replaced)
    }

    /// Holds for what cites any of these entries.
    fn citing(&self, entries: impl Iterator<Item = u64>) -> Result<Predicate, StoreError> {
        let ids = entries.map(|seq| Ok(self.store.header(seq)?.turn_id));
        Ok(Field::Ref.one_of(ids.collect::<Result<Vec<_>, StoreError>>()?))
    }

    /// A discipline may be due less often than entries are kept.
    fn disciplines_done_in(&self, expiring: &RoaringTreemap) -> Result<Vec<Entry>, StoreError> {
        let state = self.store.state();
        let last_done =
            state.projection::<FleetState>().last_done(&state.visibility.hidden) & expiring;
        drop(state);
        let kept = |seq| Ok(DisciplineDone::in_place_of(&self.store.entry(seq)?, self.store.now()));
        last_done.iter().filter_map(|seq| kept(seq).transpose()).collect()
    }

    /// Heartbeats and posted alerts. The fleet is worked out from those of the last day.
    fn old_fleet_records(&self, view: &View) -> Result<RoaringTreemap, StoreError> {
        let age = self.options.tick_retention.max(SignedDuration::from_hours(24));
        let old =
            Predicate::records(&[HeartbeatRecord::TYPE, AlertPosted::TYPE, ClaimRecord::TYPE])
                .and(!Predicate::After(self.last_arrived_before(view.head, age)?));
        let needed = self.store.projection::<FleetState>().rests_on();
        view.seqs(old, ENTRIES_PER_CHANGE, |seq| !needed.contains(seq))
    }

    /// An entity's last tick stays, since it holds the count of its ticks.
    fn old_ticks(&self, view: &View) -> Result<RoaringTreemap, StoreError> {
        let last_old = self.last_arrived_before(view.head, self.options.tick_retention)?;
        let old = Predicate::records(&[TickRecord::TYPE, SearchRecord::TYPE, ReadRecord::TYPE])
            .and(!Predicate::After(last_old));
        let mut expired = view.seqs(old, ENTRIES_PER_CHANGE, |_| true)?;
        let mut entities = std::collections::BTreeSet::new();
        for seq in &expired {
            entities.extend(subject_of(&self.store.entry(seq)?));
        }
        for entity in entities {
            let ticks = Predicate::records(&[TickRecord::TYPE]).and(Field::Subject.is(&entity));
            for last in view.positions(&ticks.into(), Sort::LastArrived, 1, |_| true)? {
                expired.remove(last.seq);
            }
        }
        Ok(expired)
    }
}
