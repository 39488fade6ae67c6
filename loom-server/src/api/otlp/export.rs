//! Storing OpenTelemetry spans.

use loom_schemas::{Json, NewEntry, Outcome, Receipt};

use super::{genai::entries_of, wire::Encoding};
use crate::{Result, access::Caller, entries::Entries};

/// A span's entries go to the writer with those of this many others.
const BATCH_SPANS: usize = 200;

/// What became of an export.
#[derive(Default)]
pub(crate) struct Exported {
    /// The counts of its entries, without their results.
    pub(crate) receipt: Receipt,
    pub(crate) rejected_spans: i64,
    pub(crate) first_reason: Option<String>,
}

impl Exported {
    fn reject(&mut self, reason: &str) {
        self.rejected_spans += 1;
        self.first_reason.get_or_insert_with(|| reason.to_owned());
    }
}

/// Returns once the entries are durable.
pub(crate) fn write_traces(
    entries: &Entries,
    caller: &Caller,
    encoding: Encoding,
    request: &[u8],
) -> Result<Exported> {
    let writer = caller.identity().name.as_ref().filter(|_| !caller.is_operator());
    let (mut exported, mut batch) = (Exported::default(), Vec::new());
    encoding.each_span(request, |span| {
        match span.and_then(|(resource, span)| entries_of(resource, &span, writer)) {
            Ok(own) if own.is_empty() => {}
            Ok(own) => batch.push(own),
            Err(reason) => exported.reject(reason),
        }
        if batch.len() < BATCH_SPANS {
            return Ok(());
        }
        write_spans(entries, caller, &std::mem::take(&mut batch), &mut exported)
    })?;
    write_spans(entries, caller, &batch, &mut exported)?;
    Ok(exported)
}

fn write_spans(
    entries: &Entries,
    caller: &Caller,
    spans: &[Vec<NewEntry>],
    exported: &mut Exported,
) -> Result<()> {
    if spans.is_empty() {
        return Ok(());
    }
    // As text, so that a span's attributes meet every limit that a writer's fields do.
    let all: Vec<_> = spans.iter().flatten().collect();
    let receipt = entries.write_text(caller, Json::lines(&all).as_bytes())?.receipt;
    let mut results = receipt.results.iter();
    for span in spans {
        // Ids are derived, so a conflict is a span that is stored already.
        let own = results.by_ref().take(span.len());
        let refused = own.filter(|result| result.status == Outcome::Rejected).last();
        refused.inspect(|result| exported.reject(result.reason().unwrap_or_default()));
    }
    exported.receipt.stored += receipt.stored;
    exported.receipt.duplicate += receipt.duplicate + receipt.conflict;
    exported.receipt.rejected += receipt.rejected;
    Ok(())
}
