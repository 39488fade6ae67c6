//! The files that hold a queue's lines.

use std::io::{self, BufRead, BufReader, Read};

use jiff::Timestamp;
use loom_disk::{File, Reader};
use loom_schemas::{Piece, Pieces, TurnId, encoding};

use crate::{Queue, state::State};

const OPEN: &str = ".jsonl";
const CLAIMED: &str = ".claimed";
/// In the name of a file whose entries can be read again from a transcript.
pub(crate) const COPIES: &str = "-transcripts";

/// One file, as it was when listed.
#[derive(Debug)]
pub(crate) struct QueueFile {
    pub(crate) name: String,
    file: Box<dyn File>,
    stored_size: u64,
    /// A file in UTF-16, in UTF-8. Its size and offsets are then this text's.
    decoded: Option<Vec<u8>>,
    pub(crate) size: u64,
    /// The offset before which nothing is left to send.
    pub(crate) done: u64,
}

impl QueueFile {
    pub(crate) fn is_claimed(&self) -> bool {
        self.name.ends_with(CLAIMED)
    }

    pub(crate) fn bytes_left(&self) -> u64 {
        self.size.saturating_sub(self.done)
    }

    /// Whether a writer has added to it since it was listed.
    pub(crate) fn has_grown(&self) -> io::Result<bool> {
        Ok(self.file.size()? > self.stored_size)
    }

    /// The best guess at when a line without a time was written.
    pub(crate) fn modified(&self, now: Timestamp) -> io::Result<Timestamp> {
        Ok(Timestamp::try_from(self.file.modified()?).map_or(now, |modified| modified.min(now)))
    }

    /// The entries left, each with its span in the file.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = io::Result<Piece>> {
        Pieces::new(self.rest()).with_many_writers().map(|piece| {
            let piece = piece?;
            Ok(Piece { span: self.done + piece.span.start..self.done + piece.span.end, ..piece })
        })
    }

    pub(crate) fn count_entries(&self) -> io::Result<u64> {
        self.pieces().map(|piece| piece.map(|_| 1)).sum()
    }

    /// Much quicker than counting entries, and the same for a well-formed file.
    pub(crate) fn count_lines(&self) -> io::Result<u64> {
        let mut reader = BufReader::with_capacity(64 << 10, self.rest());
        let mut lines = 0;
        loop {
            let chunk = reader.fill_buf()?;
            if chunk.is_empty() {
                return Ok(lines);
            }
            lines += memchr::memchr_iter(b'\n', chunk).count() as u64;
            let read = chunk.len();
            reader.consume(read);
        }
    }

    /// The id of the line at `offset`, for a line that brings none.
    pub(crate) fn id_at(&self, offset: u64) -> TurnId {
        assert!(self.is_claimed(), "only a claimed file's name is never used again");
        TurnId::derive(&["queue", &self.name, &offset.to_string()])
    }

    fn rest(&self) -> Box<dyn Read + '_> {
        match &self.decoded {
            Some(text) => Box::new(
                text.get(usize::try_from(self.done).unwrap_or(usize::MAX)..).unwrap_or_default(),
            ),
            None => Box::new(Reader::new(&*self.file, self.done).take(self.bytes_left())),
        }
    }

    fn open(name: String, file: Box<dyn File>, done: u64) -> io::Result<Self> {
        let stored_size = file.size()?;
        let mut decoded = is_utf16(&*file)?.then(Vec::new);
        if let Some(text) = &mut decoded {
            encoding::as_utf8(Reader::new(&*file, 0).take(stored_size))?.read_to_end(text)?;
        }
        let size = decoded.as_ref().map_or(stored_size, |text| text.len() as u64);
        Ok(Self { name, file, stored_size, decoded, size, done })
    }
}

pub(crate) fn is_utf16(file: &dyn File) -> io::Result<bool> {
    let mut start = Vec::new();
    Reader::new(file, 0).take(4).read_to_end(&mut start)?;
    Ok(encoding::is_utf16(&start))
}

impl Queue {
    /// The queue's files, the oldest first: a claim sorts before the same day's open file.
    pub(crate) fn files(&self, state: &State) -> io::Result<Vec<QueueFile>> {
        let mut files = Vec::new();
        for name in self.disk.list(&self.dir)? {
            if name.starts_with('.') || !(name.ends_with(OPEN) || name.ends_with(CLAIMED)) {
                continue;
            }
            let file = match self.disk.open(&self.dir.join(&name)) {
                // Claimed or finished since the listing; only a caller without the lock sees this.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            let done = state.done.get(&name).copied().unwrap_or(0);
            files.push(QueueFile::open(name, file, done)?);
        }
        Ok(files)
    }

    /// Renames a file that is open to writers, and returns its new name. The caller syncs the folder.
    pub(crate) fn claim_name(&self, name: &str) -> io::Result<Option<String>> {
        let Some(stem) = name.strip_suffix(OPEN) else { return Ok(None) };
        let claimed = format!("{stem}.{}{CLAIMED}", TurnId::generate());
        self.disk.rename(&self.dir.join(name), &self.dir.join(&claimed)).map(|()| Some(claimed))
    }

    /// Gives a file its lasting name, durably. The caller holds the queue's lock.
    pub(crate) fn claim(&self, file: &mut QueueFile) -> io::Result<()> {
        if let Some(name) = self.claim_name(&file.name)? {
            file.name = name;
        }
        // Also for an earlier claim, whose process may have died before it synced.
        self.disk.sync_dir(&self.dir)
    }
}
