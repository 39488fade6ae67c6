//! `loom report`.

use std::{fmt::Display, io};

use anyhow::Result;
use jiff::{Timestamp, fmt::temporal::DateTimeParser, tz::TimeZone};
use loom_schemas::{
    Cost, Filter, Lesson, Report, ReportQuery, Subtotal, TaskSummary, Totals, TurnId,
    text::{count, count_as, figure, one_line},
};

use super::Context;
use crate::{
    cli::{self, ReportFormat},
    exit::Exit,
    output,
};

const NAME_BYTES: usize = 256;
const LESSONS: usize = 10;
const LESSON_BYTES: usize = 70;
const COLUMNS: [&str; 8] =
    [">SESSIONS", ">TASKS", ">COMMITS", ">CALLS", ">FAILED", ">TOKENS", ">CACHED", ">COST"];

pub(super) async fn run(context: &Context, arguments: cli::Report) -> Result<Exit> {
    let query = ReportQuery::default()
        .with_filter(arguments.filters)
        .with_time_zone(arguments.time_zone.unwrap_or_else(own_zone));
    let report = context.client()?.report(&query).await?;
    if context.json || arguments.format == ReportFormat::Json {
        output::json(&report)?;
    } else {
        let is_markdown = arguments.markdown || arguments.format == ReportFormat::Markdown;
        let zone = DateTimeParser::new().parse_time_zone(&report.time_zone)?;
        Page { report: &report, zone, is_markdown, tasks: arguments.tasks }.print()?;
    }
    Ok(Exit::Done)
}

fn own_zone() -> String {
    let zone = TimeZone::system();
    let offset = || Timestamp::now().to_zoned_datetime(zone.clone()).strftime("%:z").to_string();
    zone.iana_name().map_or_else(offset, Into::into)
}

struct Page<'a> {
    report: &'a Report,
    zone: TimeZone,
    is_markdown: bool,
    /// How many to list for each project.
    tasks: usize,
}

