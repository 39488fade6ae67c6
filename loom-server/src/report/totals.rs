//! Adds up the entries of a period.
//!
//! What was asked and how it ended comes from weaving them afresh, so that a report needs no stored thread
//! and follows its filter exactly. A thread that has outlived its entries speaks for them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
};

use jiff::{Timestamp, tz::TimeZone};
use loom_schemas::{
    Entry, Filter, Line, LineKind, Name, Report, Spend, Subtotal, TaskSummary, Totals, TurnId,
    event_type,
    text::one_line,
    turn::{Call, CallOutcome, Commit},
};
use loom_weave::{Stretch, Weaver};

use crate::{cost::PriceTable, projects::ProjectNames};

const TASKS: usize = 1000;
const TEXT_BYTES: usize = 200;

/// The rows that some work counts in.
#[derive(Clone)]
struct Place {
    project: String,
    agent: Name,
    model: Option<String>,
    day: String,
    session: Option<String>,
}

#[derive(Default)]
struct Row {
    totals: Totals,
    /// Each with whether it has tokens in this row.
    sessions: HashMap<(Name, String), bool>,
}

/// The thread that is being woven in one stretch, and what its entries have come to.
struct Task {
    place: Place,
    started: Timestamp,
    branch: Option<String>,
    commits: Vec<String>,
    failures: u64,
}

