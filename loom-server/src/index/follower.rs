//! Keeps the search index close behind the log, off the path of any reply.

use std::{
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use loom_schemas::{Head, Json};
use parking_lot::{Condvar, Mutex};
use tantivy::{
    Index, IndexReader, IndexSettings, IndexWriter, ReloadPolicy, directory::MmapDirectory,
    store::Compressor,
};

use super::{Checkpoint, Finder, IndexError, SCAN_BYTES, analyzer, fields, open_or_rebuild};
use crate::log::Log;

/// How far the index may lag when no reader is waiting for it.
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const WRITER_BYTES: usize = 48 << 20;

pub(crate) struct Follower {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    state: Mutex<State>,
    /// Signals both ways: a reader's demand, and a new commit.
    changed: Condvar,
}

struct State {
    finder: Arc<Finder>,
    /// The furthest `seq` that a reader is waiting for.
    wanted: u64,
    /// Why the last attempt to catch up failed.
    failure: Option<String>,
    stopping: bool,
}

impl Follower {
    pub(crate) fn start(dir: &Path, log: &Arc<dyn Log>) -> Result<Self, IndexError> {
        let indexer = open_or_rebuild(dir, || Indexer::open(dir, log))?;
        let state = State { finder: indexer.finder(), wanted: 0, failure: None, stopping: false };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let thread = thread::Builder::new().name("indexer".into()).spawn({
            let shared = Arc::clone(&shared);
            move || indexer.run(&shared)
        })?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)) })
    }

    /// The index as it is.
    pub(crate) fn finder(&self) -> Arc<Finder> {
        Arc::clone(&self.shared.state.lock().finder)
    }

    /// The index once it has reached `seq`. All who wait share one commit.
    pub(crate) fn finder_at(&self, seq: u64) -> Result<Arc<Finder>, IndexError> {
        let mut state = self.shared.state.lock();
        while state.finder.seq < seq {
            if let Some(failure) = &state.failure {
                return Err(IndexError::Unusable(format!("cannot catch up: {failure}")));
            }
            if state.wanted < seq {
                state.wanted = seq;
                self.shared.changed.notify_all();
            }
            self.shared.changed.wait(&mut state);
        }
        Ok(Arc::clone(&state.finder))
    }

    /// Stops after one more commit. What that leaves out is indexed at the next start.
    pub(crate) fn stop(&self) {
        self.shared.state.lock().stopping = true;
        self.shared.changed.notify_all();
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
    }
}

struct Indexer {
    log: Arc<dyn Log>,
    index: Index,
    reader: IndexReader,
    /// Dropped after a failure, which discards all that it had not committed.
    writer: Option<IndexWriter>,
    /// What `reader` shows.
    committed: Head,
}

impl Indexer {
    fn open(dir: &Path, log: &Arc<dyn Log>) -> Result<Self, IndexError> {
        let directory = MmapDirectory::open(dir).map_err(tantivy::TantivyError::from)?;
        let settings = IndexSettings {
            docstore_compression: Compressor::None,
            docstore_compress_dedicated_thread: false,
            ..IndexSettings::default()
        };
        let index = Index::builder()
            .schema(fields::schema())
            .settings(settings)
            .open_or_create(directory)?;
        index.tokenizers().register(fields::ANALYZER, analyzer::analyzer());
        let committed = last_commit(&index)?.confirm(&**log)?;
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Self { log: Arc::clone(log), index, reader, writer: None, committed })
    }

    fn finder(&self) -> Arc<Finder> {
        Arc::new(Finder { searcher: self.reader.searcher(), seq: self.committed.seq })
    }

    fn run(mut self, shared: &Shared) {
        // However this thread ends, no reader may be left waiting for it.
        struct Farewell<'a>(&'a Shared);
        impl Drop for Farewell<'_> {
            fn drop(&mut self) {
                self.0.state.lock().failure = Some("the indexer has stopped".into());
                self.0.changed.notify_all();
            }
        }
        let _farewell = Farewell(shared);

        let mut pause = Duration::ZERO;
        loop {
            let mut state = shared.state.lock();
            let is_idle = |state: &mut State| {
                !state.stopping && (state.failure.is_some() || state.wanted <= state.finder.seq)
            };
            shared.changed.wait_while_for(&mut state, is_idle, pause);
            let stopping = state.stopping;
            drop(state);

            let started = Instant::now();
            let advanced = self.advance();
            let is_behind = matches!(advanced, Ok(false));
            pause = if is_behind {
                Duration::ZERO
            } else {
                COMMIT_INTERVAL.saturating_sub(started.elapsed())
            };
            let failure = advanced.err().map(|error| error.to_string());
            let mut state = shared.state.lock();
            if failure.is_some() && failure != state.failure {
                tracing::error!(error = failure, "indexing failed, and will be tried again");
            }
            (state.finder, state.failure) = (self.finder(), failure);
            shared.changed.notify_all();
            if stopping {
                return;
            }
        }
    }

    /// Indexes up to the present head, or for a while, and commits. Returns whether it got there.
    fn advance(&mut self) -> Result<bool, IndexError> {
        let goal = self.log.head().seq;
        if self.committed.seq >= goal {
            return Ok(true);
        }
        let mut writer = if let Some(writer) = self.writer.take() {
            writer
        } else {
            // A commit that reported failure may have been made all the same.
            let committed = last_commit(&self.index)?.head;
            self.reader.reload()?;
            self.committed = committed;
            self.index.writer_with_num_threads(1, WRITER_BYTES)?
        };
        let started = Instant::now();
        let mut head = self.committed;
        while head.seq < goal && started.elapsed() < 2 * COMMIT_INTERVAL {
            for record in self.log.scan(head.seq + 1, SCAN_BYTES)? {
                writer.add_document(fields::document(&record.entry()?))?;
                head = record.head()?;
            }
        }
        let mut commit = writer.prepare_commit()?;
        commit.set_payload(Json::of(&Checkpoint::at(head)).text());
        commit.commit()?;
        self.reader.reload()?;
        (self.committed, self.writer) = (head, Some(writer));
        Ok(head.seq >= goal)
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
