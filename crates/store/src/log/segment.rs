//! One file of records, named after the first `seq` in it: frames at first, and later a pack.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use loom_disk::{Disk, File, Reader};
use parking_lot::RwLock;
use roaring::RoaringTreemap;

use super::{
    LogError, Result, at,
    frame::{self, FrameError, FrameHead},
    pack,
    pack::Table,
    record::Record,
};

const EXTENSION: &str = ".seg";

#[derive(Debug)]
pub(super) struct Segment {
    pub(super) first_seq: u64,
    pub(super) path: PathBuf,
    /// `None` until the file is first read, so that starting does not cost more as the log grows.
    opened: RwLock<Option<Arc<Opened>>>,
}

/// A file with what is known of it. The two go together, so a reader is safe from a rewrite.
#[derive(Debug)]
struct Opened {
    file: Arc<dyn File>,
    layout: Layout,
}

#[derive(Debug)]
enum Layout {
    /// Where each frame starts, then where the last ends.
    Frames(RwLock<Vec<u32>>),
    Packed(Table),
}

impl Segment {
    pub(super) fn new(dir: &Path, first_seq: u64) -> Self {
        Self {
            first_seq,
            path: dir.join(format!("{first_seq:020}{EXTENSION}")),
            opened: RwLock::default(),
        }
    }

    /// The segments in a folder, in order.
    pub(super) fn list(disk: &dyn Disk, dir: &Path) -> Result<Vec<Self>> {
        let names = disk.list(dir).map_err(at(dir))?;
        let seqs = names.iter().filter_map(|name| name.strip_suffix(EXTENSION)?.parse().ok());
        Ok(seqs.map(|first_seq| Self::new(dir, first_seq)).collect())
    }

    /// Opens the segment that takes appends, with no frame yet known.
    pub(super) fn begin(&self, disk: &dyn Disk) -> Result<Arc<dyn File>> {
        let file = Arc::from(disk.open_to_append(&self.path).map_err(at(&self.path))?);
        let layout = Layout::Frames(vec![0].into());
        *self.opened.write() = Some(Arc::new(Opened { file: Arc::clone(&file), layout }));
        Ok(file)
    }

