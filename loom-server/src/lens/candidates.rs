//! Turns the pool into what could be shown, each thing once, and ranks it.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use loom_schemas::{
    Entry, Level, Line, LineKind, Name, Ranking, event_type, text::shorten, turn::Sender,
};
use loom_weave::{likeness, step, subject::is_trivial};
use roaring::RoaringTreemap;

use super::{pool::Pool, tick::Scene};
use crate::{Result, weave::Backlog};

/// The most of one entry that is shown.
const TEXT_BYTES: usize = 32 << 10;
/// The worth of a tool call that neither failed nor changed a file, beside a note's.
const STEP_WEIGHT: f64 = 0.3;
const PRESSING_HOURS: f64 = 24.0;
/// Each further item from one source counts for this much of the one before.
const CROWDING: f64 = 0.8;
/// Without a floor, the many items of a lone source would lose their order.
const CROWDING_FLOOR: f64 = 0.05;

/// An entry that could be shown.
#[derive(Debug)]
pub(super) struct Candidate {
    pub(super) entry: Entry,
    pub(super) happened: Timestamp,
    pub(super) reason: String,
    pub(super) body: Body,
    /// `None` for a working copy or a surprise, which have room of their own.
    pub(super) ranking: Option<Ranking>,
    /// How much there is to it, beside a note.
    substance: f64,
    perimeter: f64,
    /// Whether the lens asks for it by a term, a priority or the focus.
    is_singled_out: bool,
    /// Whether it is a task, or a step of one.
    pub(super) is_work: bool,
}

#[derive(Debug)]
pub(super) enum Body {
    /// The entry's words, and the other entries that they speak for.
    Text { text: String, repeats: Vec<u64>, recaps: Vec<u64> },
    /// A thread's unseen lines.
    Lines { lines: Vec<Cited>, continued: bool },
    /// A short form that stands alone, and the entries that it quotes.
    Card { text: String, cites: Vec<u64> },
    /// The card of a failure and of what got round it.
    Workaround { text: String, cites: Vec<u64> },
}

/// A line of a thread, with the `seq` and the priority of the entry that it cites.
#[derive(Clone, Debug)]
pub(super) struct Cited {
    pub(super) seq: u64,
    pub(super) priority: f64,
    pub(super) line: Line,
}

/// What makes two things repeats of each other.
type Saying = (Name, Name, Level, String);

fn saying(source: &Name, kind: &Name, level: Level, text: &str) -> Saying {
    (source.clone(), kind.clone(), level, likeness(kind, text).into_owned())
}

impl Candidate {
    pub(super) fn new(entry: Entry, reason: &str, body: Body) -> Self {
        let (happened, reason) = (entry.happened_utc(), reason.to_owned());
        Self {
            entry,
            happened,
            reason,
            body,
            ranking: None,
            substance: 1.0,
            perimeter: 1.0,
            is_singled_out: false,
            is_work: false,
        }
    }

    /// What tells it from others: for a card, what was asked.
    pub(super) fn first_line(&self) -> &str {
        match &self.body {
            Body::Text { text, .. } => text,
            Body::Card { text, .. } | Body::Workaround { text, .. } => {
                text.lines().next().unwrap_or_default()
            }
            Body::Lines { .. } => "",
        }
    }

    /// The entries whose words a card or a note shows.
    pub(super) fn quotes(&self) -> impl Iterator<Item = u64> {
        let cites = match &self.body {
            Body::Card { cites, .. } | Body::Workaround { cites, .. } => &cites[..],
            Body::Text { .. } | Body::Lines { .. } => &[],
        };
        cites.iter().copied().chain(cites.is_empty().then_some(self.entry.seq))
    }

    /// Whether it is only the record of ordinary work, which the lens has not asked for.
    pub(super) fn is_ordinary_work(&self) -> bool {
        let is_raised = self.ranking.is_some_and(|it| it.priority > 1.0 || it.focus > 1.0);
        self.is_work && !is_raised && !self.is_singled_out
    }

    /// The events in a task's thread that are no part of the work, such as notes.
    pub(super) fn asides(&self) -> Option<Self> {
        let Body::Lines { lines, .. } = &self.body else { return None };
        let is_aside = |it: &&Cited| {
            it.line.kind == LineKind::Event && it.line.event_type != event_type::INTERRUPT
        };
        let lines: Vec<_> = lines.iter().filter(is_aside).cloned().collect();
        let (is_empty, body) = (lines.is_empty(), Body::Lines { lines, continued: false });
        (!is_empty).then(|| Self {
            ranking: self.ranking,
            ..Self::new(self.entry.clone(), &self.reason, body)
        })
    }

