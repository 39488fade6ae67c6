//! Reads a whole log without changing it, and goes on past damage to report all of it.

use std::{fmt::Display, path::Path};

use loom_disk::Disk;
use loom_schemas::Head;
use roaring::RoaringTreemap;

use super::{
    LogError, Result,
    frame::{self, FrameError, FrameHead},
    pack::Table,
    record::Record,
    recovery,
    segment::Segment,
    visibility_change::VisibilityChange,
};
use crate::records::SystemRecord;

#[derive(Debug, Default)]
pub struct Audit {
    /// The last intact record.
    pub head: Head,
    /// The last `seq` that is known to have been written, intact or not.
    pub last_seq: u64,
    pub intact: u64,
    /// Records without a body.
    pub erased: RoaringTreemap,
    /// Records that some ruling erases.
    pub ruled_erased: RoaringTreemap,
    /// Whether any intact entry is verified.
    pub has_verified: bool,
    /// Whether damaged bytes hold any of the texts that were sought.
    pub has_sought: bool,
    /// Each with its file and offset.
    pub damage: Vec<String>,
    /// What is not damage, and yet worth knowing.
    pub notes: Vec<String>,
}

/// Checks every byte of the log in `dir`, and shows `visit` each intact record in order. `known` is the
/// last `seq` that its home has known of.
pub fn audit(
    disk: &dyn Disk,
    dir: &Path,
    known: u64,
    sought: &[&str],
    visit: &mut dyn FnMut(Record) -> Result<()>,
) -> Result<Audit> {
    let mut auditor =
        Auditor { audit: Audit::default(), seal: Head::default(), torn: Vec::new(), sought, visit };
    auditor.tolerate(recovery::check_format(disk, dir))?;
    let seal = auditor.tolerate(recovery::read_seal(disk, dir))?;
    auditor.seal = seal.unwrap_or_default();
    let segments = Segment::list(disk, dir)?;
    for (at, segment) in segments.iter().enumerate() {
        // Without the seal, an unfinished end cannot be told from a lost one.
        let may_be_torn = at + 1 == segments.len() && seal.is_some();
        auditor.begin(segment);
        match segment.table(disk)? {
            Some(table) => auditor.pack(segment, &segment.contents(disk)?, &table)?,
            None => auditor.frames(segment, &segment.contents(disk)?, may_be_torn)?,
        }
    }

    let Auditor { audit: Audit { head, last_seq, .. }, seal, ref torn, .. } = auditor;
    if last_seq.max(seal.seq) < known && recovery::is_cut_short(head, torn, seal, known) {
        auditor.audit.notes.clear();
        auditor.report(dir.display(), recovery::missing_end(head, known));
        auditor.audit.last_seq = known;
    }
    Ok(auditor.finish(dir.display()))
}

/// Audits a log that has no frames. `next` gives some of what follows a `seq`, and at the end nothing.
pub(super) fn audit_records(
    name: impl Display,
    sought: &[&str],
    mut next: impl FnMut(u64) -> Result<Vec<Record>>,
    visit: &mut dyn FnMut(Record) -> Result<()>,
) -> Result<Audit> {
    let mut auditor =
        Auditor { audit: Audit::default(), seal: Head::default(), torn: Vec::new(), sought, visit };
    while let records = next(auditor.audit.last_seq)?
        && !records.is_empty()
    {
        for record in records {
            let (due, seq) = (auditor.audit.last_seq + 1, record.seq);
            if seq != due {
                auditor.report(&name, format_args!("entries {due} to {} are missing", seq - 1));
            }
            if auditor.continues(&record) {
                auditor.accept(&name, record)?;
            } else {
                auditor.report(&name, format_args!("at entry {seq}, {}", FrameError::Chain));
                auditor.search(&record);
            }
            auditor.audit.last_seq = seq;
        }
    }
    Ok(auditor.finish(name))
}

fn place(segment: &Segment, offset: usize) -> impl Display {
    std::fmt::from_fn(move |f| write!(f, "{}, offset {offset}", segment.path.display()))
}

struct Auditor<'a> {
    audit: Audit,
    seal: Head,
    /// What follows the last whole frame.
    torn: Vec<u8>,
    sought: &'a [&'a str],
    visit: &'a mut dyn FnMut(Record) -> Result<()>,
}

