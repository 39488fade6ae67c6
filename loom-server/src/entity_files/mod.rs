//! An entity's files. They are read on every use, so an edit needs no restart.

pub mod folder;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use loom_schemas::{EntityConfig, Hash, Json, LensConfig, Name, encoding::json_of};

use crate::error::FileError;

pub(crate) const ANCHOR: &str = "anchor.json";
pub(crate) const LENS: &str = "lens.json";
pub(crate) const ENTITY: &str = "entity.json";
const FILE_BYTES: u64 = 512 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Anchor {
    /// The file's JSON, or its text if it is not JSON.
    pub(crate) contents: Json,
    pub(crate) hash: Hash,
}

/// What an entity's `entity.json` says, as far as it can be read.
#[derive(Debug, Default)]
pub(crate) struct Config {
    pub(crate) sound: EntityConfig,
    errors: Vec<FileError>,
    /// One of those, if it leaves the entity's groups or levels in doubt.
    pub(crate) access_error: Option<FileError>,
}

/// What the fleet needs of an entity's files.
#[derive(Debug, Default)]
pub(crate) struct Profile {
    pub(crate) config: EntityConfig,
    pub(crate) anchor: Option<Anchor>,
    pub(crate) errors: Vec<FileError>,
}

#[derive(Debug)]
pub(crate) struct EntityFiles {
    dir: PathBuf,
}

impl EntityFiles {
    pub(crate) fn at(dir: PathBuf) -> Self {
        Self { dir: std::path::absolute(&dir).unwrap_or(dir) }
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// The entities that have a folder, and what is wrong with the other folders.
    pub(crate) fn entities(&self) -> (Vec<Name>, Vec<FileError>) {
        let folders = match fs::read_dir(&self.dir) {
            Ok(folders) => folders.flatten().map(|file| file.path()).filter(|path| path.is_dir()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Default::default(),
            Err(error) => {
                let error = FileError { path: self.dir.clone(), problem: error.to_string() };
                return (Vec::new(), vec![error]);
            }
        };
        let (mut names, mut errors) = (Vec::new(), Vec::new());
        for path in folders {
            let folder = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            match Name::from_file_name(&folder) {
                Ok(name) if folder.starts_with('.') || name.is_bookkeeper() => {}
                Ok(name) if name.to_file_name() == folder || self.folder(&name).is_dir() => {
                    names.push(name);
                }
                Ok(name) => {
                    let problem = format!("is never read; call it {}", name.to_file_name());
                    errors.push(FileError { path, problem });
                }
                Err(_) => {}
            }
        }
        (names, errors)
    }

    pub(crate) fn anchor(&self, entity: &Name) -> Result<Option<Anchor>, FileError> {
        Ok(read_file(self.path(entity, ANCHOR))?
            .map(|bytes| Anchor { contents: json_or_text(&bytes), hash: Hash::of(&[&bytes]) }))
    }

    pub(crate) fn lens(&self, entity: &Name) -> Result<LensConfig, FileError> {
        let path = self.path(entity, LENS);
        match read_file(path.clone())? {
            Some(bytes) => {
                LensConfig::parse(&json_of(&bytes)).map_err(|problem| FileError { path, problem })
            }
            None => Ok(LensConfig::default()),
        }
    }

    pub(crate) fn config(&self, entity: &Name) -> Config {
        let path = self.path(entity, ENTITY);
        let mut config = Config::default();
        match read_file(path.clone()) {
            Ok(None) => {}
            Ok(Some(bytes)) => {
                let errors;
                (config.sound, errors) = EntityConfig::read(&json_of(&bytes));
                for cause in errors {
                    let error = FileError { path: path.clone(), problem: cause.problem.clone() };
                    if cause.concerns_access() {
                        config.access_error = Some(error.clone());
                    }
                    config.errors.push(error);
                }
            }
            Err(error) => (config.errors, config.access_error) = (vec![error.clone()], Some(error)),
        }
        config
    }

    /// One that cannot be read comes as a text, so that it is not taken for one that is absent.
    pub(crate) fn policy(&self, entity: &Name) -> Option<Json> {
        match read_file(self.path(entity, ENTITY)) {
            Ok(bytes) => bytes.as_deref().map(json_or_text),
            Err(error) => Some(Json::of(&error.to_string())),
        }
    }

    pub(crate) fn profile(&self, entity: &Name) -> Profile {
        let Config { sound: config, mut errors, .. } = self.config(entity);
        errors.extend(self.lens(entity).err());
        let anchor = self.anchor(entity).map_err(|error| errors.push(error)).ok().flatten();
        // An anchor may be plain text, but this one was meant to be JSON.
        let text = anchor.as_ref().and_then(|anchor| anchor.contents.to::<String>());
        let meant = text.filter(|text| text.trim_start().starts_with('{'));
        errors.extend(meant.and_then(|text| Json::parse(text.as_bytes()).err()).map(|error| {
            FileError { path: self.path(entity, ANCHOR), problem: error.to_string() }
        }));
        Profile { config, anchor, errors }
    }

    /// When the entity's `entity.json` was last written.
    pub(crate) fn configured_at(&self, entity: &Name) -> Option<Timestamp> {
        fs::metadata(self.path(entity, ENTITY)).ok()?.modified().ok()?.try_into().ok()
    }

    /// The files as they are, for a person to read.
    pub(crate) fn contents(&self, entity: &Name) -> loom_schemas::EntityFiles {
        let Profile { anchor, errors, .. } = self.profile(entity);
        let shown = |file| Some(json_or_text(&read_file(self.path(entity, file)).ok()??));
        loom_schemas::EntityFiles {
            dir: self.folder(entity).display().to_string(),
            identity_hash: anchor.as_ref().map(|anchor| anchor.hash),
            anchor: anchor.map(|anchor| anchor.contents),
            lens: shown(LENS),
            entity: shown(ENTITY),
            problems: errors.iter().map(ToString::to_string).collect(),
        }
    }

    pub(crate) fn folder(&self, entity: &Name) -> PathBuf {
        self.dir.join(entity.to_file_name())
    }

    fn path(&self, entity: &Name, file: &str) -> PathBuf {
        self.folder(entity).join(file)
    }
}

pub(crate) fn json_or_text(bytes: &[u8]) -> Json {
    let text = &json_of(bytes);
    Json::parse(text).unwrap_or_else(|_| Json::of(&String::from_utf8_lossy(text)))
}

pub(crate) fn read_file(path: PathBuf) -> Result<Option<Vec<u8>>, FileError> {
    let mut bytes = Vec::new();
    match File::open(&path).and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= FILE_BYTES => Ok(Some(bytes)),
        Ok(_) => Err(FileError { path, problem: "the file is over 512 KiB; shorten it".into() }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(FileError { path, problem: error.to_string() }),
    }
}
