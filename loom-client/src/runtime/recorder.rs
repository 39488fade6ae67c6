//! Makes entries of what an adapter reads: it knows the session and the project, pairs calls with
//! their results, and derives the ids.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use loom_schemas::{
    Hash, Json, Masker, NewEntry, Piece, TurnId, event_type,
    turn::{Call, Origin, project_of_remote},
};
use serde::{Deserialize, Serialize};

use super::{Adapter, Runtime, Skip};
use crate::{
    Withheld,
    capture::{Capture, Place},
    import::{Found, Options},
    repository_of,
};

/// Counts equal things, so that their ids can differ. It holds only hashes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Tally(BTreeMap<u64, u32>);

impl Tally {
    /// Counts one more of these, and says how many that makes.
    pub(crate) fn count(&mut self, parts: &[&str]) -> u32 {
        let count = self.0.entry(Self::key(parts)).or_default();
        *count += 1;
        *count
    }

    /// Counts one of these less, if there is one.
    pub(crate) fn take(&mut self, parts: &[&str]) -> bool {
        self.0.remove(&Self::key(parts)).is_some()
    }

    /// The id of the next of these.
    pub(crate) fn id(&mut self, parts: &[&str]) -> TurnId {
        Self::nth_id(parts, self.count(parts))
    }

    pub(super) fn nth_id(parts: &[&str], nth: u32) -> TurnId {
        let first = TurnId::derive(parts);
        if nth == 1 { first } else { TurnId::derive(&[&first, &nth.to_string()]) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn key(parts: &[&str]) -> u64 {
        let bytes: Vec<_> = parts.iter().flat_map(|part| [part.as_bytes(), b"\0"]).collect();
        (Hash::of(&bytes).short() >> 64) as u64
    }
}

/// What earlier records told that later ones need. A hook keeps it on disk, so it has no words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Memo {
    pub(crate) session: String,
    /// From the first folder named. The working folder moves during a session; its project does not.
    pub(crate) project: Option<String>,
    pub(crate) first_folder: String,
    pub(crate) model: Option<String>,
    pub(crate) turn: String,
    /// Whether another agent, and not a person, gives the prompts.
    pub(crate) is_subagent: bool,
    /// Whether anything was left out, which a summary of the session might tell all the same.
    pub(crate) has_withheld: bool,
    pub(crate) tally: Tally,
}

/// A call that waits for its result.
struct Started {
    line: u64,
    id: TurnId,
    origin: Result<Origin, Withheld>,
    folder: PathBuf,
    call: Call,
}

pub(crate) struct Recorder {
    runtime: Runtime,
    options: Options,
    written_by: &'static str,
    pub(crate) memo: Memo,
    pub(crate) line: u64,
    pub(crate) time: Option<Timestamp>,
    pub(crate) found: VecDeque<Found>,
    /// What may be captured of any session, and of this one.
    capture: Capture,
    session_capture: Capture,
    folder: PathBuf,
    waiting: HashMap<String, Started>,
    /// A transcript can tell one thing twice.
    given: HashSet<TurnId>,
}

impl Recorder {
    pub(crate) fn new(runtime: Runtime, options: Options, written_by: &'static str) -> Self {
        Self {
            runtime,
            options,
            written_by,
            memo: Memo::default(),
            line: 0,
            time: None,
            found: VecDeque::new(),
            capture: Capture::default(),
            session_capture: Capture::default(),
            folder: PathBuf::new(),
            waiting: HashMap::new(),
            given: HashSet::new(),
        }
    }

    /// Leaves out what may not be captured.
    pub(crate) fn keep_to(&mut self, capture: Capture) {
        (self.session_capture, self.capture) = (capture.clone(), capture);
    }

    /// Has an adapter read one record of a transcript.
    pub(crate) fn read(&mut self, adapter: &mut dyn Adapter, piece: &Piece) {
        self.line = piece.line;
        let record = Json::parse(&piece.bytes).map_err(|_| Skip::Broken);
        let skipped = record.and_then(|record| adapter.read(&record, self)).err();
        self.found.extend(skipped.map(Into::into));
    }

