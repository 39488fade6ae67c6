//! Writing entries.

use loom_schemas::{
    NewEntry, Outcome, Piece, Pieces, Receipt, Rejection, RejectionKind, TurnId, WriteResult,
    limits,
};

use super::{Caller, Error, Service};
use crate::store::Appended;

/// A large request reaches the writer in parts of about this size, so that small ones get between.
const PART_ENTRIES: usize = 1000;
const PART_BYTES: usize = 2 << 20;

/// One entry of a request, valid or not.
struct Parsed {
    line: Option<u64>,
    bytes: usize,
    warning: Option<&'static str>,
    entry: Result<NewEntry, Rejection>,
}

pub(crate) struct Written {
    pub(crate) receipt: Receipt,
    /// The different reasons for which entries were rejected.
    pub(crate) rejections: Vec<RejectionKind>,
}

impl Service {
    /// Stores the valid entries in a text, and returns once they are durable.
    pub(crate) fn write_text(&self, caller: &Caller, text: &[u8]) -> Result<Written, Error> {
        // Reading from memory fails only past the limit on a request, which `text` is within.
        let pieces = || Pieces::new(text).cutting_oversized().map_while(Result::ok);
        // Counted first, so that a request past the limit stores nothing.
        if text.len() > limits::REQUEST_ENTRIES && pieces().nth(limits::REQUEST_ENTRIES).is_some() {
            return Err(Error::TooLarge(
                "the request has over 100,000 entries; send it in parts".into(),
            ));
        }
        let parse = |piece: Piece| Parsed {
            entry: NewEntry::from_piece(&piece),
            line: Some(piece.line),
            bytes: piece.bytes.len(),
            warning: piece.warning(),
        };
        let written = self.write(caller, pieces().map(parse))?;
        if written.receipt.results.is_empty() && !text.contains(&b'[') {
            return Err(Error::Invalid(
                r#"the body holds no entry; send one, as in {"source":"cairn","content":"…"}"#
                    .into(),
            ));
        }
        Ok(written)
    }

    pub(crate) fn write_one(&self, caller: &Caller, entry: NewEntry) -> Result<WriteResult, Error> {
        let parsed = Parsed { line: None, bytes: 0, warning: None, entry: Ok(entry) };
        Ok(self.write(caller, [parsed].into_iter())?.receipt.results.remove(0))
    }

    fn write(
        &self,
        caller: &Caller,
        request: impl Iterator<Item = Parsed>,
    ) -> Result<Written, Error> {
        let now = self.store.now();
        let (mut results, mut rejections) = (Vec::new(), Vec::new());
        let mut request = request.peekable();
        while request.peek().is_some() {
            let (mut entries, mut admitted, mut bytes) = (Vec::new(), Vec::new(), 0);
            while let Some(parsed) =
                request.next_if(|_| admitted.len() < PART_ENTRIES && bytes < PART_BYTES)
            {
                bytes += parsed.bytes;
                let draft = parsed.entry.and_then(|mut new| {
                    let masked = if self.settings.mask { new.mask() } else { 0 };
                    let entry = caller.admit(new, now)?;
                    let id = entry.turn_id.clone();
                    entries.push(entry);
                    Ok((id, masked))
                });
                admitted.push((parsed.line, parsed.warning, draft));
            }

            let ticket = if caller.is_operator() {
                self.store.append(entries)
            } else {
                self.store.append_own(entries)
            };
            let mut appended =
                ticket.wait().inspect_err(|error| self.note_failed_write(error))?.into_iter();
            for (line, warning, draft) in admitted {
                let result = draft.and_then(|(id, masked)| {
                    let appended = appended.next().expect("one result for each entry");
                    Ok(WriteResult {
                        masked,
                        warning: warning.map(Into::into),
                        ..result(caller, id, appended, line)?
                    })
                });
                results.push(result.unwrap_or_else(|mut rejection| {
                    if !rejections.contains(&rejection.kind) {
                        rejections.push(rejection.kind);
                    }
                    rejection.line = rejection.line.or(line);
                    rejection.into()
                }));
            }
        }
        Ok(Written { receipt: results.into_iter().collect(), rejections })
    }
}

fn result(
    caller: &Caller,
    id: TurnId,
    appended: Appended,
    line: Option<u64>,
) -> Result<WriteResult, Rejection> {
    let id = Some(id);
    match appended {
        Appended::Stored(seq) => Ok(WriteResult::new(id, Some(seq), Outcome::Stored)),
        Appended::Duplicate(seq) => Ok(WriteResult::new(id, Some(seq), Outcome::Duplicate)),
        Appended::Conflict { seq, field, group } => {
            // Of an entry that the caller may not read, only that its id is taken can be said.
            let (seq, field) = if caller.may_read_group(group.as_ref()) {
                (Some(seq), field)
            } else {
                (None, "entry")
            };
            let problem = format_args!(
                "is already stored with another {field}; to correct that entry, use a new id and name the old in supersedes"
            );
            let mut conflict = Rejection::invalid("turn_id", problem);
            conflict.line = line;
            Ok(WriteResult {
                error: Some(conflict.to_string()),
                ..WriteResult::new(id, seq, Outcome::Conflict)
            })
        }
        Appended::NotOwn { target, group } if caller.may_read_group(group.as_ref()) => {
            let reason = format_args!(
                "supersedes: {:?} is another's; only its author or an operator may correct it",
                target.as_str()
            );
            Err(Rejection::new(RejectionKind::Forbidden, reason).of(id))
        }
        Appended::Dangling(target) | Appended::NotOwn { target, .. } => {
            let problem = format_args!(
                "{:?} is not stored; write that entry first, or leave it out",
                target.as_str()
            );
            Err(Rejection::invalid("supersedes", problem).of(id))
        }
    }
}
