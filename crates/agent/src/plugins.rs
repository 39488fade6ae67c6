//! The Python files that are tools, and those that wait for a person's approval.
//!
//! They are in Loom's home, which no command can write. So a file in `plugins/` was put there by a person,
//! or approved by one.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use loom_disk::{Disk, RealDisk};
use loom_schemas::{encoding::text_of, text::printable};
use serde::Serialize;

const SOURCE_BYTES: usize = 64 << 10;
const NAME_BYTES: usize = 64;

/// A home's plugins.
#[derive(Clone, Debug)]
pub struct Plugins {
    dir: PathBuf,
}

/// One plugin, as it was when it was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Plugin {
    /// That of its file, without `.py`.
    pub name: String,
    /// Whether it waits for approval.
    pub is_pending: bool,
    /// Its code.
    pub source: String,
}

impl Plugins {
    /// Those in this home.
    pub fn of(home: &Path) -> Self {
        Self { dir: home.join("plugins") }
    }

    /// Where a person puts one.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Those in use, and then those that wait, each by name.
    pub fn list(&self) -> Vec<Plugin> {
        let mut plugins = Vec::new();
        for is_pending in [false, true] {
            let files = fs::read_dir(self.folder(is_pending)).into_iter().flatten().flatten();
            let found = files.filter_map(|file| {
                let name = file.file_name().to_str()?.strip_suffix(".py")?.to_owned();
                // An editor's or a Mac's own file beside it starts with a dot.
                let bytes = (file.path().is_file() && !name.starts_with('.'))
                    .then(|| fs::read(file.path()))?;
                Some(Plugin { name, is_pending, source: text_of(&bytes.ok()?).into_owned() })
            });
            let mut found: Vec<_> = found.collect();
            found.sort_by(|a, b| a.name.cmp(&b.name));
            plugins.append(&mut found);
        }
        plugins
    }

    /// The one of this name that waits.
    pub fn pending(&self, name: &str) -> io::Result<Plugin> {
        let found = self.list().into_iter().find(|it| it.is_pending && it.name == name);
        found.ok_or_else(|| io::Error::other(format!("no plugin {name} waits for approval")))
    }

    /// Puts into use the very code that a person was shown, whatever waits under its name by now.
    pub fn approve(&self, shown: &Plugin) -> io::Result<()> {
        RealDisk.replace(&self.file(&shown.name, false), shown.source.as_bytes())?;
        if self.pending(&shown.name).is_ok_and(|now| now == *shown) {
            self.reject(&shown.name)?;
        }
        Ok(())
    }

    /// Removes one that waits.
    pub fn reject(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.file(&self.pending(name)?.name, true))
    }

    /// Has one wait for approval. Any of that name stays in use meanwhile.
    pub(crate) fn propose(&self, name: &str, source: &str) -> io::Result<()> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let source = source.replace("\r\n", "\n");
        let problem = if name.is_empty() || name.len() > NAME_BYTES || !name.chars().all(is_plain) {
            "its name must be up to 64 of a to z, 0 to 9 and _"
        } else if source.len() > SOURCE_BYTES {
            "it is over 64 KiB"
        } else if printable(&source) != source {
            "it has control characters, which a person could not see. Write them as escapes"
        } else {
            RealDisk.create_dir(&self.folder(true))?;
            return RealDisk.replace(&self.file(name, true), source.as_bytes());
        };
        Err(io::Error::other(problem))
    }

    fn folder(&self, is_pending: bool) -> PathBuf {
        if is_pending { self.dir.join("pending") } else { self.dir.clone() }
    }

    fn file(&self, name: &str, is_pending: bool) -> PathBuf {
        self.folder(is_pending).join(format!("{name}.py"))
    }
}