    /// Whether it would only say that somebody asked for nothing in particular.
    fn is_nudge(&self) -> bool {
        match &self.body {
            Body::Text { text, .. } => {
                self.is_work && self.entry.event_type == event_type::PROMPT && is_trivial(text)
            }
            Body::Lines { lines, .. } => {
                lines.iter().all(|it| it.line.kind == LineKind::Asked && is_trivial(&it.line.text))
            }
            Body::Card { .. } | Body::Workaround { .. } => false,
        }
    }

    /// Threads have none.
    fn saying(&self) -> Option<Saying> {
        let Body::Text { text, .. } = &self.body else { return None };
        Some(saying(&self.entry.source, &self.entry.event_type, self.entry.level, text))
    }

    fn moment(&self) -> (Timestamp, u64) {
        (self.happened, self.entry.seq)
    }

    fn score(&self) -> f64 {
        self.ranking.map_or(0.0, |ranking| ranking.score())
    }
}

/// The entries that these candidates quote.
pub(super) fn quoted_by(candidates: &[Candidate]) -> RoaringTreemap {
    let lines = candidates.iter().flat_map(|candidate| match &candidate.body {
        Body::Lines { lines, .. } => lines.as_slice(),
        _ => &[],
    });
    lines.map(|cited| cited.seq).collect()
}