    /// Notes frames of these lengths at the end of that one.
    pub(super) fn extend(&self, frame_lengths: impl IntoIterator<Item = usize>) {
        if let Some(Opened { layout: Layout::Frames(bounds), .. }) = self.opened.read().as_deref() {
            push_bounds(&mut bounds.write(), frame_lengths);
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.opened.read().is_some()
    }

    pub(super) fn close(&self) {
        *self.opened.write() = None;
    }

    /// Its table, if it is a pack.
    pub(super) fn table(&self, disk: &dyn Disk) -> Result<Option<Table>> {
        disk.open(&self.path).and_then(|file| Table::read(&*file)).map_err(at(&self.path))
    }

    pub(super) fn contents(&self, disk: &dyn Disk) -> Result<Vec<u8>> {
        let missing = || self.damaged(0, "the file is missing");
        disk.read(&self.path).map_err(at(&self.path))?.ok_or_else(missing)
    }

    /// Records from `seq` up to `last`: at least one, and more while they fit in `bytes`.
    pub(super) fn scan(
        &self,
        disk: &dyn Disk,
        seq: u64,
        last: u64,
        bytes: usize,
    ) -> Result<Vec<Record>> {
        let opened = self.open(disk)?;
        match &opened.layout {
            Layout::Frames(bounds) => {
                let wanted = self.span(&bounds.read(), seq, last, bytes)?.to_vec();
                self.read(&*opened.file, &wanted, seq, bytes, |frame, seq| {
                    Ok(frame::decode(frame, seq)?.0)
                })
            }
            Layout::Packed(table) => {
                let wanted = self.span(&table.bounds, seq, last, bytes / 2)?;
                self.read(&*opened.file, wanted, seq, bytes, table.reader())
            }
        }
    }

    /// Rewrites the file as frames, without these records' bodies. The caller syncs the folder.
    ///
    /// A pack's dictionary is made of pieces of its records, so nothing of a pack can be kept.
    pub(super) fn erase(&self, disk: &dyn Disk, seqs: &RoaringTreemap) -> Result<()> {
        let mut contents = self.contents(disk)?;
        if let Some(table) = self.table(disk)? {
            let mut frames = Vec::new();
            for ((offset, record), seq) in
                table.records(&contents, self.first_seq).zip(self.first_seq..)
            {
                frame::encode(&record.map_err(self.fault(offset, seq))?, seq - 1, &mut frames);
            }
            contents = frames;
        }
        let (mut rewritten, mut offset) = (Vec::with_capacity(contents.len()), 0);
        for seq in self.first_seq.. {
            let (rest, damaged) = (&contents[offset..], self.fault(offset, seq));
            if rest.is_empty() {
                break;
            }
            let head = FrameHead::decode(rest).map_err(&damaged)?;
            let frame =
                rest.get(..head.frame_bytes()).ok_or(FrameError::Short).map_err(&damaged)?;
            if seqs.contains(seq) {
                let (record, _) = frame::decode(frame, seq).map_err(&damaged)?;
                frame::encode(&record.erased()?, head.synced, &mut rewritten);
            } else {
                rewritten.extend_from_slice(frame);
            }
            offset += frame.len();
        }
        if rewritten == contents { Ok(()) } else { self.replace(disk, &rewritten) }
    }

    /// Whether it is frames, and at least this many bytes of them.
    pub(super) fn is_worth_packing(&self, disk: &dyn Disk, bytes: u64) -> Result<bool> {
        let size = disk.open(&self.path).and_then(|file| file.size()).map_err(at(&self.path))?;
        Ok(size >= bytes && self.table(disk)?.is_none())
    }

    /// Rewrites a file of frames as a pack. The caller syncs the folder.
    pub(super) fn pack(&self, disk: &dyn Disk) -> Result<()> {
        let (contents, mut records, mut offset) = (self.contents(disk)?, Vec::new(), 0);
        while offset < contents.len() {
            let seq = self.first_seq + records.len() as u64;
            let (record, length) =
                frame::decode(&contents[offset..], seq).map_err(self.fault(offset, seq))?;
            records.push(record);
            offset += length;
        }
        drop(contents);
        self.replace(disk, &pack::encode(&records).map_err(at(&self.path))?)
    }

    pub(super) fn damaged(&self, offset: u64, problem: impl std::fmt::Display) -> LogError {
        LogError::Damaged { path: self.path.clone(), offset, problem: problem.to_string() }
    }

    fn fault(&self, offset: usize, seq: u64) -> impl Fn(FrameError) -> LogError {
        move |fault| self.damaged(offset as u64, format_args!("at entry {seq}, {fault}"))
    }

    fn replace(&self, disk: &dyn Disk, contents: &[u8]) -> Result<()> {
        let draft = disk.draft(&self.path, contents).map_err(at(&self.path))?;
        let mut opened = self.opened.write();
        *opened = None;
        disk.rename(&draft, &self.path).map_err(at(&self.path))
    }

    fn open(&self, disk: &dyn Disk) -> Result<Arc<Opened>> {
        if let Some(opened) = &*self.opened.read() {
            return Ok(Arc::clone(opened));
        }
        let mut slot = self.opened.write();
        if let Some(opened) = &*slot {
            return Ok(Arc::clone(opened));
        }
        let file = disk.open(&self.path).map_err(at(&self.path))?;
        let layout = match Table::read(&*file).map_err(at(&self.path))? {
            Some(table) => Layout::Packed(table),
            None => Layout::Frames(frame_bounds(&self.contents(disk)?).into()),
        };
        Ok(Arc::clone(slot.insert(Arc::new(Opened { file: file.into(), layout }))))
    }

    /// The bounds of the records that a scan is to read.
    fn span<'a>(&self, bounds: &'a [u32], seq: u64, last: u64, bytes: usize) -> Result<&'a [u32]> {
        let index = |seq: u64| usize::try_from(seq - self.first_seq).unwrap_or(usize::MAX);
        let Some(rest @ [start, _, ..]) = bounds.get(index(seq)..) else {
            let end = bounds.last().copied().unwrap_or(0);
            return Err(self
                .damaged(end.into(), format_args!("entry {seq} cannot be found past this point")));
        };
        let fitting = rest[1..].iter().take_while(|end| (*end - start) as usize <= bytes).count();
        Ok(&rest[..=fitting.clamp(1, index(last) - index(seq) + 1)])
    }

    fn read(
        &self,
        file: &dyn File,
        bounds: &[u32],
        seq: u64,
        bytes: usize,
        mut decode: impl FnMut(&[u8], u64) -> Result<Record, FrameError>,
    ) -> Result<Vec<Record>> {
        let start = bounds[0];
        let mut buffer = vec![0; (bounds[bounds.len() - 1] - start) as usize];
        Reader::new(file, start.into()).read_exact(&mut buffer).map_err(at(&self.path))?;
        let (mut records, mut decoded) = (Vec::with_capacity(bounds.len() - 1), 0);
        for (span, seq) in bounds.windows(2).zip(seq..) {
            match decode(&buffer[(span[0] - start) as usize..(span[1] - start) as usize], seq) {
                Ok(record) => records.push(record),
                // The caller meets the damage when it asks for that entry.
                Err(_) if !records.is_empty() => break,
                Err(fault) => return Err(self.fault(start as usize, seq)(fault)),
            }
            // Some text packs a thousandfold.
            decoded += records.last().map_or(0, Record::size);
            if decoded > bytes {
                break;
            }
        }
        Ok(records)
    }
}

fn frame_bounds(mut contents: &[u8]) -> Vec<u32> {
    let lengths = std::iter::from_fn(|| {
        let length = FrameHead::decode(contents).ok()?.frame_bytes();
        contents = contents.get(length..)?;
        Some(length)
    });
    let mut bounds = vec![0];
    push_bounds(&mut bounds, lengths);
    bounds.shrink_to_fit();
    bounds
}

fn push_bounds(bounds: &mut Vec<u32>, frame_lengths: impl IntoIterator<Item = usize>) {
    for length in frame_lengths {
        let end = bounds[bounds.len() - 1] as usize + length;
        bounds.push(u32::try_from(end).expect("a segment is far below 4 GiB"));
    }
}
