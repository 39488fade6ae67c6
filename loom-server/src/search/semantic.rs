//! Search by meaning. One thread runs the model: it embeds the log from behind, a passage at a
//! time, and lets any query go first.

use std::{
    collections::HashMap,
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

use loom_embed::Encoder;
use loom_schemas::{Entry, Head, event_type, text::clip};
use loom_store::{IndexError, Postings, Store, StoreError, Vector, is_erased};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

/// About three sentences. In longer passages, one fact is lost among the others.
const PASSAGE_BYTES: usize = 280;
const PASSAGES: usize = 64;
/// Of a tool call or a thread. What lies deep in those is still found by its words.
const BULK_PASSAGES: usize = 24;
const QUERY_BYTES: usize = 2000;

/// Texts with a smaller cosine have nothing to do with each other, and it takes the larger to be
/// as good as the best match of words.
const UNRELATED: f32 = 0.15;
const RELATED: f32 = 0.4;
/// How many entries of one nearness are kept.
const EQUALS: usize = 5;

const IDLE_PAUSE: Duration = Duration::from_millis(200);
const SAVE_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_mins(5);
/// A search goes by words alone sooner than wait longer.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

type Job = (String, Sender<Vector>);

/// The model's thread, which ends when this is dropped.
pub(crate) struct Semantic {
    jobs: Sender<Job>,
    /// Why there is no model, for as long as there is none.
    problem: Arc<Mutex<Option<String>>>,
}

impl Semantic {
    /// Returns at once. `model` is a name or a folder, and `cache` is where named ones are kept.
    pub(crate) fn start(
        store: &Arc<Store>,
        model: String,
        cache: PathBuf,
    ) -> Result<Self, IndexError> {
        let (jobs, queries) = mpsc::channel();
        let problem = Arc::new(Mutex::new(Some("the model is loading".to_owned())));
        let worker =
            Worker { store: Arc::downgrade(store), queries, problem: Arc::clone(&problem) };
        thread::Builder::new().name("embedder".into()).spawn(move || worker.run(&model, &cache))?;
        Ok(Self { jobs, problem })
    }

    pub(crate) fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    /// `None` while there is no model.
    pub(super) fn encode(&self, query: &str) -> Option<Vector> {
        if self.problem.lock().is_some() || !query.contains(char::is_alphanumeric) {
            return None;
        }
        let (sender, vector) = mpsc::channel();
        self.jobs.send((clip(query, QUERY_BYTES).to_owned(), sender)).ok()?;
        vector.recv_timeout(QUERY_TIMEOUT).ok()
    }
}

struct Worker {
    /// Not held between batches, so that a download cannot keep a stopped server's files open.
    store: Weak<Store>,
    queries: Receiver<Job>,
    problem: Arc<Mutex<Option<String>>>,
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
            *self.problem.lock() = Some(error);
            if matches!(self.queries.recv_timeout(RETRY_PAUSE), Err(RecvTimeoutError::Disconnected))
            {
                return;
            }
        }
    }

    fn serve(&self, model: &str, cache: &Path) -> Result<Infallible, Halt> {
        let encoder = Encoder::load(&loom_embed::locate(model, cache)?)?;
        let store = || self.store.upgrade().ok_or(Halt::Stopped);
        // Other passages make other vectors, as another model does.
        let recipe = format!("{} {PASSAGE_BYTES}", encoder.fingerprint());
        let width = encoder.encode("loom")?.len();
        store()?.vectors().write().adopt(&recipe, width)?;
        *self.problem.lock() = None;
        tracing::info!(model, "semantic search is on");
        loop {
            let is_behind = self.embed_some(&encoder, width, &*store()?)?;
            self.answer(&encoder, if is_behind { Duration::ZERO } else { IDLE_PAUSE })?;
        }
    }

    /// Returns whether there was anything to do.
    fn embed_some(&self, encoder: &Encoder, width: usize, store: &Store) -> Result<bool, Halt> {
        let (reached, _) = store.vectors().read().reached();
        // Bookkeeping at the end is not worth a write.
        let end = store.state().counts.last;
        if reached >= end {
            return Ok(false);
        }
        let started = Instant::now();
        let (mut added, mut entries, mut head) = (Vec::new(), 0, Head::default());
        let mut known: HashMap<String, Vector> = HashMap::new();
        for record in store.records_after(reached)?.into_iter().take_while(|it| it.seq <= end) {
            let entry = record.entry()?;
            let is_outdated = entry.is_derived() && store.visibility().hidden.contains(entry.seq);
            if !(entry.source.is_bookkeeper() || is_erased(&entry) || is_outdated) {
                for passage in passages(&entry) {
                    self.answer(encoder, Duration::ZERO)?;
                    let vector = known.entry(passage).or_insert_with_key(|passage| {
                        // One passage that the model cannot take must not hold up the log.
                        let failed =
                            |error| tracing::warn!(%error, entry.seq, "a passage was not embedded");
                        Vector::of(
                            &encoder.encode(passage).map_err(failed).unwrap_or(vec![0.0; width]),
                        )
                    });
                    added.push((entry.seq, vector.clone()));
                }
            }
            (entries, head) = (entries + u64::from(!entry.source.is_bookkeeper()), record.head()?);
            if started.elapsed() > SAVE_INTERVAL {
                break;
            }
        }
        // Under the lock that an erasure takes, so that none can come between this test and the write.
        let mut vectors = store.vectors().write();
        let erased = Arc::clone(&store.visibility().erased);
        added.retain(|(seq, _)| !erased.contains(*seq));
        vectors.add(&added, entries, head)?;
        Ok(true)
    }

    /// Encodes the queries that wait, or come within `wait`.
    fn answer(&self, encoder: &Encoder, mut wait: Duration) -> Result<(), Halt> {
        loop {
            match self.queries.recv_timeout(std::mem::take(&mut wait)) {
                // A query that the model cannot take goes by its words.
                Ok((text, reply)) => {
                    drop(encoder.encode(&text).map(|vector| reply.send(Vector::of(&vector))));
                }
                Err(RecvTimeoutError::Timeout) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => return Err(Halt::Stopped),
            }
        }
    }
}

