//! One file of frames, named after the first `seq` in it.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use loom_disk::{Disk, Reader};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use roaring::RoaringTreemap;

use super::{
    LogError, Record, at,
    frame::{self, FrameHead},
};

const EXTENSION: &str = ".seg";

#[derive(Debug)]
pub(super) struct Segment {
    pub(super) first_seq: u64,
    pub(super) path: PathBuf,
    /// Where each frame starts, then where the last ends. Empty until the file is first read,
    /// so that starting does not cost more as the log grows.
    bounds: RwLock<Vec<u32>>,
}

impl Segment {
    pub(super) fn new(dir: &Path, first_seq: u64) -> Self {
        Self {
            first_seq,
            path: dir.join(format!("{first_seq:020}{EXTENSION}")),
            bounds: RwLock::default(),
        }
    }

    /// The segments in a folder, in order.
    pub(super) fn list(disk: &dyn Disk, dir: &Path) -> Result<Vec<Self>, LogError> {
        let names = disk.list(dir).map_err(at(dir))?;
        let seqs = names.iter().filter_map(|name| name.strip_suffix(EXTENSION)?.parse().ok());
        Ok(seqs.map(|first_seq| Self::new(dir, first_seq)).collect())
    }

    /// Notes frames of these lengths at the end of the file.
    pub(super) fn extend(&self, frame_lengths: impl IntoIterator<Item = usize>) {
        push_bounds(&mut self.bounds.write(), frame_lengths);
    }

    pub(super) fn contents(&self, disk: &dyn Disk) -> Result<Vec<u8>, LogError> {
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
    ) -> Result<Vec<Record>, LogError> {
        let bounds = self.bounds(disk)?;
        let index = |seq: u64| usize::try_from(seq - self.first_seq).unwrap_or(usize::MAX);
        let Some([start, ends @ ..]) = bounds.get(index(seq)..).filter(|rest| rest.len() > 1)
        else {
            let end = bounds.last().copied().unwrap_or(0);
            return Err(self
                .damaged(end.into(), format_args!("entry {seq} cannot be found past this point")));
        };
        let fitting = ends.partition_point(|end| (end - start) as usize <= bytes);
        let ends = &ends[..fitting.clamp(1, index(last) - index(seq) + 1)];

        let mut buffer = vec![0; (ends[ends.len() - 1] - start) as usize];
        let file = disk.open(&self.path).map_err(at(&self.path))?;
        Reader::new(&*file, (*start).into()).read_exact(&mut buffer).map_err(at(&self.path))?;
        let mut records = Vec::with_capacity(ends.len());
        let mut offset = 0;
        for seq in (seq..).take(ends.len()) {
            match frame::decode(&buffer[offset..], seq) {
                Ok((record, length)) => {
                    records.push(record);
                    offset += length;
                }
                // The caller meets the damage when it asks for that entry.
                Err(_) if !records.is_empty() => break,
                Err(fault) => {
                    return Err(
                        self.damaged((*start).into(), format_args!("at entry {seq}, {fault}"))
                    );
                }
            }
        }
        Ok(records)
    }

    /// Rewrites the file without these records' bodies. The caller syncs the folder.
    pub(super) fn erase(&self, disk: &dyn Disk, seqs: &RoaringTreemap) -> Result<(), LogError> {
        let contents = self.contents(disk)?;
        let (mut rewritten, mut lengths) = (Vec::with_capacity(contents.len()), Vec::new());
        let mut offset = 0;
        while offset < contents.len() {
            let (seq, rest, start) =
                (self.first_seq + lengths.len() as u64, &contents[offset..], rewritten.len());
            let damaged =
                |fault| self.damaged(offset as u64, format_args!("at entry {seq}, {fault}"));
            let head = FrameHead::decode(rest).map_err(damaged)?;
            if seqs.contains(seq) {
                frame::encode(
                    &frame::decode(rest, seq).map_err(damaged)?.0.erased()?,
                    head.synced,
                    &mut rewritten,
                );
            } else {
                rewritten.extend_from_slice(
                    rest.get(..head.frame_bytes()).ok_or(frame::Fault::Short).map_err(damaged)?,
                );
            }
            lengths.push(rewritten.len() - start);
            offset += head.frame_bytes();
        }
        if rewritten == contents {
            return Ok(());
        }
        let draft = disk.draft(&self.path, &rewritten).map_err(at(&self.path))?;
        // A reader holds the bounds while it reads, so it never has one file's and the other's bytes.
        let mut bounds = self.bounds.write();
        disk.rename(&draft, &self.path).map_err(at(&self.path))?;
        bounds.clear();
        push_bounds(&mut bounds, lengths);
        Ok(())
    }

    pub(super) fn damaged(&self, offset: u64, problem: impl std::fmt::Display) -> LogError {
        LogError::Damaged { path: self.path.clone(), offset, problem: problem.to_string() }
    }

    fn bounds(&self, disk: &dyn Disk) -> Result<RwLockReadGuard<'_, Vec<u32>>, LogError> {
        let known = self.bounds.read();
        if !known.is_empty() {
            return Ok(known);
        }
        drop(known);
        let mut bounds = self.bounds.write();
        if bounds.is_empty() {
            let contents = self.contents(disk)?;
            let mut rest = contents.as_slice();
            let lengths = std::iter::from_fn(|| {
                let length = FrameHead::decode(rest).ok()?.frame_bytes();
                rest = rest.get(length..)?;
                Some(length)
            });
            push_bounds(&mut bounds, lengths);
            bounds.shrink_to_fit();
        }
        Ok(RwLockWriteGuard::downgrade(bounds))
    }
}

fn push_bounds(bounds: &mut Vec<u32>, frame_lengths: impl IntoIterator<Item = usize>) {
    if bounds.is_empty() {
        bounds.push(0);
    }
    for length in frame_lengths {
        let end = bounds[bounds.len() - 1] as usize + length;
        bounds.push(u32::try_from(end).expect("a segment is far below 4 GiB"));
    }
}
