//! `loom append`.

use std::{collections::BTreeMap, env, io, thread, time::Duration};

use anyhow::{Context as _, Result};
use loom_client::{Deliveries, DirectAlert, Error, Queued};
use loom_schemas::{
    Filter, Name, NewEntry, Outcome, Piece, Pieces, Rejection, RejectionKind, TurnId, WriteResult,
    encoding,
    text::{count, count_as},
};
use serde::Serialize;
use tokio::sync::mpsc;

use super::Context;
use crate::{cli::Append, exit::Exit, output};

const BATCH_ENTRIES: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;
/// A batch goes once its input has paused for this long, so that a pipe can stay open.
const PAUSE: Duration = Duration::from_millis(20);

/// The server's receipt, with `queued` as one more thing that can become of an entry.
#[derive(Default, Serialize)]
struct Report {
    stored: u64,
    duplicate: u64,
    conflict: u64,
    rejected: u64,
    queued: u64,
    masked: u64,
    results: Vec<EntryResult>,
    #[serde(skip)]
    outage: Option<String>,
    #[serde(skip)]
    undelivered: u64,
    #[serde(skip)]
    direct_alert: Option<DirectAlert>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum EntryResult {
    Answered(WriteResult),
    Queued { turn_id: TurnId, status: &'static str },
}

/// An entry, valid or not, and its line of the input if it has one.
type Input = (Option<u64>, Result<NewEntry, Rejection>);

pub(super) async fn run(context: &Context, mut arguments: Append) -> Result<Exit> {
    let mut report = Report::default();
    let here = env::current_dir().ok().and_then(|dir| context.project_of(&dir));
    if arguments.text == ["-"] {
        if arguments.id.is_some() {
            anyhow::bail!(Error::Setting(
                "--id names one entry; with -, give each its own turn_id".into(),
            ));
        }
        arguments.source = context.caller(arguments.source, "--source").await.ok();
        let mut pieces = read_standard_input();
        while let Some(batch) = next_batch(&mut pieces).await {
            let batch = batch.context("standard input cannot be read")?;
            for (line, warning) in
                batch.iter().filter_map(|piece| Some((piece.line, piece.warning()?)))
            {
                warning!("line {line}: {warning}");
            }
            let parse = |piece: &Piece| {
                NewEntry::from_piece(piece)
                    .map(|entry| with_defaults(entry, &arguments, here.as_deref()))
            };
            report
                .send(context, batch.iter().map(|piece| (Some(piece.line), parse(piece))).collect())
                .await?;
        }
        anyhow::ensure!(!report.results.is_empty(), "standard input held no entry");
    } else {
        let source = context.caller(arguments.source.clone(), "--source").await?;
        let entry = with_defaults(
            NewEntry::new(source, arguments.text.join(" ")),
            &arguments,
            here.as_deref(),
        );
        report.send(context, vec![(None, Ok(entry))]).await?;
    }

    context.print(&report, || report.print())?;
    match &report.direct_alert {
        Some(DirectAlert::Posted) => output::note(DirectAlert::Posted),
        Some(unheard) => output::warning(unheard),
        None => {}
    }
    if report.undelivered > 0 {
        let lost = count_as(report.undelivered, "older entry was", "older entries were");
        warning!("the offline queue is full, so {lost} given up");
    }
    Ok(Exit::failed_if(report.conflict + report.rejected > 0))
}

fn with_defaults(mut entry: NewEntry, arguments: &Append, here: Option<&str>) -> NewEntry {
    entry.turn_id = entry.turn_id.or_else(|| arguments.id.clone());
    entry.source = entry.source.or_else(|| arguments.source.clone());
    entry.event_type = entry.event_type.or_else(|| arguments.event_type.clone());
    entry.session_id = entry.session_id.or_else(|| arguments.session.clone());
    entry.level = entry.level.or(arguments.level);
    entry.group = entry.group.or_else(|| arguments.group.clone());
    if entry.user_id().is_none() {
        entry = entry.with_user_id(arguments.user.clone());
    }
    if let (Some(discipline), None) =
        (&arguments.discipline, entry.context.get::<Name>("discipline"))
    {
        entry.context.set("discipline", discipline);
    }
    entry.refs.extend_from_slice(&arguments.refs);
    entry.supersedes.extend_from_slice(&arguments.supersedes);
    // A correction stays in the project of what it corrects, and a copy of an entry as it was.
    let is_new = entry.supersedes.is_empty() && !entry.is_exported();
    let project = entry.project.take().or_else(|| arguments.project.clone());
    entry.project = project
        .or_else(|| here.filter(|_| is_new).map(Into::into))
        .filter(|name| name != Filter::NO_PROJECT);
    entry
}

fn read_standard_input() -> mpsc::Receiver<io::Result<Piece>> {
    let (sender, receiver) = mpsc::channel(64);
    thread::spawn(move || match encoding::as_utf8(io::stdin()) {
        Ok(input) => Pieces::new(input).try_for_each(|piece| sender.blocking_send(piece)),
        Err(error) => sender.blocking_send(Err(error)),
    });
    receiver
}

async fn next_batch(
    pieces: &mut mpsc::Receiver<io::Result<Piece>>,
) -> Option<io::Result<Vec<Piece>>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let mut next = Some(pieces.recv().await?);
    while let Some(piece) = next.take() {
        let piece = match piece {
            Ok(piece) => piece,
            Err(error) => return Some(Err(error)),
        };
        bytes += piece.bytes.len();
        batch.push(piece);
        if batch.len() < BATCH_ENTRIES && bytes < BATCH_BYTES {
            next = tokio::time::timeout(PAUSE, pieces.recv()).await.ok().flatten();
        }
    }
    Some(Ok(batch))
}

impl Report {
    /// Each source goes its own way, since each may be logged in to another loom.
    async fn send(&mut self, context: &Context, batch: Vec<Input>) -> Result<()> {
        let lines: Vec<_> = batch.iter().map(|(line, _)| *line).collect();
        let mut results: BTreeMap<usize, EntryResult> = BTreeMap::new();
        let mut runs: Vec<(loom_client::Endpoint, Vec<usize>, Vec<NewEntry>)> = Vec::new();
        let mut endpoints: BTreeMap<Name, loom_client::Endpoint> = BTreeMap::new();
        for (at, (_, entry)) in batch.into_iter().enumerate() {
            let (source, entry) = match entry.and_then(|entry| Ok((entry.check()?.clone(), entry)))
            {
                Ok(valid) => valid,
                Err(rejection) => {
                    results.insert(at, EntryResult::Answered(rejection.into()));
                    continue;
                }
            };
            if !endpoints.contains_key(&source) {
                endpoints.insert(source.clone(), context.settings.endpoint(Some(&source))?);
            }
            let endpoint = &endpoints[&source];
            let run = runs.iter().position(|(known, ..)| known == endpoint).unwrap_or_else(|| {
                runs.push((endpoint.clone(), Vec::new(), Vec::new()));
                runs.len() - 1
            });
            runs[run].1.push(at);
            runs[run].2.push(entry);
        }
        let mut routes = Vec::new();
        for (endpoint, places, entries) in runs {
            let client = context.here(context.client_of(endpoint)?)?;
            let sorted = client.route(places.into_iter().zip(entries).collect()).await?;
            for (at, why) in sorted.withheld {
                let rejection = Rejection::new(RejectionKind::Invalid, why.to_string());
                results.insert(at, EntryResult::Answered(rejection.into()));
            }
            routes.extend(sorted.sent);
        }
        for (client, batch) in routes {
            let (places, entries): (Vec<_>, _) = batch.into_iter().unzip();
            match client.append_all(entries).await? {
                Deliveries::Answered(receipt) => {
                    self.masked += receipt.masked;
                    results.extend(
                        places
                            .into_iter()
                            .zip(receipt.results.into_iter().map(EntryResult::Answered)),
                    );
                }
                Deliveries::Queued(Queued {
                    turn_ids,
                    reason,
                    masked,
                    undelivered,
                    direct_alert,
                    ..
                }) => {
                    let queued = turn_ids
                        .into_iter()
                        .map(|turn_id| EntryResult::Queued { turn_id, status: "queued" });
                    results.extend(places.into_iter().zip(queued));
                    self.outage = Some(reason);
                    self.direct_alert = direct_alert.or(self.direct_alert.take());
                    self.masked += masked;
                    self.undelivered += undelivered;
                }
            }
        }
        for (result, line) in results.into_values().zip(lines) {
            self.add(result, line, context.json);
        }
        Ok(())
    }

