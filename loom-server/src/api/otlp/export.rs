//! Stores an export of spans or logs.

use std::mem;

use loom_schemas::{Json, NewEntry, Outcome, Receipt, Spend, TelemetrySource, event_type};

use super::{
    genai::{Mapped, Reading},
    record::{Attributes, Record},
    wire::{Encoding, Signal},
};
use crate::{
    Result,
    access::Caller,
    app::App,
    telemetry::{Claimed, SpanKey},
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

struct Export<'a> {
    app: &'a App,
    caller: &'a Caller,
    batch: Vec<(SpanKey, Mapped)>,
    claimed: Claimed,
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
        claimed: Claimed::new(),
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
        self.app.telemetry.count(TelemetrySource {
            source: writer.clone().unwrap_or_else(|| reading.service()),
            received: 1,
            passed_over: mapped.entries.is_empty().into(),
            with_content: mapped.entries.iter().any(has_words).into(),
        });
        if let Some((trace, span)) = &record.ids {
            let key = |span: &String| SpanKey::of(writer.as_ref(), trace, span);
            let (span, parent) = (key(span), record.parent.as_ref().map(key));
            self.claimed.extend(self.app.telemetry.ancestry.lock().note(
                span,
                parent,
                reading.user(),
            ));
            self.batch.extend((!mapped.entries.is_empty()).then_some((span, mapped)));
        }
        if self.batch.len() < BATCH_RECORDS { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let (mut batch, ancestry) = (mem::take(&mut self.batch), &self.app.telemetry.ancestry);
        for (span, Mapped { entries, tokens }) in &mut batch {
            let user = ancestry.lock().user_of(*span);
            for entry in entries.iter_mut().chain(tokens) {
                *entry = mem::take(entry).with_user_id(user.clone());
            }
        }
        let receipt =
            self.write(&batch.iter().flat_map(|(_, it)| &it.entries).collect::<Vec<_>>())?;
        let (mut results, mut tokens) = (&receipt.results[..], Vec::new());
        for (span, mapped) in &batch {
            let own = results.split_off(..mapped.entries.len()).unwrap_or_default();
            if let Some(refused) = own.iter().find(|it| it.status == Outcome::Rejected) {
                self.reject(refused.reason().unwrap_or_default());
            }
            let stored =
                own.iter().zip(&mapped.entries).filter(|(it, _)| it.status == Outcome::Stored);
            for seq in stored.filter(|(_, it)| it.user_id().is_none()).filter_map(|(it, _)| it.seq)
            {
                self.claimed.extend(ancestry.lock().note_stored(*span, seq));
            }
            let known = own.last().filter(|it| it.status == Outcome::Duplicate);
            if let (Some(count), Some(seq)) = (&mapped.tokens, known.and_then(|it| it.seq)) {
                let reply = self.app.store.entry(seq)?;
                let is_from_log = reply.content.is_some() && Spend::of(&reply).is_none();
                tokens.extend(is_from_log.then_some(count));
            }
        }
        self.write(&tokens)?;
        self.give_to_users()
    }

    /// Replaces each entry that has turned out to be a user's with a revision that says so.
    fn give_to_users(&mut self) -> Result<()> {
        let (mut claimed, mut revisions) = (mem::take(&mut self.claimed), Vec::new());
        claimed.sort();
        for (seq, user) in claimed {
            if self.app.store.view().is_current(seq) {
                let stored = self.app.store.entry(seq)?;
                let id = stored.turn_id.clone();
                let revision = NewEntry::from(stored).with_turn_id(id.of_revision());
                revisions.push(revision.with_supersedes(vec![id]).with_user_id(user));
            }
        }
        self.write(&revisions.iter().collect::<Vec<_>>()).map(drop)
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