impl Scene<'_> {
    /// The most useful first, less what the working copy tells.
    pub(super) fn candidates(&self, copy: Option<&Candidate>) -> Result<Vec<Candidate>> {
        let recapped = match copy.map(|copy| &copy.body) {
            Some(Body::Text { recaps, .. }) => recaps.as_slice(),
            _ => &[],
        };
        let pool = self.pool()?;
        let (mut threads, mut others) = (Vec::new(), Vec::new());
        let seqs: Vec<_> =
            pool.relevance.keys().copied().filter(|seq| !recapped.contains(seq)).collect();
        for (seq, (reason, perimeter)) in self.filter.reasons(&self.view, &seqs)? {
            let is_thread = self.store.is_derived(seq);
            if is_thread && !self.is_wanted(seq) {
                continue;
            }
            let entry = self.store.abridged_entry(seq)?;
            let near = |candidate| Candidate { perimeter, ..candidate };
            if is_thread {
                threads.extend(self.thread(entry, reason, recapped)?.map(near));
            } else if !entry.is_recap() {
                others.extend(self.whole(entry, reason).map(near));
            }
        }
        let seen = others.iter().filter(|other| self.session.seen.contains(other.entry.seq));
        let said = seen.filter_map(Candidate::saying).collect();
        let mut candidates = self.uncovered(others, &threads, &pool);
        candidates.extend(without_repeated_events(threads, said));
        candidates.retain(|it| !it.is_nudge() || pool.singled_out.contains(it.entry.seq));
        for candidate in &mut candidates {
            let relevance = pool.relevance[&candidate.entry.seq];
            candidate.is_singled_out = pool.singled_out.contains(candidate.entry.seq);
            candidate.ranking = Some(self.rank(candidate, relevance));
            if relevance > 0.0 {
                candidate.reason.push_str("; fits your focus");
            }
        }

        let by_score = |a: &Candidate, b: &Candidate| {
            let by_time = || b.moment().cmp(&a.moment());
            b.score().total_cmp(&a.score()).then_with(by_time)
        };
        candidates.sort_by(by_score);
        let mut crowding: HashMap<Name, f64> = HashMap::new();
        for Candidate { entry, ranking, .. } in &mut candidates {
            let factor = crowding.entry(entry.source.clone()).or_insert(1.0);
            ranking.get_or_insert_default().crowding = rounded(*factor);
            *factor = CROWDING_FLOOR.max(*factor * CROWDING);
        }
        candidates.sort_by(by_score);
        Ok(candidates)
    }

    /// A thread, less the lines that this session has seen or that the lens shuts out.
    fn thread(&self, entry: Entry, reason: &str, told: &[u64]) -> Result<Option<Candidate>> {
        let (mut lines, mut continued) = (Vec::new(), false);
        // A watched term lets in the task that mentions it, but not the day's other events.
        let only_mentions = self.filter.passes_only_by_term(&entry);
        let is_wanted = |line: &Line| {
            !only_mentions || line.kind != LineKind::Event || self.filter.has_term(&line.text)
        };
        let all = entry
            .thread()
            .map(|thread| without_repeated_failures(&thread.lines))
            .unwrap_or_default();
        let is_work =
            all.iter().any(|line| matches!(line.kind, LineKind::Asked | LineKind::Assigned));
        let has_reply = all.iter().any(|it| matches!(it.kind, LineKind::Said | LineKind::Ended));
        // A task is told by what came of it. Its steps tell only of work that is still going on.
        let is_routine = |line: &Line| {
            (is_work && line.kind == LineKind::Did)
                && (has_reply || step::only_looks(step::command(&line.text)))
                && (self.tick.focus.is_none() && !self.filter.has_term(&line.text))
        };
        for line in all.into_iter().filter(is_wanted) {
            let priority = self.filter.priority(&line.event_type, &entry.source);
            if priority <= 1.0 && is_routine(&line) {
                continue;
            }
            match self.store.seq_of(&line.turn_id)? {
                Some(seq) if !self.is_wanted(seq) || told.contains(&seq) => continued = true,
                Some(seq)
                    if priority > 0.0 && (entry.sources_expired || self.view.is_current(seq)) =>
                {
                    lines.push(Cited { seq, priority, line });
                }
                _ => {}
            }
        }
        let (is_empty, body) = (lines.is_empty(), Body::Lines { lines, continued });
        Ok((!is_empty).then(|| Candidate { is_work, ..Candidate::new(entry, reason, body) }))
    }

    /// An entry to show in its own words, if it has any. Hundreds are held at once, so it keeps
    /// no more of the entry than could be shown.
    pub(super) fn whole(&self, mut entry: Entry, reason: &str) -> Option<Candidate> {
        if entry.is_calls_only() {
            return None;
        }
        let wordless = entry.content.is_none() && entry.texts().next().is_none();
        let words = entry
            .gist()
            .or_else(|| Some(entry.raw.as_ref().filter(|_| wordless)?.text().into()))?;
        let text = shorten(&words, self.tick.bytes.clamp(TEXT_BYTES / 16, TEXT_BYTES)).into_owned();
        let (failed, branch) = (entry.context.get::<bool>("failed"), entry.branch());
        let changed =
            entry.context.get::<Vec<String>>("files").is_some_and(|files| !files.is_empty());
        let is_step =
            [event_type::TOOL_CALL, event_type::CRON_TICK].contains(&entry.event_type.as_str());
        let substance = if is_step && failed != Some(true) && !changed { STEP_WEIGHT } else { 1.0 };
        let is_work = is_work(&entry);
        let recaps = entry.is_recap().then(|| self.store.places(&entry.refs).ok()).flatten();
        (entry.content, entry.raw, entry.refs, entry.supersedes) = Default::default();
        (entry.context, entry.provenance, entry.extra) = Default::default();
        entry.context.set("failed", &failed);
        entry.context.set("branch", &branch);
        let body = Body::Text {
            text,
            repeats: Vec::new(),
            recaps: recaps.into_iter().flatten().collect(),
        };
        Some(Candidate { substance, is_work, ..Candidate::new(entry, reason, body) })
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
            let (seq, saying) = (candidate.entry.seq, candidate.saying());
            let is_singled_out = pool.singled_out.contains(seq);
            let is_woven =
                shows_threads && self.store.projection::<Backlog>().has_woven(&candidate.entry);
            // Something urgent is news each time that it happens.
            let is_repeat = said.contains(&saying) && (is_woven || !is_singled_out);
            // What a thread had no room to quote still counts, unless it is the detail of a task.
            let is_detail = is_woven && is_routine(&candidate.entry);
            let is_idle_news = self.news_from().is_some() && candidate.substance < 1.0;
            if is_repeat || ((is_detail || is_idle_news) && !is_singled_out) {
                continue;
            }
            candidate.substance *= if is_woven && !is_singled_out { STEP_WEIGHT } else { 1.0 };
            let place = *places.entry(saying).or_insert(candidates.len());
            match candidates.get_mut(place) {
                Some(Candidate { body: Body::Text { repeats, .. }, .. }) => repeats.push(seq),
                _ => candidates.push(candidate),
            }
        }
        candidates
    }

    fn rank(&self, candidate: &Candidate, relevance: f64) -> Ranking {
        let Candidate { entry, body, .. } = candidate;
        let of_lines = match body {
            Body::Lines { lines, .. } => lines.iter().map(|it| it.priority).fold(0.0, f64::max),
            _ => 1.0,
        };
        let hours =
            (self.tick.now.duration_since(candidate.happened).as_secs_f64() / 3600.0).max(0.0);
        let fresh = 1.0 / (1.0 + 0.5 * hours.ln_1p());
        // Knowledge is written to last.
        let fresh = if entry.level >= Level::GROUP { fresh.max(0.5) } else { fresh };
        let is_news = self.session.last_head.is_some_and(|head| entry.seq > head);

        let mut ranking = Ranking::default();
        (ranking.perimeter, ranking.substance) =
            (candidate.perimeter, rounded(candidate.substance));
        ranking.priority = self.filter.priority(&entry.event_type, &entry.source) * of_lines;
        ranking.level = 1.0 + 0.5 * f64::from(entry.level.get());
        ranking.recency = rounded(if is_news { 2.0 * fresh } else { fresh });
        // No focus may put aside what is both urgent and recent.
        let is_pressing =
            self.tick.focus.is_some() && ranking.priority > 1.0 && hours < PRESSING_HOURS;
        let relevance = if is_pressing { 1.0 } else { relevance };
        ranking.focus = rounded(1.0 + 20.0 * relevance * relevance);
        ranking
    }
}

