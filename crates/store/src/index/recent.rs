//! Segments in memory, for the entries that the index has not yet committed.
//!
//! A commit syncs files, so a reader who waited for one would wait on the disk, and on whatever the indexer is
//! busy with. Instead the first reader to need new entries indexes them itself, and all later ones share that.
//! Small segments are joined, so that there are only a few. A commit lets go of the entries that it covers.

use std::{ops::RangeInclusive, sync::Arc};

use loom_schemas::Entry;

use super::{in_memory::InMemory, segment::Segment, stems::Stems};
use crate::{
    derived_files::{Result, SCAN_BYTES},
    log::{Log, Record},
};

/// A new segment takes in the one before it unless that is this many times larger, or they are this large together.
const GROWTH: usize = 4;
const JOINED_BYTES: usize = 1 << 20;

#[derive(Clone)]
struct Part {
    seqs: RangeInclusive<u64>,
    /// Of its records, at the most.
    bytes: usize,
    terms: Arc<InMemory>,
    /// `None` if they are all erased.
    segment: Option<Arc<Segment>>,
}

impl Part {
    fn new(seqs: RangeInclusive<u64>, bytes: usize, terms: InMemory) -> Self {
        let terms = Arc::new(terms);
        Self { seqs, bytes, segment: terms.segment().map(Arc::new), terms }
    }
}

/// In the log's order. While the index is rebuilt, there is a gap between the commit and the newest.
#[derive(Clone, Default)]
pub(super) struct Recent(Vec<Part>);

impl Recent {
    pub(super) fn forget_up_to(&mut self, committed: u64) {
        self.0.retain(|part| *part.seqs.end() > committed);
        if let Some(part) = self.0.first_mut().filter(|part| part.seqs.contains(&committed)) {
            *part = Part::new(
                committed + 1..=*part.seqs.end(),
                part.bytes,
                part.terms.after(committed),
            );
        }
    }

    /// The segments that follow `seq` without a gap, and the `seq` that they reach.
    pub(super) fn after(&self, seq: u64) -> (Vec<Arc<Segment>>, u64) {
        let (mut segments, mut reached) = (Vec::new(), seq);
        for part in &self.0 {
            if *part.seqs.start() == reached + 1 {
                segments.extend(part.segment.clone());
                reached = *part.seqs.end();
            }
        }
        (segments, reached)
    }

    /// About how many of the entries from a commit up to `seq` it lacks.
    pub(super) fn missing(&self, committed: u64, seq: u64) -> u64 {
        let held: u64 = self.0.iter().map(|part| part.seqs.end() + 1 - part.seqs.start()).sum();
        seq.saturating_sub(committed + held)
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.iter().map(|part| part.bytes).sum()
    }

    /// Indexes what it lacks of `seqs`. Returns false, and stops, if that is over `most` bytes.
    pub(super) fn extend(
        &mut self,
        log: &dyn Log,
        stems: &mut Stems,
        seqs: RangeInclusive<u64>,
        mut most: usize,
    ) -> Result<bool> {
        while let mut first = self.after(seqs.start() - 1).1 + 1
            && seqs.contains(&first)
        {
            let mut at = self.0.partition_point(|part| *part.seqs.start() < first);
            let last = self.0.get(at).map_or(*seqs.end(), |next| next.seqs.start() - 1);
            let Some(records) = read(log, first..=last, most)? else { return Ok(false) };
            let mut bytes = records.iter().map(Record::size).sum::<usize>();
            most -= bytes;
            let entries = records.iter().filter_map(|record| indexed(record).transpose());
            let mut terms = InMemory::of(&entries.collect::<Result<Vec<_>>>()?, stems);
            while let Some(before) = self.0[..at].last()
                && seqs.contains(before.seqs.start())
                && before.bytes < GROWTH * bytes
                && before.bytes + bytes <= JOINED_BYTES
            {
                (first, bytes, at) = (*before.seqs.start(), bytes + before.bytes, at - 1);
                terms = self.0.remove(at).terms.and(terms);
            }
            self.0.insert(at, Part::new(first..=last, bytes, terms));
        }
        Ok(true)
    }
}

/// An erased entry is kept only if it has `refs`, as in the files.
fn indexed(record: &Record) -> Result<Option<Entry>> {
    Ok(Some(record.entry()?).filter(|entry| !record.is_erased() || !entry.refs.is_empty()))
}

/// `None` if they are over `most` bytes.
fn read(log: &dyn Log, seqs: RangeInclusive<u64>, most: usize) -> Result<Option<Vec<Record>>> {
    let (mut records, mut bytes) = (Vec::new(), 0);
    while let next = seqs.start() + records.len() as u64
        && next <= *seqs.end()
    {
        for record in
            log.scan(next, SCAN_BYTES)?.into_iter().take_while(|record| seqs.contains(&record.seq))
        {
            bytes += record.size();
            records.push(record);
        }
        if bytes > most {
            return Ok(None);
        }
    }
    Ok(Some(records))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use jiff::Timestamp;
    use loom_disk::sim::SimDisk;
    use loom_schemas::{Name, NewEntry};

    use super::*;
    use crate::{
        log::{PendingEntry, SegmentLog},
        records::complete,
    };

    #[test]
    fn each_entry_after_a_commit_is_in_one_of_a_few_segments() {
        let log =
            SegmentLog::open_with(Arc::new(SimDisk::new(0)), Path::new("log"), 1 << 20).unwrap();
        let (mut recent, mut committed) = (Recent::default(), 0);
        let (mut random, stems) = (fastrand::Rng::with_seed(1), &mut Stems::default());
        for _ in 0..100 {
            for _ in 0..random.u8(1..4) {
                let new = NewEntry::new(Name::known("w"), "the relay is up");
                let entry = complete(new, Name::known("w"), Timestamp::UNIX_EPOCH);
                log.append(&[PendingEntry::new(entry).chain(log.head()).1]).unwrap();
            }
            let head = log.head().seq;
            if random.u8(..10) == 0 {
                committed = random.u64(committed..head);
                recent.forget_up_to(committed);
            }
            assert!(!recent.extend(&log, stems, committed + 1..=head, 0).unwrap());
            assert!(recent.extend(&log, stems, committed + 1..=head, usize::MAX).unwrap());

            let (segments, reached) = recent.after(committed);
            let seqs =
                segments.iter().flat_map(|it| it.columns.whole().ids.map(|id| it.columns.seq(id)));
            assert!(seqs.eq(committed + 1..=head) && reached == head);
            assert!(segments.len() <= 6, "{}", segments.len());
        }
    }
}
