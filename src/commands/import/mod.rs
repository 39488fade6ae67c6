//! `loom import`.

mod report;
mod repository;
mod sources;

use std::{
    collections::HashSet,
    fmt::Display,
    fs::File,
    io::{self, Read},
    mem,
    path::Path,
};

use anyhow::{Context as _, Result};
use indicatif::ProgressBar;
use loom_client::{Client, Name, Withheld};
use loom_runtimes::import::{Format, Found, Import, Options};
use loom_schemas::{CaptureRules, Json, NewEntry, Outcome, event_type};

pub(super) use self::{
    report::Report,
    sources::{describe, history},
};
use self::{
    report::{Counts, ERRORS_SHOWN, FileReport},
    sources::Source,
};
use super::{Context, connect};
use crate::{cli, exit::Exit, output};

const BATCH_ENTRIES: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;

pub(super) async fn run(context: &Context, arguments: cli::Import) -> Result<Exit> {
    if arguments.git || arguments.notes {
        return repository::run(context, arguments).await;
    } else if arguments.project.is_some() {
        return Err(
            loom_client::Error::Setting("--project goes with --git or --notes".into()).into()
        );
    }
    let mut sources = sources::named(&arguments.paths)?;
    if sources.is_empty() {
        sources = history();
        if sources.is_empty() {
            note!("No runtime has any history in its usual place. To import a file, name it.");
            return context.print(&Report::default(), || Ok(()));
        }
        describe(context, &sources)?;
        if !arguments.yes && output::ask("Import it?")? == Some(false) {
            return Ok(Exit::Done);
        }
    }
    let report = all(context, sources, arguments.source).await?;
    context.print(&report, || report.print())?;
    Ok(report.exit().max(Exit::failed_if(
        report.files.iter().all(|file| file.format != "loom" && file.counts.is_empty()),
    )))
}

pub(super) async fn all(
    context: &Context,
    sources: Vec<Source>,
    entity: Option<Name>,
) -> Result<Report> {
    let entity = if entity.is_some() { entity } else { context.writer().await? };
    let bytes = sources.iter().map(|source| source.bytes).sum();
    let bar = output::progress("importing {wide_bar} {bytes}/{total_bytes}", bytes);
    let mut importer = Importer { context, bar, report: Report::default() };
    let mut options = Options::default();
    for Source { path, bytes, how } in sources {
        let end = importer.bar.position() + bytes;
        let keeper =
            if let sources::Found::InHistory(runtime, _) = how { Some(runtime) } else { None };
        // A runtime's history goes where its hooks write.
        let connected = || connect::entity_of(&loom_runtimes::connect::connection(keeper?).ok()??);
        options.source = entity.clone().or_else(connected);
        options.growing = is_recent(&path);
        match importer.open(&path, options.clone()) {
            Ok(Some(import)) if keeper.is_none_or(|it| import.format() == Format::Of(it)) => {
                let is_transcript = import.format() != Format::Loom;
                let sent = importer.import(&path, import, options.source.as_ref()).await;
                sent.context("the import stopped; it is safe to run again")?;
                let is_empty = importer.report.files.last().is_some_and(|it| it.counts.is_empty());
                if is_empty && is_transcript && how == sources::Found::Named {
                    importer.fail(&path, "it has no prompt, reply or call that Loom can read");
                }
            }
            Ok(_) if keeper.is_some() => {}
            Ok(_) if how == sources::Found::Named => {
                importer.fail(&path, "it holds neither Loom entries nor a runtime's sessions");
            }
            Ok(_) => importer.bar.suspend(|| {
                note!("{}: not a known format, passed over", path.display());
            }),
            Err(error) => importer.fail(&path, error),
        }
        importer.bar.set_position(end);
    }
    Ok(importer.report)
}

/// A database's newest writes are in a file beside it.
fn is_recent(path: &Path) -> bool {
    ["", "-wal"].iter().any(|ending| {
        let file = Path::new(&format!("{}{ending}", path.display())).metadata();
        let age = file.and_then(|it| it.modified()).map(|time| time.elapsed().unwrap_or_default());
        age.is_ok_and(|age| age < Options::RECENT.unsigned_abs())
    })
}

struct Importer<'a> {
    context: &'a Context,
    bar: ProgressBar,
    report: Report,
}

/// One file on its way to the server.
struct Upload<'a> {
    path: &'a Path,
    format: Format,
    client: Client,
    batch: Vec<(u64, NewEntry)>,
    counts: Counts,
}

