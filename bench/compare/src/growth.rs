//! A large loom beside a small one.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::{
    Bench,
    peers::{Loom, PROJECT, Peer, send, write},
    report::{Goal, Row, Unit, grouped, seconds_at},
    writes::{BATCHES, rate},
};

const SESSIONS: u64 = 50;
/// What a loom has written since its last clean start, when it is killed.
const BEFORE_A_KILL: u64 = 50_000;
const WRITES: u64 = 200_000;

/// When a loom is killed, after its last reply.
#[derive(Clone, Copy)]
enum Kill {
    OnceIndexed,
    AtOnce,
}

/// `looms` are the large and the small.
pub(crate) async fn compare(bench: &Bench, mut looms: [&mut Loom; 2]) -> Result<()> {
    let row = |measure: &str, unit, goal| {
        let against = format!("At {}", grouped(bench.stored));
        Row::new(&format!("{measure}, at {}", grouped(bench.large)), &against, unit, goal)
    };
    let mut ticks =
        ["A briefing", "A later tick", "A briefing with no project", "A briefing with a focus"]
            .map(|measure| row(measure, Unit::Seconds, Goal::AtMost(2.0)));
    for round in 0..bench.rounds {
        let (large, small) =
            (tick(bench, looms[0], round).await?, tick(bench, looms[1], round).await?);
        ticks
            .iter_mut()
            .zip(large.into_iter().zip(small))
            .for_each(|(row, figures)| row.rounds.push(figures));
    }
    for row in ticks {
        bench.report(&row);
    }

    for (measure, kill) in [
        ("Start after a kill", Kill::OnceIndexed),
        ("Start after a kill in mid-work", Kill::AtOnce),
    ] {
        let mut starts = row(measure, Unit::Seconds, Goal::AtMost(2.0));
        for _ in 0..bench.rounds {
            let [large, small] = &mut looms;
            let large = recover(bench, large, kill).await?;
            starts.rounds.push((large, recover(bench, small, kill).await?));
        }
        bench.report(&starts);
    }

    let mut writes = row("Batches of 1,000", Unit::PerSecond, Goal::AtLeast(0.6));
    for _ in 0..bench.rounds {
        let numbers = bench.next(WRITES);
        let large = rate(bench, Some(&*looms[0]), &numbers, BATCHES).await?;
        writes.rounds.extend(large.zip(rate(bench, Some(&*looms[1]), &numbers, BATCHES).await?));
    }
    bench.report(&writes);
    Ok(())
}

/// The median seconds of each kind of tick.
async fn tick(bench: &Bench, loom: &Loom, round: usize) -> Result<[f64; 4]> {
    let (mut http, mut times) = (loom.connect().await?, [const { Vec::<Duration>::new() }; 4]);
    for number in 0..bench.scaled(SESSIONS) {
        let [plain, anywhere, focused] =
            ["plain", "anywhere", "focused"].map(|kind| format!("{kind}-{round}-{number}"));
        let ticks = [
            (&plain, Some(PROJECT), None),
            (&plain, Some(PROJECT), None),
            // Only this kind has anything outside its filter, and so surprises.
            (&anywhere, None, None),
            (&focused, Some(PROJECT), Some(bench.any_question())),
        ];
        for (kind, (session, project, focus)) in ticks.into_iter().enumerate() {
            let (took, reply) = http.tick(session, project, focus.as_ref()).await?;
            ensure!(reply["entries"][0].is_object(), "a tick is empty: {reply}");
            times[kind].push(took);
            if kind == 0 {
                http.make_news(&bench.any_stored().content).await?;
            }
        }
    }
    Ok(times.map(|times| seconds_at(&times, 0.5)))
}

/// Seconds from starting the process until it has taken a write, and search has found that.
async fn recover(bench: &Bench, loom: &mut Loom, kill: Kill) -> Result<f64> {
    loom.restart(Signal::TERM).await?;
    let numbers = bench.next(BEFORE_A_KILL);
    match kill {
        Kill::OnceIndexed => drop(write(loom, &bench.corpus, numbers, BATCHES).await?),
        Kill::AtOnce => send(loom, &BATCHES.requests::<Loom>(&bench.corpus, numbers)?).await?,
    }
    let answering = loom.restart(Signal::KILL).await?;
    let (numbers, started) = (bench.next(1), Instant::now());
    write(loom, &bench.corpus, numbers, BATCHES).await?;
    let took = answering + started.elapsed();
    loom.settle().await?;
    Ok(took.as_secs_f64())
}
