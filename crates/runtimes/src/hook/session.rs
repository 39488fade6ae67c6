//! What one run of a hook leaves for the next in its session.
//!
//! It holds no word of the session, so there is nothing in it to mask or to erase. Losing it costs
//! only a repeated briefing and some duplicates that the server drops, so it is never synced.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::{self, Read},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use loom_client::session::SessionState;
use loom_disk::{Disk, RealDisk};
use loom_schemas::{Json, NewEntry, TurnId};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::transcript::Bookmark;
use crate::{
    recorder::{Occurrences, ParserState},
    runtime::Runtime,
};

const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// What the hooks themselves have told.
    pub(super) parser: ParserState,
    pub(super) bookmarks: BTreeMap<PathBuf, Bookmark>,
    /// When the session was forked from another.
    pub(super) forked_at: Option<Timestamp>,
    /// What has been sent from beyond a bookmark.
    pub(super) sent: Occurrences,
    pub(super) has_spoken: bool,
    /// Those that the transcript has told of.
    pub(super) compactions: u32,
    pub(super) session: SessionState,
}

impl State {
    /// Gives entries the session's identity.
    pub(super) fn stamped(&self, mut entries: Vec<NewEntry>) -> Vec<NewEntry> {
        for entry in &mut entries {
            entry.identity_hash = self.session.identity_hash.map(|hash| hash.to_string());
        }
        entries
    }

    /// Whether the session has seen anything that was not captured.
    pub(super) fn has_withheld(&self) -> bool {
        self.parser.has_withheld || self.bookmarks.values().any(|it| it.parser.has_withheld)
    }

    /// Keeps only what a resumed session needs.
    pub(super) fn close(&mut self) {
        (self.parser.occurrences, self.parser.turn, self.sent, self.has_spoken) =
            Default::default();
    }
}

pub(super) struct SessionFile {
    pub(super) state: State,
    /// Locked, or else `None`.
    file: Option<(File, PathBuf)>,
}

impl SessionFile {
    /// Hooks run side by side when tools do. One that cannot have its turn within `wait` goes on
    /// with a copy that it will not save.
    pub(super) async fn open(
        home: &Path,
        runtime: Runtime,
        key: [&str; 2],
        wait: Duration,
    ) -> Result<Self, String> {
        let dir = folder(home, runtime);
        let path = dir.join(format!("{}.json", TurnId::derive(&key)));
        let open = async {
            RealDisk.create_dir(&dir)?;
            let mut options = File::options();
            let mut file = options.read(true).write(true).create(true).mode(0o600).open(&path)?;
            let until = Instant::now() + wait;
            let is_locked = loop {
                match file.try_lock() {
                    Err(TryLockError::WouldBlock) if Instant::now() < until => {
                        sleep(Duration::from_millis(2)).await;
                    }
                    locked => break locked.is_ok(),
                }
            };
            let mut bytes = Vec::new();
            if file.read_to_end(&mut bytes)? == 0 {
                remove_old(&dir);
            }
            let state = serde_json::from_slice(&bytes).unwrap_or_default();
            Ok(Self { state, file: is_locked.then(|| (file, path.clone())) })
        };
        open.await.map_err(|error: io::Error| format!("{}: {error}", path.display()))
    }

    pub(super) fn unsaved() -> Self {
        Self { state: State::default(), file: None }
    }

    pub(super) fn save(self) -> Result<(), String> {
        let Some((file, path)) = self.file else { return Ok(()) };
        let state = Json::of(&self.state);
        let bytes = state.text().as_bytes();
        let written = file.write_all_at(bytes, 0).and_then(|()| file.set_len(bytes.len() as u64));
        written.map_err(|error| format!("{}: {error}", path.display()))
    }
}

pub(super) fn last_used(home: &Path, runtime: Runtime) -> Option<Timestamp> {
    files(&folder(home, runtime)).map(|(_, time)| time).max()?.try_into().ok()
}

pub(super) fn folder(home: &Path, runtime: Runtime) -> PathBuf {
    home.join("hooks").join(runtime.name())
}

fn files(dir: &Path) -> impl Iterator<Item = (PathBuf, SystemTime)> {
    let files = fs::read_dir(dir).into_iter().flatten().flatten();
    files.filter_map(|file| Some((file.path(), file.metadata().ok()?.modified().ok()?)))
}

fn remove_old(dir: &Path) {
    for (path, _) in files(dir).filter(|(_, time)| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
        let _ = fs::remove_file(path);
    }
}
