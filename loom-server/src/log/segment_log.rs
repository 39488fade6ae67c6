//! The embedded log: segment files in a folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use loom_disk::{Disk, File};
use loom_schemas::Head;
use parking_lot::{Mutex, RwLock};
use roaring::RoaringTreemap;

use super::{Log, LogError, Record, at, frame, recovery, segment::Segment};

/// A segment this large takes no more. Small ones keep a rewrite short.
const SEGMENT_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub(crate) struct SegmentLog {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    segment_bytes: u64,
    published: RwLock<Published>,
    tail: Mutex<Tail>,
    /// Held while a draft is written, so that there is one at a time.
    drafting: Mutex<()>,
}

/// What readers may see: only what is durable.
#[derive(Debug)]
struct Published {
    segments: Vec<Arc<Segment>>,
    head: Head,
}

/// The segment that takes appends.
#[derive(Debug)]
struct Tail {
    segment: Arc<Segment>,
    file: Box<dyn File>,
    size: u64,
    /// Why nothing more may be written.
    halted: Option<String>,
}

impl SegmentLog {
    pub(crate) fn open(disk: Arc<dyn Disk>, dir: &Path) -> Result<Self, LogError> {
        Self::open_with(disk, dir, SEGMENT_BYTES)
    }

    pub(crate) fn open_with(
        disk: Arc<dyn Disk>,
        dir: &Path,
        segment_bytes: u64,
    ) -> Result<Self, LogError> {
        recovery::create(&*disk, dir)?;
        recovery::check_format(&*disk, dir)?;
        let seal = recovery::read_seal(&*disk, dir)?;
        let mut segments = Segment::list(&*disk, dir)?;
        if segments.first().is_none_or(|first| first.first_seq != 1) {
            let first = Segment::new(dir, 1);
            if !segments.is_empty() || seal.seq > 0 {
                return Err(first.damaged(0, "the file is missing"));
            }
            disk.open_to_append(&first.path).map_err(at(&first.path))?;
            segments.push(first);
        }
        let segments: Vec<_> = segments.into_iter().map(Arc::new).collect();
        let last = Arc::clone(&segments[segments.len() - 1]);
        let before = match segments.iter().nth_back(1) {
            Some(previous) => {
                previous.scan(&*disk, last.first_seq - 1, last.first_seq - 1, 0)?[0].head()?
            }
            None => Head::default(),
        };
        let (head, size) = recovery::recover_tail(&*disk, &last, before, seal)?;

        // A killed server leaves bytes that can be read and are not yet on the disk.
        let file = disk.open_to_append(&last.path).map_err(at(&last.path))?;
        file.sync().map_err(at(&last.path))?;
        recovery::remove_leftovers(&*disk, dir, "draft")?;

        let log = Self {
            disk,
            dir: dir.to_owned(),
            segment_bytes,
            drafting: Mutex::default(),
            published: RwLock::new(Published { segments, head }),
            tail: Mutex::new(Tail { segment: last, file, size, halted: None }),
        };
        if seal.seq > 0 && log.read(seal.seq)?.head()? != seal {
            let problem = format_args!("entry {} is not the one that was sealed", seal.seq);
            return Err(log.tail.lock().segment.damaged(0, problem));
        }
        if seal != head {
            // A full disk must not keep the log from being read.
            let _ = log.seal();
        }
        Ok(log)
    }

    fn roll(&self, tail: &mut Tail, head: Head) -> Result<(), LogError> {
        let segment = Arc::new(Segment::new(&self.dir, head.seq + 1));
        let file = self.disk.open_to_append(&segment.path).map_err(at(&segment.path))?;
        self.disk.sync_dir(&self.dir).map_err(|error| tail.halt(&error))?;
        segment.extend([]);
        self.published.write().segments.push(Arc::clone(&segment));
        *tail = Tail { segment, file, size: 0, halted: None };
        Ok(())
    }
}

impl Tail {
    fn check(&self) -> Result<(), LogError> {
        self.halted.clone().map_or(Ok(()), |why| Err(LogError::Halted(why)))
    }

    fn halt(&mut self, error: &std::io::Error) -> LogError {
        LogError::Halted(self.halted.insert(error.to_string()).clone())
    }

