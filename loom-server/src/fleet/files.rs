//! An entity's files. They are read on every use, so an edit needs no restart.

use std::{
    fs::File,
    io::{self, Read},
    path::PathBuf,
};

use loom_schemas::{Json, LensConfig, Name};

use super::Anchor;

const FILE_BYTES: u64 = 512 << 10;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub(crate) struct FileError {
    path: PathBuf,
    problem: String,
}

#[derive(Debug)]
pub(crate) struct EntityFiles {
    dir: PathBuf,
}

impl EntityFiles {
    pub(crate) fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub(crate) fn anchor_path(&self, entity: &Name) -> PathBuf {
        self.path(entity, "anchor.json")
    }

    pub(crate) fn anchor(&self, entity: &Name) -> Result<Option<Anchor>, FileError> {
        Ok(read(self.anchor_path(entity))?.map(|bytes| Anchor::of_file(&bytes)))
    }

    pub(crate) fn lens(&self, entity: &Name) -> Result<LensConfig, FileError> {
        let path = self.path(entity, "lens.json");
        match read(path.clone())? {
            Some(bytes) => LensConfig::parse(&bytes).map_err(|problem| FileError { path, problem }),
            None => Ok(LensConfig::default()),
        }
    }

    pub(crate) fn policy(&self, entity: &Name) -> Result<Option<Json>, FileError> {
        let path = self.path(entity, "entity.json");
        let parsed = read(path.clone())?.map(|bytes| Json::parse(without_mark(&bytes))).transpose();
        parsed.map_err(|error| FileError { path, problem: error.to_string() })
    }

    fn path(&self, entity: &Name, file: &str) -> PathBuf {
        self.dir.join(entity.to_file_name()).join(file)
    }
}

/// Less the byte-order mark that some editors add.
pub(super) fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn read(path: PathBuf) -> Result<Option<Vec<u8>>, FileError> {
    let mut bytes = Vec::new();
    match File::open(&path).and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= FILE_BYTES => Ok(Some(bytes)),
        Ok(_) => Err(FileError { path, problem: "the file is over 512 KiB; shorten it".into() }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(FileError { path, problem: error.to_string() }),
    }
}
