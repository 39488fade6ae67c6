//! A disk in memory that loses power and fails calls, reproducibly from a seed.
//!
//! When power is cut, each sector of each unsynced write lands, or does not, or lands as garbage,
//! independently of the others. So does each unsynced change to a folder.

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use crate::{Disk, File, Lock, parent};

/// Far smaller than a real sector, so that small records tear.
const SECTOR_BYTES: usize = 64;

/// What goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This call and all later ones fail, until [`SimDisk::reboot`].
    PowerCut,
    /// Every later call fails, and the cache survives, as when only the process dies.
    Kill,
    /// This call fails with EIO. A sync that fails gives up what it was to write.
    Io,
    /// This call fails with ENOSPC.
    Full,
}

/// A simulated disk. Clones share it.
#[derive(Clone, Debug)]
pub struct SimDisk(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    random: fastrand::Rng,
    files: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    unsynced_names: Vec<Renaming>,
    /// Calls that change something, so far.
    steps: u64,
    faults: BTreeMap<u64, Fault>,
    down: Option<Fault>,
    skips_syncs: bool,
}

/// Creation has no `from`, and removal no `to`.
#[derive(Debug)]
struct Renaming {
    from: Option<PathBuf>,
    to: Option<PathBuf>,
    inode: usize,
}

#[derive(Debug, Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

#[derive(Debug)]
enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

impl Change {
    fn apply(&self, to: &mut Vec<u8>) {
        match self {
            Self::Write(offset, bytes) => {
                to.resize(to.len().max(offset + bytes.len()), 0);
                to[*offset..offset + bytes.len()].copy_from_slice(bytes);
            }
            Self::Truncate(size) => to.resize(*size, 0),
        }
    }
}

impl Renaming {
    fn apply(&self, names: &mut BTreeMap<PathBuf, usize>) {
        if let Some(from) = self.from.as_ref().filter(|from| names.get(*from) == Some(&self.inode))
        {
            names.remove(from);
        }
        names.extend(self.to.clone().map(|to| (to, self.inode)));
    }
}

impl SimDisk {
    /// An empty disk.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: fastrand::Rng::with_seed(seed),
            files: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced_names: Vec::new(),
            steps: 0,
            faults: BTreeMap::new(),
            down: None,
            skips_syncs: false,
        })))
    }

    /// Makes every sync of a file do nothing, as a control: a test of durability must then fail.
    pub fn skip_syncs(&self) {
        self.state().skips_syncs = true;
    }

    /// How many calls have changed something, or tried to.
    pub fn steps(&self) -> u64 {
        self.state().steps
    }

    /// Plans a fault for the call that finds [`SimDisk::steps`] at `step`.
    pub fn fail_at(&self, step: u64, fault: Fault) {
        self.state().faults.insert(step, fault);
    }

    /// Whether a power cut or a kill has happened.
    pub fn is_down(&self) -> bool {
        self.state().down.is_some()
    }

    /// Comes back after a kill with the cache as it was, or else after a power cut.
    pub fn reboot(&self) {
        let state = &mut *self.state();
        if state.down.take() == Some(Fault::Kill) {
            return;
        }
        // Some cuts lose all that is unsynced, some nothing, and the rest a part.
        let survival = [0.0, 0.5, 0.9, 1.0][state.random.usize(..4)];
        let random = &mut state.random;
        for file in &mut state.files {
            for mut change in file.unsynced.drain(..) {
                if random.f64() < survival {
                    change.apply(&mut file.durable);
                } else if let (Change::Write(offset, bytes), 0) = (&mut change, random.u8(..8))
                    && *offset >= file.durable.len()
                {
                    bytes.fill_with(|| random.u8(..));
                    change.apply(&mut file.durable);
                }
            }
            file.cached.clone_from(&file.durable);
        }
        for renaming in state.unsynced_names.drain(..).filter(|_| random.f64() < survival) {
            renaming.apply(&mut state.durable_names);
        }
        state.names.clone_from(&state.durable_names);
    }

    /// The contents of every file that has a name.
    pub fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.state();
        state
            .names
            .iter()
            .map(|(path, inode)| (path.clone(), state.files[*inode].cached.clone()))
            .collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn up(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.state();
        if state.down.is_some() { Err(io::Error::other("the machine is down")) } else { Ok(state) }
    }

    fn file(&self, inode: usize) -> Box<dyn File> {
        Box::new(SimFile { disk: self.clone(), inode })
    }
}

