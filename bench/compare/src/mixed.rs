//! Writers, searches, lists, lens ticks and the weave at once. Each client asks again as soon as it
//! has its answer, so the machine is saturated.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use crate::{
    Bench,
    peers::{Http, Loom, PROJECT, Peer, Shape, send},
    reads,
    report::{Unit, grouped, seconds_at},
};

const WRITERS: usize = 16;
const MILLISECONDS: u64 = 15_000;
const IMPORT_ENTRIES: u64 = 500_000;
/// Between two passes of the weave, as the server itself leaves.
const WEAVE_PAUSE_MILLISECONDS: u64 = 2000;
const IMPORT: Shape = Shape::of(1, 100_000);
const SINGLE: Shape = Shape::of(1, 1);

/// Returns a table.
pub(crate) async fn measure(bench: &Bench, loom: &Loom) -> Result<String> {
    let pause = async {
        sleep(Duration::from_millis(bench.scaled(MILLISECONDS))).await;
        Ok(())
    };
    let plain = load(bench, loom, pause).await?;
    let requests = IMPORT.requests::<Loom>(&bench.corpus, bench.next(IMPORT_ENTRIES))?;
    let mut import_rate = 0.0;
    let import = async {
        let started = Instant::now();
        send(loom, &requests).await?;
        import_rate = bench.scaled(IMPORT_ENTRIES) as f64 / started.elapsed().as_secs_f64();
        Ok(())
    };
    let importing = load(bench, loom, import).await?;
    let import = format!("an import of {}", grouped(bench.scaled(IMPORT_ENTRIES)));
    let mut table =
        format!("| Mixed load | Rate, median, p99 | The same during {import} |\n|---|---|---|");
    let names = ["16 writers", "A searcher", "A lister", "A lens", "A pass of the weave"];
    for ((name, plain), importing) in names.iter().zip(plain).zip(importing) {
        table = format!("{table}\n| {name} | {plain} | {importing} |");
    }
    Ok(format!("{table}\n| The import | | {} |", Unit::PerSecond.show(import_rate)))
}

/// Keeps up the load for as long as `meanwhile` takes, and returns a cell for each kind of work.
async fn load(
    bench: &Bench,
    loom: &Loom,
    meanwhile: impl Future<Output = Result<()>>,
) -> Result<Vec<String>> {
    let (is_over, first, started) = (Cell::new(false), bench.next(0).start, Instant::now());
    let write = async |http: &mut Http| {
        let (_, request) = SINGLE.requests::<Loom>(&bench.corpus, bench.next(1))?.remove(0);
        let started = Instant::now();
        ensure!(loom.write(http, &request).await? == 1, "a write was not stored");
        Ok(started.elapsed())
    };
    let search = async |http: &mut Http| {
        let question = bench.any_question();
        let (took, hits) = http.search(&question).await?;
        reads::check(&question, &hits).map(|()| took)
    };
    let list = async |http: &mut Http| {
        let source = bench.any_stored().source;
        let (took, page) = http.newest("source", &source).await?;
        let sources = page.each("source")?;
        ensure!(
            !sources.is_empty() && sources.iter().all(|other| *other == source),
            "a list is wrong"
        );
        Ok(took)
    };
    let session = format!("mixed-{first}");
    let tick = async |http: &mut Http| {
        let (took, reply) = http.tick(&session, Some(PROJECT), None).await?;
        ensure!(reply["entries"].is_array(), "a tick is no tick: {reply}");
        Ok(took)
    };
    let weave = async |http: &mut Http| {
        sleep(Duration::from_millis(bench.scaled(WEAVE_PAUSE_MILLISECONDS))).await;
        http.weave().await
    };
    let (writes, searches, lists, ticks, passes, seconds) = tokio::try_join!(
        try_join_all((0..WRITERS).map(|_| repeat(loom, &is_over, write))),
        repeat(loom, &is_over, search),
        repeat(loom, &is_over, list),
        repeat(loom, &is_over, tick),
        repeat(loom, &is_over, weave),
        async {
            meanwhile.await?;
            is_over.set(true);
            Ok(started.elapsed().as_secs_f64())
        },
    )?;
    let cell = |times: &Vec<Duration>| {
        let [median, p99] = [0.5, 0.99].map(|share| Unit::Seconds.show(seconds_at(times, share)));
        format!("{}, {median}, {p99}", Unit::PerSecond.show(times.len() as f64 / seconds))
    };
    loom.settle().await?;
    Ok([writes.concat(), searches, lists, ticks, passes].iter().map(cell).collect())
}

async fn repeat(
    loom: &Loom,
    is_over: &Cell<bool>,
    ask: impl AsyncFn(&mut Http) -> Result<Duration>,
) -> Result<Vec<Duration>> {
    let (mut http, mut times) = (loom.connect().await?, Vec::new());
    while times.is_empty() || !is_over.get() {
        times.push(ask(&mut http).await?);
    }
    Ok(times)
}
