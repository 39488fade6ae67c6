//! `loom why`. Git knows which commits made a file or a line, and the loom knows which tasks made the commits.

use std::{
    cmp::Reverse,
    env, io,
    path::{self, Path},
};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use loom_client::{
    Client, Entry, Filter, Lesson, LessonQuery, ListQuery, Name, SearchQuery, TurnId,
    project::Repository,
};
use loom_schemas::{LineKind, event_type, text::one_line, turn};
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{Context, git, git::Commit, lessons::print};
use crate::{cli, exit::Exit};

const THREADS: usize = 200;
const COMMITS: &str = "--max-count=500";
/// A shorter backlog is woven first, so that work which has just ended is there.
const WOVEN_FIRST: u64 = 5000;
const LINE_BYTES: usize = 300;
const FAILURES: usize = 3;

#[derive(Serialize)]
struct Answer {
    path: String,
    line: Option<u32>,
    /// The names that the file has had, the newest first.
    names: Vec<String>,
    lessons: Vec<Lesson>,
    history: Vec<Event>,
}

/// A task with its commits, or a commit that no known task made.
#[skip_serializing_none]
#[derive(Default, Serialize)]
struct Event {
    ts_utc: Timestamp,
    turn_id: Option<TurnId>,
    seq: Option<u64>,
    source: Option<Name>,
    session_id: Option<String>,
    asked: Vec<String>,
    reasons: Vec<String>,
    failures: Vec<String>,
    ended: Option<String>,
    commits: Vec<Commit>,
}

pub(super) async fn run(
    context: &Context,
    cli::Why { place, limit, project }: cli::Why,
) -> Result<Exit> {
    let (given, line) = match place.rsplit_once(':').map(|(path, line)| (path, line.parse::<u32>()))
    {
        Some((path, Ok(line))) if !Path::new(&place).exists() => (path, Some(line)),
        _ => (&*place, None),
    };
    let here = env::current_dir()?.canonicalize()?;
    let whole = Path::new(given).canonicalize().or_else(|_| path::absolute(here.join(given)))?;
    ensure!(!whole.is_dir(), "{given} is a folder; name a file, or use `loom log --file`");
    let top = loom_client::top_of(&here);
    let path = whole
        .strip_prefix(&top)
        .with_context(|| format!("{given} is outside {}", top.display()))?;
    let path = path.to_string_lossy().into_owned();
    let (client, project) = context.in_project(project.name)?;

    let has_history = Repository::around(&here).next().is_some() && git::has_history(&top)?;
    let of_file = if has_history {
        git::log(&top, &["--follow", "--name-only", COMMITS, "--", &path])?
    } else {
        Vec::new()
    };
    let mut names = vec![path.clone()];
    for name in of_file.iter().flat_map(|commit| &commit.files) {
        names.extend((!names.contains(name)).then(|| name.clone()));
    }
    let of_line = line
        .filter(|_| !of_file.is_empty())
        .map(|line| commits_of_line(&top, &path, line))
        .transpose()?;

    if (1..=WOVEN_FIRST).contains(&client.status().await?.behind.weave) {
        // A token that may only read is shown what is woven.
        let _ = client.weave().await;
    }
    let mut filter = Filter::default().with_project(&project).with_event_type(event_type::THREAD);
    let all_threads = filter.clone();
    filter.file.clone_from(&names);
    let threads = client.list(&ListQuery::newest(THREADS, filter)).await?.entries;
    let mut history =
        history(&client, threads, &of_file, of_line, &all_threads, limit.into()).await?;
    history.sort_by_key(|event| Reverse(event.ts_utc));
    history.truncate(limit.into());

    let mut lessons = client.lessons(&LessonQuery::default().with_project(project)).await?.lessons;
    lessons.retain(|lesson| names.iter().any(|name| lesson.details.is_of_file(name)));
    ensure!(
        whole.exists() || !history.is_empty(),
        "there is no {given}, and neither git nor the loom knows of one"
    );
    let answer = Answer { path, line, names, lessons, history };
    context.print(&answer, || answer.print())
}

/// The commits that made a line as it is in the working folder, and whether it has been changed since the last.
fn commits_of_line(top: &Path, path: &str, line: u32) -> Result<(Vec<Commit>, bool)> {
    let blame = git::run(top, &["blame", "--porcelain", &format!("-L{line},{line}"), "--", path])?;
    let mut first = blame.split_whitespace();
    let (hash, line) = (first.next().unwrap_or_default(), first.next().unwrap_or_default());
    if hash.bytes().all(|digit| digit == b'0') {
        return Ok((Vec::new(), true));
    }
    let name = blame.lines().find_map(|it| it.strip_prefix("filename ")).unwrap_or(path);
    Ok((git::log(top, &["--no-patch", COMMITS, &format!("-L{line},{line}:{name}"), hash])?, false))
}

