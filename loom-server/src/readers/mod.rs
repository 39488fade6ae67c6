//! Who has read what by a list, by an id, by the tail or by a peek, so that they are told if it is taken back.
//!
//! A read only adds to a set in memory. The sets are written each second, and before a taking-back is
//! planned. If a taking-back comes between a read and its record all the same, here or on another server,
//! the record brings its own notice.

mod notices;
mod records;

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{Entry, Name};
use loom_store::{
    Header, ReadRecorded, Seqs, Store, SystemRecord, View, VisibilityChange, until_current,
};
use parking_lot::{Mutex, RwLock};
use roaring::RoaringTreemap;

pub(crate) use self::{
    notices::{NoticeKind, NoticeRecord},
    records::{ReadRecord, SearchRecord, TakeBackRecord},
};
use crate::{Result, access::Caller, jobs::Jobs};

/// A server that is killed forgets who has read what in the last stretch of this length.
const INTERVAL: Duration = Duration::from_secs(1);
/// What an entity reads again within this time, as a board or a dashboard does, is recorded once.
const REPEATS: SignedDuration = SignedDuration::from_hours(1);

pub(crate) struct Readers {
    store: Arc<Store>,
    by_entity: Mutex<BTreeMap<Name, Reader>>,
    /// Held while records are on their way, so that whoever asks next finds them written.
    recording: Mutex<()>,
    /// Shared from choosing what to show until that is recorded; held alone to take something back.
    pub(crate) showing: RwLock<()>,
}

struct Reader {
    recorded: RoaringTreemap,
    recorded_since: Timestamp,
    pending: RoaringTreemap,
    /// The log's head before the first of the pending reads.
    head: u64,
}

impl Reader {
    fn new(head: u64, now: Timestamp) -> Self {
        let (recorded, pending) = Default::default();
        Self { recorded, recorded_since: now, pending, head }
    }
}

impl Readers {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            by_entity: Mutex::default(),
            recording: Mutex::default(),
            showing: RwLock::default(),
        }
    }

    pub(crate) fn schedule(self: &Arc<Self>, jobs: &mut Jobs) {
        jobs.spawn(jobs.repeat("recording reads", INTERVAL, self, Self::record));
    }

    /// `head` is where the log ended before the read.
    pub(crate) fn note(&self, caller: &Caller, head: u64, seqs: impl IntoIterator<Item = u64>) {
        let Some(entity) = caller.named_entity() else { return };
        let (seqs, now) = (RoaringTreemap::from_iter(seqs), self.store.now());
        let mut readers = self.by_entity.lock();
        let reader = readers.entry(entity.clone()).or_insert_with(|| Reader::new(head, now));
        reader.head = if reader.pending.is_empty() { head } else { head.min(reader.head) };
        reader.pending |= seqs - &reader.recorded;
    }

    /// Records the pending reads if something has been taken back since one, so that its notice is due.
    pub(crate) fn record_if_taken_back(&self) -> Result<()> {
        let last = self.store.visibility().last_take_back;
        let is_overtaken = |reader: &Reader| !reader.pending.is_empty() && reader.head < last;
        let is_due = self.by_entity.lock().values().any(is_overtaken);
        if is_due { self.record() } else { Ok(()) }
    }

    pub(crate) fn record(&self) -> Result<()> {
        let (_alone, now) = (self.recording.lock(), self.store.now());
        let mut due = Vec::new();
        self.by_entity.lock().retain(|entity, reader| {
            if !reader.pending.is_empty() {
                reader.recorded |= &reader.pending;
                due.push((entity.clone(), mem::take(&mut reader.pending), reader.head));
            }
            now.duration_since(reader.recorded_since) < REPEATS
        });
        if due.is_empty() {
            return Ok(());
        }
        let _showing = self.showing.read();
        let written = until_current(|| {
            let (view, mut entries) = (self.store.view(), Vec::new());
            for (entity, seqs, head) in &due {
                entries.extend(self.missed_notices(&view, entity, seqs, *head)?);
                entries.push(ReadRecord { read: Seqs(seqs.clone()) }.to_entry(entity, now));
            }
            Ok((self.store.record_read(entries, &view)? != ReadRecorded::Outdated).then_some(()))
        });
        if written.is_err() {
            let mut readers = self.by_entity.lock();
            for (entity, seqs, head) in due {
                let reader = readers.entry(entity).or_insert_with(|| Reader::new(head, now));
                (reader.head, reader.pending) = (head.min(reader.head), &reader.pending | seqs);
            }
        }
        written
    }

    /// The notices that takings-back after `head` would have left, had they known of these reads.
    fn missed_notices(
        &self,
        view: &View,
        entity: &Name,
        read: &RoaringTreemap,
        head: u64,
    ) -> Result<Vec<Entry>> {
        let mut later = self.store.visibility().take_backs.clone();
        later.remove_range(..=head);
        let mut notices = Vec::new();
        for seq in later.iter().take_while(|seq| *seq <= view.head) {
            let Some(change) = VisibilityChange::from_entry(&self.store.entry(seq)?) else {
                continue;
            };
            let headers = |seqs: RoaringTreemap| -> Result<Vec<Header>, _> {
                seqs.iter().map(|seq| self.store.header(seq)).collect()
            };
            let taken = headers(&*change.retracted & read)?;
            let threads =
                headers(((&*change.withdrawn | &*change.redacted) - &*change.retracted) & read)?;
            if change.retracted.is_empty() || (taken.is_empty() && threads.is_empty()) {
                continue;
            }
            let reason = TakeBackRecord::reason_for(seq, view)?;
            let kind = if change.redacted.is_empty() {
                NoticeKind::Retracted
            } else {
                NoticeKind::Redacted
            };
            let [taken, threads] = [&taken, &threads].map(Vec::from_iter);
            let notice = NoticeRecord::new(kind, &taken, &threads, None, None, reason.as_deref());
            notices.push(notice.to_entry(entity, self.store.now()));
        }
        Ok(notices)
    }
}
