//! Finds the session that a record of Claude Code's was first written in.
//!
//! A fork's file begins with copies of its parent's records, under the fork's own session id, and most
//! versions do not mark them. But a copy keeps its id, its time and its words, and its file lies beside
//! the parent's. So each folder is read once, and a record belongs to the oldest file that has it.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::UNIX_EPOCH,
};

use loom_schemas::{Hash, Json};
use serde::Deserialize;

/// What is known of the folders that one import has come to. Cloning it shares that.
#[derive(Clone, Debug, Default)]
pub(crate) struct Forks(Arc<Mutex<Index>>);

#[derive(Debug, Default)]
struct Index {
    folders: HashSet<PathBuf>,
    sessions: HashMap<u128, Arc<str>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    uuid: String,
    timestamp: Json,
    session_id: String,
    message: Option<UserMessage>,
    /// On some copies, each of these names the session that the request was made in.
    request_session_id: Option<String>,
    #[serde(rename = "session_id")]
    first_session_id: Option<String>,
    forked_from: Option<Json>,
}

#[derive(Deserialize)]
struct UserMessage {
    content: Json,
}

impl Record {
    fn key(&self) -> u128 {
        let words: String = self.message.iter().flat_map(|it| it.content.strings()).collect();
        Hash::of(&[self.uuid.as_bytes(), self.timestamp.text().as_bytes(), words.as_bytes()])
            .short()
    }

    fn is_marked_as_copy(&self) -> bool {
        let mut named = self.request_session_id.iter().chain(&self.first_session_id);
        self.forked_from.is_some() || named.any(|session| *session != self.session_id)
    }
}

impl Forks {
    /// The session in which a record of the file at `path` was first written.
    pub(crate) fn first_session(&self, path: Option<&Path>, record: &Json) -> Option<Arc<str>> {
        let record: Record = record.to()?;
        let mut index = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(folder) = path.and_then(Path::parent).filter(|it| !index.folders.contains(*it))
        {
            index.folders.insert(folder.to_owned());
            index.add(folder);
        }
        Some(Arc::clone(
            index.sessions.entry(record.key()).or_insert_with(|| record.session_id.into()),
        ))
    }
}

impl Index {
    fn add(&mut self, folder: &Path) {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
        let paths =
            paths.filter(|path| path.is_file() && path.extension().is_some_and(|it| it == "jsonl"));
        let mut files: Vec<_> =
            paths.filter_map(|path| read(&path).map(|(age, keys)| (age, path, keys))).collect();
        files.sort_unstable();
        for (key, session) in files.into_iter().flat_map(|(.., keys)| keys) {
            self.sessions.entry(key).or_insert(session);
        }
    }
}

/// Whether a file is known to be a fork's, the second in which it was made, and for files that were
/// copied together its length.
type Age = (bool, Option<u64>, usize);

/// The digests of some records' ids, each with its session.
type Records = Vec<(u128, Arc<str>)>;

/// `None` if it is not a transcript of Claude Code's.
fn read(path: &Path) -> Option<(Age, Records)> {
    const SAMPLE_LINES: usize = 50;
    let file = File::open(path).ok()?;
    let made = file.metadata().and_then(|file| file.created().or_else(|_| file.modified())).ok();
    let (mut keys, mut is_fork) = (Records::new(), false);
    for (nth, line) in BufReader::new(file).split(b'\n').map_while(Result::ok).enumerate() {
        let Ok(record) = serde_json::from_slice::<Record>(&line) else {
            if nth > SAMPLE_LINES && keys.is_empty() {
                return None;
            }
            continue;
        };
        is_fork |= record.is_marked_as_copy();
        let last = keys.last().map(|(_, session)| session).filter(|it| ***it == *record.session_id);
        keys.push((record.key(), last.cloned().unwrap_or_else(|| record.session_id.into())));
    }
    let second = made.and_then(|time| Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs()));
    Some(((is_fork, second, keys.len()), keys))
}