impl Page<'_> {
    fn print(&self) -> io::Result<()> {
        let report = self.report;
        let (since, until) = (self.time(report.since_utc), self.time(report.until_utc));
        let mark = if self.is_markdown { "# " } else { "" };
        say!("{mark}From {since} to {until} ({})\n", report.time_zone)?;
        if report.days.is_empty() {
            return say!(
                "Nothing was recorded in that time that passes the filters. For a longer time, try --since 30d."
            );
        }
        self.summary()?;
        self.table("PROJECT", &report.projects)?;
        self.table("AGENT", &report.agents)?;
        self.table("MODEL", &report.models)?;
        self.table("DAY", &report.days)?;
        self.lessons()?;
        report.projects.iter().try_for_each(|project| self.tasks_of(project))
    }

    fn lessons(&self) -> io::Result<()> {
        let lessons = &self.report.lessons;
        if lessons.is_empty() {
            return Ok(());
        }
        let row = |it: &Lesson| {
            let text = self.text(one_line(&it.text, LESSON_BYTES));
            [
                TurnId::short(it.seq).to_string(),
                figure(it.told),
                figure(it.repeats),
                format!("{}: {text}", it.kind),
            ]
        };
        let rows: Vec<_> = lessons.iter().take(LESSONS).map(row).collect();
        self.rows(["LESSON", ">TOLD", ">AGAIN", "TEXT"], &rows)?;
        say!(
            "\nAgain counts the sessions that repeated the rule, or met the error, since the lesson was first told."
        )
    }

    fn summary(&self) -> io::Result<()> {
        let Totals {
            sessions,
            sessions_without_tokens,
            tasks,
            calls,
            failures,
            commits,
            tokens,
            cache_hit_rate,
            cost,
        } = &self.report.total;
        say!(
            "{}, {}, {}, {} and {}.",
            count(*sessions, "session"),
            count(*tasks, "task"),
            count(*commits, "commit"),
            count(*calls, "tool call"),
            count(*failures, "failure")
        )?;
        if let Some(rate) = cache_hit_rate {
            let (prompt, output) = (figure(tokens.prompt()), figure(tokens.output));
            say!(
                "Tokens: {prompt} in, {} of them from a cache, and {output} out.",
                percent(*rate)
            )?;
        }
        let basis = match (cost.reported_usd, cost.estimated_usd) {
            (Some(reported), Some(_)) => {
                format!(" Runtimes reported ${reported:.2}, and the rest is an estimate (~).")
            }
            (None, Some(_)) => " A figure with ~ is an estimate from the table of prices.".into(),
            (_, None) => String::new(),
        };
        if *cost != Cost::default() {
            output::line(self.text(format_args!("Cost: {cost}.{basis}")))?;
        }
        if cost.unpriced_tokens > 0 {
            let models = self.text(self.report.unpriced_models.join(", "));
            let tokens = count_as(cost.unpriced_tokens, "token has", "tokens have");
            say!(
                "{tokens} no price ({models}). To give one, write a line like this in prices.toml in the server's home:"
            )?;
            output::line(
                r#"    "MODEL" = { input = 3, output = 15, cache_read = 0.3 }  # dollars for a million tokens"#,
            )?;
        }
        if *sessions_without_tokens > 0 {
            let sessions = count(*sessions_without_tokens, "session");
            say!("{sessions} had no tokens in these entries, so that cost is not known.")?;
        }
        Ok(())
    }

    fn table(&self, title: &str, subtotals: &[Subtotal]) -> io::Result<()> {
        if subtotals.is_empty() {
            return Ok(());
        }
        let heads: [_; 9] =
            std::array::from_fn(|at| at.checked_sub(1).map_or(title, |at| COLUMNS[at]));
        let row = |Subtotal { name, totals }: &Subtotal| {
            let tokens = totals.tokens.total();
            [
                self.text(if name == Filter::NO_PROJECT { "(none)" } else { name }),
                figure(totals.sessions),
                figure(totals.tasks),
                figure(totals.commits),
                figure(totals.calls),
                figure(totals.failures),
                if tokens > 0 { figure(tokens) } else { "-".into() },
                totals.cache_hit_rate.map_or("-".into(), percent),
                self.text(totals.cost),
            ]
        };
        let rows: Vec<_> = subtotals.iter().map(row).collect();
        self.rows(heads, &rows)
    }

    fn rows<const N: usize>(&self, heads: [&str; N], rows: &[[String; N]]) -> io::Result<()> {
        output::line("")?;
        if !self.is_markdown {
            return output::table(heads, rows);
        }
        let titles = heads
            .map(|head| head.trim_start_matches('>'))
            .map(|title| title[..1].to_owned() + &title[1..].to_lowercase());
        let rules = heads.map(|head| if head.starts_with('>') { "--:" } else { "---" }.to_owned());
        [titles, rules].iter().chain(rows).try_for_each(|cells| say!("| {} |", cells.join(" | ")))
    }

    fn tasks_of(&self, project: &Subtotal) -> io::Result<()> {
        let all: Vec<_> =
            self.report.tasks.iter().filter(|task| task.project == project.name).collect();
        let shown = &all[all.len().saturating_sub(self.tasks)..];
        if shown.is_empty() {
            return Ok(());
        }
        let name = self.text(if project.name == Filter::NO_PROJECT {
            "No project"
        } else {
            &project.name
        });
        let tasks = count(project.totals.tasks, "task");
        let part = if (shown.len() as u64) < project.totals.tasks {
            format!("the last {} of ", shown.len())
        } else {
            String::new()
        };
        let (mark, end) = if self.is_markdown { ("## ", "\n") } else { ("", "") };
        say!("\n{mark}{name}: {part}{tasks}{end}")?;
        shown.iter().try_for_each(|task| self.task(task))
    }

    fn task(&self, task: &TaskSummary) -> io::Result<()> {
        let (item, detail) = if self.is_markdown { ("- ", "  - ") } else { ("  ", "      ") };
        let mut facts = vec![self.time(task.started_utc), self.text(&task.agent)];
        facts.extend(task.branch.as_ref().map(|branch| format!("on {}", self.text(branch))));
        facts.extend((task.failures > 0).then(|| count(task.failures, "failure")));
        say!("{item}{}", facts.join(", "))?;
        say!("{detail}Asked: {}", self.text(&task.asked))?;
        for commit in &task.commits {
            say!("{detail}Commit: {}", self.text(commit))?;
        }
        match &task.ended {
            Some(ended) => say!("{detail}Ended: {}", self.text(ended)),
            None => say!("{detail}No closing reply."),
        }
    }

    fn time(&self, time: Timestamp) -> String {
        self.zone.to_datetime(time).strftime("%F %R").to_string()
    }

    /// On one line, and with nothing that Markdown would take for markup.
    fn text(&self, text: impl Display) -> String {
        let line = one_line(&text.to_string(), NAME_BYTES);
        let escape = |c| (self.is_markdown && r"\`*_[]<>|~$&".contains(c)).then_some('\\');
        line.chars().flat_map(|c| escape(c).into_iter().chain([c])).collect()
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", (share * 100.0).floor())
}
