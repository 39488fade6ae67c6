//! Turns files into entries: Loom's own JSON, and agent runtimes' transcripts and databases.
//!
//! Every entry gets an id derived from what it is, so importing a file again adds nothing.

mod database;
mod native;

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use derive_more::Display;
use flate2::bufread::MultiGzDecoder;
use jiff::SignedDuration;
use loom_client::{Withheld, capture::Capture};
use loom_schemas::{Json, Name, NewEntry, Object, Piece, Pieces, Rejection, encoding::as_utf8};

pub(crate) use self::database::{Schema, open_database, rows};
use crate::{
    adapter::{Adapter, Skip},
    recorder::{Forks, Recorder},
    runtime::Runtime,
};

/// How many records are looked at to tell a file's format.
const SAMPLE_RECORDS: usize = 50;

/// A kind of file that can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display(rename_all = "lowercase")]
pub enum Format {
    /// Entries, as `loom export` writes them and `POST /v1/entries` takes them.
    Loom,
    /// A runtime's sessions.
    Of(Runtime),
}

/// How to read a file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The entity of a transcript, and of entries that name none. By default, the runtime's name.
    pub source: Option<Name>,
    /// Whether the file may still be written to, so that a last call may yet get its result.
    pub growing: bool,
    /// Shared by the copies of these options, so that one folder is searched for forks only once.
    pub(crate) forks: Forks,
}

impl Options {
    /// A session that was written to this recently may still be running.
    pub const RECENT: SignedDuration = SignedDuration::from_hours(1);
}

/// What a part of a file came to.
#[derive(Clone, Debug)]
pub enum Found {
    /// An entry, and the line that it came from.
    Entry(u64, Box<NewEntry>),
    /// A line that was meant as an entry, and is not a valid one.
    Rejected(Rejection),
    /// Something on this line was mended in order to read it.
    Repaired(u64, &'static str),
    /// A transcript's record that cannot be read.
    Broken,
    /// A transcript's record of a kind that Loom does not know.
    Unknown,
    /// An event that may not be captured.
    Withheld(Withheld),
    /// A tool call that is still running. A later import brings it in with its result.
    Running,
}

impl From<Skip> for Found {
    fn from(skip: Skip) -> Self {
        match skip {
            Skip::Broken => Self::Broken,
            Skip::Unknown => Self::Unknown,
        }
    }
}

type Records = Box<dyn Iterator<Item = io::Result<Piece>>>;

/// The entries of one file, read as they are asked for.
pub struct Import {
    format: Format,
    /// `None` once they have all been read.
    records: Option<Records>,
    reader: Reader,
}

enum Reader {
    Native(native::Entries),
    Transcript(Box<dyn Adapter>, Box<Recorder>),
}

impl Import {
    /// Tells the format from the first records. `None` if it is none that Loom knows.
    ///
    /// `contents` may be compressed with gzip or zstd. If they are a SQLite database, it is opened
    /// at `path` instead, read-only.
    pub fn open(
        path: &Path,
        contents: impl Read + 'static,
        options: Options,
    ) -> io::Result<Option<Self>> {
        let mut contents = BufReader::new(contents);
        let text: Box<dyn Read> = match contents.fill_buf()? {
            start if start.starts_with(b"SQLite format 3\0") => {
                let sessions = database::sessions(path).map_err(io::Error::other)?;
                return Ok(
                    sessions.map(|(runtime, it)| Self::new(Format::Of(runtime), it, options))
                );
            }
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(contents)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(contents)?),
            _ => Box::new(contents),
        };
        let mut rest = Pieces::new(as_utf8(text)?);
        let (mut sample, mut records) = (Vec::new(), Vec::new());
        let mut runtime = None;
        while runtime.is_none()
            && sample.len() < SAMPLE_RECORDS
            && let Some(piece) = rest.next().transpose()?
        {
            if let Some(record) = Json::parse(&piece.bytes).ok().and_then(|it| it.to::<Object>()) {
                runtime = Runtime::ALL.iter().find(|runtime| runtime.adapter().recognises(&record));
                records.push(record);
            }
            sample.push(piece);
        }
        let format = match runtime {
            Some(runtime) => Format::Of(*runtime),
            None if records.is_empty() || records.iter().any(native::is_record) => Format::Loom,
            None => return Ok(None),
        };
        let mut import =
            Self::new(format, Box::new(sample.into_iter().map(Ok).chain(rest)), options);
        if let Reader::Transcript(_, recorder) = &mut import.reader {
            recorder.path = path.canonicalize().ok().filter(|_| path.as_os_str() != "-");
        }
        Ok(Some(import))
    }

    fn new(format: Format, records: Records, options: Options) -> Self {
        let reader = match format {
            Format::Loom => Reader::Native(native::Entries::new(options)),
            Format::Of(runtime) => Reader::Transcript(
                runtime.adapter(),
                Box::new(Recorder::new(runtime, options, "loom import")),
            ),
        };
        Self { format, records: Some(records), reader }
    }

    /// The file's format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Leaves out of a runtime's sessions what only they can tell is not to be captured: work in such a
    /// folder, and calls that reach into one. Each entry must still be [routed](loom_client::Client::route).
    pub fn keep_to(&mut self, capture: Capture) {
        if let Reader::Transcript(_, recorder) = &mut self.reader {
            recorder.keep_to(capture);
        }
    }

    fn found(&mut self) -> &mut VecDeque<Found> {
        match &mut self.reader {
            Reader::Native(entries) => &mut entries.found,
            Reader::Transcript(_, recorder) => &mut recorder.found,
        }
    }
}

impl Iterator for Import {
    type Item = io::Result<Found>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.found().is_empty()
            || matches!(&self.reader, Reader::Transcript(_, it) if it.is_holding())
        {
            let piece = match self.records.as_mut()?.next().transpose() {
                Ok(piece) => piece,
                Err(error) => return Some(Err(error)),
            };
            let repaired =
                piece.as_ref().and_then(|it| Some(Found::Repaired(it.line, it.warning()?)));
            self.found().extend(repaired);
            self.records.take_if(|_| piece.is_none());
            match (&mut self.reader, piece) {
                (Reader::Native(entries), Some(piece)) => entries.read(&piece),
                (Reader::Native(_), None) => {}
                (Reader::Transcript(adapter, recorder), Some(piece)) => {
                    recorder.read(&mut **adapter, &piece);
                }
                (Reader::Transcript(adapter, recorder), None) => {
                    adapter.end(recorder);
                    recorder.end_session();
                }
            }
        }
        self.found().pop_front().map(Ok)
    }
}
