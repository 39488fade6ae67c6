//! Keeps the search index close behind the log, off the path of any reply.

use std::{
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{indexer::Indexer, recent::Recent, snapshot::IndexSnapshot, stems::Stems};
use crate::{
    derived_files::{IndexError, Result, open_or_rebuild},
    log::Log,
};

/// How far the index may lag when no reader is waiting for it. Each commit has a fixed cost, and leaves
/// a segment that must be merged.
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
/// How far it may lag while entries pour in.
const BUSY_COMMIT_INTERVAL: Duration = Duration::from_secs(5);
/// So many new entries are indexed at once, ahead of the commit.
const BUSY_ENTRIES: u64 = 1000;
/// How often it looks whether there are that many.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A reader indexes at most this much by itself. The indexer is further along with more, or soon will be.
const EXTENSION_ENTRIES: u64 = 4096;
const EXTENSION_BYTES: usize = 4 << 20;
/// The most that is indexed in memory while commits can be waited for. Its index takes up to twice as much.
const UNCOMMITTED_BYTES: usize = 16 << 20;
/// The most that is indexed in memory during a rebuild, or while the files cannot be written.
const RECENT_BYTES: usize = 32 << 20;
/// An index that starts this far behind counts as being rebuilt: with nothing, and with something.
const REBUILD_ENTRIES: u64 = 20_000;
const RESUMED_REBUILD_ENTRIES: u64 = 500_000;

pub(crate) struct IndexWorker {
    log: Arc<dyn Log>,
    extending: Mutex<Stems>,
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    state: Mutex<State>,
    /// Signals both ways: a reader's demand, and a new commit.
    changed: Condvar,
}

struct State {
    committed: Arc<IndexSnapshot>,
    recent: Recent,
    /// Those two together.
    snapshot: Arc<IndexSnapshot>,
    /// While the index is short of this `seq`, it is being rebuilt, and what follows is indexed in memory.
    rebuilding_to: u64,
    /// Up to here, no file of the index holds the words of an erased entry.
    purged: u64,
    /// The furthest `seq` that a reader or an erasure is waiting for.
    wanted: u64,
    /// The furthest `seq` that a reader is waiting for.
    wanted_to_read: u64,
    /// Why the last attempt to catch up failed.
    failure: Option<String>,
    stopping: bool,
}

impl IndexWorker {
    pub(crate) fn start(dir: &Path, log: &Arc<dyn Log>) -> Result<Self> {
        let indexer = open_or_rebuild(dir, || Indexer::open(dir, log))?;
        let committed = Arc::new(indexer.snapshot(None)?);
        let (reached, head) = (committed.seq, log.head().seq);
        let far = if reached == 0 { REBUILD_ENTRIES } else { RESUMED_REBUILD_ENTRIES };
        let rebuilding_to = if head - reached > far { before_newest(&**log, head) } else { 0 };
        let state = State {
            snapshot: Arc::clone(&committed),
            committed,
            recent: Recent::default(),
            rebuilding_to,
            purged: 0,
            wanted: 0,
            wanted_to_read: 0,
            failure: None,
            stopping: false,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let thread = thread::Builder::new().name("indexer".into()).spawn({
            let shared = Arc::clone(&shared);
            move || follow(indexer, &shared)
        })?;
        Ok(Self {
            log: Arc::clone(log),
            extending: Mutex::default(),
            shared,
            thread: Mutex::new(Some(thread)),
        })
    }

    fn snapshot(&self) -> Arc<IndexSnapshot> {
        Arc::clone(&self.shared.state.lock().snapshot)
    }

    /// How far the files have come.
    pub(crate) fn committed_seq(&self) -> u64 {
        self.shared.state.lock().committed.seq
    }

    /// The index with every entry up to `seq`.
    pub(crate) fn snapshot_at(&self, seq: u64) -> Result<Arc<IndexSnapshot>> {
        loop {
            let snapshot = self.snapshot();
            if snapshot.seq >= seq {
                return Ok(snapshot);
            }
            // A commit meanwhile may leave a gap, which the next turn fills.
            if !self.extend_to(seq)? {
                let mut state = self.shared.state.lock();
                state.wanted_to_read = state.wanted_to_read.max(seq);
                let waited = self.wait(state, seq, |state| state.snapshot.seq);
                // Once the files cannot be written, more is indexed in memory.
                if waited.is_ok() || !self.extend_to(seq)? {
                    return waited;
                }
            }
        }
    }

    /// While the index is being rebuilt: what it has by now with the newest entries, and how many lie between.
    pub(crate) fn partial_snapshot(&self, seq: u64) -> Result<Option<(Arc<IndexSnapshot>, u64)>> {
        let rebuilding_to = || {
            let state = self.shared.state.lock();
            Some(state.rebuilding_to).filter(|to| *to > state.snapshot.seq)
        };
        let Some(mut stems) = rebuilding_to().map(|_| self.extending.lock()) else {
            return Ok(None);
        };
        let Some(mut floor) = rebuilding_to() else { return Ok(None) };
        let mut recent = self.shared.state.lock().recent.clone();
        let room = RECENT_BYTES.saturating_sub(recent.bytes());
        if !recent.extend(&*self.log, &mut stems, floor + 1..=seq, room)? {
            (floor, recent) = (before_newest(&*self.log, seq), Recent::default());
            recent.extend(&*self.log, &mut stems, floor + 1..=seq, RECENT_BYTES)?;
        }
        let mut state = self.shared.state.lock();
        (state.recent, state.rebuilding_to) = (recent, floor);
        state.join();
        let (segments, reached) = state.recent.after(floor);
        let older = floor.saturating_sub(state.committed.seq);
        let snapshot = Arc::new(state.committed.with(segments, reached));
        Ok((older > 0).then_some((snapshot, older)))
    }

    /// Returns false if there is too much to index in memory.
    fn extend_to(&self, seq: u64) -> Result<bool> {
        let mut stems = self.extending.lock();
        let state = self.shared.state.lock();
        let (committed, mut recent) = (state.committed.seq, state.recent.clone());
        let has_failed = state.failure.is_some();
        drop(state);
        let limit = if has_failed { RECENT_BYTES } else { UNCOMMITTED_BYTES };
        let room = limit.saturating_sub(recent.bytes());
        if !has_failed && recent.missing(committed, seq) > EXTENSION_ENTRIES {
            return Ok(false);
        }
        let most = if has_failed { room } else { room.min(EXTENSION_BYTES) };
        let is_whole = recent.extend(&*self.log, &mut stems, committed + 1..=seq, most)?;
        let mut state = self.shared.state.lock();
        state.recent = recent;
        state.join();
        Ok(is_whole)
    }

    /// Returns once those who are waiting now have their commit, or after `limit`.
    pub(crate) fn wait_for_readers(&self, limit: Duration) {
        let mut state = self.shared.state.lock();
        let wanted = state.wanted_to_read;
        let is_awaited =
            |state: &mut State| state.failure.is_none() && state.committed.seq < wanted;
        self.shared.changed.wait_while_for(&mut state, is_awaited, limit);
    }

    /// Returns once every erasure up to `seq` has reached the index's files.
    pub(crate) fn purge_to(&self, seq: u64) -> Result<()> {
        self.wait(self.shared.state.lock(), seq, |state| state.purged).map(drop)
    }

    fn wait(
        &self,
        mut state: MutexGuard<State>,
        seq: u64,
        reached: impl Fn(&State) -> u64,
    ) -> Result<Arc<IndexSnapshot>> {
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
        Ok(Arc::clone(&state.snapshot))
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

/// The `seq` after which there is as much, up to `head`, as a reader indexes by itself.
fn before_newest(log: &dyn Log, head: u64) -> u64 {
    let (mut seq, mut bytes) = (head, 0);
    while seq > head.saturating_sub(EXTENSION_ENTRIES) && bytes < EXTENSION_BYTES {
        // Damage must not keep the server from starting. A reader who meets it reports it.
        bytes += log.read(seq).map_or(0, |record| record.size());
        seq -= 1;
    }
    seq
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

    // The first commit is at once, since a crash may have left erased words behind.
    let (mut last_commit, mut last_busy) = (None::<Instant>, None::<Instant>);
    loop {
        let mut state = shared.state.lock();
        let is_wanted = |state: &State| {
            state.stopping || (state.failure.is_none() && state.wanted > state.purged)
        };
        let is_busy = state.failure.is_none() && indexer.unfed() >= BUSY_ENTRIES;
        if is_busy {
            last_busy = Some(Instant::now());
        } else if last_commit.is_some() {
            shared.changed.wait_while_for(&mut state, |state| !is_wanted(state), POLL_INTERVAL);
        }
        let is_within =
            |time: Option<Instant>, interval| time.is_some_and(|time| time.elapsed() < interval);
        let is_quiet = !is_within(last_busy, COMMIT_INTERVAL);
        let interval = if is_quiet { COMMIT_INTERVAL } else { BUSY_COMMIT_INTERVAL };
        let may_tidy = is_quiet && !is_wanted(&state);
        let is_due = is_wanted(&state) || !is_within(last_commit, interval);
        let (stopping, earlier) = (state.stopping, Arc::clone(&state.committed));
        drop(state);

        let outcome = if is_due {
            let mut committed = indexer.feed(BUSY_COMMIT_INTERVAL).and_then(|()| indexer.commit());
            if committed.is_ok() && indexer.needs_purge() {
                // A purge waits for merges, and readers need not.
                let shown = indexer.snapshot(Some(&earlier)).map(|it| shared.show(it));
                committed = shown.and_then(|()| indexer.purge());
            }
            last_commit = Some(Instant::now());
            committed.and_then(|()| if may_tidy { indexer.tidy() } else { Ok(()) })
        } else if is_busy && let Err(error) = indexer.feed(POLL_INTERVAL) {
            Err(error)
        } else {
            continue;
        };
        shared.publish(outcome, indexer.snapshot(Some(&earlier)));
        if stopping {
            return indexer.finish();
        }
    }
}

impl State {
    fn join(&mut self) {
        self.recent.forget_up_to(self.committed.seq);
        let (segments, seq) = self.recent.after(self.committed.seq);
        self.snapshot = Arc::new(self.committed.with(segments, seq));
    }
}

impl Shared {
    fn show(&self, committed: IndexSnapshot) {
        let mut state = self.state.lock();
        state.committed = Arc::new(committed);
        state.join();
        self.changed.notify_all();
    }

    /// Even after a failure the snapshot is replaced, so that no erased file is kept open.
    fn publish(&self, outcome: Result<()>, snapshot: Result<IndexSnapshot>) {
        let replaced = snapshot.map(|snapshot| self.show(snapshot));
        let mut state = self.state.lock();
        let failure = outcome.and(replaced).err().map(|error| error.to_string());
        match &failure {
            None => state.purged = state.committed.seq,
            Some(error) if state.failure.is_none() => {
                tracing::error!(error, "indexing failed, and will be tried again");
            }
            Some(_) => {}
        }
        state.failure = failure;
        self.changed.notify_all();
    }
}
