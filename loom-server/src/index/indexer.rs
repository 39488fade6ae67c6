//! Writes the search index: adds what the log has gained, and removes what it has erased.

use std::{
    mem,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use loom_schemas::{Head, Json};
use roaring::RoaringTreemap;
use tantivy::{
    Index, IndexReader, IndexWriter, ReloadPolicy, TantivyError,
    directory::MmapDirectory,
    indexer::{LogMergePolicy, NoMergePolicy, UserOperation},
};

use super::{
    Checkpoint, Finder, IndexError, SCAN_BYTES, fields, having_seq::HavingSeq, is_quick_to_check,
};
use crate::log::{Log, Ruling};

/// For each thread. The more entries a segment has, the less its list of words costs for each.
const WRITER_BYTES: usize = 64 << 20;
const WRITER_THREADS: usize = 2;
/// Larger segments are not merged further, so that an erasure rewrites little.
const MERGEABLE_ENTRIES: usize = 30_000;

pub(super) struct Indexer {
    log: Arc<dyn Log>,
    index: Index,
    reader: IndexReader,
    /// With how far it has been fed. Dropped after a failure, which discards all that it had not committed.
    writer: Option<(IndexWriter, Head)>,
    /// What `reader` shows.
    committed: Head,
    /// Whether deleted words may be left in some file. A crash may have left them.
    needs_purge: bool,
}

impl Indexer {
    pub(super) fn open(dir: &Path, log: &Arc<dyn Log>) -> Result<Self, IndexError> {
        let index = fields::builder()
            .open_or_create(MmapDirectory::open(dir).map_err(TantivyError::from)?)?;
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
        Ok(Self { log: Arc::clone(log), index, reader, writer: None, committed, needs_purge: true })
    }

    pub(super) fn finder(&self, earlier: Option<&Finder>) -> Result<Finder, IndexError> {
        Finder::new(self.reader.searcher(), self.committed.seq, earlier)
    }

    /// How many entries the log has that have not been fed.
    pub(super) fn unfed(&self) -> u64 {
        self.log.head().seq - self.writer.as_ref().map_or(self.committed, |(_, fed)| *fed).seq
    }

    /// Makes all that has been fed searchable, and removes what has been erased.
    pub(super) fn commit(&mut self) -> Result<(), IndexError> {
        if let Some((mut writer, fed)) = self.writer.take_if(|(_, fed)| *fed != self.committed) {
            let mut commit = writer.prepare_commit()?;
            commit.set_payload(Json::of(&Checkpoint::at(fed)).text());
            commit.commit()?;
            self.reader.reload()?;
            (self.committed, self.writer) = (fed, Some((writer, fed)));
        }
        if self.needs_purge { self.purge() } else { Ok(()) }
    }

    /// Indexes up to the present head, or for about `limit`. No search sees that until a commit.
    pub(super) fn feed(&mut self, limit: Duration) -> Result<(), IndexError> {
        if self.unfed() == 0 {
            return Ok(());
        }
        let (writer, mut head) = match self.writer.take() {
            Some(fed) => fed,
            None => (self.new_writer()?, self.committed),
        };
        let (goal, started) = (self.log.head().seq, Instant::now());
        while head.seq < goal && started.elapsed() < limit {
            // All of it goes to one thread, so that a small commit makes one segment.
            let mut batch = Vec::new();
            for record in self.log.scan(head.seq + 1, SCAN_BYTES)? {
                let entry = record.entry()?;
                if let Some(ruling) = Ruling::of(&entry).filter(|it| !it.erased().is_empty()) {
                    writer.run(mem::take(&mut batch))?;
                    self.erase(&writer, &ruling.erased())?;
                }
                if !record.is_erased() || !entry.refs.is_empty() {
                    batch.push(UserOperation::Add(fields::document(&entry)));
                }
                head = record.head()?;
            }
            writer.run(batch)?;
        }
        self.writer = Some((writer, head));
        Ok(())
    }

    fn erase(&mut self, writer: &IndexWriter, seqs: &RoaringTreemap) -> Result<(), IndexError> {
        self.needs_purge = true;
        writer.delete_query(Box::new(HavingSeq(Arc::new(seqs.clone()))))?;
        for seq in seqs {
            // What was built on an erased entry must still be found through its links.
            let remains = self.log.read(seq)?.erased()?.entry()?;
            if !remains.refs.is_empty() {
                writer.add_document(fields::document(&remains))?;
            }
        }
        Ok(())
    }

    fn new_writer(&mut self) -> Result<IndexWriter, IndexError> {
        // A commit that reported failure may have been made all the same.
        let committed = last_commit(&self.index)?.head;
        self.reader.reload()?;
        self.committed = committed;
        let writer =
            self.index.writer_with_num_threads(WRITER_THREADS, WRITER_THREADS * WRITER_BYTES)?;
        // A commit that failed may have left a file under the very name that the next would give it.
        writer.garbage_collect_files().wait()?;
        let mut policy = LogMergePolicy::default();
        policy.set_max_docs_before_merge(MERGEABLE_ENTRIES);
        writer.set_merge_policy(Box::new(policy));
        Ok(writer)
    }

    /// A deleted document's words stay in its segment until that is written anew.
    fn purge(&mut self) -> Result<(), IndexError> {
        self.writer.take().map(|(writer, _)| writer.wait_merging_threads()).transpose()?;
        let mut writer = self.new_writer()?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        // Only the ids are kept: a segment's files are not removed while its description is held.
        let stained = self
            .index
            .searchable_segment_metas()?
            .into_iter()
            .filter(tantivy::SegmentMeta::has_deletes);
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

fn last_commit(index: &Index) -> Result<Checkpoint, IndexError> {
    match index.load_metas()?.payload {
        Some(payload) => serde_json::from_str(&payload).map_err(|error| {
            IndexError::Unusable(format!("has an unreadable checkpoint: {error}"))
        }),
        None => Ok(Checkpoint::at(Head::default())),
    }
}
