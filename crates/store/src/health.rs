//! What is wrong with the disk: entries that it no longer gives back, which reads go on without, and
//! writes that it does not take.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use crate::{
    log::LogError,
    store::{Result, Store, StoreError},
};

/// How much of the log one step of a check reads, and what an unreadable entry counts for.
const STEP_BYTES: usize = 4 << 20;
const FAILURE_BYTES: usize = 16 << 10;
const CHECK_INTERVAL: SignedDuration = SignedDuration::from_hours(24);

/// What has been found since the server started.
#[derive(Clone)]
pub struct Damage {
    pub seqs: Arc<RoaringTreemap>,
    pub since: Timestamp,
    /// What was wrong with the first.
    pub cause: String,
}

/// A write that failed, with none stored since.
#[derive(Clone)]
pub struct FailedWrite {
    /// Where the log ended.
    pub head: u64,
    pub since: Timestamp,
    pub error: String,
}

#[derive(Default)]
pub(super) struct Health {
    failed_write: Mutex<Option<FailedWrite>>,
    damage: Mutex<Option<Damage>>,
    /// When the present check began, and what it has yet to read.
    check: Mutex<Option<(Timestamp, std::ops::Range<u64>)>>,
}

impl Store {
    pub fn note_failed_write(&self, error: &StoreError) {
        if let (StoreError::NotWritten(error), None) = (error, self.failed_write()) {
            let failed =
                FailedWrite { head: self.head().seq, since: self.now(), error: error.clone() };
            *self.health.failed_write.lock() = Some(failed);
        }
    }

    pub fn failed_write(&self) -> Option<FailedWrite> {
        let head = self.head().seq;
        self.health.failed_write.lock().clone().filter(|failed| failed.head == head)
    }

    pub fn damage(&self) -> Option<Damage> {
        self.health.damage.lock().clone()
    }

    pub(super) fn is_damaged(&self, seq: u64) -> bool {
        self.damage().is_some_and(|damage| damage.seqs.contains(seq))
    }

    /// Passes on the result of reading the log at `seq`, and notes any damage.
    pub(super) fn checked<T>(&self, seq: u64, read: Result<T, LogError>) -> Result<T> {
        if let Err(error @ (LogError::Damaged { .. } | LogError::DamagedCopy(_))) = &read {
            let mut damage = self.health.damage.lock();
            let damage = damage.get_or_insert_with(|| {
                tracing::error!(%error, "an entry cannot be read");
                Damage { seqs: Arc::default(), since: self.now(), cause: error.to_string() }
            });
            Arc::make_mut(&mut damage.seqs).insert(seq);
        }
        Ok(read?)
    }

    /// Reads again for as long as a failure has found new damage, which the next view leaves out.
    pub fn despite_damage<T, E>(&self, mut read: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        let known = || self.damage().map(|damage| damage.seqs.len());
        loop {
            let before = known();
            match read() {
                Err(_) if known() > before => {}
                result => return result,
            }
        }
    }

    /// Reads a little more of the log, so that all of it is checked after each start and each day.
    pub fn check_some(&self) -> Result<()> {
        let (mut check, now) = (self.health.check.lock(), self.now());
        check.take_if(|(began, left)| {
            left.is_empty() && now.duration_since(*began) > CHECK_INTERVAL
        });
        let (_, left) = check.get_or_insert_with(|| (now, 1..self.log.head().seq + 1));
        let mut bytes = 0;
        while !left.is_empty() && bytes < STEP_BYTES {
            let (count, size) = match self.records_after(left.start - 1) {
                Ok(records) => (records.len(), records.iter().map(crate::log::Record::size).sum()),
                Err(_) if self.is_damaged(left.start) => (1, FAILURE_BYTES),
                Err(error) => return Err(error),
            };
            left.start += count.max(1) as u64;
            bytes += size;
        }
        Ok(())
    }
}