    /// Goes on in this session, or else begins it.
    pub(crate) fn session(&mut self, session: &str) {
        if self.memo.session != session {
            self.abandon_calls();
            self.memo = Memo { session: session.to_owned(), ..Memo::default() };
            (self.session_capture, self.folder) = (self.capture.clone(), PathBuf::new());
        }
    }

    /// Notes the working folder. `remote` names its project if the folder is gone.
    pub(crate) fn enter(&mut self, folder: &str, remote: Option<&str>) {
        if self.memo.project.is_none() && !folder.is_empty() {
            self.memo.project = Some(project_of(folder, remote));
            folder.clone_into(&mut self.memo.first_folder);
        }
        if self.folder.as_os_str() != folder && !folder.is_empty() {
            self.folder = folder.into();
            self.session_capture = self.capture.for_session(self.first_place());
        }
    }

    fn first_place(&self) -> Place<'_> {
        let folder = Some(Path::new(&self.memo.first_folder)).filter(|it| it.is_absolute());
        Place { project: self.memo.project.as_deref(), folder }
    }

    /// Goes on from what an earlier recorder knew.
    pub(crate) fn resume(&mut self, memo: Memo) {
        self.memo = memo;
        self.enter(&self.memo.first_folder.clone(), None);
    }

    /// What the next entry has in common with its neighbours, unless it may not be captured.
    pub(crate) fn origin(&self) -> Result<Origin, Withheld> {
        let capture = &self.session_capture;
        if let Some(why) = capture.of_work(self.first_place(), self.time) {
            return Err(why);
        }
        let has_moved =
            self.folder.is_absolute() && self.folder.as_os_str() != &*self.memo.first_folder;
        // A session whose folder is unknown may have worked anywhere.
        let is_stray =
            self.memo.project.is_none() && (self.memo.is_subagent || !capture.shares_all());
        if capture.is_selective()
            && (is_stray || (has_moved && capture.withholds_path(&self.folder, self.time)))
        {
            return Err(Withheld::Ignored);
        }
        let source = self.options.source.clone().unwrap_or_else(|| self.runtime.entity());
        let mut origin = Origin::new(source, self.runtime.entity(), self.written_by);
        origin.session = Some(self.memo.session.clone()).filter(|session| !session.is_empty());
        (origin.project, origin.model) = (self.memo.project.clone(), self.memo.model.clone());
        (origin.time, origin.group) = (self.time, capture.group().map(Into::into));
        origin.masker = capture.masker().clone();
        Ok(origin)
    }

    /// The id of the one thing in this session that has this key.
    pub(super) fn id(&self, key: &[&str]) -> TurnId {
        TurnId::derive(&[&[self.runtime.name(), &self.memo.session], key].concat())
    }

    /// The id of the next thing in this session that has this key.
    pub(super) fn next_id(&mut self, key: &[&str]) -> TurnId {
        self.memo.tally.id(&[&[self.runtime.name(), &self.memo.session], key].concat())
    }

    /// Records what the agent was told. One agent's brief to another is no person's prompt.
    pub(super) fn prompt(&mut self, id: TurnId, text: &str) -> Option<&mut NewEntry> {
        let kind =
            if self.memo.is_subagent { event_type::COORDINATION } else { event_type::PROMPT };
        self.say(id, kind, text)
    }

    pub(super) fn reply(&mut self, id: TurnId, text: &str) {
        self.say(id, event_type::MODEL_RESPONSE, text);
    }

    pub(super) fn say(
        &mut self,
        id: TurnId,
        event_type: &'static str,
        text: &str,
    ) -> Option<&mut NewEntry> {
        let may_tell = event_type == event_type::WORKING_COPY && self.memo.has_withheld;
        let origin =
            self.origin().and_then(|it| if may_tell { Err(Withheld::Ignored) } else { Ok(it) });
        self.memo.has_withheld |=
            event_type == event_type::PROMPT && Masker::off().mask_words(text) != text;
        self.give(self.line, id, origin, |origin, id| origin.said(id, event_type, text))
    }

    /// Records a call that has its result, or never will.
    pub(super) fn call(&mut self, id: TurnId, call: &Call) {
        let origin = self.origin().and_then(|origin| self.check_paths(origin, call, &self.folder));
        self.give(self.line, id, origin, |origin, id| origin.called(id, call));
    }

