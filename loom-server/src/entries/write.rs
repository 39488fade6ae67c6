//! Writing entries.

use jiff::Timestamp;
use loom_schemas::{
    CaptureRules, NewEntry, Outcome, Piece, Pieces, Receipt, Rejection, RejectionKind, TurnId,
    WriteResult, limits,
};
use loom_store::{AppendHandle, Appended, Disposition};

use super::Entries;
use crate::{Error, Result, access::Caller};

const PAUSED: &str = "capture is paused on this machine; `loom pause --off` resumes it";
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

/// A part's entries, each with its line and its warning, and its id and count of masks if it is valid.
type Admitted = Vec<(Option<u64>, Option<&'static str>, Result<(TurnId, u64), Rejection>)>;

/// What has become of a request's entries so far.
#[derive(Default)]
struct Results {
    results: Vec<WriteResult>,
    rejections: Vec<RejectionKind>,
}

impl Entries {
    /// A text of up to this many bytes takes less time to parse than to hand to another thread.
    pub(crate) const SMALL_TEXT: usize = 8 << 10;

    /// Stores the valid entries in a text, and returns once they are durable.
    pub(crate) fn write_text(&self, caller: &Caller, text: &[u8]) -> Result<Written> {
        // Counted first, so that a request past the limit stores nothing.
        if text.len() > limits::REQUEST_ENTRIES
            && pieces(text).nth(limits::REQUEST_ENTRIES).is_some()
        {
            return Err(Error::TooLarge(
                "the request has over 100,000 entries; send it in parts".into(),
            ));
        }
        self.write(caller, pieces(text).map(parse))?.of_text(text)
    }

    /// Stores the entries of a small text, with no thread that waits.
    pub(crate) async fn write_small_text(&self, caller: &Caller, text: &[u8]) -> Result<Written> {
        let (admitted, handle) = self.submit(caller, pieces(text).map(parse), self.store.now());
        let appended = handle.result().await.inspect_err(|it| self.store.note_failed_write(it))?;
        let mut results = Results::default();
        results.add(caller, admitted?, appended);
        results.of_text(text)
    }

    pub(crate) fn write_one(&self, caller: &Caller, entry: NewEntry) -> Result<WriteResult> {
        let parsed = Parsed { line: None, bytes: 0, warning: None, entry: Ok(entry) };
        Ok(self.write(caller, [parsed].into_iter())?.results.remove(0))
    }

    fn write(&self, caller: &Caller, request: impl Iterator<Item = Parsed>) -> Result<Results> {
        let (now, mut request, mut results) =
            (self.store.now(), request.peekable(), Results::default());
        while request.peek().is_some() {
            let mut bytes = 0;
            let part = std::iter::from_fn(|| {
                request.next_if(|_| bytes < PART_BYTES).inspect(|parsed| bytes += parsed.bytes)
            });
            let (admitted, handle) = self.submit(caller, part.take(PART_ENTRIES), now);
            let appended =
                handle.wait().inspect_err(|error| self.store.note_failed_write(error))?;
            let admitted = admitted?;
            let is_bulk = admitted.len() == PART_ENTRIES || request.peek().is_some();
            results.add(caller, admitted, appended);
            if is_bulk {
                self.store.give_way_to_readers();
            }
        }
        Ok(results)
    }

    /// Past a quota, the entries that fit are stored and the request fails.
    fn submit(
        &self,
        caller: &Caller,
        part: impl Iterator<Item = Parsed>,
        now: Timestamp,
    ) -> (Result<Admitted>, AppendHandle) {
        let (mut entries, mut admitted) = (Vec::new(), Vec::new());
        let is_paused = self.access.is_open().then(|| (self.options.paused)());
        for parsed in part {
            let outcome = parsed.entry.and_then(|mut new| {
                new.source = new.source.or_else(|| caller.identity().name.clone());
                let masked = self.masking.entry(&mut new);
                if self.projects.ignores(new.project.as_deref()) {
                    return Err(Rejection::new(RejectionKind::Forbidden, CaptureRules::IGNORED)
                        .of(new.turn_id));
                }
                if is_paused.as_ref().is_some_and(|is_paused| is_paused(&new)) {
                    return Err(Rejection::new(RejectionKind::Forbidden, PAUSED).of(new.turn_id));
                }
                let entry = caller.admit(new, now)?;
                let id = entry.turn_id.clone();
                entries.push(entry);
                Ok((id, masked))
            });
            admitted.push((parsed.line, parsed.warning, outcome));
        }
        let admitted = self.access.apply_quota(caller, &mut entries).map(|()| admitted);
        let handle = if caller.is_operator() {
            self.store.append(entries)
        } else {
            self.store.append_own(entries)
        };
        (admitted, handle)
    }
}

impl Results {
    fn add(&mut self, caller: &Caller, admitted: Admitted, appended: Vec<Appended>) {
        let mut appended = appended.into_iter();
        for (line, warning, outcome) in admitted {
            let result = outcome.and_then(|(id, masked)| {
                let appended = appended.next().expect("one result for each entry");
                let result = result(caller, id, appended, line)?;
                let warning = result.warning.or(warning.map(Into::into));
                Ok(WriteResult { masked, warning, ..result })
            });
            self.results.push(result.unwrap_or_else(|mut rejection| {
                if !self.rejections.contains(&rejection.kind) {
                    self.rejections.push(rejection.kind);
                }
                rejection.line = rejection.line.or(line);
                rejection.into()
            }));
        }
    }

    fn of_text(self, text: &[u8]) -> Result<Written> {
        if self.results.is_empty() && !text.contains(&b'[') {
            return Err(Error::Invalid(
                r#"the body holds no entry; send one, as in {"source":"cairn","content":"…"}"#
                    .into(),
            ));
        }
        Ok(Written { receipt: self.results.into_iter().collect(), rejections: self.rejections })
    }
}

fn pieces(text: &[u8]) -> impl Iterator<Item = Piece> {
    // Reading from memory fails only past the limit on a request, which `text` is within.
    Pieces::new(text).cutting_oversized().map_while(Result::ok)
}

#[expect(clippy::needless_pass_by_value, reason = "it is passed to `map`")]
fn parse(piece: Piece) -> Parsed {
    Parsed {
        entry: NewEntry::from_piece(&piece),
        line: Some(piece.line),
        bytes: piece.bytes.len(),
        warning: piece.warning(),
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
        Appended::Late(seq, disposition) => {
            let disposition =
                if disposition == Disposition::Erased { "erased" } else { "retracted" };
            let warning =
                Some(format!("it was taken back before it arrived, and is {disposition}"));
            Ok(WriteResult { warning, ..WriteResult::new(id, Some(seq), Outcome::Stored) })
        }
        Appended::AcrossGroups => {
            let problem = "is missing, and it corrects entries of several groups or users; name one, or correct each by itself";
            Err(Rejection::invalid("group", problem).of(id))
        }
        Appended::Duplicate(seq) => Ok(WriteResult::new(id, Some(seq), Outcome::Duplicate)),
        Appended::Revised(seq) => {
            Ok(WriteResult { corrected: true, ..WriteResult::new(id, Some(seq), Outcome::Stored) })
        }
        // To anyone else, that would confirm guesses at its text a piece at a time.
        Appended::Conflict { seq, group, is_masking: true, .. }
            if caller.may_read_group(group.as_ref()) =>
        {
            Ok(WriteResult::new(id, Some(seq), Outcome::Duplicate))
        }
        Appended::Conflict { seq, field, group, .. } => {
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
