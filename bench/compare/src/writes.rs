//! Write rates beside each peer's.

use std::ops::Range;

use anyhow::Result;

use crate::{
    Bench,
    peers::{Cluster, Loom, Peer, Postgres, Redis, Shape, Sqlite, write},
    report::{Goal, Row, Unit},
};

pub(crate) const BATCHES: Shape = Shape::of(1, 1000);

struct Case {
    name: &'static str,
    shape: Shape,
    entries: u64,
    against_postgres: Goal,
    /// SQLite has one writer.
    against_sqlite: Option<Goal>,
}

const CASES: [Case; 5] = [
    Case {
        name: "Writes, 1 client",
        shape: Shape::of(1, 1),
        entries: 10_000,
        against_postgres: Goal::AtLeast(1.3),
        against_sqlite: None,
    },
    Case {
        name: "Writes, 64 clients",
        shape: Shape::of(64, 1),
        entries: 50_000,
        against_postgres: Goal::AtLeast(6.0),
        against_sqlite: None,
    },
    Case {
        name: "Batches of 1,000",
        shape: BATCHES,
        entries: 100_000,
        against_postgres: Goal::AtLeast(6.0),
        against_sqlite: Some(Goal::AtLeast(3.0)),
    },
    Case {
        name: "Batches of 1,000, 4 clients",
        shape: Shape::of(4, 1000),
        entries: 100_000,
        against_postgres: Goal::AtLeast(6.0),
        against_sqlite: None,
    },
    Case {
        name: "Entries of 50 KB, 8 clients",
        shape: Shape { text_bytes: 50_000, ..Shape::of(8, 1) },
        entries: 1000,
        against_postgres: Goal::Reported,
        against_sqlite: None,
    },
];

pub(crate) struct Others<'a> {
    pub(crate) postgres: Option<&'a Postgres>,
    pub(crate) redis: Option<&'a Redis>,
    pub(crate) sqlite: Option<&'a Sqlite>,
}

pub(crate) async fn compare(bench: &Bench, loom: &Loom, others: Others<'_>) -> Result<()> {
    for Case { name, shape, entries, against_postgres, against_sqlite } in CASES {
        let row = |against, goal| Row::new(name, against, Unit::PerSecond, goal);
        let mut rows = [
            row(Postgres::NAME, against_postgres),
            row(Redis::NAME, Goal::Reported),
            row(Sqlite::NAME, against_sqlite.unwrap_or(Goal::Reported)),
        ];
        let mut woven = [Postgres::NAME, Sqlite::NAME].map(|against| {
            Row::new("The same, until all is woven", against, Unit::PerSecond, Goal::Reported)
        });
        for _ in 0..bench.rounds {
            let numbers = bench.next(entries);
            let count = (numbers.end - numbers.start) as f64;
            let took = write(loom, &bench.corpus, numbers.clone(), shape).await?;
            let weaving = loom.connect().await?.weave().await?;
            let [own, own_woven] = [took, took + weaving].map(|time| count / time.as_secs_f64());
            loom.settle().await?;
            eprintln!("{name}: Loom {own:.0}/s, and {own_woven:.0}/s until all is woven");
            let rates = [
                rate(bench, others.postgres, &numbers, shape).await?,
                rate(bench, others.redis, &numbers, shape).await?,
                rate(bench, others.sqlite.filter(|_| against_sqlite.is_some()), &numbers, shape)
                    .await?,
            ];
            for (row, rate) in rows.iter_mut().zip(rates) {
                row.rounds.extend(rate.map(|rate| (own, rate)));
            }
            // The weave keeps up with the slower cases.
            if shape.clients * shape.batch > 8 {
                for (row, rate) in woven.iter_mut().zip([rates[0], rates[2]]) {
                    row.rounds.extend(rate.map(|rate| (own_woven, rate)));
                }
            }
        }
        rows.into_iter().chain(woven).for_each(|row| bench.report(&row));
    }
    Ok(())
}

/// One server and then three, beside PostgreSQL alone.
pub(crate) async fn compare_cluster(
    bench: &Bench,
    mut cluster: Cluster,
    alone: &Postgres,
) -> Result<()> {
    let Case { shape, entries, .. } = CASES[1];
    for (servers, added, goal) in
        [("1 server", 0, Goal::AtLeast(1.0)), ("3 servers", 2, Goal::Reported)]
    {
        for _ in 0..added {
            cluster.grow().await?;
        }
        cluster.settle().await?;
        let measure = format!("Writes, 64 clients, {servers} on PostgreSQL");
        let mut row = Row::new(&measure, Postgres::NAME, Unit::PerSecond, goal);
        for _ in 0..bench.rounds {
            let numbers = bench.next(entries);
            let own = rate(bench, Some(&cluster), &numbers, shape).await?;
            row.rounds.extend(own.zip(rate(bench, Some(alone), &numbers, shape).await?));
        }
        bench.report(&row);
    }
    Ok(())
}

/// Entries a second, if this peer takes part.
pub(crate) async fn rate<P: Peer>(
    bench: &Bench,
    peer: Option<&P>,
    numbers: &Range<u64>,
    shape: Shape,
) -> Result<Option<f64>> {
    let Some(peer) = peer else { return Ok(None) };
    let took = write(peer, &bench.corpus, numbers.clone(), shape).await?;
    peer.settle().await?;
    Ok(Some((numbers.end - numbers.start) as f64 / took.as_secs_f64()))
}
