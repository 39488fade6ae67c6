//! A hook must not disturb its runtime, so it writes its faults down for `loom doctor`.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use loom_disk::{Disk, RealDisk};
use loom_schemas::{Json, mask, text::one_line};
use serde::{Deserialize, Serialize};

use crate::runtime::Runtime;

/// Past this size the log starts again, and the one before is kept.
const FILE_BYTES: u64 = 256 << 10;
const MESSAGE_BYTES: usize = 500;

/// Something that went wrong in a hook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookError {
    /// When.
    pub ts_utc: Timestamp,
    /// The runtime, unless the fault was that none was named.
    pub runtime: Option<String>,
    /// What.
    pub message: String,
}

/// The log of a home's hook faults.
#[derive(Clone, Debug)]
pub struct ErrorLog(PathBuf);

impl ErrorLog {
    /// The log in this home.
    pub fn at(home: &Path) -> Self {
        Self(home.join("hooks/faults.jsonl"))
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes a fault down, if the disk allows.
    pub fn note(&self, runtime: Option<Runtime>, message: &str) {
        let error = HookError {
            ts_utc: Timestamp::now(),
            runtime: runtime.map(|runtime| runtime.to_string()),
            message: one_line(&mask(message), MESSAGE_BYTES),
        };
        let _ = self.append(&Json::lines(&[error]));
    }

    /// The faults, the oldest first.
    pub fn read(&self) -> Vec<HookError> {
        let texts = [&self.earlier(), &self.0].map(|it| fs::read_to_string(it).unwrap_or_default());
        texts.concat().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Forgets every fault.
    pub fn clear(&self) -> io::Result<()> {
        let remove = |path: &Path| if path.exists() { fs::remove_file(path) } else { Ok(()) };
        remove(&self.earlier()).and_then(|()| remove(&self.0))
    }

    fn append(&self, line: &str) -> io::Result<()> {
        self.0.parent().map_or(Ok(()), |dir| RealDisk.create_dir(dir))?;
        if self.0.metadata().is_ok_and(|file| file.len() > FILE_BYTES) {
            fs::rename(&self.0, self.earlier())?;
        }
        let mut options = File::options();
        options.append(true).create(true).mode(0o600).open(&self.0)?.write_all(line.as_bytes())
    }

    fn earlier(&self) -> PathBuf {
        self.0.with_extension("1.jsonl")
    }
}