    fn write_durably(&mut self, frames: &[u8]) -> Result<(), LogError> {
        if let Err(cause) = self.file.append(frames) {
            // A full disk can be waited out, once the part that was written is gone again.
            self.file
                .truncate(self.size)
                .and_then(|()| self.file.sync())
                .map_err(|error| self.halt(&error))?;
            return Err(LogError::Io { path: self.segment.path.clone(), cause });
        }
        if let Err(error) = self.file.sync() {
            // Else a restart could read from the cache what the disk never took.
            let _ = self.file.truncate(self.size);
            return Err(self.halt(&error));
        }
        self.size += frames.len() as u64;
        Ok(())
    }
}

impl Log for SegmentLog {
    fn head(&self) -> Head {
        self.published.read().head
    }

    fn append(&self, records: &[Record]) -> Result<(), LogError> {
        let Some(last) = records.last() else {
            return Ok(());
        };
        let new_head = last.head()?;
        let mut tail = self.tail.lock();
        tail.check()?;
        let head = self.head();
        assert_eq!(records[0].seq, head.seq + 1, "records continue from the head");
        if tail.size >= self.segment_bytes {
            self.roll(&mut tail, head)?;
        }
        let lengths = records.iter().map(|record| frame::HEAD_BYTES + record.bytes.len());
        let mut frames = Vec::with_capacity(lengths.clone().sum());
        for record in records {
            frame::encode(record, head.seq, &mut frames);
        }
        tail.write_durably(&frames)?;
        tail.segment.extend(lengths);
        self.published.write().head = new_head;
        Ok(())
    }

    fn scan(&self, seq: u64, bytes: usize) -> Result<Vec<Record>, LogError> {
        let published = self.published.read();
        let last = published.head.seq;
        if !(1..=last).contains(&seq) {
            return Ok(Vec::new());
        }
        let after = published.segments.partition_point(|segment| segment.first_seq <= seq);
        let segment = Arc::clone(&published.segments[after - 1]);
        drop(published);
        segment.scan(&*self.disk, seq, last, bytes)
    }

    fn erase(&self, seqs: &RoaringTreemap) -> Result<(), LogError> {
        let _drafting = self.drafting.lock();
        let mut tail = self.tail.lock();
        if seqs.max() >= Some(tail.segment.first_seq) {
            tail.check()?;
            // Appends go on in a new segment while the old one is rewritten.
            self.roll(&mut tail, self.head())?;
        }
        drop(tail);
        let segments = self.published.read().segments.clone();
        for (segment, next) in segments.iter().zip(&segments[1..]) {
            if seqs.rank(next.first_seq - 1) > seqs.rank(segment.first_seq - 1) {
                segment.erase(&*self.disk, seqs)?;
            }
        }
        recovery::remove_leftovers(&*self.disk, &self.dir, "draft")
    }

    fn discard_torn(&self) -> Result<(), LogError> {
        recovery::remove_leftovers(&*self.disk, &self.dir, "torn")
    }

    fn seal(&self) -> Result<(), LogError> {
        let _drafting = self.drafting.lock();
        recovery::write_seal(&*self.disk, &self.dir, self.head())
    }
}

/// Gives `emit` the name and bytes of each file of a copy of `log`, which may be of any kind.
/// The copy reaches to `goal`, which is asked again as it goes.
pub(crate) fn files_of<E: From<LogError>>(
    log: &dyn Log,
    goal: impl Fn() -> u64,
    mut emit: impl FnMut(&str, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    emit(recovery::FORMAT_FILE, recovery::format_text().as_bytes())?;
    let mut head = Head::default();
    while head.seq < goal() {
        let segment = Segment::new(Path::new(""), head.seq + 1);
        let mut frames = Vec::new();
        while head.seq < goal() && (frames.len() as u64) < SEGMENT_BYTES {
            for record in
                log.scan(head.seq + 1, 1 << 20)?.iter().take_while(|record| record.seq <= goal())
            {
                frame::encode(record, head.seq, &mut frames);
                head = record.head()?;
            }
        }
        emit(&segment.path.to_string_lossy(), &frames)?;
    }
    emit(recovery::SEAL_FILE, recovery::seal_text(head).as_bytes())
}
