//! Stores an export of spans or logs.

use std::mem;

use loom_schemas::{
    Json, Name, NewEntry, Outcome, Receipt, Spend, TakeBack, TelemetrySource, event_type,
};
use loom_store::SystemRecord;

use super::{
    genai::{Mapped, Reading},
    record::{Attributes, Record},
    users::{Corrections, Users},
    wire::{Encoding, Signal},
};
use crate::{
    Result,
    access::{Caller, Settled},
    app::App,
    telemetry::Trace,
};

/// A record's entries go to the writer with those of this many others.
const BATCH_RECORDS: usize = 200;

/// What became of an export.
#[derive(Default)]
pub(crate) struct Exported {
    /// The counts of its entries, without their results.
    pub(crate) receipt: Receipt,
    pub(crate) rejected: i64,
    pub(crate) first_reason: Option<String>,
}

/// A record that has given entries.
struct Pending {
    service: Name,
    trace: Trace,
    span: String,
    mapped: Mapped,
}

struct Export<'a> {
    app: &'a App,
    caller: &'a Caller,
    batch: Vec<Pending>,
    users: Users<'a>,
    exported: Exported,
}

/// Returns once the entries are durable.
pub(crate) fn write_export(
    app: &App,
    caller: &Caller,
    (signal, encoding): (Signal, Encoding),
    request: &[u8],
) -> Result<Exported> {
    let mut export = Export {
        app,
        caller,
        batch: Vec::new(),
        users: Users::new(app),
        exported: Exported::default(),
    };
    encoding.each_record(signal, request, |record| match record {
        Ok((resource, record)) => export.add(resource, &record),
        Err(reason) => {
            export.reject(reason);
            Ok(())
        }
    })?;
    export.flush()?;
    Ok(export.exported)
}

impl Export<'_> {
    fn add(&mut self, resource: &Attributes, record: &Record) -> Result<()> {
        let reading = Reading { resource, record };
        let writer = self.caller.identity().name.clone().filter(|_| !self.caller.is_operator());
        let source = writer.clone().unwrap_or_else(|| reading.source());
        let mapped = reading.entries(source).unwrap_or_else(|reason| {
            self.reject(reason);
            Mapped::default()
        });
        let has_words =
            |it: &NewEntry| it.event_type.as_ref().is_some_and(|it| it != event_type::USAGE);
        let service = writer.clone().unwrap_or_else(|| reading.service());
        self.app.telemetry.count(TelemetrySource {
            source: service.clone(),
            received: 1,
            passed_over: mapped.entries.is_empty().into(),
            with_content: mapped.entries.iter().any(has_words).into(),
        });
        if let Some((id, span)) = record.ids.clone() {
            let (trace, user) = (Trace { writer, id }, reading.user());
            user.as_ref().inspect(|_| self.app.telemetry.note_user_of(&service));
            self.users.note(&trace, &span, record, user);
            if !mapped.entries.is_empty() {
                self.batch.push(Pending { service, trace, span, mapped });
            }
        }
        if self.batch.len() < BATCH_RECORDS { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let mut batch = mem::take(&mut self.batch);
        for Pending { service, trace, span, mapped } in &mut batch {
            for entry in mapped.entries.iter_mut().chain(&mut mapped.tokens) {
                *entry = self.users.assign(mem::take(entry), service, trace, span)?;
            }
        }
        let receipt =
            self.write(&batch.iter().flat_map(|it| &it.mapped.entries).collect::<Vec<_>>())?;
        let (mut results, mut tokens) = (&receipt.results[..], Vec::new());
        for Pending { mapped, .. } in &batch {
            let own = results.split_off(..mapped.entries.len()).unwrap_or_default();
            if let Some(refused) = own.iter().find(|it| it.status == Outcome::Rejected) {
                self.reject(refused.reason().unwrap_or_default());
            }
            let known = own.last().filter(|it| it.status == Outcome::Duplicate);
            if let (Some(count), Some(seq)) = (&mapped.tokens, known.and_then(|it| it.seq)) {
                let reply = self.app.store.entry(seq)?;
                let is_from_log = reply.content.is_some() && Spend::of(&reply).is_none();
                tokens.extend(is_from_log.then_some(count));
            }
        }
        self.write(&tokens)?;
        while self.give_to_users()? {}
        Ok(())
    }

    /// Returns whether it stored any revision, which may itself be due for one by now.
    fn give_to_users(&mut self) -> Result<bool> {
        let Corrections { revisions, settled } = self.users.corrections()?;
        for (source, entries) in settled {
            let record = Settled { entries }.to_entry(&source, self.app.store.now());
            self.app.store.append(vec![record]).wait()?;
        }
        let receipt = self.write(&revisions.iter().collect::<Vec<_>>())?;
        // A thread must not go on showing everyone what is now a user's. If this fails, the next weave does it.
        let originals: Vec<_> = revisions.iter().flat_map(|it| it.supersedes.clone()).collect();
        if !originals.is_empty() {
            let originals = self.app.store.places(&originals)?;
            let _ = self.app.weave.weave_stale(&originals);
        }
        // If its user was erased meanwhile, so is the revision as it arrives, and the original must follow.
        let is_erased = |seq| self.app.store.visibility().redacted.contains(seq);
        let erased =
            receipt.results.iter().zip(revisions).filter(|(it, _)| it.seq.is_some_and(is_erased));
        let mut request = TakeBack::default();
        request.turn_ids = erased.flat_map(|(_, revision)| revision.supersedes).collect();
        if !request.turn_ids.is_empty() {
            self.app.take_back.redact(self.caller, &request)?;
        }
        Ok(receipt.stored > 0)
    }

    fn write(&mut self, entries: &[&NewEntry]) -> Result<Receipt> {
        if entries.is_empty() {
            return Ok(Receipt::default());
        }
        // As text, so that a span's attributes meet every limit that a writer's fields do.
        let text = Json::lines(entries);
        let receipt = self.app.entries.write_text(self.caller, text.as_bytes())?.receipt;
        self.exported.receipt.stored += receipt.stored;
        // Ids are derived, so a conflict is a span that is stored already.
        self.exported.receipt.duplicate += receipt.duplicate + receipt.conflict;
        self.exported.receipt.rejected += receipt.rejected;
        Ok(receipt)
    }

    fn reject(&mut self, reason: &str) {
        self.exported.rejected += 1;
        self.exported.first_reason.get_or_insert_with(|| reason.to_owned());
    }
}