/// An entry's text in runs of whole sentences and lines, as far as those are short enough.
pub(super) fn passages(entry: &Entry) -> Vec<String> {
    let is_bulk = entry.event_type == event_type::TOOL_CALL || entry.is_derived();
    let most = if is_bulk { BULK_PASSAGES } else { PASSAGES };
    let mut passages: Vec<String> = Vec::new();
    for text in entry.texts() {
        for mut sentence in text.lines().flat_map(|line| line.split_inclusive(". ")).map(str::trim)
        {
            while !sentence.is_empty() {
                let part = clip(sentence, PASSAGE_BYTES);
                sentence = sentence[part.len()..].trim_start();
                let count = passages.len();
                match passages.last_mut() {
                    Some(last) if last.len() + part.len() < PASSAGE_BYTES => {
                        last.extend([" ", part]);
                    }
                    _ if count == most => return passages,
                    _ => passages.push(part.to_owned()),
                }
            }
        }
    }
    passages
}

/// How near in meaning the entries of one search are.
pub(super) struct Nearness {
    /// The nearest, each scaled from 0 to 1, with its passage.
    nearest: HashMap<u64, (f32, usize)>,
    embedded: RoaringTreemap,
}

impl Nearness {
    pub(super) fn of(
        store: &Store,
        postings: &Postings,
        query: &Vector,
        limit: usize,
    ) -> Result<Self, StoreError> {
        let (mut near, mut embedded) = (Vec::new(), RoaringTreemap::new());
        let keep_nearest = |near: &mut Vec<(f32, u64, usize)>| {
            near.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
            // Repeats are exactly as near as each other, and must not take every place.
            let equals = near.chunk_by(|a, b| a.0.total_cmp(&b.0).is_eq());
            *near = equals.flat_map(|equal| equal.iter().take(EQUALS)).copied().collect();
            near.truncate(limit);
        };
        let among = postings.seqs()?;
        let compared = store.vectors().read().compare(query, &among, |seq, cosine, passage| {
            embedded.insert(seq);
            near.extend((cosine > UNRELATED).then_some((cosine, seq, passage)));
            if near.len() > 8 * limit {
                keep_nearest(&mut near);
            }
        });
        compared.map_err(IndexError::from)?;
        keep_nearest(&mut near);
        let top = near.first().map_or(RELATED, |first| first.0.max(RELATED));
        let floor = near.get(limit - 1).map_or(UNRELATED, |last| last.0);
        let scaled = |(cosine, seq, passage): (f32, _, _)| {
            (seq, ((cosine - floor) / (top - floor).max(f32::EPSILON), passage))
        };
        Ok(Self { nearest: near.into_iter().map(scaled).collect(), embedded })
    }

    pub(super) fn seqs(&self) -> impl Iterator<Item = u64> {
        self.nearest.keys().copied()
    }

    /// `None` for an entry that has no vector.
    pub(super) fn at(&self, seq: u64) -> Option<(f32, Option<usize>)> {
        let near = self.nearest.get(&seq).map(|(nearness, passage)| (*nearness, Some(*passage)));
        near.or_else(|| self.embedded.contains(seq).then_some((0.0, None)))
    }
}
