//! One file of ids in order, each with its `seq`: `pages | guide | count`.
//!
//! The guide stays in memory, at about two bytes for each id. It has the first id of each page, and
//! a Bloom filter, so that an id which is not there seldom costs a read.

use std::{
    io::{self, Read},
    path::Path,
};

use loom_disk::{BYTES_PER_SYNC, Disk, File, Reader};

use super::ids::IdKey;

const KEY_BYTES: usize = 16;
const SEQ_BYTES: usize = 6;
const PAIR_BYTES: usize = KEY_BYTES + SEQ_BYTES;
const CRC_BYTES: usize = 4;
const PAGE_PAIRS: usize = 64;
const PAGE_BYTES: usize = PAGE_PAIRS * PAIR_BYTES + CRC_BYTES;
/// With each id setting five bits of one word, about one stranger in 200 passes the filter.
const IDS_PER_WORD: usize = 4;
const BITS_PER_ID: u32 = 5;

#[derive(Debug)]
pub(super) struct Run {
    file: Box<dyn File>,
    count: usize,
    firsts: Vec<IdKey>,
    filter: Vec<u64>,
}

impl Run {
    /// `pairs` are `count` in all, in order. The caller syncs the folder.
    pub(super) fn write(
        disk: &dyn Disk,
        path: &Path,
        count: usize,
        pairs: impl Iterator<Item = io::Result<(IdKey, u64)>>,
    ) -> io::Result<Self> {
        let (file, filter) = (disk.open_to_append(path)?, vec![0; count / IDS_PER_WORD + 1]);
        let mut run = Self { file, count, firsts: Vec::new(), filter };
        let filled = run.fill(pairs);
        if filled.is_err() {
            // On a full disk, the room is wanted back.
            let _ = disk.remove(path);
        }
        filled.map(|()| run)
    }

    pub(super) fn open(disk: &dyn Disk, path: &Path) -> io::Result<Self> {
        let file = disk.open(path)?;
        let end = usize::try_from(file.size()?)
            .ok()
            .and_then(|size| size.checked_sub(8))
            .ok_or_else(damaged)?;
        let count =
            read(&*file, end, 8)?.try_into().map(u64::from_le_bytes).map_err(|_| damaged())?;
        let count = usize::try_from(count).ok().filter(|count| *count < end).ok_or_else(damaged)?;
        let (pages, words) = (count.div_ceil(PAGE_PAIRS), count / IDS_PER_WORD + 1);
        let start = count * PAIR_BYTES + pages * CRC_BYTES;
        let guide = read(&*file, start, pages * KEY_BYTES + words * 8 + CRC_BYTES)?;
        let (firsts, filter) = verify_crc(&guide)?.split_at(pages * KEY_BYTES);
        Ok(Self {
            firsts: firsts.as_chunks().0.iter().map(|it| IdKey(u128::from_le_bytes(*it))).collect(),
            filter: filter.as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes)).collect(),
            file,
            count,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn get(&self, key: IdKey) -> io::Result<Option<u64>> {
        let (word, bits) = self.mark(key);
        if self.filter[word] & bits != bits {
            return Ok(None);
        }
        let Some(page) = self.firsts.partition_point(|first| *first <= key).checked_sub(1) else {
            return Ok(None);
        };
        Ok(self.page(page)?.find(|(found, _)| *found == key).map(|(_, seq)| seq))
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = io::Result<(IdKey, u64)>> {
        (0..self.firsts.len()).flat_map(|page| {
            let (pairs, error) =
                self.page(page).map_or_else(|it| (None, Some(it)), |pairs| (Some(pairs), None));
            pairs.into_iter().flatten().map(Ok).chain(error.map(Err))
        })
    }

    fn fill(
        &mut self,
        mut pairs: impl Iterator<Item = io::Result<(IdKey, u64)>>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        for _ in 0..self.count.div_ceil(PAGE_PAIRS) {
            let mut page = Vec::with_capacity(PAGE_BYTES);
            for pair in pairs.by_ref().take(PAGE_PAIRS) {
                let (key, seq) = pair?;
                let (word, bits) = self.mark(key);
                self.filter[word] |= bits;
                self.firsts.extend(page.is_empty().then_some(key));
                page.extend(key.0.to_le_bytes());
                page.extend(&seq.to_le_bytes()[..SEQ_BYTES]);
            }
            bytes.extend(with_crc(page));
            if bytes.len() >= BYTES_PER_SYNC {
                self.file.append(&bytes)?;
                self.file.sync()?;
                bytes.clear();
            }
        }
        let firsts = self.firsts.iter().flat_map(|key| key.0.to_le_bytes());
        bytes.extend(with_crc(
            firsts.chain(self.filter.iter().flat_map(|word| word.to_le_bytes())).collect(),
        ));
        bytes.extend((self.count as u64).to_le_bytes());
        self.file.append(&bytes)?;
        self.file.sync()
    }

    fn page(&self, page: usize) -> io::Result<impl Iterator<Item = (IdKey, u64)> + use<>> {
        let pairs = PAGE_PAIRS.min(self.count - page * PAGE_PAIRS);
        let bytes = read(&*self.file, page * PAGE_BYTES, pairs * PAIR_BYTES + CRC_BYTES)?;
        let pair = |bytes: &[u8; PAIR_BYTES]| {
            let (mut key, mut seq) = ([0; KEY_BYTES], [0; 8]);
            key.copy_from_slice(&bytes[..KEY_BYTES]);
            seq[..SEQ_BYTES].copy_from_slice(&bytes[KEY_BYTES..]);
            (IdKey(u128::from_le_bytes(key)), u64::from_le_bytes(seq))
        };
        verify_crc(&bytes)?;
        Ok((0..pairs).map(move |at| pair(&bytes.as_chunks().0[at])))
    }

    /// An id's word of the filter, and its bits in that. A key is a hash already.
    fn mark(&self, IdKey(key): IdKey) -> (usize, u64) {
        let word = ((key >> 64) * self.filter.len() as u128) >> 64;
        let bits = (0..BITS_PER_ID).fold(0, |bits, nth| bits | 1 << ((key >> (6 * nth)) & 63));
        (usize::try_from(word).expect("it is below the filter's length"), bits)
    }
}

/// The bytes, followed by their checksum.
fn with_crc(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn verify_crc(bytes: &[u8]) -> io::Result<&[u8]> {
    let (bytes, crc) = bytes.split_last_chunk().ok_or_else(damaged)?;
    if crc32fast::hash(bytes) == u32::from_le_bytes(*crc) { Ok(bytes) } else { Err(damaged()) }
}

fn read(file: &dyn File, offset: usize, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    Reader::new(file, offset as u64).read_exact(&mut bytes).map(|()| bytes)
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the index of ids fails its checksums")
}
