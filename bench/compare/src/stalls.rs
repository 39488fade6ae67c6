//! The slowest write while the server does a large job, against the slowest in as long a time without.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    Bench,
    corpus::PROJECTS,
    peers::{Loom, Peer, send},
    report::{Goal, Row, Unit, seconds_at},
    writes::BATCHES,
};

const PAUSE: Duration = Duration::from_millis(2);
const UNWOVEN: u64 = 200_000;

#[derive(Clone, Copy)]
enum Job {
    /// Of two projects, which have a tenth of all entries.
    Retraction,
    /// Of one source, which has entries in every file.
    Erasure,
    Weave,
    Backup,
}

/// It takes entries back, so it must come last.
pub(crate) async fn compare(bench: &Bench, loom: &Loom) -> Result<()> {
    for (name, job) in [
        ("a weave", Job::Weave),
        ("a backup", Job::Backup),
        ("a large retraction", Job::Retraction),
        ("an erasure", Job::Erasure),
    ] {
        let measure = format!("The slowest write during {name}");
        let mut row = Row::new(&measure, "Without", Unit::Seconds, Goal::AtMost(5.0));
        for round in 0..bench.rounds as u64 {
            if let Job::Weave = job {
                send(loom, &BATCHES.requests::<Loom>(&bench.corpus, bench.next(UNWOVEN))?).await?;
            }
            let started = Instant::now();
            let during = slowest_write(bench, loom, run(loom, job, round)).await?;
            let took = started.elapsed();
            eprintln!("{took:.1?} for {name}");
            loom.settle().await?;
            let rest = async {
                sleep(took).await;
                Ok(())
            };
            row.rounds.push((during, slowest_write(bench, loom, rest).await?));
        }
        bench.report(&row);
    }
    Ok(())
}

async fn run(loom: &Loom, job: Job, round: u64) -> Result<()> {
    let mut http = loom.connect().await?;
    match job {
        Job::Retraction => {
            let projects =
                [0, 1].map(|nth| format!("project-{}", (10 + 2 * round + nth) % PROJECTS));
            http.post("/v1/retract", &json!({"project": projects})).await
        }
        Job::Erasure => http.post("/v1/redact", &json!({"source": format!("agent-{round}")})).await,
        Job::Weave => http.weave().await.map(drop),
        Job::Backup => http.download("/v1/backup").await,
    }
}

/// In seconds, of those that one client makes during `meanwhile`.
async fn slowest_write(
    bench: &Bench,
    loom: &Loom,
    meanwhile: impl Future<Output = Result<()>>,
) -> Result<f64> {
    let (mut http, is_over, mut times) = (loom.connect().await?, Cell::new(false), Vec::new());
    let write = async {
        while times.is_empty() || !is_over.get() {
            let (text, started) = (bench.any_stored().content, Instant::now());
            http.make_news(&text).await?;
            times.push(started.elapsed());
            sleep(PAUSE).await;
        }
        Ok(())
    };
    tokio::try_join!(write, async { meanwhile.await.map(|()| is_over.set(true)) })?;
    Ok(seconds_at(&times, 1.0))
}
