//! A thread in a few lines that stand alone: what was asked, and what came of it.

use std::ops::Range;

use loom_schemas::{
    Line, LineKind,
    text::{count, one_line},
    turn::Commit,
};

use crate::{
    prose,
    subject::{has_subject, is_chore, is_echo, is_in, is_trivial, words},
};

const ASKS: [LineKind; 2] = [LineKind::Asked, LineKind::Assigned];
const ASK_BYTES: usize = 170;
const FILE_ASK_BYTES: usize = 110;
const COMMIT_BYTES: usize = 100;
const OUTCOME_BYTES: usize = 230;
const COMMITS: usize = 2;
const FILES: usize = 3;
/// A constraint that is given in a task that changed no more files than this may be about each of them.
const FEW_FILES: usize = 2;
/// A reason with one of these words tells of something that must go on holding.
const CONSTRAINTS: &str = "always cannot chose decided deliberately intentionally must";
/// One with any of these tells how things were arranged, and not only of a bug that is gone.
const ARRANGEMENTS: &str = "instead keep keeps kept left made now set stay stays use used uses";

/// The lines of a thread that a card shows, by their places in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    lines: Vec<usize>,
    /// Whether only the reason in its last line is shown.
    is_of_file: bool,
}

/// The lines of one kind that quote one entry.
struct Passage {
    kind: LineKind,
    lines: Range<usize>,
    text: String,
    /// Whether it is a chore, such as "commit this", or an answer to one.
    is_of_chore: bool,
}

impl Card {
    /// Of the lines that `keep` accepts, those that tell the story and `fit` best. `None` for a
    /// thread that is no task, or in which nothing happened.
    pub fn of(
        lines: &[Line],
        keep: impl Fn(&Line) -> bool,
        fit: impl Fn(&str) -> f32,
    ) -> Option<Self> {
        let passages = passages(lines, keep);
        let of =
            |kinds: &'static [LineKind]| passages.iter().filter(move |it| kinds.contains(&it.kind));
        let by_fit = |a: &&Passage, b: &&Passage| fit(&a.text).total_cmp(&fit(&b.text));

        // Of equals, the first ask and the last answer.
        let asks = of(&ASKS).filter(|ask| !is_trivial(&ask.text));
        let ask = asks.rev().max_by(by_fit);
        let mut commits: Vec<_> =
            of(&[LineKind::Published]).filter(|it| !is_merge(&it.text)).collect();
        commits.sort_by(|a, b| by_fit(b, a));
        commits.truncate(COMMITS);
        let answers = || {
            of(&[LineKind::Said, LineKind::Ended, LineKind::Decided]).filter(|it| !it.is_of_chore)
        };
        let is_telling = |it: &&Passage| !prose::is_all_clear(&it.text) && has_subject(&it.text);
        let outcome = (answers().rev().find(is_telling).filter(|last| fit(&last.text) > 0.0))
            .or_else(|| answers().filter(is_telling).max_by(by_fit))
            .or_else(|| answers().next_back().filter(|_| commits.is_empty()));
        let is_new = |why: &&Passage| {
            outcome.is_none_or(|it| it.lines != why.lines && prose::reason(&it.text).is_none())
        };
        let why =
            of(&[LineKind::Decided]).filter(|it| fit(&it.text) > 0.0).filter(is_new).max_by(by_fit);
        let files = of(&[LineKind::Changed]).filter(|it| commits.is_empty() && !it.is_of_chore);

        // Work that stopped short is told by where it stopped.
        let failure = passages
            .iter()
            .rposition(|it| it.kind == LineKind::Failed)
            .filter(|_| outcome.is_none() && commits.is_empty());
        let is_open = |at: &usize| passages[*at..].iter().all(|it| it.kind != LineKind::Passed);
        let failure = failure.filter(is_open).map_or(&[][..], |at| &passages[at..]);
        let failure =
            failure.iter().take_while(|it| matches!(it.kind, LineKind::Failed | LineKind::Error));

        let has_acted = passages.iter().any(|it| {
            !matches!(
                it.kind,
                LineKind::Asked | LineKind::Assigned | LineKind::Said | LineKind::Ended
            )
        });
        let is_idle = match (ask, outcome) {
            (Some(ask), Some(outcome)) => !has_acted && is_echo(&ask.text, &outcome.text),
            (Some(_), None) => false,
            (None, _) => {
                commits.is_empty()
                    && files.clone().next().is_none()
                    && !outcome.is_some_and(|it| has_acted && has_subject(&it.text))
            }
        };
        let ask = ask.or_else(|| of(&ASKS).next());
        let shown = ask
            .into_iter()
            .chain(commits.iter().copied())
            .chain(files)
            .chain(failure)
            .chain(why)
            .chain(outcome);
        let lines = shown.flat_map(|it| it.lines.clone()).collect();
        (ask.is_some() && !is_idle).then_some(Self { lines, is_of_file: false })
    }

