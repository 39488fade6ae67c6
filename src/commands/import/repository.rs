//! `loom import --git` and `loom import --notes`: what a repository knows already.

use std::{env, io, path::Path};

use anyhow::{Context as _, Result};
use loom_client::{
    Client, Error, Filter, LearnRequest, ListQuery, Name, NewEntry, TurnId, project::Repository,
};
use loom_runtimes::notes::NoteFile;
use loom_schemas::{
    FoundBy, GIT_RUNTIME, Level, Outcome, event_type,
    limits::LESSON_BYTES,
    text::{count, count_as, shorten},
};
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::{
    cli,
    commands::{Context, git, git::Commit},
    exit::Exit,
};

const BATCH_COMMITS: usize = 500;
/// So many of the last commits that are stored are taken as the ends of what has been read.
const KNOWN_COMMITS: usize = 200;
const MESSAGE_BYTES: usize = 16 << 10;
const FILES: usize = 200;
/// A shorter item is a label.
const NOTE_WORDS: usize = 3;

#[skip_serializing_none]
#[derive(Serialize)]
struct Report {
    project: String,
    commits: Option<Counts>,
    notes: Option<Counts>,
    /// The files that the notes were read from.
    files: Vec<String>,
}

#[derive(Default, Serialize)]
struct Counts {
    stored: u64,
    duplicate: u64,
    /// Notes of over 1,000 bytes.
    too_long: u64,
}

pub(super) async fn run(context: &Context, arguments: cli::Import) -> Result<Exit> {
    let here = env::current_dir()?.canonicalize()?;
    let (client, project) = context.in_project(arguments.project)?;
    let source = if arguments.source.is_some() {
        arguments.source
    } else {
        context.caller(None, "--source").await.ok()
    };
    let mut report =
        Report { project: project.clone(), commits: None, notes: None, files: Vec::new() };
    if arguments.git {
        let repository =
            Repository::around(&here).next().context("this folder is in no git repository")?;
        let source = source.clone().unwrap_or(Name::known("git"));
        report.commits = Some(commits(&client, &repository.root, &project, &source).await?);
    }
    if arguments.notes {
        let top = loom_client::top_of(&here);
        let (request, mut counts) = (
            LearnRequest::default().with_found_by(FoundBy::Import).with_source(source),
            Counts::default(),
        );
        // Others read a loom with tokens, and a person's own notes may tell of any project.
        let is_shared = client.capture_rules().await?.has_tokens;
        for file in
            NoteFile::all_for(&top).into_iter().filter(|file| !(file.is_personal && is_shared))
        {
            let name = file.path.strip_prefix(&top).unwrap_or(&file.path).display().to_string();
            let request =
                request.clone().with_read_from(name.clone()).with_everywhere(file.is_personal);
            let request = request.with_project((!file.is_personal).then(|| project.clone()));
            notes(&client, &file, request, &mut counts).await.context(name.clone())?;
            report.files.push(name);
        }
        report.notes = Some(counts);
    }
    context.print(&report, || report.print())
}

/// The oldest first, so that an import which is cut short leaves no gap.
async fn commits(client: &Client, top: &Path, project: &str, source: &Name) -> Result<Counts> {
    let mut counts = Counts::default();
    if !git::has_history(top)? {
        return Ok(counts);
    }
    let stored = Filter::default().with_project(project).with_runtime(Name::known(GIT_RUNTIME));
    let stored = client.list(&ListQuery::newest(KNOWN_COMMITS, stored)).await?.entries;
    let hashes = stored.iter().filter_map(|entry| entry.context.get::<String>("commit"));
    let known: Vec<_> = hashes
        .filter(|hash| hash.bytes().all(|it| it.is_ascii_hexdigit()))
        .map(|hash| format!("^{hash}"))
        .collect();
    let arguments = [
        "--no-merges",
        "--topo-order",
        "--reverse",
        "--name-only",
        "--no-renames",
        "--ignore-missing",
        "HEAD",
    ];
    let arguments: Vec<_> =
        arguments.into_iter().chain(known.iter().map(String::as_str)).chain(["--"]).collect();
    let group = client.capture().await?.group().map(str::to_owned);
    for batch in git::log(top, &arguments)?.chunks(BATCH_COMMITS) {
        let entries: Vec<_> = batch
            .iter()
            .map(|it| entry_of(it, project, source).with_group(group.clone()))
            .collect();
        for result in client.write(&entries).await?.results {
            match result.status {
                Outcome::Stored => counts.stored += 1,
                // Someone else has imported it.
                Outcome::Duplicate | Outcome::Conflict => counts.duplicate += 1,
                Outcome::Rejected => {
                    anyhow::bail!("{}", result.reason().unwrap_or("a commit was refused"))
                }
            }
        }
    }
    Ok(counts)
}

/// A commit is a summary already, so it is at the level of a thread, which is neither woven nor expired.
fn entry_of(commit: &Commit, project: &str, source: &Name) -> NewEntry {
    let message = if commit.message.is_empty() { "(no message)" } else { &commit.message };
    let mut entry =
        NewEntry::new(source.clone(), shorten(&loom_schemas::mask(message), MESSAGE_BYTES))
            .with_turn_id(TurnId::derive(&[event_type::COMMIT, project, &commit.hash]))
            .with_event_type(Name::known(event_type::COMMIT))
            .with_runtime(Name::known(GIT_RUNTIME))
            .with_level(Level::THREAD)
            .with_project(project.to_owned())
            .with_ts_utc(commit.ts_utc);
    entry.context.set("commit", &commit.hash);
    entry.context.set("author", &commit.author);
    entry.context.set("files", &commit.files[..commit.files.len().min(FILES)]);
    entry
}

async fn notes(
    client: &Client,
    file: &NoteFile,
    request: LearnRequest,
    counts: &mut Counts,
) -> Result<()> {
    // An item that ends in a colon only introduces others.
    let is_note = |item: &String| {
        !item.ends_with(':') && (item.split_whitespace().count() >= NOTE_WORDS || !item.is_ascii())
    };
    for item in file.items()?.into_iter().filter(is_note) {
        if item.len() > LESSON_BYTES {
            counts.too_long += 1;
            continue;
        }
        match client.learn(&request.clone().with_text(item)).await {
            Ok(learned) if learned.is_new => counts.stored += 1,
            Ok(_) => counts.duplicate += 1,
            // Masking may have made it longer.
            Err(Error::Refused { status: 400, .. }) => counts.too_long += 1,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

impl Report {
    fn print(&self) -> io::Result<()> {
        if let Some(commits) = &self.commits {
            say!("Stored {} of {}.", count(commits.stored, "new commit"), self.project)?;
        }
        let Some(Counts { stored, duplicate, too_long }) = self.notes else { return Ok(()) };
        if self.files.is_empty() {
            return say!(
                "Found no AGENTS.md, no CLAUDE.md, and no runtime's memories of this project."
            );
        }
        say!("Read {}.", self.files.join(", "))?;
        say!("{}, and the loom had {duplicate} already.", count(stored, "new suggestion"))?;
        if too_long > 0 {
            say!(
                "{} over 1,000 bytes, and left out.",
                count_as(too_long, "paragraph was", "paragraphs were")
            )?;
        }
        if stored > 0 { say!("`loom lessons review` goes through them.") } else { Ok(()) }
    }
}
