//! Gathers what passes the filter and has not been shown, and ranks it.

use std::collections::{BTreeMap, HashMap, HashSet};

use loom_schemas::{Entry, Json, Level, Line, LineKind, Name, event_type, text::shorten};
use roaring::RoaringTreemap;

use super::{Scene, filter::knowledge};
use crate::{
    index::{Field, Position, Predicate, Sort, TextQuery},
    store::StoreError,
};

// How far back each kind of memory is considered. Anything older is for `focus` and for search.
const RAW_ENTRIES: usize = 200;
const THREADS: usize = 60;
const KNOWLEDGE: usize = 100;
const SINGLED_OUT: usize = 40;

/// The most of one entry that is shown.
const TEXT_BYTES: usize = 32 << 10;
/// The worth of a tool call that neither failed nor changed a file, beside a note's.
const STEP_WEIGHT: f64 = 0.3;
/// Each further item from one source counts for this much of the one before.
const CROWDING: f64 = 0.9;

/// An entry that could be shown.
#[derive(Debug)]
pub(super) struct Candidate {
    pub(super) entry: Entry,
    pub(super) reason: String,
    pub(super) body: Body,
    score: f64,
}

#[derive(Debug)]
pub(super) enum Body {
    /// The entry's words, and the other entries that say the same.
    Text { text: String, repeats: Vec<u64> },
    /// A thread's unseen lines, each with the `seq` of the entry that it cites.
    Lines { lines: Vec<(u64, Line)>, continued: bool },
}

impl Candidate {
    /// What makes two entries repeats of each other. Threads have none.
    fn saying(&self) -> Option<(&Name, &Name, Level, &str)> {
        let Body::Text { text, .. } = &self.body else { return None };
        Some((&self.entry.source, &self.entry.event_type, self.entry.level, text))
    }
}

/// The entries that these threads quote.
pub(super) fn quoted_by(candidates: &[Candidate]) -> RoaringTreemap {
    let lines = candidates.iter().flat_map(|candidate| match &candidate.body {
        Body::Lines { lines, .. } => lines.as_slice(),
        Body::Text { .. } => &[],
    });
    lines.map(|(seq, _)| *seq).collect()
}

/// The entries to consider.
#[derive(Default)]
struct Pool {
    /// Each with how well it fits the focus, from 0 to 1.
    relevance: BTreeMap<u64, f64>,
    /// Those worth showing even if they are woven, so long as no thread on offer quotes them.
    singled_out: RoaringTreemap,
}

