//! Copies a record, with a note in the place of each entry that is lost.

use loom_schemas::{Entry, Head, Name};
use loom_store::{
    Clock, LogError, PendingEntry, Record, Seqs, SystemRecord, VisibilityChange, bookkeeping,
};

use super::{Cause, Place, Report};
use crate::access::TokenRevoked;

const BATCH_BYTES: usize = 4 << 20;

type Append<'a> = &'a mut dyn FnMut(&[Record]) -> Result<(), LogError>;

pub(super) fn copy_record(
    from: Place,
    append: Append,
    progress: &dyn Fn(u64),
) -> Result<Report, Cause> {
    let mut copy = Copy { append, head: Head::default(), batch: Vec::new(), bytes: 0 };
    let audit = from.audit(&mut |record| {
        progress(record.size() as u64);
        copy.fill_to(record.seq - 1)?;
        copy.push(record.relinked(copy.head.hash)?)
    })?;
    copy.fill_to(audit.last_seq)?;
    let unaccounted = &audit.erased - &audit.ruled_erased;
    if !unaccounted.is_empty() {
        let change = VisibilityChange {
            redacted: Seqs(unaccounted),
            by_operator: true,
            ..VisibilityChange::default()
        };
        copy.add(change.to_entry(&Name::bookkeeper(), Clock::default().now()))?;
    }
    if (audit.has_verified || audit.has_sought) && audit.intact < audit.last_seq {
        copy.add(TokenRevoked::entry(None, Clock::default().now()))?;
    }
    (copy.append)(&copy.batch)?;
    Ok(Report { head: copy.head, ..audit.into() })
}

struct Copy<'a> {
    append: Append<'a>,
    head: Head,
    batch: Vec<Record>,
    bytes: usize,
}

impl Copy<'_> {
    fn fill_to(&mut self, seq: u64) -> Result<(), LogError> {
        while self.head.seq < seq {
            self.add(bookkeeping(
                "lost",
                &Name::bookkeeper(),
                "the entry in this place was lost to damage".into(),
                Clock::default().now(),
            ))?;
        }
        Ok(())
    }

    fn add(&mut self, entry: Entry) -> Result<(), LogError> {
        self.push(PendingEntry::new(entry).chain(self.head).1)
    }

    fn push(&mut self, record: Record) -> Result<(), LogError> {
        self.head = record.head()?;
        self.bytes += record.size();
        self.batch.push(record);
        if self.bytes >= BATCH_BYTES {
            self.bytes = 0;
            (self.append)(&std::mem::take(&mut self.batch))?;
        }
        Ok(())
    }
}
