//! Writing entries.

use std::io::Read;

use loom_schemas::{
    Entry, NewEntry, Outcome, Pieces, Receipt, Rejection, RejectionKind, TurnId, WriteResult,
    limits,
};

use super::{Error, Service, now};
use crate::store::{Appended, complete};

/// A large request reaches the writer in parts of about this size, so that small ones get between.
const PART_ENTRIES: usize = 1000;
const PART_BYTES: usize = 4 << 20;

/// One entry of a request, valid or not.
pub(crate) struct Parsed {
    line: Option<u64>,
    bytes: usize,
    entry: Result<NewEntry, Rejection>,
}

impl Parsed {
    /// An entry that came by itself, not as text.
    pub(crate) fn single(entry: NewEntry) -> Self {
        Self { line: None, bytes: 0, entry: Ok(entry) }
    }

    /// Reads a whole request, so that one past a limit stores nothing.
    pub(crate) fn all(body: impl Read) -> Result<Vec<Self>, Error> {
        let mut pieces = Vec::new();
        for piece in Pieces::new(body) {
            if pieces.len() == limits::REQUEST_ENTRIES {
                return Err(Error::TooLarge(
                    "the request has over 100,000 entries; send it in parts".into(),
                ));
            }
            pieces
                .push(piece.map_err(|error| {
                    Error::Invalid(format!("the body cannot be read: {error}"))
                })?);
        }
        let parse = |piece| Self {
            entry: NewEntry::from_piece(&piece),
            line: Some(piece.line),
            bytes: piece.bytes.len(),
        };
        Ok(pieces.into_iter().map(parse).collect())
    }
}

pub(crate) struct Written {
    pub(crate) receipt: Receipt,
    /// The different reasons for which entries were rejected.
    pub(crate) rejections: Vec<RejectionKind>,
}

impl Service {
    /// Stores the valid entries, and returns once they are durable.
    pub(crate) fn write(&self, request: Vec<Parsed>) -> Result<Written, Error> {
        let now = now();
        let mut results = Vec::with_capacity(request.len());
        let mut rejections = Vec::new();
        let mut request = request.into_iter().peekable();
        while request.peek().is_some() {
            let (mut entries, mut admitted, mut bytes) = (Vec::new(), Vec::new(), 0);
            while let Some(parsed) =
                request.next_if(|_| admitted.len() < PART_ENTRIES && bytes < PART_BYTES)
            {
                bytes += parsed.bytes;
                let id = parsed.entry.and_then(|new| {
                    let source = new.writer()?.clone();
                    let entry: Entry = complete(new, source, now);
                    let id = entry.turn_id.clone();
                    entries.push(entry);
                    Ok(id)
                });
                admitted.push((parsed.line, id));
            }

            let mut appended = self.store.append(entries).wait()?.into_iter();
            for (line, id) in admitted {
                let result = id.and_then(|id| {
                    result(id, appended.next().expect("one result for each entry"), line)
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

fn result(id: TurnId, appended: Appended, line: Option<u64>) -> Result<WriteResult, Rejection> {
    let (seq, status, error) = match appended {
        Appended::Stored(seq) => (seq, Outcome::Stored, None),
        Appended::Duplicate(seq) => (seq, Outcome::Duplicate, None),
        Appended::Conflict { seq, field } => {
            let problem = format_args!(
                "is already stored with another {field}; to correct that entry, use a new id and name the old in supersedes"
            );
            let mut conflict = Rejection::invalid("turn_id", problem);
            conflict.line = line;
            (seq, Outcome::Conflict, Some(conflict.to_string()))
        }
        Appended::Dangling(target) => {
            let problem = format_args!(
                "{:?} is not stored; write that entry first, or leave it out",
                target.as_str()
            );
            return Err(Rejection::invalid("supersedes", problem).of(Some(id)));
        }
    };
    Ok(WriteResult { turn_id: Some(id), seq: Some(seq), status, error })
}