    fn add(&mut self, mut result: EntryResult, line: Option<u64>, quiet: bool) {
        *match &result {
            EntryResult::Queued { .. } => &mut self.queued,
            EntryResult::Answered(result) => match result.status {
                Outcome::Stored => &mut self.stored,
                Outcome::Duplicate => &mut self.duplicate,
                Outcome::Conflict => &mut self.conflict,
                Outcome::Rejected => &mut self.rejected,
            },
        } += 1;
        if let EntryResult::Answered(result) = &mut result
            && let Some(reason) = result.reason()
        {
            let error =
                line.map_or_else(|| reason.to_owned(), |line| format!("line {line}: {reason}"));
            if !quiet {
                output::error(&error);
            }
            result.error = Some(error);
        }
        if let (EntryResult::Answered(WriteResult { warning: Some(warning), .. }), false) =
            (&result, quiet)
        {
            output::warning(
                line.map_or_else(|| warning.clone(), |line| format!("line {line}: {warning}")),
            );
        }
        self.results.push(result);
    }

    fn print(&self) -> io::Result<()> {
        match self.results.as_slice() {
            [EntryResult::Queued { turn_id, .. }] => say!("queued {turn_id}")?,
            [
                EntryResult::Answered(WriteResult {
                    turn_id: Some(id),
                    seq: Some(seq),
                    status,
                    ..
                }),
            ] if status.is_safe() => {
                let what =
                    if *status == Outcome::Stored { "stored" } else { "duplicate: already stored" };
                say!("{what} {id} (seq {seq})")?;
            }
            [_] => {}
            _ => {
                let Self { stored, duplicate, conflict, rejected, queued, .. } = *self;
                let counts = [
                    (stored, "stored"),
                    (queued, "queued"),
                    (duplicate, "duplicate"),
                    (conflict, "in conflict"),
                    (rejected, "rejected"),
                ];
                output::line(output::tally(counts))?;
            }
        }
        if self.masked > 0 {
            note!("Masked {}.", count(self.masked, "credential"));
        }
        if let Some(reason) = &self.outage {
            let hint = if reason.starts_with("no loom answers") {
                " To start one, run `loom serve`."
            } else {
                ""
            };
            note!("Safe on disk, and sent once the server takes it: {reason}.{hint}");
        }
        Ok(())
    }
}
