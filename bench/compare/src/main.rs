//! Measures Loom beside PostgreSQL, Redis, SQLite and ONNX Runtime. `scripts/bench` installs those and runs this, and
//! `docs/performance.md` has the method.

#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_precision_loss,
    clippy::cast_sign_loss,
    reason = "these are counts and times, far from any type's limits"
)]

mod beside;
mod corpus;
mod embedding;
mod growth;
mod mixed;
mod peers;
mod process;
mod reads;
mod report;
mod semantic;
mod stalls;
mod writes;

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    ops::Range,
    path::{Path, PathBuf},
    sync::atomic::Ordering,
    time::Duration,
};

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};

use crate::{
    corpus::{Corpus, Entry, Question, TEXT_BYTES},
    peers::{Cluster, Loom, Peer, Postgres, Redis, Sqlite, fill},
    process::{heap_bytes, warm},
    report::{Goal, HEADING, Row, Unit, grouped},
};

/// The size of store for which the amounts of work are given.
const FULL_SIZE: u64 = 1_000_000;

/// Measures Loom beside PostgreSQL, Redis, SQLite and ONNX Runtime
#[derive(Parser)]
struct Arguments {
    /// The loom binary
    #[arg(long)]
    loom: PathBuf,
    /// How many entries each store starts with; with fewer than a million, all work shrinks alike
    #[arg(long, default_value_t = FULL_SIZE, value_parser = clap::value_parser!(u64).range(1000..))]
    stored: u64,
    /// How often each measure is taken
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Do not wait for background work between runs, which makes the figures worthless
    #[arg(long)]
    hasty: bool,
    /// What to leave out
    #[arg(long, value_delimiter = ',')]
    skip: Vec<Part>,
    /// A new folder for the stores, which is kept [default: a temporary one in the working folder]
    #[arg(long)]
    dir: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Postgres,
    Redis,
    Sqlite,
    Reads,
    Writes,
    /// The loom of ten times the size
    Growth,
    /// Reads beside a trickle of writes
    Beside,
    Mixed,
    /// Writes during the server's large jobs
    Stalls,
    /// The servers that keep their record in PostgreSQL
    Cluster,
    /// The encoder, beside ONNX Runtime
    Embedding,
    /// The search of vectors, beside pgvector
    Semantic,
    /// All but those two
    Entries,
}

/// What all the measures share.
struct Bench {
    corpus: Corpus,
    stored: u64,
    large: u64,
    rounds: usize,
    /// The number of the first entry that no store has.
    unused: Cell<u64>,
    random: RefCell<fastrand::Rng>,
    rows: RefCell<Vec<String>>,
}

impl Bench {
    fn scaled(&self, amount: u64) -> u64 {
        (amount * self.stored.min(FULL_SIZE)).div_ceil(FULL_SIZE)
    }

    /// The numbers of new entries.
    fn next(&self, amount: u64) -> Range<u64> {
        let first = self.unused.replace(self.unused.get() + self.scaled(amount));
        first..self.unused.get()
    }

    fn any_stored(&self) -> Entry {
        self.corpus.entry(self.random.borrow_mut().u64(..self.stored), TEXT_BYTES)
    }

    fn any_question(&self) -> Question {
        self.corpus.question_about(&self.any_stored())
    }

    fn report(&self, row: &Row) {
        if !row.rounds.is_empty() {
            eprintln!("{row}");
            self.rows.borrow_mut().push(row.to_string());
        }
    }

