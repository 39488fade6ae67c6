//! An entity's files. They are read on every use, so an edit needs no restart.

use std::{
    fs::File,
    io::{self, Read},
    path::PathBuf,
};

use loom_schemas::{EntityConfig, Json, LensConfig, Name};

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
            Some(bytes) => {
                LensConfig::parse(&as_text(&bytes)).map_err(|problem| FileError { path, problem })
            }
            None => Ok(LensConfig::default()),
        }
    }

    pub(crate) fn config(&self, entity: &Name) -> Result<EntityConfig, FileError> {
        let path = self.path(entity, "entity.json");
        let parsed =
            read(path.clone())?.map(|bytes| EntityConfig::parse(&as_text(&bytes))).transpose();
        Ok(parsed.map_err(|problem| FileError { path, problem })?.unwrap_or_default())
    }

    pub(crate) fn dir(&self) -> &std::path::Path {
        &self.dir
    }

    pub(crate) fn policy(&self, entity: &Name) -> Result<Option<Json>, FileError> {
        let path = self.path(entity, "entity.json");
        let parsed = read(path.clone())?.map(|bytes| Json::parse(&as_text(&bytes))).transpose();
        parsed.map_err(|error| FileError { path, problem: error.to_string() })
    }

    fn path(&self, entity: &Name, file: &str) -> PathBuf {
        self.dir.join(entity.to_file_name()).join(file)
    }
}

/// In UTF-8 and without a byte-order mark, however an editor saved it.
pub(super) fn as_text(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    // Reading from memory cannot fail.
    let _ =
        loom_schemas::encoding::as_utf8(bytes).and_then(|mut reader| reader.read_to_end(&mut text));
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec()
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
