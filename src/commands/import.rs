//! `loom import`.

use std::{
    collections::{BTreeMap, HashSet},
    fs::File,
    io::{self, BufRead, BufReader, Read},
    mem,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, Result};
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;
use loom_client::{
    Client,
    import::{Format, Found, Import, Options},
};
use loom_schemas::{Json, NewEntry, Outcome, event_type, text::count};
use serde::Serialize;
use walkdir::WalkDir;

use super::Context;
use crate::{cli, exit::Exit, output};

const BATCH_ENTRIES: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;
/// A transcript written to this recently may belong to a session that is still running.
const RECENT: Duration = Duration::from_mins(15);
const ERRORS_SHOWN: usize = 20;

#[derive(Default, Serialize)]
struct Counts {
    stored: u64,
    duplicate: u64,
    conflict: u64,
    rejected: u64,
    /// A transcript's records that cannot be read.
    skipped: u64,
    /// Tool calls that have no result yet.
    running: u64,
    masked: u64,
}

#[derive(Default, Serialize)]
struct FileReport {
    path: String,
    format: String,
    #[serde(flatten)]
    counts: Counts,
    event_types: BTreeMap<String, u64>,
    failed_calls: u64,
    files_changed: usize,
}

#[derive(Default, Serialize)]
struct Report {
    #[serde(flatten)]
    counts: Counts,
    files: Vec<FileReport>,
    errors: Vec<String>,
}

/// A file to read, and whether the user named it or it was found in a folder.
struct Source {
    path: PathBuf,
    named: bool,
}

pub(super) async fn run(context: &Context, arguments: cli::Import) -> Result<Exit> {
    let source = arguments.source.or_else(|| context.settings.entity().cloned());
    let client = match &source {
        Some(source) => context.client_for(source)?,
        None => context.client()?,
    };
    let sources = find(&arguments.paths)?;
    // An entity's token can write as no other, so that entity is the only default that works.
    let identity = client.whoami().await?;
    let source = source.or(identity.name.filter(|_| !identity.operator));
    let bytes = sources
        .iter()
        .filter_map(|source| source.path.metadata().ok())
        .map(|file| file.len())
        .sum();
    let bar = output::progress("importing {wide_bar} {bytes}/{total_bytes}", bytes);
    let mut importer = Importer { client, bar, quiet: context.json, report: Report::default() };
    for Source { path, named } in sources {
        let mut options = Options::default();
        options.source.clone_from(&source);
        options.growing = path
            .metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|time| time.elapsed().unwrap_or_default() < RECENT);
        match open(&path, &importer.bar).and_then(|reader| Import::detect(reader, options)) {
            Ok(Some(import)) => importer
                .import(&path, import)
                .await
                .context("the import stopped; it is safe to run again")?,
            Ok(None) if named => {
                importer.fail(&path, "it holds neither Loom entries nor a Claude Code transcript");
            }
            Ok(None) => importer.bar.suspend(|| {
                output::note(format_args!("{}: not a known format, passed over", path.display()));
            }),
            Err(error) => importer.fail(&path, error),
        }
    }

    let Importer { bar, report, .. } = importer;
    drop(bar);
    context.print(&report, || {
        if let Some(more) = report.errors.len().checked_sub(ERRORS_SHOWN).filter(|more| *more > 0) {
            output::error(format_args!("and {more} more; --json lists them all"));
        }
        match report.files.len() {
            1 => Ok(()),
            files => output::line(format_args!(
                "In all, from {}: {}",
                count(files, "file", "files"),
                report.counts.tally()
            )),
        }
    })?;
    Ok(Exit::failed_if(!report.errors.is_empty() || report.files.is_empty()))
}

fn find(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if path.as_os_str() == "-"
            || !path.metadata().with_context(|| path.display().to_string())?.is_dir()
        {
            sources.push(Source { path: path.clone(), named: true });
            continue;
        }
        let before = sources.len();
        for file in WalkDir::new(path).sort_by_file_name() {
            let path = file?.into_path();
            let name = path.to_string_lossy().to_lowercase();
            let name = name.trim_end_matches(".gz");
            if path.is_file()
                && [".jsonl", ".json", ".ndjson"].iter().any(|ending| name.ends_with(ending))
            {
                sources.push(Source { path, named: false });
            }
        }
        anyhow::ensure!(
            sources.len() > before,
            "{}: the folder holds no .jsonl, .json or .ndjson file",
            path.display()
        );
    }
    Ok(sources)
}

fn open(path: &Path, bar: &ProgressBar) -> io::Result<Box<dyn Read>> {
    let file: Box<dyn Read> =
        if path.as_os_str() == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut reader = BufReader::new(bar.wrap_read(file));
    Ok(if reader.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        Box::new(MultiGzDecoder::new(reader))
    } else {
        Box::new(reader)
    })
}

