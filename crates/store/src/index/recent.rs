//! Segments in memory, for the entries that the index has not yet committed.
//!
//! A commit syncs files, so a reader who waited for one would wait on the disk, and on whatever the indexer is
//! busy with. Instead the first reader to need new entries indexes them itself, and all later ones share that.
//! Small segments are built again as one, so that there are only a few. A commit lets go of those that it covers.

use std::{ops::RangeInclusive, sync::Arc};

use loom_schemas::Entry;
use tantivy::SegmentReader;

use super::{columns::Columns, fields, segment_builder::SegmentBuilder};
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
    /// Of its records.
    bytes: usize,
    /// `None` if they are all erased.
    segment: Option<Segment>,
}

#[derive(Clone)]
pub(super) struct Segment {
    pub(super) reader: SegmentReader,
    pub(super) columns: Arc<Columns>,
}

impl Segment {
    /// `None` if there are no entries.
    pub(super) fn of(entries: &[Entry]) -> Result<Option<Self>> {
        let (index, mut builder) = (fields::builder().create_in_ram()?, SegmentBuilder::default());
        for entry in entries {
            builder.add(entry);
        }
        let Some(meta) = builder.write(&index)? else { return Ok(None) };
        let reader = SegmentReader::open(&index.segment(meta))?;
        Ok(Some(Self { columns: Arc::new(Columns::of(&reader)?), reader }))
    }
}

/// In the log's order. A commit that ends within one leaves a gap before the next.
#[derive(Clone, Default)]
pub(super) struct Recent(Vec<Part>);

impl Recent {
    pub(super) fn forget_up_to(&mut self, committed: u64) {
        self.0.retain(|part| *part.seqs.start() > committed);
    }

    /// The segments that follow a commit without a gap, and the `seq` that they reach.
    pub(super) fn after(&self, committed: u64) -> (Vec<&Segment>, u64) {
        let (mut segments, mut reached) = (Vec::new(), committed);
        for part in &self.0 {
            if *part.seqs.start() == reached + 1 {
                segments.extend(&part.segment);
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

    /// Indexes what is missing from a commit up to `seq`. Returns false, and stops, if that is over `most` bytes.
    pub(super) fn extend(
        &mut self,
        log: &dyn Log,
        committed: u64,
        seq: u64,
        mut most: usize,
    ) -> Result<bool> {
        while let first = self.after(committed).1 + 1
            && first <= seq
        {
            let mut at = self.0.partition_point(|part| *part.seqs.start() < first);
            let last = self.0.get(at).map_or(seq, |next| next.seqs.start() - 1);
            let Some(mut records) = read(log, first..=last, most)? else { return Ok(false) };
            let (mut first, mut bytes) = (first, records.iter().map(Record::size).sum::<usize>());
            most -= bytes;
            let new = first;
            while let Some(before) = self.0[..at].last()
                && before.bytes < GROWTH * bytes
                && before.bytes + bytes <= JOINED_BYTES
            {
                (first, bytes, at) = (*before.seqs.start(), bytes + before.bytes, at - 1);
                self.0.remove(at);
            }
            records.splice(..0, read(log, first..=new - 1, usize::MAX)?.unwrap_or_default());
            let entries = records.iter().filter_map(|record| indexed(record).transpose());
            let segment = Segment::of(&entries.collect::<Result<Vec<_>>>()?)?;
            self.0.insert(at, Part { seqs: first..=last, bytes, segment });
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
        let mut random = fastrand::Rng::with_seed(1);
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
            assert!(!recent.extend(&log, committed, head, 0).unwrap());
            assert!(recent.extend(&log, committed, head, usize::MAX).unwrap());

            let (segments, reached) = recent.after(committed);
            let seqs = segments
                .iter()
                .flat_map(|it| (0..it.reader.max_doc()).map(|id| it.columns.seq(id)));
            assert!(seqs.eq(committed + 1..=head) && reached == head);
            assert!(segments.len() <= 6, "{}", segments.len());
        }
    }
}