impl Auditor<'_> {
    /// Notes damage, and passes any other error on.
    fn tolerate<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(LogError::Damaged { path, offset, problem }) => {
                self.audit.damage.push(format!("{}, offset {offset}: {problem}", path.display()));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn report(&mut self, place: impl Display, problem: impl Display) {
        self.audit.damage.push(format!("{place}: {problem}"));
    }

    fn finish(self, name: impl Display) -> Audit {
        let Self { mut audit, seal, .. } = self;
        if audit.last_seq < seal.seq {
            let (first, last) = (audit.last_seq + 1, seal.seq);
            audit
                .damage
                .push(format!("{name}: entries {first} to {last} are missing from the end"));
            audit.last_seq = seal.seq;
        }
        let unaccounted = &audit.erased - &audit.ruled_erased;
        if let Some(first) = unaccounted.min() {
            let more = if unaccounted.len() > 1 {
                format!(", nor {} more", unaccounted.len() - 1)
            } else {
                String::new()
            };
            audit.damage.push(format!(
                "{name}: nothing in the chain accounts for the erasure of entry {first}{more}"
            ));
        }
        if audit.damage.is_empty() && !audit.ruled_erased.is_subset(&audit.erased) {
            audit
                .notes
                .push("An erasure was cut short. The server finishes it when it starts.".into());
        }
        audit
    }

    fn search(&mut self, damaged: &Record) {
        self.audit.has_sought |= self.sought.iter().any(|text| damaged.holds(text));
    }

    fn begin(&mut self, segment: &Segment) {
        if segment.first_seq != self.audit.last_seq + 1 {
            let (found, expected) = (segment.first_seq, self.audit.last_seq + 1);
            self.report(
                place(segment, 0),
                format_args!("it starts at entry {found}, and entry {expected} was due"),
            );
            self.audit.last_seq = self.audit.last_seq.max(found.saturating_sub(1));
        }
    }

    fn pack(&mut self, segment: &Segment, bytes: &[u8], table: &Table) -> Result<()> {
        if !table.is_doubled_in(bytes) {
            self.report(place(segment, 0), "one of its two tables is damaged");
        }
        for ((offset, record), seq) in
            table.records(bytes, segment.first_seq).zip(segment.first_seq..)
        {
            match record
                .and_then(|it| if self.continues(&it) { Ok(it) } else { Err(FrameError::Chain) })
            {
                Ok(record) => self.accept(place(segment, offset), record)?,
                Err(fault) => {
                    self.report(place(segment, offset), format_args!("at entry {seq}, {fault}"));
                }
            }
            self.audit.last_seq = self.audit.last_seq.max(seq);
        }
        Ok(())
    }

    fn frames(&mut self, segment: &Segment, bytes: &[u8], may_be_torn: bool) -> Result<()> {
        let mut offset = 0;
        while offset < bytes.len() {
            let (seq, rest) = (self.audit.last_seq + 1, &bytes[offset..]);
            let fault = match frame::decode(rest, seq) {
                Ok((record, length)) if self.continues(&record) => {
                    self.accept(place(segment, offset), record)?;
                    offset += length;
                    continue;
                }
                Ok(_) => FrameError::Chain,
                Err(fault) => fault,
            };
            if may_be_torn && !recovery::was_synced(rest, seq, self.seal) {
                let note = format!(
                    "{} ends in {} bytes that a crash left unfinished. The server moves them aside when it starts.",
                    segment.path.display(),
                    rest.len()
                );
                self.torn = rest.to_vec();
                self.audit.notes.extend((!recovery::is_padding(rest)).then_some(note));
                return Ok(());
            }
            self.report(place(segment, offset), format_args!("at entry {seq}, {fault}"));

            let is_next = |at: usize| {
                FrameHead::decode(&rest[at..])
                    .ok()
                    .filter(|head| head.seq > seq || (at > 0 && head.seq == seq))
            };
            let next = (0..rest.len()).find_map(|at| Some((at, is_next(at)?.seq)));
            let length = next.map_or(rest.len(), |(at, _)| at);
            // If only the frame's head is damaged, the chain vouches for the record inside.
            let inside =
                Record { seq, bytes: rest[frame::HEAD_BYTES.min(length)..length].to_vec() };
            if inside.follows(self.audit.head) {
                self.accept(place(segment, offset), inside)?;
            } else {
                self.search(&inside);
            }
            self.audit.last_seq = next.map_or(seq, |(_, next)| next - 1).max(self.audit.last_seq);
            offset += length;
        }
        Ok(())
    }

    /// After a lost record, the chain has no hash to go on from, and takes the next one's on trust.
    fn continues(&self, record: &Record) -> bool {
        let is_chained = self.audit.head.seq + 1 < record.seq || record.follows(self.audit.head);
        is_chained && record.header().is_ok_and(|header| header.seq == record.seq)
    }

    fn accept(&mut self, place: impl Display, record: Record) -> Result<()> {
        self.audit.last_seq = record.seq;
        let entry = match record.entry() {
            Ok(entry) => entry,
            Err(error) => {
                self.report(place, error);
                return Ok(());
            }
        };
        self.audit.head = record.head()?;
        self.audit.intact += 1;
        self.audit.has_verified |= entry.verified;
        if record.seq == self.seal.seq && self.audit.head != self.seal {
            self.report(place, format_args!("entry {} is not the one that was sealed", record.seq));
        }
        if record.is_erased() {
            self.audit.erased.insert(record.seq);
        }
        self.audit.ruled_erased |=
            VisibilityChange::from_entry(&entry).map(|change| change.erased()).unwrap_or_default();
        (self.visit)(record)
    }
}
