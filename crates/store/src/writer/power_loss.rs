//! Cuts the power at every step of seeded workloads, and compares what is left with what was promised.
//!
//! Sixteen writers send entries, send again what they have no answer to, and have some erased. The
//! segments are tiny, so that the log rolls and packs often. All of it runs on one thread, so a seed and a
//! step replay a failure.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use jiff::Timestamp;
use loom_disk::sim::{Fault, SimDisk};
use loom_schemas::{Name, NewEntry};

use super::*;
use crate::{
    log::{LogError, SegmentLog, Seqs, VisibilityChange, audit},
    records::SystemRecord,
    records::complete,
};

const DIR: &str = "log";
const WRITERS: usize = 16;
const SEGMENT_BYTES: u64 = 1500;
const CUTS: usize = 10_000;

/// What the writers have been told.
struct Promises {
    random: fastrand::Rng,
    /// How many entries each writer has had acknowledged. It sends the next until that is too.
    sent: [u32; WRITERS],
    /// By id, which is also the content's only word.
    stored: BTreeMap<String, u64>,
    /// Ids whose erasure was asked for, and those for which it was acknowledged.
    doomed: BTreeSet<String>,
    erased: BTreeSet<String>,
}

fn secret(id: &str) -> String {
    format!("<text of {id}>")
}

fn start(disk: &SimDisk) -> Result<Committer, StoreError> {
    let log: Arc<dyn Log> =
        Arc::new(SegmentLog::open_with(Arc::new(disk.clone()), Path::new(DIR), SEGMENT_BYTES)?);
    let catalog = Catalog::in_memory(&log)?;
    Ok(Committer { log, catalog, key: Arc::default(), group: Group::default() })
}

impl Committer {
    /// Commits each entry as a submission of its own, all in one group.
    fn round(&mut self, entries: Vec<Entry>) -> Vec<Reply> {
        let submit = |entry| {
            let (reply, handle) = oneshot::channel();
            self.take(Submission {
                entries: vec![PendingEntry::new(entry)],
                preconditions: Preconditions::default(),
                reply,
            });
            AppendHandle(handle)
        };
        let handles: Vec<_> = entries.into_iter().map(submit).collect();
        self.commit();
        handles.into_iter().map(AppendHandle::wait).collect()
    }
}

impl Promises {
    fn new(seed: u64) -> Self {
        let (stored, doomed, erased) = Default::default();
        Self { random: fastrand::Rng::with_seed(seed), sent: [0; WRITERS], stored, doomed, erased }
    }

    fn write(&mut self, server: &mut Committer, writers: &[usize]) {
        let ids: Vec<_> =
            writers.iter().map(|writer| format!("{writer}-{}", self.sent[*writer])).collect();
        let entry = |id: &String| {
            let mut new = NewEntry::new(Name::known("w"), secret(id));
            new.turn_id = id.parse().ok();
            complete(new, Name::known("w"), Timestamp::UNIX_EPOCH)
        };
        for ((writer, id), reply) in
            writers.iter().zip(&ids).zip(server.round(ids.iter().map(entry).collect()))
        {
            if let Ok([Appended::Stored(seq) | Appended::Duplicate(seq)]) = reply.as_deref() {
                self.stored.insert(id.clone(), *seq);
                self.sent[*writer] += 1;
            }
        }
    }

    fn erase(&mut self, server: &mut Committer) {
        let Some((id, seq)) = self.random.choice(&self.stored) else { return };
        self.doomed.insert(id.clone());
        let change =
            VisibilityChange { redacted: Seqs([*seq].into()), ..VisibilityChange::default() };
        let ruled = server.round(vec![change.to_entry(&Name::bookkeeper(), Timestamp::UNIX_EPOCH)]);
        if ruled[0].is_ok() && server.log.discard_torn().is_ok() && server.catalog.purge().is_ok() {
            self.erased.insert(id.clone());
        }
    }

    /// Runs until the workload ends or the machine goes down. A failed call is carried on from.
    fn work(&mut self, disk: &SimDisk, rounds: usize) {
        let Ok(mut server) = start(disk) else { return };
        for _ in (0..rounds).take_while(|_| !disk.is_down()) {
            match self.random.u8(..9) {
                0 | 1 => self.erase(&mut server),
                2 => drop(server.log.seal()),
                3 => while server.log.compact().is_ok_and(|has_more| has_more) {},
                _ => {
                    let writers: Vec<_> =
                        (0..WRITERS).filter(|_| self.random.u8(..6) == 0).collect();
                    self.write(&mut server, &writers);
                }
            }
        }
    }

