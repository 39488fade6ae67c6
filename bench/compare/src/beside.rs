//! Reads beside a steady trickle of writes, against the same reads on an idle loom.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::time::{interval, sleep};

use crate::{
    Bench,
    peers::{Http, Loom, Peer, Shape},
    reads,
    report::{Goal, Row, Unit, seconds_at},
};

const WRITES_PER_SECOND: u32 = 200;
const READS: u64 = 200;
/// So that each read finds new entries, as it does in use.
const PAUSE: Duration = Duration::from_millis(10);
const KINDS: [&str; 3] = ["A question", "Newest 50 by `source`", "A prompt's recall"];

pub(crate) async fn compare(bench: &Bench, loom: &Loom) -> Result<()> {
    let mut rows = KINDS.map(|kind| {
        let measure = format!("{kind}, beside {WRITES_PER_SECOND} writes a second");
        Row::new(&measure, "Idle", Unit::Seconds, Goal::AtMost(1.5))
    });
    for _ in 0..bench.rounds {
        let idle = medians(bench, loom).await?;
        let busy = tokio::select! {
            busy = medians(bench, loom) => busy?,
            failed = trickle(bench, loom) => return failed,
        };
        for (row, round) in rows.iter_mut().zip(busy.into_iter().zip(idle)) {
            row.rounds.push(round);
        }
        loom.settle().await?;
    }
    for row in &rows {
        bench.report(row);
    }
    Ok(())
}

/// In seconds, for each of [`KINDS`].
async fn medians(bench: &Bench, loom: &Loom) -> Result<[f64; 3]> {
    let http = &mut loom.connect().await?;
    let search = async |http: &mut Http| {
        let question = bench.any_question();
        let (took, hits) = http.search(&question).await?;
        reads::check(&question, &hits).map(|()| took)
    };
    let list =
        async |http: &mut Http| Ok(http.newest("source", &bench.any_stored().source).await?.0);
    let recall = async |http: &mut Http| http.recall(&bench.any_question()).await;
    Ok([
        median(bench, http, search).await?,
        median(bench, http, list).await?,
        median(bench, http, recall).await?,
    ])
}

async fn median(
    bench: &Bench,
    http: &mut Http,
    read: impl AsyncFn(&mut Http) -> Result<Duration>,
) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..bench.scaled(READS) {
        sleep(PAUSE).await;
        times.push(read(http).await?);
    }
    Ok(seconds_at(&times, 0.5))
}

/// Returns only if a write fails.
async fn trickle(bench: &Bench, loom: &Loom) -> Result<()> {
    let (mut http, mut turns) =
        (loom.connect().await?, interval(Duration::from_secs(1) / WRITES_PER_SECOND));
    loop {
        turns.tick().await;
        let (_, request) =
            Shape::of(1, 1).requests::<Loom>(&bench.corpus, bench.next(1))?.remove(0);
        ensure!(loom.write(&mut http, &request).await? == 1, "a write was not stored");
    }
}
