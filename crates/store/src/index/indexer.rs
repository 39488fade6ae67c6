//! Writes the search index: adds what the log has gained, and removes what it has erased.

use std::{
    fs, mem,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use loom_schemas::{Head, Json};
use roaring::RoaringTreemap;
use tantivy::{
    FutureResult, Index, IndexReader, IndexWriter, ReloadPolicy, SegmentMeta,
    index::SegmentId,
    indexer::{LogMergePolicy, NoMergePolicy},
};

use super::{
    UNUSED_ARENA_BYTES, directory::SyncingDirectory, fields, having_seq::HavingSeq,
    segment_builder::SegmentBuilder, snapshot::IndexSnapshot,
};
use crate::{
    derived_files::{Checkpoint, IndexError, Result, SCAN_BYTES, is_quick_to_check},
    log::{Log, VisibilityChange},
    records::SystemRecord,
};

/// The more entries a segment has, the less its list of words costs for each.
const SEGMENT_BYTES: usize = 96 << 20;
/// Segments up to this size are merged as they come.
const SMALL_ENTRIES: u32 = 30_000;
/// Larger ones are joined in quiet times, since a search pays for each. They stop growing once they
/// have about this many, so that an erasure rewrites little.
const FULL_ENTRIES: u32 = 160_000;
/// A join most likely fails for lack of room, and each try takes what is left from the log.
const JOIN_RETRY: Duration = Duration::from_mins(10);

pub(super) struct Indexer {
    log: Arc<dyn Log>,
    index: Index,
    reader: IndexReader,
    /// Dropped after a failure, which discards all that it had not committed.
    writing: Option<Writing>,
    /// What `reader` shows.
    committed: Head,
    /// Whether deleted words may be left in some file. A crash may have left them.
    needs_purge: bool,
    failed_join: Option<Instant>,
}

/// What has been fed since the last commit.
struct Writing {
    writer: IndexWriter,
    builder: SegmentBuilder,
    erased: RoaringTreemap,
    head: Head,
    joining: Option<FutureResult<Option<SegmentMeta>>>,
}

impl Writing {
    fn flush(&mut self) -> Result<()> {
        let segment = mem::take(&mut self.builder).write(self.writer.index())?;
        Ok(segment.map_or(Ok(()), |segment| self.writer.add_segment(segment))?)
    }

    /// The writer is good for only one of these, since a later segment of remains would not be spared.
    fn erase(&mut self, log: &dyn Log) -> Result<()> {
        let (seqs, mut remains) = (mem::take(&mut self.erased), SegmentBuilder::default());
        for seq in &seqs {
            // What was built on an erased entry must still be found through its links.
            let entry = log.read(seq)?.erased()?.entry()?;
            if !entry.refs.is_empty() {
                remains.add(&entry);
            }
        }
        let remains = remains.write(self.writer.index())?;
        let spared = remains.as_ref().map(SegmentMeta::id);
        self.writer.delete_query(Box::new(HavingSeq { seqs: seqs.iter().collect(), spared }))?;
        Ok(remains.map_or(Ok(()), |segment| self.writer.add_segment(segment))?)
    }
}

impl Indexer {
    pub(super) fn open(dir: &Path, log: &Arc<dyn Log>) -> Result<Self> {
        let index = fields::builder().open_or_create(SyncingDirectory::open(dir)?)?;
        if is_quick_to_check(dir)? && !index.validate_checksum()?.is_empty() {
            return Err(IndexError::Unusable("fails its checksums".into()));
        }
        let committed = last_commit(&index)?.confirm(&**log)?;
        let reader: IndexReader =
            index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        // The list of segments has no checksum of its own, and says how many entries each holds.
        for segment in reader.searcher().segment_readers() {
            if segment.fast_fields().u64(fields::SEQ)?.num_docs() != segment.max_doc() {
                return Err(IndexError::Unusable("miscounts its entries".into()));
            }
        }
        Ok(Self {
            log: Arc::clone(log),
            index,
            reader,
            writing: None,
            committed,
            needs_purge: true,
            failed_join: None,
        })
    }

    pub(super) fn snapshot(&self, earlier: Option<&IndexSnapshot>) -> Result<IndexSnapshot> {
        IndexSnapshot::new(self.reader.searcher().segment_readers(), self.committed.seq, earlier)
    }

    /// How many entries the log has that have not been fed.
    pub(super) fn unfed(&self) -> u64 {
        self.log.head().seq - self.writing.as_ref().map_or(self.committed, |it| it.head).seq
    }

    /// Makes all that has been fed searchable. What has been erased stays in the files until a [purge](Self::purge).
    pub(super) fn commit(&mut self) -> Result<()> {
        if let Some(mut writing) = self.writing.take_if(|writing| writing.head != self.committed) {
            writing.flush()?;
            if !writing.erased.is_empty() {
                self.needs_purge = true;
                writing.erase(&*self.log)?;
            }
            let mut commit = writing.writer.prepare_commit()?;
            commit.set_payload(Json::of(&Checkpoint::at(writing.head)).text());
            commit.commit()?;
            self.reader.reload()?;
            (self.committed, self.writing) = (writing.head, Some(writing));
        }
        Ok(())
    }

    pub(super) fn needs_purge(&self) -> bool {
        self.needs_purge
    }

    /// Indexes up to the present head, or for about `limit`. No search sees that until a commit.
    pub(super) fn feed(&mut self, limit: Duration) -> Result<()> {
        if self.unfed() == 0 {
            return Ok(());
        }
        let mut writing = self.take_writing()?;
        let (goal, started) = (self.log.head().seq, Instant::now());
        while writing.head.seq < goal && started.elapsed() < limit {
            for record in self.log.scan(writing.head.seq + 1, SCAN_BYTES)? {
                let entry = record.entry()?;
                writing.erased.extend(
                    VisibilityChange::from_entry(&entry).iter().flat_map(VisibilityChange::erased),
                );
                if !record.is_erased() || !entry.refs.is_empty() {
                    writing.builder.add(&entry);
                }
                writing.head = record.head()?;
            }
            if writing.builder.bytes() >= SEGMENT_BYTES {
                writing.flush()?;
            }
        }
        self.writing = Some(writing);
        Ok(())
    }

    /// Takes up what merges have made, and starts to join the next few segments.
    pub(super) fn tidy(&mut self) -> Result<()> {
        if let Some(Writing { joining, writer, .. }) = &mut self.writing
            && let Some(join) = joining
        {
            let Some(outcome) = join.now_or_never() else { return Ok(()) };
            *joining = None;
            if let Err(error) = outcome {
                tracing::warn!(%error, "the search index was not tidied; that is tried again later");
                self.failed_join = Some(Instant::now());
                writer.garbage_collect_files().wait()?;
            }
        }
        let (merged, read) = (self.index.searchable_segment_ids()?, self.reader.searcher());
        if self.writing.is_some() && merged.len() != read.segment_readers().len() {
            self.reader.reload()?;
        }
        if self.failed_join.is_none_or(|failed| failed.elapsed() > JOIN_RETRY)
            && let Some(segments) = self.next_to_join()?
        {
            let mut writing = self.take_writing()?;
            writing.joining = Some(writing.writer.merge(&segments));
            self.writing = Some(writing);
        }
        Ok(())
    }

    /// Returns once no thread writes to the index any more. A merge that fails has changed nothing.
    pub(super) fn finish(self) {
        let _ = self.writing.map(|writing| writing.writer.wait_merging_threads());
    }

    /// The oldest of those that are neither small nor full, if they make a full one.
    fn next_to_join(&self) -> Result<Option<Vec<SegmentId>>> {
        let (searcher, mut middling) = (self.reader.searcher(), Vec::new());
        for segment in searcher.segment_readers() {
            if (SMALL_ENTRIES + 1..FULL_ENTRIES * 3 / 4).contains(&segment.num_docs()) {
                middling.push((segment.fast_fields().u64(fields::SEQ)?.min_value(), segment));
            }
        }
        middling.sort_by_key(|(first, _)| *first);
        let (mut chosen, mut entries) = (Vec::new(), 0);
        for (_, segment) in middling {
            chosen.push(segment.segment_id());
            entries += segment.num_docs();
            if entries >= FULL_ENTRIES {
                return Ok(Some(chosen));
            }
        }
        Ok(None)
    }

    fn take_writing(&mut self) -> Result<Writing> {
        if let Some(writing) = self.writing.take() {
            return Ok(writing);
        }
        let (writer, (builder, erased, joining)) = (self.new_writer()?, Default::default());
        Ok(Writing { writer, builder, erased, head: self.committed, joining })
    }

    fn new_writer(&mut self) -> Result<IndexWriter> {
        // A commit that reported failure may have been made all the same.
        let committed = last_commit(&self.index)?.head;
        self.reader.reload()?;
        self.committed = committed;
        let writer = self.index.writer_with_num_threads(1, UNUSED_ARENA_BYTES)?;
        // A commit that failed may have left a file under the very name that the next would give it.
        writer.garbage_collect_files().wait()?;
        let mut policy = LogMergePolicy::default();
        policy.set_max_docs_before_merge(SMALL_ENTRIES as usize);
        writer.set_merge_policy(Box::new(policy));
        Ok(writer)
    }

    /// A deleted document's words stay in its segment until that is written anew.
    pub(super) fn purge(&mut self) -> Result<()> {
        self.writing.take().map(|writing| writing.writer.wait_merging_threads()).transpose()?;
        let mut writer = self.new_writer()?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        // Only the ids are kept: a segment's files are not removed while its description is held.
        let stained =
            self.index.searchable_segment_metas()?.into_iter().filter(SegmentMeta::has_deletes);
        for segment in stained.map(|segment| segment.id()).collect::<Vec<_>>() {
            writer.merge(&[segment]).wait()?;
        }
        writer.wait_merging_threads()?;
        let collected = self.new_writer()?.garbage_collect_files().wait()?;
        if let Some(file) = collected.failed_to_delete_files.first() {
            return Err(IndexError::Unusable(format!("cannot remove {}", file.display())));
        }
        self.needs_purge = false;
        Ok(())
    }
}

fn last_commit(index: &Index) -> Result<Checkpoint> {
    match index.load_metas()?.payload {
        Some(payload) => serde_json::from_str(&payload).map_err(|error| {
            IndexError::Unusable(format!("has an unreadable checkpoint: {error}"))
        }),
        None => Ok(Checkpoint::at(Head::default())),
    }
}

/// How far the index in `dir` has been saved, read without opening it.
pub(crate) fn saved_index_head(dir: &Path) -> Option<Head> {
    let meta: serde_json::Value =
        serde_json::from_slice(&fs::read(dir.join("meta.json")).ok()?).ok()?;
    Some(serde_json::from_str::<Checkpoint>(meta["payload"].as_str()?).ok()?.head)
}
