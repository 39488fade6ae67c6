//! The ledger's files in a home.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use loom_disk::{Disk, RealDisk};
use loom_schemas::{Hash, Head, Json, Token};
use loom_store::{DigestKey, Masks, Tombstones};
use serde::{Deserialize, Serialize};

const LINES: &str = "ledger.jsonl";
const KEY: &str = "digest.key";

/// One taking-back, or one change of tokens.
#[serde_with::apply(_ => #[serde(skip_serializing_if = "loom_store::is_default")])]
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Line {
    /// The entry that it is from, or none at all once the log is known to have lost that.
    pub(crate) head: Head,
    /// With the id of each entry that was taken back.
    pub(crate) tombstones: Tombstones,
    pub(crate) lifted: Tombstones,
    /// Those of them that were only built on what was asked for, and others that were flagged for it.
    pub(crate) cascaded: Vec<u128>,
    pub(crate) flagged: Vec<u128>,
    /// For those that were replaced by a masked copy.
    pub(crate) masks: BTreeMap<u128, Masks>,
    pub(crate) restored: Vec<u128>,
    pub(crate) revoked: Option<Token>,
}

/// The ledger of one home. Only the holder of the home's lock writes to it.
pub(crate) struct LedgerFile(PathBuf);

impl LedgerFile {
    pub(crate) fn at(home: &Path) -> Self {
        Self(home.to_owned())
    }

    /// Whether a server has kept one here. It leaves its key even if nothing is ever taken back.
    pub(crate) fn exists(&self) -> bool {
        [KEY, LINES].iter().any(|name| self.0.join(name).exists())
    }

    /// The last `seq` that it has a line for.
    pub(crate) fn last_seq(&self) -> u64 {
        self.read().unwrap_or_default().iter().map(|line| line.head.seq).max().unwrap_or(0)
    }

    /// A line that a crash cut short is passed over, and is written again from the log.
    pub(crate) fn read(&self) -> io::Result<Vec<Line>> {
        let bytes = RealDisk.read(&self.0.join(LINES))?.unwrap_or_default();
        Ok(bytes
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect())
    }

    pub(crate) fn append(&self, lines: &[Line]) -> io::Result<()> {
        let file = RealDisk.open_to_append(&self.0.join(LINES))?;
        // The line break ends whatever half a line is there.
        file.append(format!("\n{}", Json::lines(lines).trim_end()).as_bytes())?;
        file.sync()?;
        RealDisk.sync_dir(&self.0)
    }

    pub(crate) fn replace(&self, lines: &[Line]) -> io::Result<()> {
        RealDisk.replace(&self.0.join(LINES), Json::lines(lines).trim_end().as_bytes())
    }

    /// Whether this home's loom has ever had a token.
    pub(crate) fn is_locked(&self) -> bool {
        self.0.join(loom_schemas::LOCKED_FILE).exists()
    }

    pub(crate) fn lock(&self) -> io::Result<()> {
        if self.is_locked() {
            Ok(())
        } else {
            RealDisk.replace(&self.0.join(loom_schemas::LOCKED_FILE), b"")
        }
    }

    pub(crate) fn key(&self) -> io::Result<Option<DigestKey>> {
        let text = RealDisk.read(&self.0.join(KEY))?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&text).trim().parse::<Hash>().ok().map(DigestKey))
    }

    pub(crate) fn keep_key(&self, key: DigestKey) -> io::Result<()> {
        if self.key()?.is_some_and(|kept| kept.0 == key.0) {
            return Ok(());
        }
        RealDisk.replace(&self.0.join(KEY), key.0.to_string().as_bytes())
    }

    /// Takes over what another home of the same loom remembers.
    pub(crate) fn adopt(&self, other: &Self) -> io::Result<()> {
        RealDisk.create_dir(&self.0)?;
        let (own, mut lines) = (self.read()?, other.read()?);
        lines.retain(|line| line.head.seq == 0 || own.iter().all(|known| known.head != line.head));
        if !lines.is_empty() {
            self.append(&lines)?;
        }
        other.key()?.map_or(Ok(()), |key| self.keep_key(key))?;
        if other.is_locked() { self.lock() } else { Ok(()) }
    }
}
