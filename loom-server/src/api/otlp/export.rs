//! Stores an export of spans or logs.

use loom_schemas::{Json, NewEntry, Outcome, Receipt, Spend, TelemetrySource, event_type};

use super::{
    genai::{Mapped, Reading},
    record::{Attributes, Record},
    wire::{Encoding, Signal},
};
use crate::{Result, access::Caller, app::App};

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

struct Export<'a> {
    app: &'a App,
    caller: &'a Caller,
    batch: Vec<Mapped>,
    exported: Exported,
}

/// Returns once the entries are durable.
pub(crate) fn write_export(
    app: &App,
    caller: &Caller,
    (signal, encoding): (Signal, Encoding),
    request: &[u8],
) -> Result<Exported> {
    let mut export = Export { app, caller, batch: Vec::new(), exported: Exported::default() };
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
        self.app.telemetry.count(TelemetrySource {
            source: writer.unwrap_or_else(|| reading.service()),
            received: 1,
            passed_over: mapped.entries.is_empty().into(),
            with_content: mapped.entries.iter().any(has_words).into(),
            with_user: reading.names_user().into(),
            stored_with_user: (reading.names_user() && !mapped.entries.is_empty()).into(),
        });
        self.batch.extend(Some(mapped).filter(|it| !it.entries.is_empty()));
        if self.batch.len() < BATCH_RECORDS { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        let receipt = self.write(&batch.iter().flat_map(|it| &it.entries).collect::<Vec<_>>())?;
        let (mut results, mut tokens) = (&receipt.results[..], Vec::new());
        for mapped in &batch {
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
        self.write(&tokens).map(drop)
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