/// A thread cites every failure. Until something passes, the first of a kind speaks for the rest.
fn without_repeated_failures(lines: &[Line]) -> Vec<Line> {
    let mut told = HashSet::new();
    let is_news = |of_entry: &&[Line]| {
        let has = |kind| of_entry.iter().any(|line| line.kind == kind);
        if has(LineKind::Passed) {
            told.clear();
        }
        let texts = || of_entry.iter().map(|line| line.text.clone()).collect::<Vec<_>>();
        !has(LineKind::Failed) || told.insert(texts())
    };
    lines.chunk_by(|a, b| a.turn_id == b.turn_id).filter(is_news).flatten().cloned().collect()
}

/// A job that says the same each day is told once, in its newest thread, unless it is urgent.
fn without_repeated_events(
    mut threads: Vec<Candidate>,
    mut said: HashSet<Saying>,
) -> Vec<Candidate> {
    threads.sort_by_key(|thread| std::cmp::Reverse(thread.moment()));
    threads.retain_mut(|Candidate { entry, body, .. }| {
        let Body::Lines { lines, .. } = body else { return true };
        // Within one thread, the weave has folded the repeats and kept the outliers.
        let (mut repeats, mut own) = (Vec::new(), Vec::new());
        for event in
            lines.chunk_by(|a, b| a.seq == b.seq).filter(|it| it[0].line.kind == LineKind::Event)
        {
            let text: String = event.iter().map(|cited| &*cited.line.text).collect();
            let saying = saying(&entry.source, &event[0].line.event_type, Level::RAW, &text);
            repeats.extend(
                (said.contains(&saying) && event[0].priority <= 1.0).then_some(event[0].seq),
            );
            own.push(saying);
        }
        said.extend(own);
        lines.retain(|cited| !repeats.contains(&cited.seq));
        !lines.is_empty()
    });
    threads
}

/// Whether a raw entry is a step of a session's work, as opposed to something that was written to be read.
pub(super) fn is_work(entry: &Entry) -> bool {
    let steps = [
        event_type::PROMPT,
        event_type::MODEL_RESPONSE,
        event_type::TOOL_CALL,
        event_type::INTERRUPT,
    ];
    let is_assigned = entry.event_type == event_type::COORDINATION
        && entry.context.get::<Sender>("sender").is_some();
    entry.level == Level::RAW
        && entry.session_id.is_some()
        && (is_assigned || steps.contains(&entry.event_type.as_str()))
}

/// Of a type that a thread sums up, where other types it quotes.
fn is_routine(entry: &Entry) -> bool {
    [event_type::PROMPT, event_type::MODEL_RESPONSE, event_type::TOOL_CALL, event_type::CRON_TICK]
        .contains(&entry.event_type.as_str())
}

/// A tick's record keeps the factors, and should stay small.
fn rounded(factor: f64) -> f64 {
    (factor * 1000.0).round() / 1000.0
}
