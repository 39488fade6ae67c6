use std::{
    fs,
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
    thread,
    time::{Duration, SystemTime},
};

use crate::{Disk, File, Lock, parent};

/// The machine's own file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct RealDisk;

/// Opens a file to read and append, creating it for its owner alone if need be.
pub fn open_private(path: &Path) -> io::Result<fs::File> {
    fs::File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

impl Disk for RealDisk {
    fn create_dir(&self, path: &Path) -> io::Result<()> {
        if path.is_dir() {
            return Ok(());
        }
        self.create_dir(parent(path))?;
        match fs::DirBuilder::new().mode(0o700).create(path) {
            Err(error) if !path.is_dir() => Err(error),
            _ => self.sync_dir(parent(path)),
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let entries = match fs::read_dir(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Vec::new());
            }
            entries => entries?,
        };
        let mut names = Vec::new();
        for entry in entries {
            names.extend(entry?.file_name().into_string());
        }
        names.sort();
        Ok(names)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::open(path)?))
    }

    fn open_to_append(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(open_private(path)?))
    }

    fn overwrite(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        fs::File::options().write(true).open(path)?.write_all_at(bytes, offset)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        let file = open_private(path)?;
        file.lock()?;
        Ok(Lock { _holder: Box::new(file) })
    }

    fn may_have_writers(&self, path: &Path) -> bool {
        /// Lets an `open` that found the file under its old name come to show in `/proc`.
        const OPEN_GRACE: Duration = Duration::from_millis(100);
        /// Where open files cannot be seen, a file untouched for this long counts as closed.
        const IDLE: Duration = Duration::from_hours(1);

        let (Ok(file), Ok(path)) = (fs::metadata(path), path.canonicalize()) else {
            return true;
        };
        let changed = SystemTime::UNIX_EPOCH
            + Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec().try_into().unwrap_or(0));
        let age = changed.elapsed().unwrap_or_default();
        let user = rustix::process::geteuid();
        if !cfg!(target_os = "linux") || !(user.is_root() || user.as_raw() == file.uid()) {
            return age < IDLE;
        }
        thread::sleep(OPEN_GRACE.saturating_sub(age));
        is_open_for_writing(&path).unwrap_or(age < IDLE)
    }
}

fn is_open_for_writing(path: &Path) -> io::Result<bool> {
    const OWNER_WRITE: u32 = 0o200;
    let processes = fs::read_dir("/proc")?.flatten();
    let mut descriptors = processes
        .filter_map(|process| fs::read_dir(process.path().join("fd")).ok())
        .flatten()
        .flatten();
    // The mode of a link in `/proc/PID/fd` is the mode in which its file was opened.
    Ok(descriptors.any(|link| {
        fs::read_link(link.path()).is_ok_and(|target| target == path)
            && link.metadata().is_ok_and(|link| link.mode() & OWNER_WRITE != 0)
    }))
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn modified(&self) -> io::Result<SystemTime> {
        self.metadata()?.modified()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        { self }.write_all(bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
