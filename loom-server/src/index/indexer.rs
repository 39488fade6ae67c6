//! Writes the search index: adds what the log has gained, and removes what it has erased.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use loom_schemas::{Head, Json};
use tantivy::{
    Index, IndexReader, IndexWriter, ReloadPolicy, TantivyError, Term,
    directory::MmapDirectory,
    indexer::{LogMergePolicy, NoMergePolicy},
};

use super::{Checkpoint, Finder, IndexError, SCAN_BYTES, fields, is_quick_to_check};
use crate::log::{Log, Ruling};

const WRITER_BYTES: usize = 48 << 20;
/// Larger segments are not merged further, so that an erasure rewrites little.
const MERGEABLE_ENTRIES: usize = 100_000;

pub(super) struct Indexer {
    log: Arc<dyn Log>,
    index: Index,
    reader: IndexReader,
    /// Dropped after a failure, which discards all that it had not committed.
    writer: Option<IndexWriter>,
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

    pub(super) fn finder(&self) -> Finder {
        Finder { searcher: self.reader.searcher(), seq: self.committed.seq }
    }

    /// Indexes up to the present head, or for about `limit`, and commits. Returns whether it got there.
    pub(super) fn advance(&mut self, limit: Duration) -> Result<bool, IndexError> {
        let goal = self.log.head().seq;
        if self.committed.seq < goal {
            self.index_towards(goal, limit)?;
        }
        if self.needs_purge {
            self.purge()?;
        }
        Ok(self.committed.seq >= goal)
    }

    fn index_towards(&mut self, goal: u64, limit: Duration) -> Result<(), IndexError> {
        let mut writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.new_writer()?,
        };
        let started = Instant::now();
        let mut head = self.committed;
        while head.seq < goal && started.elapsed() < limit {
            for record in self.log.scan(head.seq + 1, SCAN_BYTES)? {
                let entry = record.entry()?;
                for seq in Ruling::of(&entry).map(|ruling| ruling.erased()).unwrap_or_default() {
                    self.needs_purge = true;
                    writer.delete_term(Term::from_field_u64(fields::SEQ_FIELD, seq));
                    // What was built on an erased entry must still be found through its links.
                    let remains = self.log.read(seq)?.erased()?.entry()?;
                    if !remains.refs.is_empty() {
                        writer.add_document(fields::document(&remains))?;
                    }
                }
                if !record.is_erased() || !entry.refs.is_empty() {
                    writer.add_document(fields::document(&entry))?;
                }
                head = record.head()?;
            }
        }
        let mut commit = writer.prepare_commit()?;
        commit.set_payload(Json::of(&Checkpoint::at(head)).text());
        commit.commit()?;
        self.reader.reload()?;
        (self.committed, self.writer) = (head, Some(writer));
        Ok(())
    }

    fn new_writer(&mut self) -> Result<IndexWriter, IndexError> {
        // A commit that reported failure may have been made all the same.
        let committed = last_commit(&self.index)?.head;
        self.reader.reload()?;
        self.committed = committed;
        let writer = self.index.writer_with_num_threads(1, WRITER_BYTES)?;
        let mut policy = LogMergePolicy::default();
        policy.set_max_docs_before_merge(MERGEABLE_ENTRIES);
        writer.set_merge_policy(Box::new(policy));
        Ok(writer)
    }

    /// A deleted document's words stay in its segment until that is written anew.
    fn purge(&mut self) -> Result<(), IndexError> {
        self.writer.take().map(IndexWriter::wait_merging_threads).transpose()?;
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
