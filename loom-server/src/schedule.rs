//! Scheduled jobs. A job and the record of its latest run are ordinary entries, which their writers make.
//! This says which job is due, by the one clock that all runners share.
//!
//! A firing is due if it is later than the job's last record, and than the firing that this was for. So
//! missed firings come to one, those during a run to none, and a clock that is set back repeats none.

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    Entry, Name, event_type,
    schedule::{FAILURES, Job, JobSpec, Jobs, Run, RunState, When},
};
use loom_store::{Event, IndexError, Past, Projection, Store};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::{Result, access::Caller, readers::Readers};

/// Where the current jobs and runs are. Their words stay in the log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ScheduleState {
    current: RoaringTreemap,
    /// The runs among them that count a failure.
    failed: RoaringTreemap,
}

impl Projection for ScheduleState {
    const NAME: &str = "schedule";

    fn apply(&mut self, event: Event, _: &Past) -> Result<(), IndexError> {
        match event {
            Event::Shown(entry) if entry.event_type == event_type::JOB => {
                self.current.extend(JobSpec::read(entry).map(|_| entry.seq));
            }
            Event::Shown(entry) if let Some(run) = Run::read(entry) => {
                self.current.insert(entry.seq);
                self.failed.extend((run.failures > 0).then_some(entry.seq));
            }
            Event::Hidden(entry) => {
                self.current.remove(entry.seq);
                self.failed.remove(entry.seq);
            }
            Event::Expired { entries, .. } => {
                self.current -= entries;
                self.failed -= entries;
            }
            _ => {}
        }
        Ok(())
    }
}

pub(crate) struct Schedule {
    pub(crate) store: Arc<Store>,
    pub(crate) readers: Arc<Readers>,
}

impl Schedule {
    /// Those that the caller may read.
    pub(crate) fn jobs(&self, caller: &Caller) -> Result<Jobs> {
        self.store.despite_damage(|| {
            // The time comes first, so that a lease renewed in between is not taken for lapsed.
            let (now_utc, view) = (self.store.now(), self.store.view());
            let seqs = self.store.projection::<ScheduleState>().current.clone();
            let current = seqs.iter().filter(|seq| view.is_current(*seq));
            let mut entries =
                current.map(|seq| self.store.shared_entry(seq)).collect::<Result<Vec<_>, _>>()?;
            let readable = caller.readable();
            entries.retain(|entry| readable.holds(entry));
            let mut runs: Vec<_> =
                entries.iter().filter_map(|entry| Some((Run::read(entry)?, &**entry))).collect();
            runs.sort_by_key(|(run, _)| run.step);
            let mut latest: HashMap<_, _> =
                runs.into_iter().map(|it| ((it.0.job.clone(), &it.1.source), it)).collect();
            let (mut jobs, mut read) = (Vec::new(), Vec::new());
            for entry in &entries {
                let Some(spec) = JobSpec::read(entry) else { continue };
                let run = latest.remove(&(entry.turn_id.clone(), &entry.source));
                jobs.push(self.job(entry, spec, run, now_utc)?);
                read.push(entry.seq);
            }
            self.readers.note(caller, view.head, read);
            Ok(Jobs { jobs, now_utc })
        })
    }

    fn job(
        &self,
        entry: &Entry,
        spec: JobSpec,
        latest: Option<(Run, &Entry)>,
        now: Timestamp,
    ) -> Result<Job> {
        let (mut run, record) = latest.unzip();
        let added = entry.happened_utc();
        let (mut steps, mut since, mut is_held) = (0, added, false);
        if let Some((run, record)) = run.as_mut().zip(record) {
            (steps, since) = (run.step, run.due_utc.max(record.happened_utc()));
            let lease = SignedDuration::from_secs(run.lease_seconds.into());
            is_held =
                run.state == RunState::Running && now.duration_since(record.happened_utc()) < lease;
            if run.state == RunState::Running && !is_held {
                (run.state, run.failures) = (RunState::Lost, run.failures.saturating_add(1));
            }
        }
        // A record that was taken back has left its id and its time, and its firing must not come again.
        while let Some(seq) = self.store.seq_of(&Run::id(&entry.turn_id, steps.wrapping_add(1)))? {
            (steps, since) =
                (steps.wrapping_add(1), since.max(self.store.header(seq)?.received_utc));
        }
        let firings =
            spec.check().and_then(|()| spec.when.around(now.max(since), added, jiff::tz::db()));
        let (problem, firings) = (firings.as_ref().err().cloned(), firings.unwrap_or_default());
        let is_new = |firing: &Timestamp| match spec.when {
            When::At(_) => steps == 0 && *firing <= now,
            _ => *firing > since,
        };
        Ok(Job {
            turn_id: entry.turn_id.clone(),
            entity: entry.source.clone(),
            verified: entry.verified,
            project: entry.project.clone(),
            due_utc: firings.last.filter(|firing| !is_held && is_new(firing)),
            next_utc: firings.next,
            run_id: record.map(|record| record.turn_id.clone()),
            spec,
            problem,
            run,
            steps,
        })
    }
}

/// An entity's jobs that keep failing, or have failed their only run. Each has its latest run.
pub(crate) fn failing_jobs(store: &Store, entity: &Name) -> Result<Vec<(JobSpec, Run)>> {
    let ScheduleState { current, failed } = store.projection::<ScheduleState>().clone();
    let (view, mut failing) = (store.view(), Vec::new());
    for seq in failed.iter().filter(|seq| view.is_current(*seq)) {
        let record = store.shared_entry(seq)?;
        let Some(run) = Run::read(&record).filter(|_| record.source == *entity) else { continue };
        let is_live = |seq: &u64| current.contains(*seq) && view.is_current(*seq);
        let Some(job) = store.seq_of(&run.job)?.filter(is_live) else { continue };
        let job = store.shared_entry(job)?;
        let spec = JobSpec::read(&job).filter(|_| job.source == *entity);
        let is_alert = |it: &JobSpec| run.failures >= FAILURES || matches!(it.when, When::At(_));
        failing.extend(spec.filter(is_alert).map(|spec| (spec, run)));
    }
    Ok(failing)
}
