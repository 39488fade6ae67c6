//! The passages nearest to a question, beside pgvector's HNSW at no less recall.
//!
//! To embed a million passages would take hours. So each is a weighted sum of a few real sentences' vectors, which
//! is close to what the model would make of them together. No request gives Loom a vector, or leaves out its
//! search by words, so its store is called directly.

use std::{
    array,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use fastrand::Rng;
use loom_embed::Encoder;
use loom_schemas::{Filter, Name, NewEntry};
use loom_store::{Clock, Predicate, Projections, Store, StoreOptions, Vector, complete};

use crate::{
    Bench,
    corpus::PROJECTS,
    embedding::{dot, model, paragraphs},
    peers::{PROJECT, Pgvector},
    report::{Goal, Row, Unit, seconds_at},
};

const SENTENCES: u64 = 3000;
/// About as many as a passage has room for.
const PARTS: usize = 4;
const QUESTIONS: u64 = 100;
const NEAREST: usize = 10;
/// All that pgvector allows, for that many.
const EF_SEARCH: (u32, u32) = (10, 1000);
const BATCH: usize = 10_000;

struct Passages {
    sentences: Vec<Vec<f32>>,
    /// Each one's sentences, with weights that give it a length of 1.
    parts: Vec<[(usize, f32); PARTS]>,
}

impl Passages {
    fn new(sentences: Vec<Vec<f32>>, count: u64) -> Self {
        let (mut random, known) = (Rng::with_seed(1), sentences.len());
        let parts = (0..count).map(|_| array::from_fn(|_| (random.usize(..known), random.f32())));
        let mut passages = Self { sentences, parts: parts.collect() };
        for number in 0..count {
            let vector = passages.vector(number);
            let length = dot(&vector, &vector).sqrt();
            passages.parts[number as usize].iter_mut().for_each(|(_, weight)| *weight /= length);
        }
        passages
    }

    fn project(number: u64) -> String {
        format!("project-{}", number % PROJECTS)
    }

    fn vector(&self, number: u64) -> Vec<f32> {
        let mut sum = vec![0.0; self.sentences[0].len()];
        for (sentence, weight) in self.parts[number as usize] {
            let parts = sum.iter_mut().zip(&self.sentences[sentence]);
            parts.for_each(|(sum, part)| *sum += weight * part);
        }
        sum
    }

    /// The right answer, from all of `among` and with no rounding.
    fn nearest(&self, question: &[f32], among: &[u64]) -> Vec<u64> {
        let cosines: Vec<_> = self.sentences.iter().map(|it| dot(it, question)).collect();
        let cosine = |number: &u64| {
            let parts = self.parts[*number as usize].iter();
            (parts.map(|(sentence, weight)| weight * cosines[*sentence]).sum::<f32>(), *number)
        };
        let mut all: Vec<_> = among.iter().map(cosine).collect();
        all.select_nth_unstable_by(NEAREST, |a, b| b.0.total_cmp(&a.0));
        all[..NEAREST].iter().map(|(_, number)| *number).collect()
    }
}

pub(crate) async fn compare(bench: &Bench, dir: &Path) -> Result<()> {
    let (encoder, texts) = (Encoder::load(&model()?)?, paragraphs()?);
    let mut texts = texts.iter().flat_map(|text| text.split_inclusive(". "));
    let mut embed = |count: u64| {
        let texts = texts.by_ref().take(bench.scaled(count) as usize);
        texts.map(|text| encoder.encode(text)).collect::<Result<Vec<_>, _>>()
    };
    let questions = embed(QUESTIONS)?;
    let passages = Passages::new(embed(SENTENCES)?, bench.stored);
    let store = stored(&dir.join("vectors"), &passages).await?;
    let all = (0..bench.stored).map(|number| (Passages::project(number), passages.vector(number)));
    let pgvector = Pgvector::start(&dir.join("pgvector"), all, NEAREST).await?;

    for (measure, project, has_own_graph) in [
        ("The ten nearest passages", None, false),
        ("The same in a project", Some(PROJECT), false),
        ("The same in a project, with a partial index for it", Some(PROJECT), true),
    ] {
        if has_own_graph {
            pgvector.index_project(PROJECT).await?;
        }
        let is_in = |number: &u64| project.is_none_or(|it| Passages::project(*number) == it);
        let among: Vec<_> = (0..bench.stored).filter(is_in).collect();
        let asked: Vec<_> =
            questions.iter().map(|it| (&it[..], passages.nearest(it, &among))).collect();
        let own = async |question: &[f32]| nearest(&store, question, project);
        let other = async |question: &[f32]| pgvector.nearest(question, project).await;
        let (_, recall) = ask(&asked, own).await?;
        let (mut least, mut most) = EF_SEARCH;
        while least < most {
            // Halfway by ratio, since the high values are slow to try.
            let middle = (least * most).isqrt();
            pgvector.set_ef_search(middle).await?;
            if ask(&asked, other).await?.1 >= recall { most = middle } else { least = middle + 1 }
        }
        pgvector.set_ef_search(most).await?;
        let (_, reached) = ask(&asked, other).await?;
        let against = format!("pgvector, `ef_search` {most}, recall {reached:.3}");
        let measure = format!("{measure}, recall {recall:.3}");
        let goal = if has_own_graph { Goal::Reported } else { Goal::AtLeast(1.0) };
        let mut row = Row::new(&measure, &against, Unit::Seconds, goal);
        for _ in 0..bench.rounds {
            row.rounds.push((ask(&asked, own).await?.0, ask(&asked, other).await?.0));
        }
        bench.report(&row);
    }
    Ok(store.close()?)
}

/// The median seconds, and the share of the right answers that were found.
async fn ask(
    asked: &[(&[f32], Vec<u64>)],
    nearest: impl AsyncFn(&[f32]) -> Result<Vec<u64>>,
) -> Result<(f64, f64)> {
    let (mut times, mut right) = (Vec::<Duration>::new(), 0);
    for (question, answer) in asked {
        let started = Instant::now();
        let found = nearest(question).await?;
        times.push(started.elapsed());
        right += answer.iter().filter(|number| found.contains(number)).count();
    }
    Ok((seconds_at(&times, 0.5), right as f64 / (asked.len() * NEAREST) as f64))
}

/// A store in which each passage is an entry, whose `seq` is one more than its number.
async fn stored(home: &Path, passages: &Passages) -> Result<Store> {
    std::fs::create_dir(home)?;
    let store = Store::open(StoreOptions {
        home,
        database: None,
        waits_for_database: false,
        last_known: 0,
        clock: Clock::default(),
        projections: Projections::default,
    })?;
    store.vectors().adopt("the benchmark's", passages.sentences[0].len())?;
    let (count, source) = (passages.parts.len() as u64, Name::known("agent"));
    for first in (0..count).step_by(BATCH) {
        let numbers = (first..count).take(BATCH);
        let entry = |number| {
            let new = NewEntry::new(source.clone(), "a passage");
            complete(new.with_project(Passages::project(number)), source.clone(), store.now())
        };
        store.append(numbers.clone().map(entry).collect()).result().await?;
        let added = numbers.clone().map(|it| (it + 1, Vector::of(&passages.vector(it)))).collect();
        store.add_vectors(added, numbers.map(|number| number + 1).collect())?;
    }
    Ok(store)
}

/// As a search does it, filter and all.
fn nearest(store: &Store, question: &[f32], project: Option<&str>) -> Result<Vec<u64>> {
    let mut filter = Filter::default();
    filter.project.extend(project.map(String::from));
    let nearest = store.view().with_postings(&Predicate::of(&filter).into(), |postings| {
        Ok(store.vectors().nearest(&Vector::of(question), postings.may_see()?)?)
    })?;
    Ok(nearest.iter().take(NEAREST).map(|near| near.seq - 1).collect())
}
