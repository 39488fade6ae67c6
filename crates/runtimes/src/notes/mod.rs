//! The Markdown files in which people and runtimes keep instructions and memories, such as `AGENTS.md`.

mod block;
mod items;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use loom_schemas::{Lesson, encoding::text_of, limits::LOADED_LINES};

pub use self::block::write_block;
use crate::Runtime;

/// A larger file is no list of notes.
const FILE_BYTES: u64 = 1 << 20;

/// A file of notes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NoteFile {
    /// Whether it is the user's own, and of no one project.
    pub is_personal: bool,
    /// Where it is.
    pub path: PathBuf,
}

impl NoteFile {
    /// Those that exist, for the project whose top folder this is.
    pub fn all_for(top: &Path) -> Vec<Self> {
        let mut files = Vec::new();
        for runtime in Runtime::ALL {
            let names = runtime.0.instructions.iter().copied().flatten();
            files.extend(names.map(|name| Self { is_personal: false, path: top.join(name) }));
            files.extend(runtime.config_dirs().iter().flat_map(|dir| (runtime.0.notes)(dir, top)));
        }
        files.retain(|file| file.path.is_file());
        files.sort();
        files.dedup();
        files
    }

    pub(crate) fn personal(path: PathBuf) -> Self {
        Self { is_personal: true, path }
    }

    /// The Markdown files in a project's folder of memories.
    pub(crate) fn all_in(folder: &Path) -> Vec<Self> {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
        let notes = paths.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
        notes.map(|path| Self { is_personal: false, path }).collect()
    }

    /// Each item of a list and each paragraph, less what Loom itself has written there.
    pub fn items(&self) -> io::Result<Vec<String>> {
        let text = read(&self.path)?;
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(io::Error::other("some of it is not UTF-8; save it as UTF-8"));
        }
        Ok(items::of(&block::without_block(&text)))
    }
}

/// The digests of what a runtime loads by itself when it starts in a folder.
pub(crate) fn loaded_by(runtime: Runtime, folder: &Path) -> Vec<u64> {
    let top = loom_client::top_of(folder);
    let mut texts = Vec::new();
    for dir in folder.ancestors().take_while(|dir| dir.starts_with(&top)) {
        let first = |names: &&[&str]| names.iter().find_map(|name| read(&dir.join(name)).ok());
        for text in runtime.0.instructions.iter().filter_map(first) {
            // A line such as `@AGENTS.md` brings that file in.
            let imports = text.lines().filter_map(|line| line.trim().strip_prefix('@'));
            texts.extend(
                imports
                    .filter(|name| name.ends_with("AGENTS.md"))
                    .filter_map(|name| read(&dir.join(name)).ok()),
            );
            texts.push(text);
        }
    }
    let items = texts.iter().flat_map(|text| items::of(text));
    items.map(|item| Lesson::digest_of(&item)).take(LOADED_LINES).collect()
}

fn read(path: &Path) -> io::Result<String> {
    let file = path.metadata()?;
    if !file.is_file() || file.len() > FILE_BYTES {
        return Err(io::Error::other("it is no file of notes: one has at most 1 MiB"));
    }
    Ok(text_of(&fs::read(path)?).into_owned())
}