pub(crate) struct Reporter<'a> {
    prices: &'a PriceTable,
    names: &'a ProjectNames,
    zone: TimeZone,
    total: Row,
    /// By project, agent, model and day.
    rows: [BTreeMap<String, Row>; 4],
    open: HashMap<u128, (Weaver, Task)>,
    /// Each with the entries that it quotes.
    tasks: Vec<(TaskSummary, Vec<TurnId>)>,
    /// By project and the start of the hash, of which git prints more as a repository grows.
    commits: HashSet<(String, String)>,
    unpriced: BTreeSet<String>,
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(prices: &'a PriceTable, names: &'a ProjectNames, zone: TimeZone) -> Self {
        let (total, rows, open, tasks, commits, unpriced) = Default::default();
        Self { prices, names, zone, total, rows, open, tasks, commits, unpriced }
    }

    /// Takes a raw entry. Those of one session come in time order.
    pub(crate) fn add_entry(&mut self, entry: &Entry) {
        let mut task = self.task_from(entry);
        let call = (entry.event_type == event_type::TOOL_CALL).then(|| Call::of(entry));
        let failed = match &call {
            Some(call) => CallOutcome::of(entry, call) == CallOutcome::Failed,
            None => entry.context.get("failed") == Some(true),
        };
        task.failures = failed.into();
        task.commits = self.new_commits(&task.place, call.iter().flat_map(Call::commits));
        self.add_counts(&task, call.is_some().into());
        Spend::of(entry).inspect(|spend| self.add_spend(&task.place, spend));

        let stretch = Stretch::of(entry).key();
        let (mut weaver, open) =
            self.open.remove(&stretch).map_or((Weaver::default(), None), |it| (it.0, Some(it.1)));
        match (weaver.push(entry), open) {
            (Some(thread), Some(open)) => self.close(open, thread.lines()),
            (None, Some(open)) => task = open.continued_by(task),
            (_, None) => {}
        }
        self.open.insert(stretch, (weaver, task));
    }

    /// Takes a thread whose entries have expired.
    pub(crate) fn add_thread(&mut self, entry: &Entry) {
        let Some(thread) = entry.thread() else { return };
        let mut task = self.task_from(entry);
        let of_kind = |kind| thread.lines.iter().filter(move |line| line.kind == kind);
        task.failures = of_kind(LineKind::Failed).map(|line| line.count.map_or(1, u64::from)).sum();
        task.commits = self.new_commits(
            &task.place,
            of_kind(LineKind::Published).filter_map(|line| Commit::of_line(&line.text)),
        );
        task.place.model = thread.spent.last().and_then(|spend| spend.model.clone());
        self.add_counts(&task, 0);
        thread.spent.iter().for_each(|spend| self.add_spend(&task.place, spend));
        self.close(Task { started: thread.started_utc, ..task }, &thread.lines);
    }

    /// Also returns the entries that the report quotes.
    pub(crate) fn finish(
        mut self,
        period: std::ops::Range<Timestamp>,
        time_zone: String,
    ) -> (Report, Vec<TurnId>) {
        for (weaver, task) in std::mem::take(&mut self.open).into_values() {
            weaver.finish().inspect(|thread| self.close(task, thread.lines()));
        }
        self.keep_last_tasks();
        let (tasks, quoted): (_, Vec<_>) = self.tasks.into_iter().unzip();
        let subtotal = |(name, row): (String, Row)| Subtotal { name, totals: row.finish() };
        let [mut projects, mut agents, mut models, days]: [Vec<_>; 4] =
            self.rows.map(|rows| rows.into_iter().map(subtotal).collect());
        for rows in [&mut projects, &mut agents, &mut models] {
            rows.sort_by_key(|row| Reverse((row.totals.tasks, row.totals.tokens.total())));
        }
        let report = Report {
            since_utc: period.start,
            until_utc: period.end,
            time_zone,
            total: self.total.finish(),
            projects,
            agents,
            models,
            days,
            tasks,
            unpriced_models: self.unpriced.into_iter().collect(),
            lessons: Vec::new(),
        };
        (report, quoted.concat())
    }

    fn task_from(&self, entry: &Entry) -> Task {
        let started = entry.happened_utc();
        let place = Place {
            project: self.names.project_of(entry).to_owned(),
            agent: entry.source.clone(),
            model: entry.provenance.get("model"),
            day: self.zone.to_datetime(started).date().to_string(),
            session: entry.session_id.clone(),
        };
        Task { place, started, branch: entry.branch(), commits: Vec::new(), failures: 0 }
    }

    fn new_commits<'c>(
        &mut self,
        place: &Place,
        commits: impl Iterator<Item = Commit<'c>>,
    ) -> Vec<String> {
        let new = commits.filter(|commit| {
            self.commits.insert((place.project.clone(), commit.hash[..7].to_owned()))
        });
        new.map(|Commit { hash, subject, .. }| format!("{hash} {}", one_line(subject, TEXT_BYTES)))
            .collect()
    }

    fn add_counts(&mut self, task: &Task, calls: u64) {
        let commits = task.commits.len() as u64;
        self.count(&task.place, calls + commits + task.failures > 0, |totals| {
            totals.calls += calls;
            totals.commits += commits;
            totals.failures += task.failures;
        });
    }

    fn add_spend(&mut self, place: &Place, spend: &Spend) {
        let prices = self.prices.of(spend);
        if prices.is_none() && spend.cost_usd.is_none() {
            self.unpriced.insert(spend.model.clone().unwrap_or(Filter::NO_PROJECT.into()));
        }
        self.count(&Place { model: spend.model.clone(), ..place.clone() }, true, |totals| {
            totals.tokens += spend.usage;
            totals.cost.add(spend, prices);
        });
    }

    fn close(&mut self, task: Task, lines: &[Line]) {
        let Some(ask) = lines.iter().find(|line| line.kind == LineKind::Asked) else { return };
        let end = lines.iter().rfind(|line| line.kind == LineKind::Ended);
        let words = |like: &Line| {
            let own =
                lines.iter().filter(|line| line.kind == like.kind && line.turn_id == like.turn_id);
            one_line(&own.map(|line| &*line.text).collect::<Vec<_>>().join(" "), TEXT_BYTES)
        };
        self.count(&task.place, true, |totals| totals.tasks += 1);
        let summary = TaskSummary {
            turn_id: ask.turn_id.clone(),
            started_utc: task.started,
            project: task.place.project,
            branch: task.branch,
            agent: task.place.agent,
            session_id: task.place.session,
            asked: words(ask),
            ended: end.map(words),
            commits: task.commits,
            failures: task.failures,
        };
        self.tasks.push((
            summary,
            [Some(ask), end].into_iter().flatten().map(|line| line.turn_id.clone()).collect(),
        ));
        if self.tasks.len() >= 2 * TASKS {
            self.keep_last_tasks();
        }
    }

    fn keep_last_tasks(&mut self) {
        self.tasks.sort_by(|(a, _), (b, _)| {
            (a.started_utc, &a.turn_id).cmp(&(b.started_utc, &b.turn_id))
        });
        self.tasks.drain(..self.tasks.len().saturating_sub(TASKS));
    }

    /// A prompt names no model, and is no reason for a row of work that has none.
    fn count(&mut self, place: &Place, is_work: bool, change: impl Fn(&mut Totals)) {
        let model = place.model.as_deref().or(is_work.then_some(Filter::NO_PROJECT));
        let names = [Some(&*place.project), Some(place.agent.as_str()), model, Some(&*place.day)];
        let rows = self
            .rows
            .iter_mut()
            .zip(names)
            .filter_map(|(rows, name)| Some(rows.entry(name?.to_owned()).or_default()));
        for row in rows.chain([&mut self.total]) {
            let before = row.totals.tokens;
            change(&mut row.totals);
            if let Some(session) = place.session.clone() {
                *row.sessions.entry((place.agent.clone(), session)).or_default() |=
                    row.totals.tokens != before;
            }
        }
    }
}

impl Task {
    fn continued_by(mut self, next: Self) -> Self {
        self.place.model = next.place.model.or(self.place.model);
        self.branch = next.branch.or(self.branch);
        self.commits.extend(next.commits);
        self.failures += next.failures;
        self
    }
}

impl Row {
    #[expect(clippy::cast_precision_loss, reason = "no count comes near 2^52")]
    fn finish(self) -> Totals {
        let tokens = self.totals.tokens;
        let cache_hit_rate =
            (tokens.prompt() > 0).then(|| tokens.cache_read as f64 / tokens.prompt() as f64);
        let sessions_without_tokens =
            self.sessions.values().filter(|has_tokens| !**has_tokens).count() as u64;
        Totals {
            sessions: self.sessions.len() as u64,
            sessions_without_tokens,
            cache_hit_rate,
            ..self.totals
        }
    }
}