impl Importer<'_> {
    fn open(&self, path: &Path, options: Options) -> io::Result<Option<Import>> {
        let file: Box<dyn Read> = if path.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        Import::open(path, self.bar.wrap_read(file), options)
    }

    async fn import(
        &mut self,
        path: &Path,
        mut import: Import,
        entity: Option<&Name>,
    ) -> Result<()> {
        let format = import.format();
        let client = match (entity, format) {
            (Some(entity), _) => self.context.client_for(entity)?,
            (None, Format::Of(runtime)) => self.context.client_for(&runtime.entity())?,
            (None, _) => self.context.client()?,
        };
        let client = client.of_runtime(if let Format::Of(runtime) = format {
            Some(runtime.entity())
        } else {
            None
        });
        import.keep_to(client.capture().await?);
        let mut upload =
            Upload { path, format, client, batch: Vec::new(), counts: Counts::default() };
        let (mut changed, mut has_warned, mut bytes) = (HashSet::new(), false, 0);
        for found in import {
            let counts = &mut upload.counts;
            match found {
                Ok(Found::Entry(line, mut entry)) => {
                    // In Loom's own JSON, anyone could have written the claim.
                    if format != Format::Loom {
                        upload.client.seal(&mut entry);
                    }
                    let event_type = entry.event_type.as_deref().unwrap_or(event_type::NOTE);
                    *counts.event_types.entry(event_type.to_owned()).or_default() += 1;
                    let has_failed = entry.context.get("failed") == Some(true);
                    counts.failed_calls +=
                        u64::from(has_failed && event_type == event_type::TOOL_CALL);
                    changed.extend(entry.context.get::<Vec<String>>("files").unwrap_or_default());
                    bytes += Json::of(&entry).text().len();
                    upload.batch.push((line, *entry));
                }
                Ok(Found::Rejected(rejection)) => {
                    counts.rejected += 1;
                    self.fail(path, rejection);
                }
                Ok(Found::Repaired(_, _)) if mem::replace(&mut has_warned, true) => {}
                Ok(Found::Repaired(line, warning)) => self.bar.suspend(|| {
                    let path = path.display();
                    warning!("{path}: from line {line} on, {warning}");
                }),
                Ok(Found::Running) => counts.running += 1,
                Ok(Found::Withheld(why)) => counts.withhold(why),
                Ok(Found::Unknown) => counts.unknown += 1,
                Ok(_) => counts.skipped += 1,
                Err(error) => {
                    self.fail(path, error);
                    break;
                }
            }
            if upload.batch.len() >= BATCH_ENTRIES || bytes >= BATCH_BYTES {
                self.send(&mut upload).await?;
                bytes = 0;
            }
        }
        self.send(&mut upload).await?;
        let counts = Counts { files_changed: changed.len(), ..upload.counts };
        self.report.counts += counts.clone();
        let (path, format) = (path.display().to_string(), format.to_string());
        self.report.files.push(FileReport { path, format, counts });
        Ok(())
    }

    async fn send(&mut self, upload: &mut Upload<'_>) -> Result<()> {
        let Upload { path, format, client, batch, counts } = upload;
        let routes = client.route(mem::take(batch)).await?;
        for (_, why) in routes.withheld {
            if why == Withheld::ReadOnly {
                return Err(loom_client::Error::from(why).into());
            }
            counts.withhold(why);
        }
        let mut results = Vec::new();
        for (client, batch) in routes.sent {
            let (lines, entries): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let receipt = client.write(&entries).await?;
            counts.private += if client.is_private() { receipt.stored } else { 0 };
            for (entry, result) in entries.iter().zip(&receipt.results) {
                if result.status == Outcome::Stored && !result.corrected && *format != Format::Loom
                {
                    self.report.note_project(entry.project.as_deref());
                }
            }
            results.extend(lines.into_iter().zip(receipt.results));
        }
        for (line, result) in results {
            if result.reason() == Some(CaptureRules::IGNORED) {
                counts.withhold(Withheld::Ignored);
                continue;
            }
            counts.masked += result.masked;
            // An adapter derives its ids, so a conflict is the same event, captured another way.
            let is_captured = result.status == Outcome::Conflict && *format != Format::Loom;
            *match result.status {
                Outcome::Stored if result.corrected => &mut counts.corrected,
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

    fn fail(&mut self, path: &Path, problem: impl Display) {
        let error = format!("{}: {problem}", path.display());
        if !self.context.json && self.report.errors.len() < ERRORS_SHOWN {
            self.bar.suspend(|| output::error(&error));
        }
        self.report.errors.push(error);
    }
}
