//! Hands a queue out in batches, and records what became of them.

use std::{collections::VecDeque, io};

use jiff::Timestamp;
use loom_disk::Lock;
use loom_schemas::{Json, NewEntry, Piece, Rejection, WriteResult};

use crate::{Error, Queue, cap::Gap, files::QueueFile, set_aside::Refusal};

const BATCH_ENTRIES: usize = 1000;
const BATCH_BYTES: usize = 8 << 20;

/// The one process that is sending a queue.
#[derive(Debug)]
pub struct Sender {
    queue: Queue,
    _lock: Lock,
    /// The claimed files that this pass has yet to finish.
    files: VecDeque<String>,
    gaps: Vec<Gap>,
}

/// Entries to send in one request.
#[derive(Debug, Default)]
pub struct Batch {
    entries: Vec<NewEntry>,
    repaired: u64,
    /// Lines that are no valid entries.
    refusals: Vec<Refusal>,
    /// The claimed file, and the offset at which each line of the batch ends.
    origin: Option<(String, Vec<u64>)>,
}

impl Batch {
    /// How many of its lines held bytes that are not UTF-8.
    pub fn repaired(&self) -> u64 {
        self.repaired
    }

    /// The entries, each with its `turn_id`, `source` and time. There may be none.
    pub fn entries(&self) -> &[NewEntry] {
        &self.entries
    }
}

impl Queue {
    /// Waits for any other sender to finish, then claims all that is queued.
    pub fn sender(&self) -> Result<Sender, Error> {
        self.run(|| {
            let sending = self.disk.lock(&self.dir.join(".send.lock"))?;
            let _lock = self.lock()?;
            let mut state = self.load_state()?;
            let mut files = self.files(&state)?;
            for file in &mut files {
                self.claim(file)?;
            }
            if let Some(gap) = state.open_gap.take() {
                state.closed_gaps.push(gap);
                self.save_state(&state)?;
            }
            let files = files.into_iter().map(|file| file.name).collect();
            Ok(Sender { queue: self.clone(), _lock: sending, files, gaps: state.closed_gaps })
        })
    }
}

impl Sender {
    /// The next batch, the oldest entries first. It comes again until it is settled.
    pub fn next_batch(&mut self, now: Timestamp) -> Result<Option<Batch>, Error> {
        let queue = &self.queue;
        if !self.gaps.is_empty() {
            let entries = self.gaps.iter().map(|gap| gap.report(&queue.entity)).collect();
            return Ok(Some(Batch { entries, ..Batch::default() }));
        }
        queue.run(|| {
            while let Some(name) = self.files.front() {
                let files = queue.files(&queue.load_state()?)?;
                if let Some(file) = files.iter().find(|file| file.name == *name) {
                    if let Some(batch) = read_batch(queue, file, now, false)? {
                        return Ok(Some(batch));
                    }
                    let closed = !queue.disk.may_have_writers(&queue.dir.join(name));
                    if file.has_grown()? {
                        continue;
                    }
                    if closed {
                        if let Some(batch) = read_batch(queue, file, now, true)? {
                            return Ok(Some(batch));
                        }
                        let _lock = queue.lock()?;
                        queue.forget(name)?;
                    } else if file.count_entries()? == 0 {
                        skip_trailing_space(queue, file)?;
                    }
                }
                self.files.pop_front();
            }
            Ok(None)
        })
    }

