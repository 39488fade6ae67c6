//! Reads a transcript on from where the last hook stopped. It has what no hook is told, such as
//! the replies between tool calls, and what a hook that failed has missed.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::Path,
};

use loom_schemas::{NewEntry, Piece, TurnId};
use serde::{Deserialize, Serialize};

use super::{Hook, entries_of, session::State};
use crate::runtime::{Memo, Recorder};

/// A place at which no call was waiting for its result.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bookmark {
    offset: u64,
    pub(super) memo: Memo,
}

#[derive(Default)]
pub(super) struct Read {
    /// Those that have not been sent yet.
    pub(super) entries: Vec<NewEntry>,
    /// All that it tells of, running calls too.
    pub(super) ids: HashSet<TurnId>,
}

impl Hook {
    /// `None` if there is more to read than `limit`. A transcript that cannot be read has nothing
    /// to add: some sessions have none.
    pub(super) fn follow(
        &self,
        state: &mut State,
        path: &Path,
        limit: u64,
        is_over: bool,
    ) -> Option<Read> {
        let size = path.metadata().ok().filter(|it| it.is_file() && path.to_str().is_some());
        let Some(size) = size.map(|file| file.len()) else { return Some(Read::default()) };
        let bookmark = state.bookmarks.get(path).filter(|bookmark| bookmark.offset <= size);
        let Bookmark { offset, memo } = bookmark.cloned().unwrap_or_else(|| {
            // A subagent's transcript belongs to the project of its session.
            let Memo { session, project, first_folder, .. } = state.memo.clone();
            Bookmark { offset: 0, memo: Memo { session, project, first_folder, ..Memo::default() } }
        });
        if size - offset > limit {
            return None;
        }
        let mut recorder = self.recorder();
        recorder.resume(memo);
        let Ok(offset) = self.read(path, offset, &mut recorder) else {
            return Some(Read::default());
        };
        let mut ids: HashSet<_> = recorder.running().cloned().collect();
        let is_at_rest = ids.is_empty() || is_over;
        recorder.end(!is_over);

        let mut entries = entries_of(&mut recorder);
        entries.retain(|entry| {
            let Some(id) = &entry.turn_id else { return true };
            ids.insert(id.clone());
            if is_at_rest { !state.sent.take(&[id]) } else { state.sent.count(&[id]) == 1 }
        });
        if is_at_rest {
            state.bookmarks.insert(path.to_owned(), Bookmark { offset, memo: recorder.memo });
        }
        Some(Read { entries, ids })
    }

    /// Returns where the last whole line ends.
    fn read(&self, path: &Path, mut offset: u64, recorder: &mut Recorder) -> io::Result<u64> {
        let mut file = BufReader::new(File::open(path)?);
        file.seek(SeekFrom::Start(offset))?;
        let mut adapter = self.runtime.adapter();
        for line in 1.. {
            let mut bytes = Vec::new();
            let end = offset + file.read_until(b'\n', &mut bytes)? as u64;
            if !bytes.ends_with(b"\n") {
                break;
            }
            recorder.read(&mut *adapter, &Piece { line, span: offset..end, bytes });
            offset = end;
        }
        Ok(offset)
    }
}
