//! The segment that takes appends.

use std::{io, sync::Arc};

use loom_disk::{Disk, File};

use super::{LogError, Result, segment::Segment};

#[derive(Debug)]
pub(super) struct Tail {
    pub(super) segment: Arc<Segment>,
    file: Arc<dyn File>,
    /// Where its frames end.
    pub(super) size: u64,
    /// How many zeros follow them.
    padding: u64,
    /// Why nothing more may be written.
    halted: Option<String>,
}

impl Tail {
    pub(super) fn new(segment: Arc<Segment>, file: Arc<dyn File>, size: u64) -> Self {
        Self { segment, file, size, padding: 0, halted: None }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.halted.clone().map_or(Ok(()), |why| Err(LogError::Halted(why)))
    }

    pub(super) fn halt(&mut self, error: &io::Error) -> LogError {
        LogError::Halted(self.halted.insert(error.to_string()).clone())
    }

    /// A sync is much quicker if the file need not grow. So small writes go over zeros, which are
    /// added `padding` at a time.
    pub(super) fn write_durably(
        &mut self,
        disk: &dyn Disk,
        frames: &[u8],
        padding: usize,
    ) -> Result<()> {
        let length = frames.len() as u64;
        if self.padding < length && frames.len() <= padding / 4 {
            match self.file.append(&vec![0; padding]) {
                Ok(()) => self.padding += padding as u64,
                // There may be room for the frames alone.
                Err(_) => self.cut()?,
            }
        }
        let written = if length <= self.padding {
            disk.overwrite(&self.segment.path, self.size, frames)
        } else {
            self.trim()?;
            self.file.append(frames)
        };
        if let Err(cause) = written {
            // A full disk can be waited out, once the part that was written is gone again.
            self.cut()?;
            return Err(LogError::Io { path: self.segment.path.clone(), cause });
        }
        if let Err(error) = self.file.sync() {
            // Else a restart could read from the cache what the disk never took.
            let _ = self.file.truncate(self.size);
            return Err(self.halt(&error));
        }
        (self.size, self.padding) = (self.size + length, self.padding.saturating_sub(length));
        Ok(())
    }

    /// Leaves the file with nothing but its frames.
    pub(super) fn trim(&mut self) -> Result<()> {
        if self.padding > 0 { self.cut() } else { Ok(()) }
    }

    fn cut(&mut self) -> Result<()> {
        self.padding = 0;
        let cut = self.file.truncate(self.size).and_then(|()| self.file.sync());
        cut.map_err(|error| self.halt(&error))
    }
}