    /// Records the server's result for each of a batch's entries. Returns how many lines it set aside.
    ///
    /// # Panics
    /// If there is not one result for each entry.
    pub fn settle(
        &mut self,
        batch: Batch,
        results: &[WriteResult],
        now: Timestamp,
    ) -> Result<u64, Error> {
        assert_eq!(batch.entries.len(), results.len(), "one result for each entry");
        let mut refusals = batch.refusals;
        for (entry, result) in
            batch.entries.iter().zip(results).filter(|(_, result)| !result.status.is_safe())
        {
            let reason = result.reason().unwrap_or("the server refused it").to_owned();
            let line = Json::of(entry);
            refusals.extend(
                entry
                    .turn_id
                    .clone()
                    .map(|id| Refusal::new(id, line.text().as_bytes(), reason, now)),
            );
        }
        let queue = &self.queue;
        queue.run(|| {
            let _lock = queue.lock()?;
            queue.set_aside(&refusals)?;
            let mut state = queue.load_state()?;
            state.failure = None;
            if let Some((name, ends)) = batch.origin {
                let done = state.done.entry(name).or_default();
                // Lines that the cap gave up while they were on their way were not lost after all.
                let saved = ends.iter().filter(|end| *end <= done).count() as u64;
                *done = ends.last().map_or(*done, |end| *end.max(done));
                if let Some(gap) = &mut state.open_gap {
                    gap.count = gap.count.saturating_sub(saved);
                }
                state.open_gap.take_if(|gap| gap.count == 0);
            } else {
                state.closed_gaps.clear();
                self.gaps.clear();
            }
            queue.save_state(&state)?;
            Ok(refusals.len() as u64)
        })
    }
}

/// Marks as done the line break that follows the last entry of a file that has to stay.
fn skip_trailing_space(queue: &Queue, file: &QueueFile) -> io::Result<()> {
    if file.bytes_left() == 0 {
        return Ok(());
    }
    let _lock = queue.lock()?;
    let mut state = queue.load_state()?;
    state.done.insert(file.name.clone(), file.size);
    queue.save_state(&state)
}

/// Reads on from where a file is done. Unless it is `closed`, a broken last line may yet be finished.
fn read_batch(
    queue: &Queue,
    file: &QueueFile,
    now: Timestamp,
    closed: bool,
) -> io::Result<Option<Batch>> {
    let modified = file.modified(now)?;
    let mut batch = Batch::default();
    let (mut ends, mut bytes) = (Vec::new(), 0);
    for piece in file.pieces() {
        let piece = piece?;
        let is_unfinished = piece.span.end == file.size && Json::parse(&piece.bytes).is_err();
        if ends.len() == BATCH_ENTRIES || bytes >= BATCH_BYTES || (is_unfinished && !closed) {
            break;
        }
        ends.push(piece.span.end);
        bytes += piece.bytes.len();
        for (offset, line, parsed) in read_piece(queue, &piece) {
            match parsed {
                Ok(mut entry) => {
                    entry.turn_id.get_or_insert_with(|| file.id_at(offset));
                    entry.source.get_or_insert_with(|| queue.entity.clone());
                    entry.ts_utc.get_or_insert(modified);
                    batch.entries.push(entry);
                    batch.repaired += u64::from(piece.warning().is_some());
                }
                Err(rejection) => {
                    batch.refusals.push(Refusal::new(
                        file.id_at(offset),
                        line,
                        rejection.reason,
                        now,
                    ));
                }
            }
        }
    }
    Ok((!ends.is_empty()).then(|| Batch { origin: Some((file.name.clone(), ends)), ..batch }))
}

/// A piece is one line, unless a shell appended a whole entry onto the half that a dead writer left.
fn read_piece<'a>(
    queue: &Queue,
    piece: &'a Piece,
) -> Vec<(u64, &'a [u8], Result<NewEntry, Rejection>)> {
    const SPLITS_TRIED: usize = 64;
    let (start, line) = (piece.span.start, piece.bytes.as_slice());
    let parsed = NewEntry::parse(line);
    if parsed.is_err() && Json::parse(line).is_err() {
        for at in memchr::memchr_iter(b'{', line).skip(1).take(SPLITS_TRIED) {
            let (half, whole) = line.split_at(at);
            // Where the half line awaits a value, the object may be its own, unless it names the entity.
            let could_be_nested = matches!(half.trim_ascii_end().last(), Some(b':' | b'[' | b','));
            if let Ok(entry) = NewEntry::parse(whole)
                && (!could_be_nested || entry.source.as_ref() == Some(&queue.entity))
            {
                return vec![(start, half, parsed), (start + at as u64, whole, Ok(entry))];
            }
        }
    }
    vec![(start, line, parsed)]
}
