//! A full segment, compressed. Each record is compressed alone, with a dictionary that the segment's
//! records share, so that reading one costs no more than that one.
//!
//! The file is `table | pieces | table | the table's length`. Without its table nothing in it could
//! be read, so that is there twice.

use std::{cell::RefCell, io, ops::Range};

use derive_more::Debug;
use loom_disk::{File, Reader};
use zstd::{
    bulk::Compressor,
    zstd_safe::{self, DCtx, DDict},
};

use super::{frame::FrameError, record::Record};

/// As a frame's length, its first four bytes would be far past any limit.
const MAGIC: &[u8; 8] = b"loompack";
/// The magic, the count of pieces and the dictionary's length.
const LEAD_BYTES: usize = MAGIC.len() + 8;
const WORD: usize = size_of::<u32>();
/// A record begins with its hash, which would only spoil the statistics of the rest.
const HASH_BYTES: usize = 32;
const DICTIONARY_BYTES: usize = 48 << 10;
/// The dictionary is made from about this much, and from the start of each record that is taken.
const SAMPLE_BYTES: usize = 1 << 20;
const SAMPLED_START: usize = 8 << 10;
/// Far above any record. A piece that claims more is damaged, and is given no memory.
const RECORD_BYTES: usize = 128 << 20;
const LEVEL: i32 = 3;

/// What is needed to read a pack's pieces.
#[derive(Debug)]
pub(super) struct Table {
    /// Where each piece starts, then where the last ends.
    pub(super) bounds: Vec<u32>,
    #[debug(skip)]
    dictionary: DDict<'static>,
}

impl Table {
    /// `None` if the file is no pack, or has lost both its tables.
    pub(super) fn read(file: &dyn File) -> io::Result<Option<Self>> {
        let size = file.size()?;
        let read = |span: Range<u64>| {
            let length = usize::try_from(span.end - span.start).ok().filter(|_| span.end <= size);
            let mut bytes = vec![0; length.unwrap_or(0)];
            io::Read::read_exact(&mut Reader::new(file, span.start), &mut bytes).map(|()| bytes)
        };
        let at = |start: u64| match length(&read(start..start + LEAD_BYTES as u64)?) {
            Some(length) => read(start..start + length as u64).map(|bytes| Self::decode(&bytes)),
            None => Ok(None),
        };
        if let Some(first) = at(0)? {
            return Ok(Some(first));
        }
        let end = size.saturating_sub(WORD as u64);
        let second = word(&read(end..size)?).and_then(|length| end.checked_sub(length.into()));
        second.map_or(Ok(None), at)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (checked, crc) = bytes.split_last_chunk()?;
        let count = word(bytes.get(MAGIC.len()..)?)? as usize;
        let (lengths, dictionary) = checked.get(LEAD_BYTES..)?.split_at_checked(count * WORD)?;
        (crc32fast::hash(checked) == u32::from_le_bytes(*crc)).then_some(())?;
        let mut bounds = Vec::with_capacity(count + 1);
        bounds.push(u32::try_from(bytes.len()).ok()?);
        for length in lengths.chunks(WORD) {
            bounds.push(bounds.last()?.checked_add(word(length)?)?);
        }
        Some(Self { bounds, dictionary: DDict::try_create(dictionary)? })
    }

    /// Whether both tables of the whole file are intact, and nothing else is in it.
    pub(super) fn is_doubled_in(&self, file: &[u8]) -> bool {
        let (first, end) = (self.bounds[0], self.bounds[self.bounds.len() - 1]);
        let expected =
            file.get(..first as usize).map(|table| [table, &first.to_le_bytes()].concat());
        expected.is_some_and(|expected| file.get(end as usize..) == Some(&expected))
    }