    /// Holds a call until the result with the same key is read.
    pub(super) fn start(&mut self, key: &str, id: TurnId, call: Call) {
        let started = Started {
            line: self.line,
            id,
            origin: self.origin(),
            folder: self.folder.clone(),
            call,
        };
        // Some providers use a key again.
        if let Some(earlier) = self.waiting.insert(key.to_owned(), started) {
            self.close(earlier);
        }
    }

    /// Records a waiting call with its result. Returns the result if no call waits for it.
    pub(super) fn finish(&mut self, key: &str, output: String, failed: bool) -> Option<String> {
        let Some(started) = self.waiting.remove(key) else { return Some(output) };
        self.close(Started { call: started.call.answered(output, failed), ..started });
        None
    }

    /// Drops a waiting call, which other entries tell better.
    pub(super) fn forget(&mut self, key: &str) {
        self.waiting.remove(key);
    }

    pub(super) fn is_waiting_for(&self, key: &str) -> bool {
        self.waiting.contains_key(key)
    }

    /// The ids of the calls that wait.
    pub(crate) fn running(&self) -> impl Iterator<Item = &TurnId> {
        self.waiting.values().map(|started| &started.id)
    }

    /// The session has moved on, so the calls that wait will get no result.
    pub(super) fn abandon_calls(&mut self) {
        let mut calls: Vec<_> = self.waiting.drain().map(|(_, started)| started).collect();
        calls.sort_by_key(|started| started.line);
        for started in calls {
            self.close(started);
        }
    }

    /// Ends a transcript. The first write of an id stands, so a call that may yet get its result
    /// is not recorded without it.
    pub(crate) fn end(&mut self, is_growing: bool) {
        if is_growing {
            self.found.extend(self.waiting.drain().map(|_| Found::Running));
        }
        self.abandon_calls();
        self.given.clear();
    }

    /// Ends a session that was last active at `self.time`.
    pub(crate) fn end_session(&mut self) {
        self.end(self.may_be_running(self.time));
    }

    /// Whether something that began at this time may still be going on.
    pub(super) fn may_be_running(&self, began: Option<Timestamp>) -> bool {
        let is_recent = |time| Timestamp::now().duration_since(time) < Options::RECENT;
        self.options.growing && began.is_none_or(is_recent)
    }

    fn close(&mut self, Started { line, id, origin, folder, call }: Started) {
        let origin = origin.and_then(|origin| self.check_paths(origin, &call, &folder));
        self.give(line, id, origin, |origin, id| origin.called(id, &call));
    }

    /// A call is left out if it reaches into a folder that is.
    fn check_paths(&self, origin: Origin, call: &Call, folder: &Path) -> Result<Origin, Withheld> {
        let is_withheld = self.session_capture.withholds_call(call, folder, origin.time);
        if is_withheld { Err(Withheld::Ignored) } else { Ok(origin) }
    }

    fn give(
        &mut self,
        line: u64,
        id: TurnId,
        origin: Result<Origin, Withheld>,
        entry: impl FnOnce(&Origin, TurnId) -> Option<NewEntry>,
    ) -> Option<&mut NewEntry> {
        if !self.given.insert(id.clone()) {
            return None;
        }
        self.memo.has_withheld |= origin.is_err();
        self.found.push_back(match origin {
            Ok(origin) => Found::Entry(line, Box::new(entry(&origin, id)?)),
            Err(why) => Found::Withheld(why),
        });
        match self.found.back_mut() {
            Some(Found::Entry(_, entry)) => Some(entry),
            _ => None,
        }
    }
}

pub(crate) fn project_of(folder: &str, remote: Option<&str>) -> String {
    // Claude Code's worktrees are often gone by now, and belong to the repository that held them.
    let dir = folder.split_once("/.claude/worktrees/").map_or(folder, |(repository, _)| repository);
    let path = Path::new(dir);
    let here = (path.is_absolute() && path.is_dir()).then(|| repository_of(path)).flatten();
    here.or_else(|| project_of_remote(remote?)).unwrap_or_else(|| dir.to_owned())
}