async fn history(
    client: &Client,
    mut threads: Vec<Entry>,
    of_file: &[Commit],
    of_line: Option<(Vec<Commit>, bool)>,
    all_threads: &Filter,
    limit: usize,
) -> Result<Vec<Event>> {
    let commits = of_line.as_ref().map_or(of_file, |(commits, _)| commits);
    let commits = &commits[..commits.len().min(limit)];
    // The task that commits a change need not be the one that made it.
    for commit in commits.iter().filter(|commit| !commit.subject().is_empty()) {
        if !threads.iter().any(|thread| has_made(thread, commit)) {
            let mut query = SearchQuery::new(commit.subject());
            query.filter.clone_from(all_threads);
            let mut hits = client.search(&query).await?.hits.into_iter();
            threads.extend(hits.find(|hit| has_made(&hit.entry, commit)).map(|hit| hit.entry));
        }
    }
    if let Some((_, is_uncommitted)) = &of_line {
        // A change that its own task did not commit went into the file's next commit.
        let next_commit = |thread: &Entry| {
            let own = of_file.iter().find(|commit| has_made(thread, commit));
            own.or_else(|| {
                of_file
                    .iter()
                    .rfind(|commit| commit.ts_utc.as_second() >= thread.ts_utc.as_second())
            })
        };
        threads.retain(|thread| {
            let is_next =
                |commit: &Commit| next_commit(thread).is_some_and(|next| next.hash == commit.hash);
            commits.iter().any(|it| has_made(thread, it) || is_next(it))
                || (*is_uncommitted && next_commit(thread).is_none())
        });
    }
    let alone =
        commits.iter().filter(|commit| !threads.iter().any(|thread| has_made(thread, commit)));
    let alone = alone.map(|commit| Event {
        ts_utc: commit.ts_utc,
        commits: vec![commit.clone()],
        ..Event::default()
    });
    Ok(threads.iter().map(|thread| Event::of(thread, commits)).chain(alone).collect())
}

/// By its hash or, since a rebase changes that, by its subject and its time.
fn has_made(thread: &Entry, commit: &Commit) -> bool {
    let Some(context) = thread.thread() else { return false };
    let is_within = (context.started_utc.as_second() - 60..=thread.ts_utc.as_second() + 60)
        .contains(&commit.ts_utc.as_second());
    let published = context.lines.iter().filter(|line| line.kind == LineKind::Published);
    let mut made = published.filter_map(|line| turn::Commit::of_line(&line.text));
    made.any(|made| {
        commit.hash.starts_with(made.hash)
            || (is_within && commit.subject().starts_with(made.subject))
    })
}

impl Event {
    fn of(thread: &Entry, commits: &[Commit]) -> Self {
        let lines = thread.thread().map(|thread| thread.lines).unwrap_or_default();
        let passages = |kinds: &[LineKind]| -> Vec<String> {
            let of_kinds: Vec<_> = lines.iter().filter(|line| kinds.contains(&line.kind)).collect();
            let joined = |passage: &[&loom_schemas::Line]| {
                let gap = if passage[0].kind == LineKind::Failed { " → " } else { " " };
                passage.iter().map(|line| &*line.text).collect::<Vec<_>>().join(gap)
            };
            of_kinds.chunk_by(|a, b| a.turn_id == b.turn_id).map(joined).collect()
        };
        Self {
            ts_utc: thread.ts_utc,
            turn_id: Some(thread.turn_id.clone()),
            seq: Some(thread.seq),
            source: Some(thread.source.clone()),
            session_id: thread.session_id.clone(),
            asked: passages(&[LineKind::Asked, LineKind::Assigned]),
            reasons: passages(&[LineKind::Decided]),
            failures: passages(&[LineKind::Failed, LineKind::Error]),
            // After the first answer, a task is mostly being committed.
            ended: passages(&[LineKind::Said, LineKind::Ended]).into_iter().max_by_key(String::len),
            commits: commits.iter().filter(|commit| has_made(thread, commit)).cloned().collect(),
        }
    }

    fn print(&self) -> io::Result<()> {
        let day = self.ts_utc.strftime("%F %TZ");
        match (&self.source, self.seq, self.commits.first()) {
            (Some(source), Some(seq), _) => {
                let session = self
                    .session_id
                    .as_ref()
                    .map(|id| format!(", in session {}", one_line(id, LINE_BYTES)));
                say!("{day}  {source}{}  {}", session.unwrap_or_default(), TurnId::short(seq))
            }
            (.., commit) => say!(
                "{day}  {}, in no session that the loom knows",
                commit.map_or("", |it| &it.author)
            ),
        }?;
        let labelled = [
            ("Asked", &self.asked[..self.asked.len().min(1)]),
            ("Why", &self.reasons),
            ("Failed", &self.failures[..self.failures.len().min(FAILURES)]),
            ("Said", self.ended.as_slice()),
        ];
        for (label, texts) in labelled {
            texts
                .iter()
                .try_for_each(|text| say!("    {label}: {}", one_line(text, LINE_BYTES)))?;
        }
        for commit in &self.commits {
            say!("    Committed: {:.7} {}", commit.hash, commit.subject())?;
            let body = commit.message.split("\n\n").nth(1).filter(|_| self.seq.is_none());
            body.iter().try_for_each(|body| say!("      {}", one_line(body, LINE_BYTES)))?;
        }
        Ok(())
    }
}

impl Answer {
    fn print(&self) -> io::Result<()> {
        if self.names.len() > 1 {
            say!("{} was once {}.", self.path, self.names[1..].join(", and before that "))?;
        }
        self.lessons.iter().try_for_each(print::lesson)?;
        if self.history.is_empty() {
            return say!("No commit and no task that the loom knows has changed {}.", self.path);
        }
        self.history.iter().try_for_each(Event::print)
    }
}
