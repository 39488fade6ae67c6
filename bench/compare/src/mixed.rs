//! Writers, searches, lists, recall, lens ticks and the weave at once. Each client asks again as soon as it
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
    peers::{Connection, Http, Loom, PROJECT, Peer, Postgres, Shape, send},
    reads,
    report::{Goal, Row, Unit, grouped, seconds_at},
};

const WRITERS: usize = 16;
const MILLISECONDS: u64 = 15_000;
const IMPORT_ENTRIES: u64 = 500_000;
/// Between two passes of the weave, as the server itself leaves.
const WEAVE_PAUSE_MILLISECONDS: u64 = 2000;
const IMPORT: Shape = Shape::of(1, 100_000);
const SINGLE: Shape = Shape::of(1, 1);

/// What came of one load.
struct Figures {
    writes_per_second: f64,
    /// The times that each kind of request took.
    times: Vec<(&'static str, Vec<Duration>)>,
}

impl Figures {
    fn each(&self) -> impl Iterator<Item = (String, Unit, f64)> {
        let quantiles = self.times.iter().flat_map(|(kind, times)| {
            [("median", 0.5), ("p99", 0.99)].map(|(name, share)| {
                (format!("{kind}, {name}"), Unit::Seconds, seconds_at(times, share))
            })
        });
        [("writes".to_owned(), Unit::PerSecond, self.writes_per_second)]
            .into_iter()
            .chain(quantiles)
    }
}

/// Loom beside PostgreSQL, which has no lens and no weave to do.
pub(crate) async fn compare(bench: &Bench, loom: &Loom, postgres: &Postgres) -> Result<()> {
    let mut rows = Vec::new();
    for _ in 0..bench.rounds {
        let own = load_loom(bench, loom, pause(bench)).await?;
        let other = load_postgres(bench, postgres).await?;
        for (nth, ((name, unit, own), (.., other))) in own.each().zip(other.each()).enumerate() {
            if nth == rows.len() {
                rows.push(Row::new(
                    &format!("Mixed load: {name}"),
                    Postgres::NAME,
                    unit,
                    Goal::Reported,
                ));
            }
            rows[nth].rounds.push((own, other));
        }
    }
    for row in &rows {
        bench.report(row);
    }
    Ok(())
}

/// The large loom by itself, and again during an import.
pub(crate) async fn measure(bench: &Bench, loom: &Loom) -> Result<()> {
    let load = format!("Mixed load at {}", grouped(bench.large));
    for (name, unit, figure) in load_loom(bench, loom, pause(bench)).await?.each() {
        bench.report_alone(&format!("{load}: {name}"), unit, figure, None);
    }
    let requests = IMPORT.requests::<Loom>(&bench.corpus, bench.next(IMPORT_ENTRIES))?;
    let mut import_rate = 0.0;
    let import = async {
        let started = Instant::now();
        send(loom, &requests).await?;
        import_rate = bench.scaled(IMPORT_ENTRIES) as f64 / started.elapsed().as_secs_f64();
        Ok(())
    };
    for (name, unit, figure) in load_loom(bench, loom, import).await?.each() {
        bench.report_alone(&format!("The same during an import: {name}"), unit, figure, None);
    }
    bench.report_alone("That import", Unit::PerSecond, import_rate, None);
    Ok(())
}

async fn pause(bench: &Bench) -> Result<()> {
    sleep(Duration::from_millis(bench.scaled(MILLISECONDS))).await;
    Ok(())
}

/// Keeps up the load for as long as `meanwhile` takes.
async fn load_loom(
    bench: &Bench,
    loom: &Loom,
    meanwhile: impl Future<Output = Result<()>>,
) -> Result<Figures> {
    let (is_over, first) = (Cell::new(false), bench.next(0).start);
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
    let recall = async |http: &mut Http| http.recall(&bench.any_question()).await;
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
    let (mut figures, searches, lists, recalls, ticks, _) = tokio::try_join!(
        write_during(bench, loom, &is_over, meanwhile),
        repeat(loom, &is_over, search),
        repeat(loom, &is_over, list),
        repeat(loom, &is_over, recall),
        repeat(loom, &is_over, tick),
        repeat(loom, &is_over, weave),
    )?;
    loom.settle().await?;
    figures.times.extend([
        ("a question", searches),
        ("a list", lists),
        ("a prompt's recall", recalls),
        ("a tick", ticks),
    ]);
    Ok(figures)
}

async fn load_postgres(bench: &Bench, postgres: &Postgres) -> Result<Figures> {
    let is_over = Cell::new(false);
    let search = async |connection: &mut Connection| {
        let question = bench.any_question();
        let (took, hits) = connection.search(&question).await?;
        reads::check(&question, &hits).map(|()| took)
    };
    let list = async |connection: &mut Connection| {
        let (took, ids) = connection.newest(0, &bench.any_stored().source).await?;
        ensure!(!ids.is_empty(), "a list is empty");
        Ok(took)
    };
    let (mut figures, searches, lists) = tokio::try_join!(
        write_during(bench, postgres, &is_over, pause(bench)),
        repeat(postgres, &is_over, search),
        repeat(postgres, &is_over, list),
    )?;
    postgres.settle().await?;
    figures.times.extend([("a question", searches), ("a list", lists)]);
    Ok(figures)
}

/// Sets `is_over` once `meanwhile` is.
async fn write_during<P: Peer>(
    bench: &Bench,
    peer: &P,
    is_over: &Cell<bool>,
    meanwhile: impl Future<Output = Result<()>>,
) -> Result<Figures> {
    let write = async |client: &mut P::Client| {
        let (_, request) = SINGLE.requests::<P>(&bench.corpus, bench.next(1))?.remove(0);
        let started = Instant::now();
        ensure!(peer.write(client, &request).await? == 1, "a write was not stored");
        Ok(started.elapsed())
    };
    let started = Instant::now();
    let clients = try_join_all((0..WRITERS).map(|_| repeat(peer, is_over, write)));
    let (times, ()) =
        tokio::try_join!(clients, async { meanwhile.await.map(|()| is_over.set(true)) })?;
    let times = times.concat();
    let writes_per_second = times.len() as f64 / started.elapsed().as_secs_f64();
    Ok(Figures { writes_per_second, times: vec![("a write", times)] })
}

async fn repeat<P: Peer>(
    peer: &P,
    is_over: &Cell<bool>,
    ask: impl AsyncFn(&mut P::Client) -> Result<Duration>,
) -> Result<Vec<Duration>> {
    let (mut client, mut times) = (peer.connect().await?, Vec::new());
    while times.is_empty() || !is_over.get() {
        times.push(ask(&mut client).await?);
    }
    Ok(times)
}
