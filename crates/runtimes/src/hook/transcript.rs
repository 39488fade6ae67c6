//! Reads a transcript on from where the last hook stopped. It has what no hook is told, such as
//! the replies between tool calls, and what a hook that failed has missed.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    ops::Range,
    path::Path,
};

use loom_schemas::{Json, NewEntry, Piece, TurnId};
use serde::{Deserialize, Serialize};

use super::{Hook, entries_of, session::State};
use crate::recorder::{ParserState, Recorder};

/// About the most that is read again at each run.
const REREAD_BYTES: u64 = 256 << 10;

/// A place at which no call was waiting for its result, and no reply for its tokens.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bookmark {
    offset: u64,
    pub(super) parser: ParserState,
}

/// What the hook knows to be over, which the transcript may not say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ended {
    Nothing,
    Turn,
    Session,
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
        ended: Ended,
    ) -> Option<Read> {
        let size = path.metadata().ok().filter(|file| file.is_file() && path.to_str().is_some());
        let Some(size) = size.map(|file| file.len()) else { return Some(Read::default()) };
        let bookmark = state.bookmarks.get(path).filter(|bookmark| bookmark.offset <= size);
        let Bookmark { offset, parser } = bookmark.cloned().unwrap_or_else(|| {
            // A subagent's transcript belongs to the project of its session.
            let ParserState { session, site, first_folder, .. } = state.parser.clone();
            Bookmark {
                offset: 0,
                parser: ParserState { session, first_folder, site, ..ParserState::default() },
            }
        });
        if size - offset > limit {
            return None;
        }
        let resumed = || {
            let mut recorder = self.recorder();
            (recorder.path, recorder.forked_at) = (Some(path.to_owned()), state.forked_at);
            recorder.resume(ParserState {
                site: state.parser.site.clone(),
                first_folder: state.parser.first_folder.clone(),
                ..parser.clone()
            });
            recorder
        };
        let mut recorder = resumed();
        let Ok((end, rest)) = self.read(path, offset..size, &mut recorder) else {
            return Some(Read::default());
        };
        if recorder.parser.compactions > state.compactions && !recorder.parser.is_subagent {
            state.compactions = recorder.parser.compactions;
            state.session.forget();
        }
        let mut ids: HashSet<_> = recorder.running().cloned().collect();
        let is_at_rest = recorder.is_at_rest() || ended == Ended::Session;
        if ended == Ended::Turn {
            recorder.place_turn();
        }
        recorder.end(ended != Ended::Session);
        let mut entries = entries_of(&mut recorder);
        ids.extend(entries.iter().filter_map(|entry| entry.turn_id.clone()));
        let fingerprints: Vec<_> = entries.iter().map(fingerprint).collect();

        // Some transcripts never end at rest, and the part that is read again must not grow without end.
        let passed = if is_at_rest {
            Some((fingerprints.clone(), Bookmark { offset: end, parser: recorder.parser }))
        } else if rest - offset > REREAD_BYTES {
            let mut recorder = resumed();
            self.read(path, offset..rest, &mut recorder).ok().map(|_| {
                let passed = entries_of(&mut recorder).iter().map(fingerprint).collect();
                (passed, Bookmark { offset: rest, parser: recorder.parser })
            })
        } else {
            None
        };
        let mut is_unsent = fingerprints.iter().map(|it| state.sent.count(&[it]) == 1);
        entries.retain(|_| is_unsent.next() == Some(true));
        if let Some((passed, bookmark)) = passed {
            for fingerprint in &passed {
                state.sent.take(&[fingerprint]);
            }
            state.bookmarks.insert(path.to_owned(), bookmark);
        }
        Some(Read { entries, ids })
    }

    /// Returns where the last whole line ends, and the last place at which the recorder was at rest.
    fn read(
        &self,
        path: &Path,
        span: Range<u64>,
        recorder: &mut Recorder,
    ) -> io::Result<(u64, u64)> {
        let mut file = BufReader::new(File::open(path)?);
        file.seek(SeekFrom::Start(span.start))?;
        let (mut adapter, mut offset, mut rest) = (self.runtime.adapter(), span.start, span.start);
        for line in 1.. {
            let mut bytes = Vec::new();
            let end = offset + file.read_until(b'\n', &mut bytes)? as u64;
            if !bytes.ends_with(b"\n") || end > span.end {
                break;
            }
            recorder.read(&mut *adapter, &Piece { line, span: offset..end, bytes });
            offset = end;
            rest = if recorder.is_at_rest() { end } else { rest };
        }
        adapter.flush(recorder);
        Ok((offset, rest))
    }
}

/// An entry's id, with what a transcript may know better than a hook. One that differs is sent again.
pub(super) fn fingerprint(entry: &NewEntry) -> String {
    let known = ["usage", "outcome", "sender"].map(|key| entry.context.get::<Json>(key));
    Json::of(&(&entry.turn_id, &entry.event_type, &entry.project, known)).text().to_owned()
}
