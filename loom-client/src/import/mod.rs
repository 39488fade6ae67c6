//! Turns files into entries: Loom's own JSON, and agent runtimes' transcripts.
//!
//! Every entry gets an id derived from what it is, so importing a file again adds nothing.

mod claude_code;
mod native;
mod turn;

use std::{
    collections::{HashMap, VecDeque},
    fmt,
    io::{self, Read},
};

use loom_schemas::{
    Hash, Json, Name, NewEntry, Object, Piece, Pieces, Rejection, TurnId,
    encoding::{Utf8, as_utf8},
};

/// How many records are looked at to tell a file's format.
const SAMPLE_RECORDS: usize = 50;

/// A kind of file that can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Entries, as `loom export` writes them and `POST /v1/entries` takes them.
    Loom,
    /// A Claude Code session.
    ClaudeCode,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Loom => "loom",
            Self::ClaudeCode => "claude-code",
        })
    }
}

/// How to read a file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The entity of a transcript, and of entries that name none. By default, the runtime's name.
    pub source: Option<Name>,
    /// Whether the file may still be written to, so that a last call may yet get its result.
    pub growing: bool,
}

/// What a part of a file came to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Found {
    /// An entry, and the line that it came from.
    Entry(u64, Box<NewEntry>),
    /// A line that was meant as an entry, and is not a valid one.
    Rejected(Rejection),
    /// Something on this line was mended in order to read it.
    Mended(u64, &'static str),
    /// A transcript's record that cannot be read.
    Broken,
    /// A tool call that is still running. A later import brings it in with its result.
    Running,
}

/// Turns one format's records into entries.
trait Adapter {
    fn read(&mut self, piece: &Piece, found: &mut VecDeque<Found>);
    /// Gives up whatever was waiting for a later record.
    fn finish(&mut self, _found: &mut VecDeque<Found>) {}
}

/// The entries of one file, read as they are asked for.
pub struct Import<R> {
    format: Format,
    adapter: Option<Box<dyn Adapter + Send>>,
    sample: std::vec::IntoIter<Piece>,
    rest: Pieces<Utf8<R>>,
    found: VecDeque<Found>,
}

impl<R: Read> Import<R> {
    /// Tells the format from the first records. `None` if it is none that Loom knows.
    pub fn detect(reader: R, options: Options) -> io::Result<Option<Self>> {
        let mut rest = Pieces::new(as_utf8(reader)?);
        let sample = rest.by_ref().take(SAMPLE_RECORDS).collect::<io::Result<Vec<_>>>()?;
        let records: Vec<Object> =
            sample.iter().filter_map(|piece| Json::parse(&piece.bytes).ok()?.to()).collect();
        let (format, adapter): (_, Box<dyn Adapter + Send>) =
            if records.iter().any(claude_code::is_record) {
                (Format::ClaudeCode, Box::new(claude_code::Session::new(options)))
            } else if records.is_empty() || records.iter().any(native::is_record) {
                (Format::Loom, Box::new(native::Entries::new(options)))
            } else {
                return Ok(None);
            };
        Ok(Some(Self {
            format,
            adapter: Some(adapter),
            sample: sample.into_iter(),
            rest,
            found: VecDeque::new(),
        }))
    }

    /// The file's format.
    pub fn format(&self) -> Format {
        self.format
    }
}

impl<R: Read> Iterator for Import<R> {
    type Item = io::Result<Found>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.found.is_empty() {
            let adapter = self.adapter.as_mut()?;
            match self.sample.next().map(Ok).or_else(|| self.rest.next()) {
                Some(Ok(piece)) => {
                    self.found
                        .extend(piece.warning().map(|warning| Found::Mended(piece.line, warning)));
                    adapter.read(&piece, &mut self.found);
                }
                Some(Err(error)) => return Some(Err(error)),
                None => self.adapter.take()?.finish(&mut self.found),
            }
        }
        self.found.pop_front().map(Ok)
    }
}

/// Derives ids for things that have none, and keeps equal things apart by counting them.
#[derive(Default)]
struct Occurrences(HashMap<u128, u32>);

impl Occurrences {
    fn id(&mut self, parts: &[&str]) -> TurnId {
        let first = TurnId::derive(parts);
        let count = self.0.entry(Hash::of(&[first.as_bytes()]).short()).or_default();
        *count += 1;
        if *count == 1 { first } else { TurnId::derive(&[&first, &count.to_string()]) }
    }
}
