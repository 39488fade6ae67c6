//! A record with the checksums and numbers that tell a torn write from damage.

use super::record::Record;

/// `length u32 | seq u64 | synced u64 | record CRC u32 | CRC of the foregoing u32`, little-endian.
pub(super) const HEAD_BYTES: usize = 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FrameHead {
    record_bytes: u32,
    pub(super) seq: u64,
    /// The last `seq` that was durable when this frame was written.
    pub(super) synced: u64,
    record_crc: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum FrameError {
    #[error("the frame is cut short")]
    Short,
    #[error("the frame's head fails its checksum")]
    Head,
    #[error("the record fails its checksum")]
    Record,
    #[error("the frame holds entry {0}")]
    OutOfPlace(u64),
    #[error("the record does not continue the hash chain")]
    Chain,
}

impl FrameHead {
    pub(super) fn decode(bytes: &[u8]) -> Result<Self, FrameError> {
        let fields = || {
            let (record_bytes, rest) = bytes.split_first_chunk()?;
            let (seq, rest) = rest.split_first_chunk()?;
            let (synced, rest) = rest.split_first_chunk()?;
            let (record_crc, rest) = rest.split_first_chunk()?;
            let head = Self {
                record_bytes: u32::from_le_bytes(*record_bytes),
                seq: u64::from_le_bytes(*seq),
                synced: u64::from_le_bytes(*synced),
                record_crc: u32::from_le_bytes(*record_crc),
            };
            Some((head, u32::from_le_bytes(*rest.first_chunk()?)))
        };
        let (head, crc) = fields().ok_or(FrameError::Short)?;
        if crc32fast::hash(&bytes[..HEAD_BYTES - 4]) == crc {
            Ok(head)
        } else {
            Err(FrameError::Head)
        }
    }

    /// The length of the whole frame.
    pub(super) fn frame_bytes(&self) -> usize {
        HEAD_BYTES + self.record_bytes as usize
    }
}

pub(super) fn encode(record: &Record, synced: u64, out: &mut Vec<u8>) {
    let start = out.len();
    let length = u32::try_from(record.bytes.len()).expect("an entry is at most a few MiB");
    out.extend(length.to_le_bytes());
    out.extend(record.seq.to_le_bytes());
    out.extend(synced.to_le_bytes());
    out.extend(crc32fast::hash(&record.bytes).to_le_bytes());
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    out.extend(&record.bytes);
}

/// Reads the frame at the start of `bytes`, which should hold `seq`. Also returns its length.
pub(super) fn decode(bytes: &[u8], seq: u64) -> Result<(Record, usize), FrameError> {
    let head = FrameHead::decode(bytes)?;
    if head.seq != seq {
        return Err(FrameError::OutOfPlace(head.seq));
    }
    let record = bytes.get(HEAD_BYTES..head.frame_bytes()).ok_or(FrameError::Short)?;
    if crc32fast::hash(record) != head.record_crc {
        return Err(FrameError::Record);
    }
    Ok((Record { seq, bytes: record.to_vec() }, head.frame_bytes()))
}

/// Every intact frame head in `bytes`, with its offset, wherever damage has left it.
pub(super) fn find_heads(bytes: &[u8]) -> impl Iterator<Item = (usize, FrameHead)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (found, head) =
            (at..bytes.len()).find_map(|at| Some((at, FrameHead::decode(&bytes[at..]).ok()?)))?;
        at = found + head.frame_bytes();
        Some((found, head))
    })
}