    /// What was asked, and the reason that was given for a change to the file at `path`, if there is one.
    pub fn of_file(lines: &[Line], keep: impl Fn(&Line) -> bool, path: &str) -> Option<Self> {
        let name = path.rsplit('/').next().unwrap_or(path);
        let changed = || lines.iter().filter(|line| line.kind == LineKind::Changed);
        let is_only_one = changed().filter(|line| line.text.ends_with(name)).count() == 1;
        let is_about_it = |text: &str| {
            let has = |list| words(text).any(|word| is_in(list, word));
            let is_named = text.contains(path) || (is_only_one && text.contains(name));
            let files = changed().count();
            (has(CONSTRAINTS) && !text.contains("I cannot") && (is_named || files <= FEW_FILES))
                || (has(ARRANGEMENTS) && (is_named || files == 1) && !prose::is_of_a_bug(text))
        };
        let reasons = lines.iter().enumerate().filter_map(|(at, line)| {
            let is_reply =
                matches!(line.kind, LineKind::Said | LineKind::Ended | LineKind::Decided);
            let (rank, reason) = is_reply.then(|| prose::reason(&line.text))??;
            (keep(line) && is_about_it(&reason.text)).then_some((rank, at))
        });
        let (_, at) = reasons.min_by_key(|(rank, at)| (*rank, std::cmp::Reverse(*at)))?;
        let passages = passages(lines, keep);
        let ask = passages.iter().find(|it| ASKS.contains(&it.kind) && !is_trivial(&it.text))?;
        Some(Self { lines: vec![ask.lines.start, at], is_of_file: true })
    }

    /// The lines that it shows.
    pub fn lines<'a>(&self, all: &'a [Line]) -> Vec<&'a Line> {
        self.lines.iter().filter_map(|at| all.get(*at)).collect()
    }

    /// Its text, from the lines of its thread.
    pub fn text(&self, all: &[Line]) -> String {
        let shown = self.lines(all);
        if let ([ask, line], true) = (&shown[..], self.is_of_file) {
            let reason = prose::reason(&line.text).map(|(_, it)| it.text).unwrap_or_default();
            return format!(
                "{}\nWhy: {}",
                one_line(&paragraph(&[ask]), FILE_ASK_BYTES),
                plain(&reason)
            );
        }
        let is_one = |a: &&Line, b: &&Line| {
            a.kind == b.kind && (a.turn_id == b.turn_id || a.kind == LineKind::Changed)
        };
        shown.chunk_by(is_one).map(paragraph).collect::<Vec<_>>().join("\n")
    }
}

fn passages(lines: &[Line], keep: impl Fn(&Line) -> bool) -> Vec<Passage> {
    let (mut passages, mut start, mut is_of_chore) = (Vec::new(), 0, false);
    for run in lines.chunk_by(|a, b| a.kind == b.kind && a.turn_id == b.turn_id) {
        let (kind, text) = (run[0].kind, joined(run.iter()));
        if ASKS.contains(&kind) {
            is_of_chore = start > 0 && is_chore(&text);
        }
        if keep(&run[0]) {
            passages.push(Passage { kind, lines: start..start + run.len(), text, is_of_chore });
        }
        start += run.len();
    }
    passages
}

fn paragraph(lines: &[&Line]) -> String {
    let text = joined(lines.iter().copied());
    match lines[0].kind {
        LineKind::Asked => match lines {
            // A line after a cut is the request at the end of a long prompt.
            [start @ .., cut, last] if cut.cut => {
                let start = joined(start.iter().chain([cut]).copied());
                format!(
                    "Asked: {} {}",
                    one_line(&start, ASK_BYTES),
                    one_line(&last.text, ASK_BYTES)
                )
            }
            _ => format!("Asked: {}", one_line(&text, ASK_BYTES)),
        },
        LineKind::Assigned => format!("Assigned: {}", one_line(&text, ASK_BYTES)),
        LineKind::Published => match Commit::of_line(&text) {
            Some(commit) => format!("Committed: {}", one_line(commit.subject, COMMIT_BYTES)),
            None => format!("Published: {text}"),
        },
        LineKind::Changed => {
            let mut files: Vec<_> = lines.iter().map(|line| line.text.clone()).collect();
            // Beside the repository's own files, one outside it is mostly the agent's notes.
            if files.iter().any(|path| !path.starts_with('/')) {
                files.retain(|path| !path.starts_with('/'));
            }
            files.truncate(FILES);
            let others = lines.len() - files.len();
            files.extend((others > 0).then(|| format!("and {}", count(others, "other"))));
            format!("Changed: {}", files.join(", "))
        }
        LineKind::Failed => format!("Failed: {text}"),
        LineKind::Error => format!("  → {}", one_line(&text, OUTCOME_BYTES)),
        LineKind::Decided => format!("Why: {text}"),
        LineKind::Said => {
            format!("Said: {}", one_line(prose::from_substance(&text), OUTCOME_BYTES))
        }
        _ => format!("Ended: {}", one_line(prose::from_substance(&text), OUTCOME_BYTES)),
    }
}

fn joined<'a>(lines: impl Iterator<Item = &'a Line>) -> String {
    let texts = lines.map(|line| plain(&line.text) + if line.cut { " …" } else { "" });
    texts.collect::<Vec<_>>().join(" ")
}

/// Without Markdown's marks for a heading and for bold type.
fn plain(line: &str) -> String {
    let line = line.trim_start_matches('#').strip_prefix(' ').unwrap_or(line);
    let is_bold = line.matches("**").count() == 2 && !line.contains("/*");
    if is_bold { line.replace("**", "") } else { line.to_owned() }
}

fn is_merge(published: &str) -> bool {
    Commit::of_line(published).is_some_and(|commit| commit.subject.starts_with("Merge "))
}
