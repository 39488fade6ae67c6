//! Scheduled jobs. A job and the record of its latest run are ordinary entries, which their writers make.
//! This says which job is due, by the one clock that all runners share.
//!
//! A firing is due if it is later than the job's last record, and than the firing that this was for. So
//! missed firings come to one, those during a run to none, and a clock that is set back repeats none.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    Entry, Name, event_type,
    schedule::{Job, JobSpec, Jobs, Run, RunState, When},
};
use loom_store::{Event, IndexError, Past, Predicate, Projection, Store, StoreError, View};
use roaring::{MultiOps, RoaringTreemap};
use serde::{Deserialize, Serialize};

use crate::{Result, access::Caller, readers::Readers};

/// Where the jobs and their runs are. Their words stay in the log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ScheduleState {
    /// By source.
    current: BTreeMap<Name, RoaringTreemap>,
    /// A job that was removed stays so, even if that is retracted, since other machines still have its approval.
    removed: RoaringTreemap,
    /// The entries that removed them, which a restore must not undo.
    pub(crate) removals: RoaringTreemap,
}

impl Projection for ScheduleState {
    const NAME: &str = "schedule";

    fn apply(&mut self, event: Event, past: &Past) -> Result<(), IndexError> {
        match event {
            Event::Appended { entry, .. } if is_removal(entry) => {
                self.removals.insert(entry.seq);
                self.removed |= past.history.resolve(&entry.supersedes)?;
            }
            Event::Shown(entry) if JobSpec::read(entry).is_some() || Run::read(entry).is_some() => {
                self.current.entry(entry.source.clone()).or_default().insert(entry.seq);
            }
            Event::Hidden(entry) if let Some(own) = self.current.get_mut(&entry.source) => {
                own.remove(entry.seq);
            }
            Event::Expired { entries, .. } => {
                self.current.values_mut().for_each(|own| *own -= entries);
            }
            _ => {}
        }
        Ok(())
    }
}

fn is_removal(entry: &Entry) -> bool {
    entry.event_type == event_type::JOB && !entry.supersedes.is_empty()
}

/// The jobs that an entry removes.
pub(crate) fn removed_by(store: &Store, entry: &Entry) -> Result<RoaringTreemap, StoreError> {
    let mut jobs = RoaringTreemap::new();
    if is_removal(entry) {
        for seq in store.places(&entry.supersedes)? {
            jobs.extend((store.header(seq)?.event_type == event_type::JOB).then_some(seq));
        }
    }
    Ok(jobs)
}

/// The current records of runs whose job is gone, as when a run ended after its job was removed.
pub(crate) fn orphaned_runs(store: &Store, view: &View) -> Result<RoaringTreemap, StoreError> {
    let current = store.projection::<ScheduleState>().current.values().union();
    let mut orphans = RoaringTreemap::new();
    for seq in current.iter().filter(|seq| view.is_current(*seq)) {
        if let Some(run) = Run::read(&*store.shared_entry(seq)?)
            && !store.seq_of(&run.job)?.is_some_and(|job| view.is_current(job))
        {
            orphans.insert(seq);
        }
    }
    Ok(orphans)
}

pub(crate) struct Schedule {
    pub(crate) store: Arc<Store>,
    pub(crate) readers: Arc<Readers>,
}

impl Schedule {
    /// Those that the caller may read.
    pub(crate) fn jobs(&self, caller: &Caller) -> Result<Jobs> {
        self.store.despite_damage(|| {
            let (now_utc, head) = (self.store.now(), self.store.head().seq);
            let jobs = jobs_of(&self.store, None, &caller.readable(), now_utc)?;
            self.readers.note(caller, head, jobs.keys().copied());
            Ok(Jobs { jobs: jobs.into_values().collect(), now_utc })
        })
    }
}

/// One entity's jobs, or everyone's, by `seq`. `now` must be read before this is called, so that a lease which is
/// renewed in between is not taken for lapsed.
pub(crate) fn jobs_of(
    store: &Store,
    entity: Option<&Name>,
    readable: &Predicate,
    now: Timestamp,
) -> Result<BTreeMap<u64, Job>> {
    let seqs = {
        let ScheduleState { current, removed, .. } = &*store.projection();
        let wanted = current.iter().filter(|(source, _)| entity.is_none_or(|it| it == *source));
        wanted.fold(RoaringTreemap::new(), |all, (_, own)| all | own) - removed
    };
    let view = store.view();
    let current = seqs.iter().filter(|seq| view.is_current(*seq));
    let mut entries = current.map(|seq| store.shared_entry(seq)).collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| readable.holds(entry));
    let mut runs: Vec<_> = entries.iter().filter_map(|it| Some((Run::read(it)?, &**it))).collect();
    runs.sort_by_key(|(run, _)| run.step);
    let mut latest: HashMap<_, _> =
        runs.into_iter().map(|it| ((it.0.job.clone(), &it.1.source), it)).collect();
    let mut jobs = BTreeMap::new();
    for entry in &entries {
        let Some(spec) = JobSpec::read(entry) else { continue };
        let run = latest.remove(&(entry.turn_id.clone(), &entry.source));
        jobs.insert(entry.seq, job(store, entry, spec, run, now)?);
    }
    Ok(jobs)
}

fn job(
    store: &Store,
    entry: &Entry,
    spec: JobSpec,
    latest: Option<(Run, &Entry)>,
    now: Timestamp,
) -> Result<Job> {
    let (mut run, record) = latest.unzip();
    let (mut steps, mut last, mut is_held) = (0, None, false);
    if let Some((run, record)) = run.as_mut().zip(record) {
        (steps, last) = (run.step, Some(run.due_utc.max(record.happened_utc())));
        let lease = SignedDuration::from_secs(run.lease_seconds.into());
        is_held =
            run.state == RunState::Running && now.duration_since(record.happened_utc()) < lease;
        if run.state == RunState::Running && !is_held {
            (run.state, run.failures) = (RunState::Lost, run.failures.saturating_add(1));
        }
    }
    while let Some(seq) = store.seq_of(&Run::id(&entry.turn_id, steps.wrapping_add(1)))? {
        steps = steps.wrapping_add(1);
        // A record that was taken back has left its time, and its firing must not come again. Another
        // writer's entry only takes up the id.
        let header = store.header(seq)?;
        if header.source == entry.source {
            (run, last) = (None, last.max(Some(header.received_utc)));
        }
    }
    let added = entry.happened_utc();
    let next_after = |time| spec.when.next_after(time, added, jiff::tz::db());
    let first = spec.check().and_then(|()| match spec.when {
        When::At(time) => Ok(last.is_none().then_some(time)),
        _ => next_after(last.unwrap_or(added)),
    });
    let (problem, first) = (first.as_ref().err().cloned(), first.unwrap_or_default());
    let has_come = first.is_some_and(|first| first <= now);
    Ok(Job {
        turn_id: entry.turn_id.clone(),
        entity: entry.source.clone(),
        verified: entry.verified,
        project: entry.project.clone(),
        due_utc: first.filter(|_| has_come && !is_held),
        next_utc: if has_come { next_after(now).unwrap_or_default() } else { first },
        run_id: record.map(|record| record.turn_id.clone()),
        spec,
        problem,
        run,
        steps,
    })
}
