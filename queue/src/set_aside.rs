//! Lines that were refused, kept with the reason until they are tried again.

use std::{collections::HashSet, io, path::PathBuf};

use jiff::Timestamp;
use loom_schemas::{Json, Masker, NewEntry, Object, TurnId};
use serde::{Deserialize, Serialize};

use crate::{Error, Queue, day_file};

/// Not `.jsonl`, so that it is never taken for a file to send.
pub(crate) const SET_ASIDE_FILE: &str = "set-aside.ndjson";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Refusal {
    reason: String,
    at: Timestamp,
    /// Tells a line set aside twice, around a crash, from two equal lines.
    id: TurnId,
    /// The entry as an object, where a person can mend it; or as a string, if it is not JSON.
    pub(crate) entry: Json,
}

impl Refusal {
    pub(crate) fn new(id: TurnId, line: &[u8], reason: String, at: Timestamp) -> Self {
        let object = Json::parse(line).ok().filter(|json| json.to::<Object>().is_some());
        let entry = object.unwrap_or_else(|| Json::of(&String::from_utf8_lossy(line)));
        Self { reason, at, id, entry }
    }

    fn masked(&self, masker: &Masker) -> Self {
        // It may be no valid entry, so it is masked as one's payload.
        let mut carrier = NewEntry::default();
        carrier.raw = Some(self.entry.clone());
        masker.mask_entry(&mut carrier);
        let entry = carrier.raw.unwrap_or_else(|| self.entry.clone());
        Self {
            reason: masker.mask(&self.reason).into_owned(),
            at: self.at,
            id: self.id.clone(),
            entry,
        }
    }

    fn line(&self) -> String {
        match self.entry.to::<Object>() {
            Some(mut entry) => {
                // So that a retry which is cut short and run again stores the entry once.
                if entry.get::<Json>("turn_id").is_none() {
                    entry.set("turn_id", &self.id);
                }
                Json::of(&entry).text().to_owned()
            }
            None => self.entry.to().unwrap_or_else(|| self.entry.text().to_owned()),
        }
    }
}

impl Queue {
    /// The file in which refused lines are kept.
    pub fn set_aside_path(&self) -> PathBuf {
        self.dir.join(SET_ASIDE_FILE)
    }

    /// Puts every line that was set aside back in the queue. Returns how many there were.
    pub fn requeue_set_aside(&self, now: Timestamp) -> Result<u64, Error> {
        self.run(|| {
            if self.read_set_aside()?.is_empty() {
                return Ok(0);
            }
            let _lock = self.lock()?;
            let lines = self.read_set_aside()?;
            self.append(&day_file(now), (lines.join("\n") + "\n").as_bytes())?;
            self.disk.remove(&self.set_aside_path())?;
            self.disk.sync_dir(&self.dir)?;
            Ok(lines.len() as u64)
        })
    }

    /// The caller holds the queue's lock.
    pub(crate) fn set_aside(&self, refusals: &[Refusal]) -> io::Result<()> {
        if refusals.is_empty() {
            return Ok(());
        }
        // A script's line may hold a credential, and this file outlasts the script's own.
        let masked: Vec<_> = refusals.iter().map(|refusal| refusal.masked(&self.masker)).collect();
        self.append(SET_ASIDE_FILE, Json::lines(&masked).as_bytes())
    }

    /// Each refused entry as a line of the queue. One spoiled by an edit is returned as it is.
    pub(crate) fn read_set_aside(&self) -> io::Result<Vec<String>> {
        let bytes = self.disk.read(&self.set_aside_path())?.unwrap_or_default();
        let mut seen = HashSet::new();
        let line = |line: &str| match serde_json::from_str::<Refusal>(line) {
            Ok(refusal) => seen.insert(refusal.id.clone()).then(|| refusal.line()),
            Err(_) => (!line.trim().is_empty()).then(|| line.to_owned()),
        };
        Ok(String::from_utf8_lossy(&bytes).lines().filter_map(line).collect())
    }
}