    /// Does what `loom verify` does, and holds the log to every promise.
    fn check(&self, disk: &SimDisk) -> Result<(), String> {
        let files = disk.contents();
        if self.stored.is_empty() && !files.contains_key(&Path::new(DIR).join("FORMAT")) {
            return Ok(());
        }
        let mut found = BTreeMap::new();
        let mut doubled = None;
        let mut visit = |record: Record| {
            let entry = record.entry()?;
            doubled = found.insert(entry.turn_id.to_string(), entry).or(doubled.take());
            Ok(())
        };
        let audit =
            audit(disk, Path::new(DIR), 0, &[], &mut visit).map_err(|error| error.to_string())?;
        if let Some(problem) = audit
            .damage
            .into_iter()
            .next()
            .or(doubled.map(|entry| format!("{} is stored twice", entry.turn_id)))
        {
            return Err(problem);
        }
        for (id, seq) in &self.stored {
            let is_whole =
                |entry: &Entry| entry.content == Some(secret(id)) || self.doomed.contains(id);
            if !found.get(id).is_some_and(|entry| entry.seq == *seq && is_whole(entry)) {
                return Err(format!("{id} was acknowledged at {seq}, and is lost"));
            }
        }
        // The bytes of a pack may not show a text that it holds.
        let lingers = |id: &&String| {
            found.get(*id).is_some_and(|entry| entry.content.is_some())
                || files
                    .values()
                    .any(|file| memchr::memmem::find(file, secret(id).as_bytes()).is_some())
        };
        self.erased
            .iter()
            .find(lingers)
            .map_or(Ok(()), |id| Err(format!("{id} was erased, and is back")))
    }
}

/// One life with `fault` at `step`, and a second in which the power fails again. Returns how many
/// cuts there were, or `None` if the first life has no such step.
fn live(seed: u64, step: u64, fault: Fault, disk: &SimDisk) -> Result<Option<usize>, String> {
    let mut promises = Promises::new(seed);
    disk.fail_at(step, fault);
    promises.work(disk, 7);
    if disk.steps() <= step {
        return Ok(None);
    }
    disk.reboot();
    promises.check(disk)?;

    // Early enough, now and then, to fall within the recovery itself.
    disk.fail_at(disk.steps() + promises.random.u64(..16), Fault::PowerCut);
    while !disk.is_down() {
        start(disk)
            .map(drop)
            .or_else(|error| if disk.is_down() { Ok(()) } else { Err(error.to_string()) })?;
        promises.work(disk, 4);
    }
    disk.reboot();
    promises.check(disk)?;

    let mut server = start(disk).map_err(|error| error.to_string())?;
    let before: u32 = promises.sent.iter().sum();
    promises.write(&mut server, &std::array::from_fn::<_, WRITERS, _>(|writer| writer));
    assert_eq!(
        promises.sent.iter().sum::<u32>() - before,
        16,
        "after recovery, every writer gets through"
    );
    promises.check(disk).map(|()| Some(if fault == Fault::Kill { 1 } else { 2 }))
}

/// Tries every step of one seed after another, until there have been enough cuts.
fn campaign(prepare: fn(&SimDisk)) -> Result<(), String> {
    let mut cuts = 0;
    for seed in 0.. {
        let fault = [Fault::PowerCut, Fault::Io, Fault::PowerCut, Fault::Full, Fault::Kill]
            [usize::try_from(seed % 5).unwrap()];
        for step in 0.. {
            let disk = SimDisk::new(seed << 16 | step);
            prepare(&disk);
            match live(seed, step, fault, &disk)
                .map_err(|problem| format!("seed {seed}, {fault:?} at step {step}: {problem}"))?
            {
                Some(more) => cuts += more,
                None => break,
            }
        }
        if cuts >= CUTS {
            break;
        }
    }
    Ok(())
}

#[test]
fn ten_thousand_power_cuts_lose_nothing_and_double_nothing() {
    assert_eq!(campaign(|_| {}), Ok(()));
}

#[test]
fn without_syncs_the_same_campaign_fails() {
    assert!(campaign(SimDisk::skip_syncs).is_err());
}

#[test]
fn a_submission_that_meets_a_read_error_stores_none_of_its_entries() {
    /// It takes appends, and can read nothing back.
    struct Unreadable(Arc<dyn Log>);
    impl Log for Unreadable {
        fn head(&self) -> Head {
            self.0.head()
        }
        fn append(&self, records: &[Record]) -> Result<(), LogError> {
            self.0.append(records)
        }
        fn scan(&self, seq: u64, _: usize) -> Result<Vec<Record>, LogError> {
            Err(LogError::Unreadable { seq, cause: "a bad sector".into() })
        }
        fn erase(&self, seqs: &roaring::RoaringTreemap) -> Result<(), LogError> {
            self.0.erase(seqs)
        }
        fn compact(&self) -> Result<bool, LogError> {
            self.0.compact()
        }
        fn discard_torn(&self) -> Result<(), LogError> {
            self.0.discard_torn()
        }
        fn seal(&self) -> Result<(), LogError> {
            self.0.seal()
        }
    }
    let entry = |text| {
        complete(NewEntry::new(Name::known("w"), text), Name::known("w"), Timestamp::UNIX_EPOCH)
    };
    let (mut server, stored, new) = (start(&SimDisk::new(0)).unwrap(), entry("old"), entry("new"));
    assert!(server.round(vec![stored.clone()])[0].is_ok());
    server.log = Arc::new(Unreadable(server.log));

    let (reply, handle) = oneshot::channel();
    let entries = [new.clone(), stored].map(PendingEntry::new).into();
    server.take(Submission { entries, preconditions: Preconditions::default(), reply });
    let next = server.round(vec![new]);
    assert!(AppendHandle(handle).wait().is_err());
    assert!(matches!(next[0].as_deref(), Ok([Appended::Stored(2)])), "{next:?}");
}