impl State {
    fn step(&mut self) -> io::Result<()> {
        self.steps += 1;
        match self.faults.remove(&(self.steps - 1)) {
            None => Ok(()),
            Some(Fault::Full) => Err(ErrorKind::StorageFull.into()),
            Some(Fault::Io) => Err(io::Error::other("input/output error")),
            Some(fault) => {
                self.down = Some(fault);
                Err(io::Error::other("the machine went down"))
            }
        }
    }

    fn inode(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn rename(&mut self, from: Option<&Path>, to: Option<&Path>, inode: usize) -> io::Result<()> {
        self.step()?;
        let renaming = Renaming { from: from.map(Into::into), to: to.map(Into::into), inode };
        renaming.apply(&mut self.names);
        self.unsynced_names.push(renaming);
        Ok(())
    }

    fn change(&mut self, inode: usize, change: Change) {
        change.apply(&mut self.files[inode].cached);
        self.files[inode].unsynced.push(change);
    }

    /// A write that fails has still written some first part.
    fn write(&mut self, inode: usize, mut offset: usize, bytes: &[u8]) -> io::Result<()> {
        let result = self.step();
        let mut rest =
            if result.is_ok() { bytes } else { &bytes[..self.random.usize(..=bytes.len())] };
        while !rest.is_empty() {
            let sector;
            (sector, rest) = rest.split_at(rest.len().min(SECTOR_BYTES - offset % SECTOR_BYTES));
            self.change(inode, Change::Write(offset, sector.to_vec()));
            offset += sector.len();
        }
        result
    }
}

impl Disk for SimDisk {
    fn create_dir(&self, _: &Path) -> io::Result<()> {
        self.up().map(drop)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let state = self.up()?;
        let inside = state
            .names
            .keys()
            .filter_map(|name| name.strip_prefix(path).ok()?.iter().next()?.to_str());
        let mut names: Vec<_> = inside.map(str::to_owned).collect();
        names.dedup();
        Ok(names)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(self.file(self.up()?.inode(path)?))
    }

    fn open_to_append(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let mut state = self.up()?;
        if state.inode(path).is_err() {
            state.files.push(Inode::default());
            let inode = state.files.len() - 1;
            state.rename(None, Some(path), inode)?;
        }
        Ok(self.file(state.inode(path)?))
    }

    fn overwrite(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.up()?;
        let inode = state.inode(path)?;
        state.write(inode, index(offset), bytes)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.up()?;
        let inode = state.inode(from)?;
        state.rename(Some(from), Some(to), inode)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.up()?;
        let inode = state.inode(path)?;
        state.rename(Some(path), None, inode)
    }

    fn sync_dir(&self, path: &Path) -> io::Result<()> {
        let state = &mut *self.up()?;
        state.step()?;
        let is_inside = |renaming: &mut Renaming| {
            renaming.from.iter().chain(&renaming.to).any(|name| parent(name) == path)
        };
        for renaming in state.unsynced_names.extract_if(.., is_inside) {
            renaming.apply(&mut state.durable_names);
        }
        Ok(())
    }

    /// A simulation runs on one thread, so there is nobody to keep out.
    fn lock(&self, _: &Path) -> io::Result<Lock> {
        self.up().map(|_| Lock { _holder: Box::new(()) })
    }

    fn may_have_writers(&self, _: &Path) -> bool {
        false
    }
}

#[derive(Debug)]
struct SimFile {
    disk: SimDisk,
    inode: usize,
}

fn index(offset: u64) -> usize {
    usize::try_from(offset).unwrap_or(usize::MAX)
}

impl File for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.up()?.files[self.inode].cached.len() as u64)
    }

    fn modified(&self) -> io::Result<SystemTime> {
        Ok(SystemTime::UNIX_EPOCH)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let state = self.disk.up()?;
        io::Read::read(
            &mut state.files[self.inode].cached.get(index(offset)..).unwrap_or_default(),
            buffer,
        )
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.up()?;
        let end = state.files[self.inode].cached.len();
        state.write(self.inode, end, bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.up()?;
        state.step()?;
        state.change(self.inode, Change::Truncate(index(size)));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.disk.up()?;
        let result = state.step();
        let file = &mut state.files[self.inode];
        if result.is_ok() && !state.skips_syncs {
            file.unsynced.drain(..).for_each(|change| change.apply(&mut file.durable));
        } else if result.is_err() && state.down.is_none() {
            // As Linux does: the pages count as clean, and can still be read.
            file.unsynced.retain(|change| matches!(change, Change::Truncate(_)));
        }
        result
    }
}
