//! Who has read what by a list, by an id, by the tail or by a peek, so that they are told if it is taken back.
//!
//! A read only adds to a set in memory. The sets are written each second, and before anything is taken
//! back. If a taking-back comes between a read and its record all the same, here or on another server,
//! the record brings its own notice.

use std::{collections::BTreeMap, mem};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{Entry, Name, text::count};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::{Caller, Error, Service, take_back::RECORD_TYPES};
use crate::{
    index::{Field, Predicate, Sort},
    lens::{NoticeKind, NoticeRecord},
    log::{Header, Ruling, Seqs},
    store::{Showing, StoreError, View, bookkeeping, until_current},
};

pub(super) const READ_RECORD: &str = "read";
/// What an entity reads again within this time, as a board or a dashboard does, is recorded once.
const REPEATS: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(super) struct Reads {
    by_entity: Mutex<BTreeMap<Name, Reader>>,
    /// Held while records are on their way, so that whoever asks next finds them written.
    recording: Mutex<()>,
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

impl Service {
    /// `head` is where the log ended before the read.
    pub(super) fn note_read(
        &self,
        caller: &Caller,
        head: u64,
        seqs: impl IntoIterator<Item = u64>,
    ) {
        let Some(entity) = caller.named_entity() else { return };
        let (seqs, now) = (RoaringTreemap::from_iter(seqs), self.now());
        let mut readers = self.reads.by_entity.lock();
        let reader = readers.entry(entity.clone()).or_insert_with(|| Reader::new(head, now));
        reader.head = if reader.pending.is_empty() { head } else { head.min(reader.head) };
        reader.pending |= seqs - &reader.recorded;
    }

    /// Whether something has been taken back since a read that is not yet recorded.
    pub(super) fn reads_may_be_taken_back(&self) -> bool {
        let last = self.store.standing().last_take_back;
        self.reads.by_entity.lock().values().any(|it| !it.pending.is_empty() && it.head < last)
    }

    pub(crate) fn record_reads(&self) -> Result<(), Error> {
        let (_alone, now) = (self.reads.recording.lock(), self.now());
        let mut due = Vec::new();
        self.reads.by_entity.lock().retain(|entity, reader| {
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
                let content = format!("{entity} read {}", count(seqs.len(), "entry", "entries"));
                let mut record = bookkeeping(READ_RECORD, entity, content, now);
                record.context.set("read", &Seqs(seqs.clone()));
                entries.push(record);
            }
            Ok((self.store.record_showing(entries, &view)? != Showing::Outdated).then_some(()))
        });
        if written.is_err() {
            let mut readers = self.reads.by_entity.lock();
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
    ) -> Result<Vec<Entry>, StoreError> {
        let mut later = self.store.standing().binding.clone();
        later.remove_range(..=head);
        let mut notices = Vec::new();
        for seq in later.iter().take_while(|seq| *seq <= view.head) {
            let Some(ruling) = Ruling::of(&self.store.entry(seq)?) else { continue };
            let headers = |seqs: RoaringTreemap| -> Result<Vec<Header>, StoreError> {
                seqs.iter().map(|seq| self.store.header(seq)).collect()
            };
            let taken = headers(&*ruling.retracted & read)?;
            let threads =
                headers(((&*ruling.withdrawn | &*ruling.redacted) - &*ruling.retracted) & read)?;
            if ruling.retracted.is_empty() || (taken.is_empty() && threads.is_empty()) {
                continue;
            }
            let records =
                Predicate::bookkeeping().and(Predicate::among(Field::EventType, RECORD_TYPES));
            let record =
                view.entries(records.and(!Predicate::After(seq)), Sort::LastArrived, 1)?.pop();
            let reason: Option<String> = record.and_then(|it| it.context.get("reason"));
            let kind = if ruling.redacted.is_empty() {
                NoticeKind::Retracted
            } else {
                NoticeKind::Redacted
            };
            let [taken, threads] = [&taken, &threads].map(Vec::from_iter);
            let notice = NoticeRecord::new(kind, &taken, &threads, None, None, reason.as_deref());
            notices.push(notice.to_entry(entity, self.now()));
        }
        Ok(notices)
    }
}
