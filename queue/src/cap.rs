//! Gives up entries of a full queue, and keeps count of them: first those that can be read again, and the
//! oldest first.

use std::io;

use jiff::Timestamp;
use loom_schemas::{Name, NewEntry, TurnId, event_type, text::count};
use serde::{Deserialize, Serialize};

use crate::{
    Queue,
    files::{COPIES, QueueFile},
};

/// The most that one entity's queue holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap {
    /// In entries.
    pub entries: u64,
    /// In bytes.
    pub bytes: u64,
}

impl Default for Cap {
    fn default() -> Self {
        Self { entries: 10_000, bytes: 100_000_000 }
    }
}

/// Entries that were given up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gap {
    id: TurnId,
    pub(crate) count: u64,
    first: Timestamp,
    last: Timestamp,
}

impl Gap {
    /// The entry that tells the loom of the loss.
    pub(crate) fn report(&self, entity: &Name) -> NewEntry {
        let content = format!(
            "{} from {} to {} never reached the loom: the offline queue was full.",
            count(self.count, "entry"),
            self.first,
            self.last
        );
        let mut entry = NewEntry::new(entity.clone(), content)
            .with_turn_id(self.id.clone())
            .with_event_type(Name::known(event_type::GAP));
        entry.context.set("count", &self.count);
        entry.context.set("first_utc", &self.first);
        entry.context.set("last_utc", &self.last);
        entry
    }
}

impl Queue {
    /// Returns how many entries it gave up. The caller holds the queue's lock.
    pub(crate) fn apply_cap(&self, now: Timestamp) -> io::Result<u64> {
        let mut state = self.load_state()?;
        let mut files = self.files(&state)?;
        let total = |count: fn(&QueueFile) -> io::Result<u64>| {
            files.iter().map(count).sum::<io::Result<u64>>()
        };
        let mut bytes = total(|file| Ok(file.bytes_left()))?;
        if bytes <= self.cap.bytes && total(QueueFile::count_lines)? <= self.cap.entries {
            return Ok(0);
        }
        let mut entries = total(QueueFile::count_entries)?;

        files.sort_by_key(|file| !file.name.contains(COPIES));
        let mut given_up = 0;
        let mut spent = Vec::new();
        for (at, file) in files.iter_mut().enumerate() {
            if entries <= self.cap.entries && bytes <= self.cap.bytes {
                break;
            }
            self.claim(file)?;
            let mut done = file.done;
            let mut pieces = file.pieces();
            while entries > self.cap.entries || bytes > self.cap.bytes {
                let Some(piece) = pieces.next().transpose()? else {
                    spent.push(at);
                    break;
                };
                let time = NewEntry::parse(&piece.bytes).ok().and_then(|entry| entry.ts_utc);
                let time = time.map_or_else(|| file.modified(now), Ok)?;
                let new_gap = || Gap { id: TurnId::generate(), count: 0, first: time, last: time };
                let gap = state.open_gap.get_or_insert_with(new_gap);
                (gap.count, gap.first, gap.last) =
                    (gap.count + 1, gap.first.min(time), gap.last.max(time));
                bytes -= piece.span.end - done;
                entries -= 1;
                given_up += 1;
                done = piece.span.end;
            }
            state.done.insert(file.name.clone(), done);
        }
        self.save_state(&state)?;
        for file in spent.into_iter().map(|at| &files[at]) {
            if !self.disk.may_have_writers(&self.dir.join(&file.name)) && !file.has_grown()? {
                self.forget(&file.name)?;
            }
        }
        Ok(given_up)
    }

    /// Removes a claimed file, and only then its offset. The caller holds the queue's lock.
    pub(crate) fn forget(&self, name: &str) -> io::Result<()> {
        match self.disk.remove(&self.dir.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => self.disk.sync_dir(&self.dir)?,
        }
        let mut state = self.load_state()?;
        state.done.remove(name);
        self.save_state(&state)
    }
}