    /// A figure that is set against no other, and the most that it should be.
    fn report_alone(&self, measure: &str, unit: Unit, figure: f64, most: Option<f64>) {
        let goal = most.map_or_else(String::new, |most| {
            format!(
                "At most {}{}",
                unit.show(most),
                if figure > most { ", **missed**" } else { "" }
            )
        });
        let row = format!("| {measure} | {} | | | | {goal} |", unit.show(figure));
        eprintln!("{row}");
        self.rows.borrow_mut().push(row);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    process::IS_HASTY.store(arguments.hasty, Ordering::Relaxed);
    // Not under /tmp, which may be in memory, where a sync costs nothing.
    let temporary = tempfile::Builder::new().prefix("bench-").tempdir_in(".")?;
    arguments.dir.iter().try_for_each(std::fs::create_dir)?;
    let dir = arguments.dir.as_deref().unwrap_or(temporary.path()).canonicalize()?;
    tokio::select! {
        result = run(&arguments, &dir) => result,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}

async fn run(arguments: &Arguments, dir: &Path) -> Result<()> {
    let (has, stored) = (|part| !arguments.skip.contains(&part), arguments.stored);
    let large = if has(Part::Growth) { 10 * stored } else { stored };
    let bench = Bench {
        corpus: Corpus::new(),
        stored,
        large,
        rounds: arguments.rounds.into(),
        unused: large.into(),
        random: fastrand::Rng::with_seed(1).into(),
        rows: RefCell::default(),
    };
    let mut versions = Vec::new();
    if has(Part::Entries) {
        versions = compare_entries(&bench, arguments, dir).await?;
    }
    if has(Part::Embedding) {
        embedding::compare(&bench)?;
    }
    if has(Part::Semantic) {
        semantic::compare(&bench, tempfile::tempdir_in(dir)?.path()).await?;
    }
    let (stored, rows) = (grouped(stored), bench.rows.take().join("\n"));
    println!("\nWith {stored} entries stored. {}\n\n{HEADING}\n{rows}", versions.join(", "));
    Ok(())
}

/// Returns the peers' names and versions.
async fn compare_entries(bench: &Bench, arguments: &Arguments, dir: &Path) -> Result<Vec<String>> {
    let (has, &Bench { stored, large, .. }) = (|part| !arguments.skip.contains(&part), bench);
    let mut loom = Loom::start(&arguments.loom, dir.join("loom"), None).await?;
    loom.settle().await?;
    let idle_heap = heap_bytes(loom.id()).unwrap_or(u64::MAX);
    fill(&loom, &bench.corpus, stored).await?;
    eprintln!("Loom takes {}", Unit::Bytes.show(loom.disk_bytes() as f64));

    let (mut postgres, mut redis, mut sqlite, mut versions) = (None, None, None, Vec::new());
    if has(Part::Postgres) {
        let postgres = postgres.insert(Postgres::start(&dir.join("postgres")).await?);
        fill(postgres, &bench.corpus, stored).await?;
        postgres.index().await?;
        versions.push(format!("PostgreSQL {}", postgres.version().await?));
    }
    if has(Part::Redis) {
        let redis = redis.insert(Redis::start(&dir.join("redis")).await?);
        fill(redis, &bench.corpus, stored).await?;
        versions.push(format!("Redis {}", redis.version().await?));
    }
    if has(Part::Sqlite) {
        let sqlite = sqlite.insert(Sqlite::open(&dir.join("sqlite"))?);
        fill(sqlite, &bench.corpus, stored).await?;
        sqlite.index()?;
        versions.push(format!("SQLite {}", rusqlite::version()));
        let rounds = vec![(loom.disk_bytes() as f64, sqlite.disk_bytes() as f64)];
        bench.report(&Row {
            rounds,
            ..Row::new("Disk", Sqlite::NAME, Unit::Bytes, Goal::AtMost(0.7))
        });
    }
    if let Some(sqlite) = sqlite.as_ref().filter(|_| has(Part::Reads)) {
        warm(dir, ["loom", "sqlite"]);
        reads::searches(bench, &loom, sqlite).await?;
    }
    if let Some(postgres) = postgres.as_ref().filter(|_| has(Part::Reads)) {
        warm(dir, ["loom", "postgres/base"]);
        reads::lists(bench, &loom, postgres).await?;
    }

    let (mut grown, peak_heap) = (None, Cell::new(0));
    if has(Part::Growth) {
        let grown = grown.insert(Loom::start(&arguments.loom, dir.join("large"), None).await?);
        watching_heap(grown, &peak_heap, fill(grown, &bench.corpus, large)).await?;
        // The one that meets the peers must stay their size.
        let mut small = loom.twin("small").await?;
        warm(dir, ["large/index", "small/index"]);
        growth::compare(bench, [grown, &mut small]).await?;
    }
    if has(Part::Writes) {
        let (postgres, redis, sqlite) = (postgres.as_ref(), redis.as_ref(), sqlite.as_ref());
        writes::compare(bench, &loom, writes::Others { postgres, redis, sqlite }).await?;
    }
    if let Some(alone) = postgres.as_ref().filter(|_| has(Part::Cluster)) {
        let cluster = Cluster::start(&arguments.loom, &dir.join("cluster")).await?;
        fill(&cluster, &bench.corpus, stored).await?;
        writes::compare_cluster(bench, cluster, alone).await?;
        std::fs::remove_dir_all(dir.join("cluster"))?;
    }
    if has(Part::Beside) {
        beside::compare(bench, &loom).await?;
    }
    if let Some(postgres) = postgres.as_ref().filter(|_| has(Part::Mixed)) {
        mixed::compare(bench, &loom, postgres).await?;
    }
    let largest = grown.as_ref().unwrap_or(&loom);
    if has(Part::Mixed) {
        warm(dir, ["large/index", "large/log"]);
        watching_heap(largest, &peak_heap, Box::pin(mixed::measure(bench, largest))).await?;
    }
    if has(Part::Stalls) {
        stalls::compare(bench, &loom).await?;
    }
    if peak_heap.get() > 0 {
        let measure = format!("Heap at its peak, at {}", grouped(large));
        bench.report_alone(&measure, Unit::Bytes, peak_heap.get() as f64, Some(500e6));
    }
    bench.report_alone("Heap, idle and empty", Unit::Bytes, idle_heap as f64, Some(50e6));
    Ok(versions)
}

/// Raises `peak` to the most that the loom's heap is seen at during `work`.
async fn watching_heap<T>(loom: &Loom, peak: &Cell<u64>, work: impl Future<Output = T>) -> T {
    let watch = async {
        loop {
            peak.set(peak.get().max(heap_bytes(loom.id()).unwrap_or(u64::MAX)));
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        result = work => result,
        never = watch => match never as Infallible {},
    }
}