impl Scene<'_> {
    /// The most useful first.
    pub(super) fn candidates(&self) -> Result<Vec<Candidate>, StoreError> {
        let pool = self.pool()?;
        let (mut threads, mut others) = (Vec::new(), Vec::new());
        for &seq in pool.relevance.keys() {
            let is_thread = self.store.standing().is_woven(seq);
            match is_thread {
                true if !self.is_wanted(seq) => {}
                true => threads.extend(self.thread(self.store.entry(seq)?)?),
                false => {
                    let entry = self.store.entry(seq)?;
                    let reason = self.filter.reason(&entry);
                    others.extend(self.whole(entry, reason));
                }
            }
        }
        let mut candidates = self.uncovered(others, &threads, &pool);
        candidates.extend(threads);
        for candidate in &mut candidates {
            let relevance = pool.relevance[&candidate.entry.seq];
            candidate.score = self.score(candidate, relevance);
            if relevance > 0.0 {
                candidate.reason.push_str("; fits your focus");
            }
        }

        let by_score = |a: &Candidate, b: &Candidate| {
            b.score
                .total_cmp(&a.score)
                .then_with(|| Position::of(&b.entry).cmp(&Position::of(&a.entry)))
        };
        candidates.sort_by(by_score);
        let mut crowding: HashMap<Name, f64> = HashMap::new();
        for candidate in &mut candidates {
            let factor = crowding.entry(candidate.entry.source.clone()).or_insert(1.0);
            candidate.score *= *factor;
            *factor *= CROWDING;
        }
        candidates.sort_by(by_score);
        Ok(candidates)
    }

    /// The windows count entries already shown, so that ticks do not dig ever deeper into the past.
    fn pool(&self) -> Result<Pool, StoreError> {
        let inside = || self.filter.inside();
        let newest = |predicate: Predicate, limit| {
            let found =
                self.view.positions(&predicate.into(), Sort::NewestFirst, limit, |_| true)?;
            Ok::<_, StoreError>(found.into_iter().map(|position| position.seq))
        };
        let level = |level: Level| inside().and(Predicate::is(Field::Level, &level));
        let mut pool = Pool::default();
        pool.singled_out.extend(newest(inside().and(self.filter.mentions()), SINGLED_OUT)?);
        pool.singled_out.extend(newest(inside().and(self.filter.urgent()), SINGLED_OUT)?);

        let mut seqs = pool.singled_out.clone();
        seqs.extend(newest(level(Level::RAW), RAW_ENTRIES)?);
        seqs.extend(newest(level(Level::THREAD), THREADS)?);
        seqs.extend(newest(inside().and(knowledge()), KNOWLEDGE)?);
        if let Some(began) = self.session.began {
            // By arrival, since a queued entry comes late with an old time.
            let news = inside().and(Predicate::After(began)).into();
            let unseen = |position: Position| !self.session.seen.contains(position.seq);
            seqs.extend(
                self.view
                    .positions(&news, Sort::LastArrived, RAW_ENTRIES, unseen)?
                    .iter()
                    .map(|it| it.seq),
            );
        }
        pool.relevance.extend(seqs.iter().map(|seq| (seq, 0.0)));

        if let Some(focus) = &self.tick.focus {
            let hits = self.view.search(&TextQuery::new(focus), &inside().into(), SINGLED_OUT)?;
            let best = hits.first().map_or(1.0, |(score, _)| score.max(f32::MIN_POSITIVE));
            pool.relevance.extend(hits.iter().map(|(score, seq)| (*seq, f64::from(score / best))));
            pool.singled_out.extend(
                hits.iter().filter(|(score, _)| *score >= best / 2.0).take(5).map(|(_, seq)| *seq),
            );
        }
        Ok(pool)
    }

    /// A thread, less the lines that this session has seen or that the lens shuts out.
    fn thread(&self, entry: Entry) -> Result<Option<Candidate>, StoreError> {
        let (mut lines, mut continued) = (Vec::new(), false);
        // A watched term lets in the task that mentions it, but not the day's other events.
        let only_mentions = self.filter.passes_only_by_term(&entry);
        let is_wanted = |line: &Line| {
            !only_mentions || line.kind != LineKind::Event || self.filter.has_term(&line.text)
        };
        for line in entry.thread().into_iter().flat_map(|thread| thread.lines).filter(is_wanted) {
            match self.store.seq_of(&line.turn_id)? {
                Some(seq) if !self.is_wanted(seq) => continued = true,
                Some(seq)
                    if (entry.sources_expired || self.view.is_current(seq))
                        && self.filter.priority(&line.event_type, &entry.source) > 0.0 =>
                {
                    lines.push((seq, line));
                }
                _ => {}
            }
        }
        let reason = self.filter.reason(&entry).to_owned();
        Ok((!lines.is_empty()).then_some(Candidate {
            entry,
            reason,
            body: Body::Lines { lines, continued },
            score: 0.0,
        }))
    }

    /// An entry to show in its own words, if it has any. Hundreds are held at once, so it keeps
    /// no more of the entry than could be shown.
    pub(super) fn whole(&self, mut entry: Entry, reason: &str) -> Option<Candidate> {
        let wordless = entry.content.is_none() && entry.texts().next().is_none();
        let words = entry
            .gist()
            .or_else(|| Some(entry.raw.as_ref().filter(|_| wordless)?.text().into()))?;
        let text = shorten(&words, self.tick.bytes.clamp(TEXT_BYTES / 16, TEXT_BYTES)).into_owned();
        let failed = entry.context.get::<bool>("failed");
        let changed =
            entry.context.get::<Vec<String>>("files").is_some_and(|files| !files.is_empty());
        let is_step =
            [event_type::TOOL_CALL, event_type::CRON_TICK].contains(&entry.event_type.as_str());
        let weight = if is_step && failed != Some(true) && !changed { STEP_WEIGHT } else { 1.0 };
        (entry.content, entry.raw, entry.refs, entry.supersedes) = Default::default();
        (entry.context, entry.provenance, entry.extra) = Default::default();
        entry.context.set("failed", &failed);
        Some(Candidate {
            entry,
            reason: reason.to_owned(),
            body: Body::Text { text, repeats: Vec::new() },
            score: weight,
        })
    }

    /// The entries that no thread speaks for, with repeats folded into the newest.
    fn uncovered(
        &self,
        entries: Vec<Candidate>,
        threads: &[Candidate],
        pool: &Pool,
    ) -> Vec<Candidate> {
        let quoted = quoted_by(threads);
        let shows_threads = self.tick.config.priority_of(&Name::known(event_type::THREAD)) > 0.0;
        let is_told =
            |it: &Candidate| !self.is_wanted(it.entry.seq) || quoted.contains(it.entry.seq);
        let (told, untold): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_told);
        let said: HashSet<_> = told.iter().map(Candidate::saying).collect();

        let mut candidates: Vec<Candidate> = Vec::new();
        let mut places = HashMap::new();
        for mut candidate in untold.into_iter().rev() {
            let seq = candidate.entry.seq;
            if shows_threads && self.store.standing().is_in_thread(&candidate.entry) {
                // What a thread had no room to quote still counts, unless it is the detail of a task.
                let is_singled_out = pool.singled_out.contains(seq);
                if (is_routine(&candidate.entry) && !is_singled_out)
                    || said.contains(&candidate.saying())
                {
                    continue;
                }
                candidate.score *= if is_singled_out { 1.0 } else { STEP_WEIGHT };
            }
            let place = *places
                .entry(Json::of(&candidate.saying()).text().to_owned())
                .or_insert(candidates.len());
            match candidates.get_mut(place) {
                Some(Candidate { body: Body::Text { repeats, .. }, .. }) => repeats.push(seq),
                _ => candidates.push(candidate),
            }
        }
        candidates
    }

    fn score(&self, Candidate { entry, body, score, .. }: &Candidate, relevance: f64) -> f64 {
        let priority = |event_type| self.filter.priority(event_type, &entry.source);
        let weight = match body {
            Body::Lines { lines, .. } => {
                lines.iter().map(|(_, line)| priority(&line.event_type)).fold(0.0, f64::max)
            }
            Body::Text { .. } => *score,
        };
        let distilled = 1.0 + 0.5 * f64::from(entry.level.get());
        let hours = (self.tick.now.duration_since(entry.ts_utc).as_secs_f64() / 3600.0).max(0.0);
        let recency = 1.0 / (1.0 + 0.5 * hours.ln_1p());
        // Knowledge is written to last.
        let recency = if entry.level >= Level::GROUP { recency.max(0.5) } else { recency };
        let news =
            if self.session.last_head.is_some_and(|head| entry.seq > head) { 2.0 } else { 1.0 };
        priority(&entry.event_type)
            * weight
            * distilled
            * recency
            * news
            * (1.0 + 20.0 * relevance * relevance)
    }
}

/// Of a type that a thread sums up, where other types it quotes.
fn is_routine(entry: &Entry) -> bool {
    [event_type::PROMPT, event_type::MODEL_RESPONSE, event_type::TOOL_CALL, event_type::CRON_TICK]
        .contains(&entry.event_type.as_str())
}