struct Importer {
    client: Client,
    bar: ProgressBar,
    quiet: bool,
    report: Report,
}

impl Importer {
    async fn import(&mut self, path: &Path, import: Import<impl Read>) -> Result<()> {
        let format = import.format();
        let mut file = FileReport {
            path: path.display().to_string(),
            format: format.to_string(),
            ..FileReport::default()
        };
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let (mut changed, mut has_warned) = (HashSet::new(), false);
        for found in import {
            match found {
                Ok(Found::Entry(line, entry)) => {
                    let event_type = entry.event_type.as_deref().unwrap_or(event_type::NOTE);
                    *file.event_types.entry(event_type.to_owned()).or_default() += 1;
                    file.failed_calls += u64::from(entry.context.get("failed") == Some(true));
                    changed.extend(entry.context.get::<Vec<String>>("files").unwrap_or_default());
                    bytes += Json::of(&entry).text().len();
                    batch.push((line, *entry));
                }
                Ok(Found::Rejected(rejection)) => {
                    file.counts.rejected += 1;
                    self.fail(path, rejection);
                }
                Ok(Found::Mended(line, warning)) => {
                    if !mem::replace(&mut has_warned, true) {
                        self.bar.suspend(|| {
                            output::warning(format_args!(
                                "{}: from line {line} on, {warning}",
                                path.display()
                            ));
                        });
                    }
                }
                Ok(Found::Running) => file.counts.running += 1,
                Ok(_) => file.counts.skipped += 1,
                Err(error) => {
                    self.fail(path, error);
                    break;
                }
            }
            if batch.len() >= BATCH_ENTRIES || bytes >= BATCH_BYTES {
                self.send(path, format, mem::take(&mut batch), &mut file.counts).await?;
                bytes = 0;
            }
        }
        self.send(path, format, batch, &mut file.counts).await?;
        file.files_changed = changed.len();
        if !self.quiet {
            self.bar.suspend(|| file.print(format))?;
        }
        self.report.counts.add(&file.counts);
        self.report.files.push(file);
        Ok(())
    }

    async fn send(
        &mut self,
        path: &Path,
        format: Format,
        batch: Vec<(u64, NewEntry)>,
        counts: &mut Counts,
    ) -> Result<()> {
        let (lines, entries): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        for (line, result) in lines.into_iter().zip(self.client.write(&entries).await?.results) {
            counts.masked += result.masked;
            // An adapter derives its ids, so a conflict is the same event, captured another way.
            let is_captured = result.status == Outcome::Conflict && format != Format::Loom;
            *match result.status {
                Outcome::Stored => &mut counts.stored,
                Outcome::Rejected => &mut counts.rejected,
                Outcome::Conflict if !is_captured => &mut counts.conflict,
                Outcome::Conflict | Outcome::Duplicate => &mut counts.duplicate,
            } += 1;
            if let Some(reason) = result.reason().filter(|_| !is_captured) {
                self.fail(path, format_args!("line {line}: {reason}"));
            }
        }
        Ok(())
    }

    fn fail(&mut self, path: &Path, problem: impl std::fmt::Display) {
        let error = format!("{}: {problem}", path.display());
        if !self.quiet && self.report.errors.len() < ERRORS_SHOWN {
            self.bar.suspend(|| output::error(&error));
        }
        self.report.errors.push(error);
    }
}

impl Counts {
    fn add(&mut self, other: &Self) {
        self.stored += other.stored;
        self.duplicate += other.duplicate;
        self.conflict += other.conflict;
        self.rejected += other.rejected;
        self.skipped += other.skipped;
        self.running += other.running;
        self.masked += other.masked;
    }

    fn tally(&self) -> String {
        output::tally([
            (self.stored, "stored"),
            (self.duplicate, "stored already"),
            (self.conflict, "in conflict"),
            (self.rejected, "rejected"),
            (
                self.masked,
                if self.masked == 1 { "credential masked" } else { "credentials masked" },
            ),
            (self.skipped, "unreadable and skipped"),
            (self.running, "still running and left for the next import"),
        ])
    }
}

impl FileReport {
    fn print(&self, format: Format) -> io::Result<()> {
        output::line(format_args!("{} ({format}): {}", self.path, self.counts.tally()))?;
        if format == Format::Loom {
            return Ok(());
        }
        let of = |event_type, one, many| {
            count(self.event_types.get(event_type).copied().unwrap_or(0), one, many)
        };
        output::line(format_args!(
            "    {}, {}, {} ({} failed), {} changed",
            of(event_type::PROMPT, "prompt", "prompts"),
            of(event_type::MODEL_RESPONSE, "reply", "replies"),
            of(event_type::TOOL_CALL, "tool call", "tool calls"),
            self.failed_calls,
            count(self.files_changed, "file", "files"),
        ))
    }
}