    /// Gives a function that reads the piece which should hold `seq`.
    pub(super) fn reader(&self) -> impl FnMut(&[u8], u64) -> Result<Record, FrameError> {
        // Making one costs more than reading a record does.
        thread_local!(static CONTEXT: RefCell<DCtx<'static>> = DCtx::create().into());
        move |piece, seq| {
            let (crc, checked) = piece.split_first_chunk().ok_or(FrameError::Short)?;
            if checksum(checked, seq) != u32::from_le_bytes(*crc) {
                return Err(FrameError::Record);
            }
            let (hash, packed) = checked.split_at_checked(HASH_BYTES).ok_or(FrameError::Short)?;
            let size = zstd_safe::get_frame_content_size(packed).ok().flatten();
            let size = size.and_then(|size| usize::try_from(size).ok());
            let size = size.filter(|size| *size <= RECORD_BYTES).ok_or(FrameError::Record)?;
            let mut bytes = vec![0; HASH_BYTES + size];
            bytes[..HASH_BYTES].copy_from_slice(hash);
            let rest = &mut bytes[HASH_BYTES..];
            CONTEXT
                .with_borrow_mut(|it| it.decompress_using_ddict(rest, packed, &self.dictionary))
                .map_err(|_| FrameError::Record)?;
            Ok(Record { seq, bytes })
        }
    }

    /// Each record of the whole file, with its offset.
    pub(super) fn records(
        &self,
        file: &[u8],
        first_seq: u64,
    ) -> impl Iterator<Item = (usize, Result<Record, FrameError>)> {
        let mut read = self.reader();
        self.bounds.windows(2).zip(first_seq..).map(move |(bounds, seq)| {
            let piece = file.get(bounds[0] as usize..bounds[1] as usize).ok_or(FrameError::Short);
            (bounds[0] as usize, piece.and_then(|piece| read(piece, seq)))
        })
    }
}

/// The file for these records. It is read back first, since it is to be their only copy.
pub(super) fn encode(records: &[Record]) -> io::Result<Vec<u8>> {
    let dictionary = dictionary(records);
    let mut compressor = Compressor::with_dictionary(LEVEL, &dictionary)?;
    compressor.include_dictid(false)?;
    let as_word =
        |number: usize| u32::try_from(number).map(u32::to_le_bytes).map_err(io::Error::other);
    let mut table = [&MAGIC[..], &as_word(records.len())?, &as_word(dictionary.len())?].concat();
    let mut pieces = Vec::new();
    for record in records {
        let (hash, rest) =
            record.bytes.split_at_checked(HASH_BYTES).ok_or(io::ErrorKind::InvalidData)?;
        let checked = [hash, &compressor.compress(rest)?].concat();
        table.extend(as_word(WORD + checked.len())?);
        pieces.extend(checksum(&checked, record.seq).to_le_bytes());
        pieces.extend(checked);
    }
    table.extend(dictionary);
    table.extend(crc32fast::hash(&table).to_le_bytes());
    let file = [&table[..], &pieces, &table, &as_word(table.len())?].concat();

    let first_seq = records.first().map_or(0, |record| record.seq);
    let is_faithful = Table::decode(&table).is_some_and(|table| {
        table.records(&file, first_seq).zip(records).all(|((_, read), it)| read.as_ref() == Ok(it))
    });
    if is_faithful { Ok(file) } else { Err(io::Error::other("it does not read back as it was")) }
}

/// With too few records to learn from, there is none.
fn dictionary(records: &[Record]) -> Vec<u8> {
    let starts =
        records.iter().filter_map(|it| it.bytes.get(HASH_BYTES..it.size().min(SAMPLED_START)));
    let step = starts.clone().map(<[u8]>::len).sum::<usize>() / SAMPLE_BYTES + 1;
    let samples: Vec<_> = starts.step_by(step).collect();
    if samples.iter().map(|sample| sample.len()).sum::<usize>() < 4 * DICTIONARY_BYTES {
        return Vec::new();
    }
    zstd::dict::from_samples(&samples, DICTIONARY_BYTES).unwrap_or_default()
}

/// The length of the table that begins so.
fn length(lead: &[u8]) -> Option<usize> {
    let sizes = lead.strip_prefix(MAGIC)?;
    let (count, dictionary) = (word(sizes)? as usize, word(sizes.get(WORD..)?)? as usize);
    Some(LEAD_BYTES + count * WORD + dictionary + WORD)
}

fn word(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_le_bytes)
}

/// It covers `seq` too, so that a piece is never taken for another.
fn checksum(bytes: &[u8], seq: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&seq.to_le_bytes());
    hasher.update(bytes);
    hasher.finalize()
}
