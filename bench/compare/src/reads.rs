//! Reads beside a peer's, one client each. A round's figure is its median.

use anyhow::{Result, ensure};

use crate::{
    Bench,
    corpus::{FILTERS, Question},
    peers::{Loom, Peer, Postgres, Sqlite},
    report::{Goal, Row, Unit, seconds_at},
};

const LISTS: u64 = 500;
const QUESTIONS: u64 = 100;

pub(crate) async fn lists(bench: &Bench, loom: &Loom, postgres: &Postgres) -> Result<()> {
    let (mut http, connection) = (loom.connect().await?, postgres.connect().await?);
    let mut row =
        Row::new("Newest 50 by a filter", Postgres::NAME, Unit::Seconds, Goal::AtLeast(1.0));
    let mut by_filter = FILTERS.map(|field| {
        Row::new(
            &format!("The same, by `{field}`"),
            Postgres::NAME,
            Unit::Seconds,
            Goal::AtLeast(1.0),
        )
    });
    for _ in 0..bench.rounds {
        let (mut own, mut other) = (Vec::new(), Vec::new());
        for (filter, field) in FILTERS.into_iter().enumerate() {
            let entries: Vec<_> = (0..bench.scaled(LISTS)).map(|_| bench.any_stored()).collect();
            let mut pages = Vec::new();
            for entry in &entries {
                let (took, page) = http.newest(field, entry.filters()[filter]).await?;
                own.push(took);
                pages.push(page);
            }
            let pages: Vec<_> =
                pages.iter().map(|page| page.each("turn_id")).collect::<Result<_>>()?;
            for (entry, page) in entries.iter().zip(pages) {
                let (took, ids) = connection.newest(filter, entry.filters()[filter]).await?;
                ensure!(ids == page && !ids.is_empty(), "the lists by {field} differ");
                other.push(took);
            }
            let [own, other] =
                [&own, &other].map(|all| seconds_at(&all[all.len() - entries.len()..], 0.5));
            by_filter[filter].rounds.push((own, other));
        }
        row.rounds.push((seconds_at(&own, 0.5), seconds_at(&other, 0.5)));
    }
    for row in [row].iter().chain(&by_filter) {
        bench.report(row);
    }
    Ok(())
}

pub(crate) async fn searches(bench: &Bench, loom: &Loom, sqlite: &Sqlite) -> Result<()> {
    let mut row = Row::new("A question, top ten", "SQLite FTS5", Unit::Seconds, Goal::AtLeast(6.0));
    for _ in 0..bench.rounds {
        let questions: Vec<_> =
            (0..bench.scaled(QUESTIONS)).map(|_| bench.any_question()).collect();
        let (mut http, mut own, mut other) = (loom.connect().await?, Vec::new(), Vec::new());
        for question in &questions {
            let (took, hits) = http.search(question).await?;
            check(question, &hits)?;
            own.push(took);
        }
        for question in &questions {
            let (took, hits) = sqlite.search(question)?;
            check(question, &hits)?;
            other.push(took);
        }
        row.rounds.push((seconds_at(&own, 0.5), seconds_at(&other, 0.5)));
    }
    bench.report(&row);
    Ok(())
}

/// The entry that a question was made from has all its words, so some hit must have two.
pub(crate) fn check(Question(words): &Question, hits: &[String]) -> Result<()> {
    let fits =
        |hit: &String| words.iter().filter(|word| hit.to_lowercase().contains(*word)).count() >= 2;
    ensure!(hits.len() <= 10 && hits.iter().any(fits), "no hit answers {words:?}");
    Ok(())
}
