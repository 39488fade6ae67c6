//! The outlines of a repository's files, kept between runs.

use std::{
    collections::HashMap,
    fs,
    num::NonZero,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use ignore::WalkBuilder;
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition,
    backends::InMemoryBackend,
};
use tree_sitter_tags::TagsContext;

use crate::{
    Error,
    outline::{Grammar, Outline},
};

/// A file's size, and when its inode last changed, in seconds and nanoseconds.
type Stamp = (u64, i64, i64);

/// Apart from the outlines, so that finding what has changed reads none of those.
const STAMPS: TableDefinition<&str, Stamp> = TableDefinition::new("stamps-1");
const OUTLINES: TableDefinition<&str, &[u8]> = TableDefinition::new("outlines-1");
/// A larger file is generated, or data.
const FILE_BYTES: u64 = 512 << 10;
/// Others' code, which not every project has git ignore.
const DEPENDENCIES: [&str; 2] = ["node_modules", "site-packages"];
const LOCK_WAIT: Duration = Duration::from_millis(50);

/// The map of the code under one folder.
pub struct Map {
    pub(crate) root: PathBuf,
    database: Database,
}

/// What an update found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update {
    /// The files that are mapped now.
    pub files: usize,
    /// Those of them that were new or had changed.
    pub parsed: usize,
}

impl Map {
    /// The one in `file`, for which it waits while another process has it. If that is damaged it is made
    /// anew, and if it cannot be written the map lasts only as long as this value.
    pub fn open(root: &Path, file: &Path) -> Result<Self, Error> {
        let database = loop {
            match Database::create(file) {
                Ok(database) => break database,
                Err(DatabaseError::DatabaseAlreadyOpen) => thread::sleep(LOCK_WAIT),
                Err(_) => {
                    let anew =
                        fs::remove_file(file).ok().and_then(|()| Database::create(file).ok());
                    let in_memory =
                        || Database::builder().create_with_backend(InMemoryBackend::new());
                    break anew.map_or_else(in_memory, Ok).map_err(redb::Error::from)?;
                }
            }
        };
        Ok(Self { root: root.to_owned(), database })
    }

    /// Parses each file that is new or has changed, and forgets those that are gone.
    pub fn update(&self) -> Result<Update, Error> {
        let mut found: HashMap<_, _> = self.walk().collect();
        let files = found.len();
        let mut write = || {
            let (transaction, mut gone) = (self.database.begin_write()?, Vec::new());
            {
                let mut stamps = transaction.open_table(STAMPS)?;
                let mut outlines = transaction.open_table(OUTLINES)?;
                for row in stamps.iter()? {
                    let (path, stamp) = row?;
                    match found.get(path.value()) {
                        None => gone.push(path.value().to_owned()),
                        Some(now) if *now == stamp.value() => drop(found.remove(path.value())),
                        Some(_) => {}
                    }
                }
                for path in gone {
                    stamps.remove(&*path)?;
                    outlines.remove(&*path)?;
                }
                for (path, outline) in
                    self.parse(&found.keys().map(String::as_str).collect::<Vec<_>>())
                {
                    stamps.insert(path, found[path])?;
                    outlines.insert(path, &*outline)?;
                }
            }
            transaction.commit()?;
            Ok::<_, redb::Error>(Update { files, parsed: found.len() })
        };
        Ok(write()?)
    }

    /// By their paths, in order.
    pub(crate) fn outlines(&self) -> Result<Vec<(String, Outline)>, redb::Error> {
        let table = self.database.begin_read()?.open_table(OUTLINES)?;
        let rows = table.iter()?.map(|row| {
            let (path, outline) = row?;
            Ok((
                path.value().to_owned(),
                serde_json::from_slice(outline.value()).unwrap_or_default(),
            ))
        });
        rows.collect()
    }

    /// Empty if it cannot be read.
    pub(crate) fn source(&self, path: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.root.join(path)).unwrap_or_default()).into_owned()
    }

    /// The source files that are neither hidden nor ignored by git. It follows no symlink.
    fn walk(&self) -> impl Iterator<Item = (String, Stamp)> {
        let mut walk = WalkBuilder::new(&self.root);
        walk.require_git(false)
            .filter_entry(|it| !DEPENDENCIES.iter().any(|name| it.file_name() == *name));
        walk.build().flatten().filter_map(|entry| {
            Grammar::of(entry.path())?;
            let file = entry.metadata().ok().filter(|it| it.is_file() && it.len() <= FILE_BYTES)?;
            let path = entry.path().strip_prefix(&self.root).ok()?.to_str()?;
            Some((path.to_owned(), (file.len(), file.ctime(), file.ctime_nsec())))
        })
    }

    /// Each outline as it is stored, with all cores at work.
    fn parse<'p>(&self, paths: &[&'p str]) -> Vec<(&'p str, Vec<u8>)> {
        let share = paths.len().div_ceil(thread::available_parallelism().map_or(1, NonZero::get));
        let parse = |paths: &[&'p str]| {
            let mut parser = TagsContext::new();
            let outlines = paths.iter().filter_map(|path| {
                let outline =
                    Grammar::of(Path::new(path))?.outline(&self.source(path), &mut parser);
                Some((*path, serde_json::to_vec(&outline).ok()?))
            });
            outlines.collect::<Vec<_>>()
        };
        thread::scope(|scope| {
            let threads: Vec<_> =
                paths.chunks(share.max(1)).map(|it| scope.spawn(move || parse(it))).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap_or_default()).collect()
        })
    }
}
