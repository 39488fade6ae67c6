//! Keeps the search index close behind the log, off the path of any reply.

use std::{
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use super::{Finder, IndexError, indexer::Indexer, open_or_rebuild};
use crate::log::Log;

/// How far the index may lag when no reader is waiting for it.
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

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
    /// Up to here, no file of the index holds the words of an erased entry.
    purged: u64,
    /// The furthest `seq` that a reader is waiting for.
    wanted: u64,
    /// Why the last attempt to catch up failed.
    failure: Option<String>,
    stopping: bool,
}

impl Follower {
    pub(crate) fn start(dir: &Path, log: &Arc<dyn Log>) -> Result<Self, IndexError> {
        let indexer = open_or_rebuild(dir, || Indexer::open(dir, log))?;
        let state = State {
            finder: Arc::new(indexer.finder()),
            purged: 0,
            wanted: 0,
            failure: None,
            stopping: false,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let thread = thread::Builder::new().name("indexer".into()).spawn({
            let shared = Arc::clone(&shared);
            move || follow(indexer, &shared)
        })?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)) })
    }

    /// The index as it is.
    pub(crate) fn finder(&self) -> Arc<Finder> {
        Arc::clone(&self.shared.state.lock().finder)
    }

    /// The index once it has reached `seq`. All who wait share one commit.
    pub(crate) fn finder_at(&self, seq: u64) -> Result<Arc<Finder>, IndexError> {
        self.wait(seq, |state| state.finder.seq)
    }

    /// Returns once every erasure up to `seq` has reached the index's files.
    pub(crate) fn purge_to(&self, seq: u64) -> Result<(), IndexError> {
        self.wait(seq, |state| state.purged).map(drop)
    }

    fn wait(&self, seq: u64, reached: impl Fn(&State) -> u64) -> Result<Arc<Finder>, IndexError> {
        let mut state = self.shared.state.lock();
        while reached(&state) < seq {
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

fn follow(mut indexer: Indexer, shared: &Shared) {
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
            !state.stopping && (state.failure.is_some() || state.wanted <= state.purged)
        };
        shared.changed.wait_while_for(&mut state, is_idle, pause);
        let stopping = state.stopping;
        drop(state);

        let started = Instant::now();
        let advanced = indexer.advance(2 * COMMIT_INTERVAL);
        let is_behind = matches!(advanced, Ok(false));
        pause = if is_behind {
            Duration::ZERO
        } else {
            COMMIT_INTERVAL.saturating_sub(started.elapsed())
        };
        let failure = advanced.err().map(|error| error.to_string());
        let mut state = shared.state.lock();
        state.finder = Arc::new(indexer.finder());
        match &failure {
            None => state.purged = state.finder.seq,
            Some(error) if state.failure.is_none() => {
                tracing::error!(error, "indexing failed, and will be tried again");
            }
            Some(_) => pause = COMMIT_INTERVAL,
        }
        state.failure = failure;
        shared.changed.notify_all();
        if stopping {
            return;
        }
    }
}
