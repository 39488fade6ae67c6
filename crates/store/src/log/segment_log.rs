//! The embedded log: segment files in a folder.

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    sync::Arc,
};

use loom_disk::Disk;
use loom_schemas::Head;
use parking_lot::{Mutex, MutexGuard, RwLock};
use roaring::RoaringTreemap;

use super::{
    Log, LogError, Result, at, frame, record::Record, recovery, segment::Segment, tail::Tail,
};

/// A segment this large takes no more. Small ones keep a rewrite short.
const SEGMENT_BYTES: u64 = 16 << 20;
const PADDING_BYTES: u64 = 256 << 10;
/// Each takes a descriptor and about 130 KiB.
const OPEN_SEGMENTS: usize = 192;
/// The newest segments are read the most, and so are not packed.
const UNPACKED_SEGMENTS: usize = 2;

#[derive(Debug)]
pub struct SegmentLog {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    segment_bytes: u64,
    published: RwLock<Published>,
    tail: Mutex<Tail>,
    /// The segments that reads have opened, the first first.
    opened: Mutex<VecDeque<Arc<Segment>>>,
    /// Held while a draft is written, so that there is one at a time. It holds how many segments,
    /// from the first, packing has dealt with.
    drafting: Mutex<usize>,
}

/// What readers may see: only what is durable.
#[derive(Debug)]
struct Published {
    segments: Vec<Arc<Segment>>,
    head: Head,
}

impl SegmentLog {
    pub fn open(disk: Arc<dyn Disk>, dir: &Path) -> Result<Self> {
        Self::open_with(disk, dir, SEGMENT_BYTES)
    }

    /// Refuses a log that has lost any of the entries up to `known`.
    pub(crate) fn open_reaching(disk: Arc<dyn Disk>, dir: &Path, known: u64) -> Result<Self> {
        Self::recover(disk, dir, SEGMENT_BYTES, known)
    }

    pub(crate) fn open_with(disk: Arc<dyn Disk>, dir: &Path, segment_bytes: u64) -> Result<Self> {
        Self::recover(disk, dir, segment_bytes, 0)
    }

    fn recover(disk: Arc<dyn Disk>, dir: &Path, segment_bytes: u64, known: u64) -> Result<Self> {
        recovery::create(&*disk, dir)?;
        recovery::check_format(&*disk, dir)?;
        let seal = recovery::read_seal(&*disk, dir)?;
        let mut segments = Segment::list(&*disk, dir)?;
        if segments.first().is_none_or(|first| first.first_seq != 1) {
            let first = Segment::new(dir, 1);
            if !segments.is_empty() || seal.seq.max(known) > 0 {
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
        let (head, size) = recovery::recover_tail(&*disk, &last, before, seal, known)?;

        // A killed server leaves bytes that can be read and are not yet on the disk.
        let file = disk.open_to_append(&last.path).map_err(at(&last.path))?;
        file.sync().map_err(at(&last.path))?;
        recovery::remove_leftovers(&*disk, dir, "draft")?;

        let log = Self {
            disk,
            dir: dir.to_owned(),
            segment_bytes,
            opened: Mutex::default(),
            drafting: Mutex::default(),
            published: RwLock::new(Published { segments, head }),
            tail: Mutex::new(Tail::new(last, file.into(), size)),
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

    /// Whether a folder has a log that is not empty.
    pub fn has_entries(disk: &dyn Disk, dir: &Path) -> std::io::Result<bool> {
        for name in disk.list(dir)? {
            let path = dir.join(name);
            if path.extension().is_some_and(|it| it == "seg") && disk.open(&path)?.size()? > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn roll(&self, tail: &mut Tail, head: Head) -> Result<()> {
        tail.trim()?;
        let segment = Arc::new(Segment::new(&self.dir, head.seq + 1));
        let file = segment.begin(&*self.disk)?;
        // Once the new file exists, a start would take the old one to end here.
        self.disk.sync_dir(&self.dir).map_err(|error| tail.halt(&error))?;
        self.note_opened(&tail.segment);
        self.published.write().segments.push(Arc::clone(&segment));
        *tail = Tail::new(segment, file, 0);
        Ok(())
    }

    fn note_opened(&self, segment: &Arc<Segment>) {
        let mut opened = self.opened.lock();
        opened.push_back(Arc::clone(segment));
        let oldest = (opened.len() > OPEN_SEGMENTS).then(|| opened.pop_front()).flatten();
        drop(opened);
        oldest.inspect(|oldest| oldest.close());
    }
}

impl Log for SegmentLog {
    fn head(&self) -> Head {
        self.published.read().head
    }

    fn append(&self, records: &[Record]) -> Result<()> {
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
        let padding = (self.segment_bytes / 2).min(PADDING_BYTES) as usize;
        tail.write_durably(&*self.disk, &frames, padding)?;
        tail.segment.extend(lengths);
        self.published.write().head = new_head;
        Ok(())
    }

    fn scan(&self, seq: u64, bytes: usize) -> Result<Vec<Record>> {
        let published = self.published.read();
        let last = published.head.seq;
        if !(1..=last).contains(&seq) {
            return Ok(Vec::new());
        }
        let after = published.segments.partition_point(|segment| segment.first_seq <= seq);
        let segment = Arc::clone(&published.segments[after - 1]);
        drop(published);
        if !segment.is_open() {
            self.note_opened(&segment);
        }
        segment.scan(&*self.disk, seq, last, bytes)
    }

    fn erase(&self, seqs: &RoaringTreemap) -> Result<()> {
        let mut dealt_with = self.drafting.lock();
        let mut tail = self.tail.lock();
        if seqs.max() >= Some(tail.segment.first_seq) {
            tail.check()?;
            // Appends go on in a new segment while the old one is rewritten.
            self.roll(&mut tail, self.head())?;
        }
        drop(tail);
        let segments = self.published.read().segments.clone();
        for (at, (segment, next)) in segments.iter().zip(&segments[1..]).enumerate() {
            if seqs.rank(next.first_seq - 1) > seqs.rank(segment.first_seq - 1) {
                *dealt_with = at.min(*dealt_with);
                segment.erase(&*self.disk, seqs)?;
            }
        }
        recovery::remove_leftovers(&*self.disk, &self.dir, "draft")
    }

    fn compact(&self) -> Result<bool> {
        let mut dealt_with = self.drafting.lock();
        let published = self.published.read();
        let older =
            &published.segments[..published.segments.len().saturating_sub(UNPACKED_SEGMENTS)];
        let Some(segment) = older.get(*dealt_with).cloned() else { return Ok(false) };
        drop(published);
        let packed =
            segment.is_worth_packing(&*self.disk, self.segment_bytes / 16).and_then(|is_worth| {
                if is_worth {
                    segment.pack(&*self.disk)?;
                    self.disk.sync_dir(&self.dir).map_err(at(&self.dir))?;
                }
                Ok(())
            });
        // A full disk may pass, and damage will not.
        *dealt_with += usize::from(!matches!(packed, Err(LogError::Io { .. })));
        // An erasure that was waiting goes first.
        MutexGuard::unlock_fair(dealt_with);
        packed.map(|()| true)
    }

    fn discard_torn(&self) -> Result<()> {
        recovery::remove_leftovers(&*self.disk, &self.dir, "torn")
    }

    fn seal(&self) -> Result<()> {
        let _drafting = self.drafting.lock();
        // Zeros that are left do no harm.
        let _ = self.tail.lock().trim();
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
