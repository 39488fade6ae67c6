//! Search by meaning. One thread runs the models. It embeds the log a passage at a time, and lets any
//! query go first.
//!
//! Tool output is most of a log and the least of what is asked for. So all other entries are embedded
//! before it, and of each kind the newest first.

use std::{
    collections::{BinaryHeap, HashMap},
    convert::Infallible,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::{
        Arc, Weak,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use loom_embed::{DEFAULT_MODEL, Encoder, RERANKER, Reranker, locate};
use loom_schemas::{event_type, text::clip};
use loom_store::{
    Field, IndexError, Position, Predicate, Selection, Sort, Store, Vector, is_erased,
};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::passages::{PASSAGE_BYTES, passages};

const QUERY_BYTES: usize = 2000;
/// The reranker reads a question again with each passage.
const QUESTION_BYTES: usize = 300;
const IDLE_PAUSE: Duration = Duration::from_millis(200);
const SAVE_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_mins(5);
/// A search goes without a model sooner than wait longer for it.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

/// The models' thread, which ends when this is dropped.
pub(crate) struct Semantic {
    jobs: Sender<(Instant, Job)>,
    status: Arc<Mutex<Status>>,
}

enum Job {
    Encode(String, Sender<Vector>),
    Rerank(String, Vec<String>, Sender<Vec<f32>>),
}

struct Status {
    /// Why there is no model, for as long as there is none.
    problem: Option<String>,
    /// How many entries need no more embedding.
    done: u64,
}

impl Semantic {
    /// Returns at once. `model` is a name or a folder, and `cache` is where named ones are kept.
    pub(crate) fn start(
        store: &Arc<Store>,
        model: String,
        cache: PathBuf,
    ) -> Result<Self, IndexError> {
        let (jobs, queries) = mpsc::channel();
        let status = Arc::new(Mutex::new(Status {
            problem: Some("the model is loading".to_owned()),
            done: 0,
        }));
        let worker = Worker { store: Arc::downgrade(store), queries, status: Arc::clone(&status) };
        thread::Builder::new().name("embedder".into()).spawn(move || worker.run(&model, &cache))?;
        Ok(Self { jobs, status })
    }

    pub(crate) fn problem(&self) -> Option<String> {
        self.status.lock().problem.clone()
    }

    /// How many entries need no more embedding.
    pub(super) fn done(&self) -> u64 {
        self.status.lock().done
    }

    /// `None` while there is no model.
    pub(super) fn encode(&self, query: &str) -> Option<Vector> {
        let query = Some(query).filter(|query| query.contains(char::is_alphanumeric))?;
        self.ask(|reply| Job::Encode(clip(query, QUERY_BYTES).to_owned(), reply))
    }

    /// How well each passage answers a question. `None` if there is no reranker.
    pub(super) fn rerank(&self, question: &str, passages: Vec<String>) -> Option<Vec<f32>> {
        self.ask(|reply| Job::Rerank(clip(question, QUESTION_BYTES).to_owned(), passages, reply))
    }

    fn ask<T>(&self, job: impl FnOnce(Sender<T>) -> Job) -> Option<T> {
        if self.problem().is_some() {
            return None;
        }
        let (sender, reply) = mpsc::channel();
        self.jobs.send((Instant::now(), job(sender))).ok()?;
        reply.recv_timeout(QUERY_TIMEOUT).ok()
    }
}

struct Worker {
    /// Not held between batches, so that a download cannot keep a stopped server's files open.
    store: Weak<Store>,
    queries: Receiver<(Instant, Job)>,
    status: Arc<Mutex<Status>>,
}

struct Models {
    encoder: Encoder,
    width: usize,
    reranker: Option<Reranker>,
}

/// The entries that wait, each with whether it goes before tool calls.
#[derive(Default)]
struct Backlog {
    waiting: BinaryHeap<(bool, Position)>,
    /// How far the log has been looked through, and how many entries it then had.
    until: u64,
    entries: u64,
}

/// Why the worker cannot go on.
enum Halt {
    Stopped,
    Failed(String),
}

impl<E: std::error::Error> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Worker {
    fn run(&self, model: &str, cache: &Path) {
        // However it ends, the status must not go on saying that all is well.
        let serve = || {
            let served = panic::catch_unwind(AssertUnwindSafe(|| self.serve(model, cache)));
            served.unwrap_or_else(|_| Err(Halt::Failed("the model crashed".into())))
        };
        while let Err(Halt::Failed(error)) = serve() {
            tracing::error!(error, "search goes by words alone; the model will be tried again");
            *self.status.lock() = Status { problem: Some(error), done: 0 };
            if matches!(self.queries.recv_timeout(RETRY_PAUSE), Err(RecvTimeoutError::Disconnected))
            {
                return;
            }
        }
    }

    fn serve(&self, model: &str, cache: &Path) -> Result<Infallible, Halt> {
        let encoder = Encoder::load(&locate(model, cache)?)?;
        // The reranker reads only English, and whoever names another model may be writing something else.
        let reranker = (model == DEFAULT_MODEL).then(|| Reranker::load(&locate(RERANKER, cache)?));
        let reranker = reranker.transpose().unwrap_or_else(|error| {
            tracing::warn!(%error, "search goes without a reranker until the next start");
            None
        });
        let store = || self.store.upgrade().ok_or(Halt::Stopped);
        // Other passages make other vectors, as another model does.
        let recipe = format!("{} {PASSAGE_BYTES}", encoder.fingerprint());
        let models = Models { width: encoder.encode("loom")?.len(), encoder, reranker };
        store()?.vectors().adopt(&recipe, models.width)?;
        self.status.lock().problem = None;
        tracing::info!(model, "semantic search is on");
        let mut backlog = Backlog::default();
        loop {
            backlog.extend(&*store()?)?;
            self.embed_some(&models, &mut backlog, &*store()?)?;
            self.status.lock().done = backlog.entries.saturating_sub(backlog.waiting.len() as u64);
            self.answer(
                &models,
                if backlog.waiting.is_empty() { IDLE_PAUSE } else { Duration::ZERO },
            )?;
        }
    }

    fn embed_some(
        &self,
        models: &Models,
        backlog: &mut Backlog,
        store: &Store,
    ) -> Result<(), Halt> {
        let (started, mut added, mut done) = (Instant::now(), Vec::new(), RoaringTreemap::new());
        let mut known: HashMap<String, Vector> = HashMap::new();
        while started.elapsed() < SAVE_INTERVAL
            && let Some((_, Position { seq, .. })) = backlog.waiting.pop()
        {
            let entry = store.entry_once(seq)?;
            let is_outdated = entry.is_derived() && store.visibility().hidden.contains(seq);
            for passage in
                passages(&entry).into_iter().filter(|_| !is_erased(&entry) && !is_outdated)
            {
                self.answer(models, Duration::ZERO)?;
                let vector = known.entry(passage).or_insert_with_key(|passage| {
                    // One passage that the model cannot take must not hold up the log.
                    let failed = |error| tracing::warn!(%error, seq, "a passage was not embedded");
                    Vector::of(
                        &models
                            .encoder
                            .encode(passage)
                            .map_err(failed)
                            .unwrap_or(vec![0.0; models.width]),
                    )
                });
                added.push((seq, vector.clone()));
            }
            done.insert(seq);
        }
        if done.is_empty() {
            return Ok(());
        }
        Ok(store.add_vectors(added, done)?)
    }

    /// Serves the queries that wait, or come within `wait`. One that a model cannot take goes by its words.
    fn answer(&self, models: &Models, mut wait: Duration) -> Result<(), Halt> {
        loop {
            match self.queries.recv_timeout(std::mem::take(&mut wait)) {
                Ok((asked, _)) if asked.elapsed() > QUERY_TIMEOUT => {}
                Ok((_, Job::Encode(text, reply))) => {
                    drop(
                        models.encoder.encode(&text).map(|vector| reply.send(Vector::of(&vector))),
                    );
                }
                Ok((_, Job::Rerank(question, passages, reply))) => {
                    let scores = models
                        .reranker
                        .as_ref()
                        .and_then(|it| it.scores(&question, &passages).ok());
                    drop(scores.map(|scores| reply.send(scores)));
                }
                Err(RecvTimeoutError::Timeout) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => return Err(Halt::Stopped),
            }
        }
    }
}

impl Backlog {
    /// Takes in what has arrived since it last looked.
    fn extend(&mut self, store: &Store) -> Result<(), Halt> {
        let entries = store.state().counts.entries;
        if entries == self.entries {
            return Ok(());
        }
        let (view, done) = (store.view(), store.vectors().done());
        let calls = Field::EventType.is(event_type::TOOL_CALL);
        for (is_first, kind) in [(true, !calls.clone()), (false, calls)] {
            let new = kind.and(!Predicate::bookkeeping()).and(Predicate::After(self.until));
            let is_due = |position: Position| !done.contains(position.seq);
            let found = view.positions(
                &Selection::with_history(new),
                Sort::FirstArrived,
                usize::MAX,
                is_due,
            )?;
            self.waiting.extend(found.into_iter().map(|position| (is_first, position)));
        }
        (self.until, self.entries) = (view.head, entries);
        Ok(())
    }
}
