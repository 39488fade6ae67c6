//! Makes entries of what an adapter reads: it knows the session and the project, pairs calls with
//! their results, and derives the ids.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    path::Path,
};

use jiff::Timestamp;
use loom_schemas::{
    Hash, Json, NewEntry, Piece, TurnId, event_type,
    turn::{Call, Origin, project_of_remote},
};
use serde::{Deserialize, Serialize};

use super::{Adapter, Runtime, Skip};
use crate::{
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
    pub(crate) tally: Tally,
}

/// A call that waits for its result.
struct Started {
    line: u64,
    id: TurnId,
    /// `None` in an ignored project.
    origin: Option<Origin>,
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
    /// The working folder and the session's first, and whether either is ignored.
    place: Option<[String; 2]>,
    is_ignored: bool,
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
            place: None,
            is_ignored: false,
            waiting: HashMap::new(),
            given: HashSet::new(),
        }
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
        }
    }

    /// Notes the working folder. `remote` names its project if the folder is gone.
    pub(crate) fn enter(&mut self, folder: &str, remote: Option<&str>) {
        if self.memo.project.is_none() && !folder.is_empty() {
            self.memo.project = Some(project_of(folder, remote));
            folder.clone_into(&mut self.memo.first_folder);
        }
        let Memo { project, first_folder, .. } = &self.memo;
        let place = [folder, first_folder];
        if self.place.as_ref().is_none_or(|known| *known != place) {
            let ignored = &mut self.options.ignored;
            self.is_ignored = project.iter().any(|project| ignored.lists(project))
                || place.iter().any(|folder| ignored.covers(folder));
            self.place = Some(place.map(str::to_owned));
        }
    }

    /// Goes on from what an earlier recorder knew.
    pub(crate) fn resume(&mut self, memo: Memo) {
        self.memo = memo;
        self.enter(&self.memo.first_folder.clone(), None);
    }

    /// What the next entry has in common with its neighbours. `None` in an ignored project.
    pub(crate) fn origin(&self) -> Option<Origin> {
        // A subagent whose folder is unknown may have worked anywhere.
        let is_stray = self.memo.is_subagent && self.memo.project.is_none();
        if self.is_ignored || (is_stray && !self.options.ignored.is_empty()) {
            return None;
        }
        let source = self.options.source.clone().unwrap_or_else(|| self.runtime.entity());
        let mut origin = Origin::new(source, self.runtime.entity(), self.written_by);
        origin.session = Some(self.memo.session.clone()).filter(|session| !session.is_empty());
        (origin.project, origin.model) = (self.memo.project.clone(), self.memo.model.clone());
        origin.time = self.time;
        Some(origin)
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
        let origin = self.origin();
        self.give(self.line, id, origin, |origin, id| origin.said(id, event_type, text))
    }

    /// Records a call that has its result, or never will.
    pub(super) fn call(&mut self, id: TurnId, call: &Call) {
        self.give(self.line, id, self.origin(), |origin, id| origin.called(id, call));
    }

    /// Holds a call until the result with the same key is read.
    pub(super) fn start(&mut self, key: &str, id: TurnId, call: Call) {
        let started = Started { line: self.line, id, origin: self.origin(), call };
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

    fn close(&mut self, Started { line, id, origin, call }: Started) {
        self.give(line, id, origin, |origin, id| origin.called(id, &call));
    }

    fn give(
        &mut self,
        line: u64,
        id: TurnId,
        origin: Option<Origin>,
        entry: impl FnOnce(&Origin, TurnId) -> Option<NewEntry>,
    ) -> Option<&mut NewEntry> {
        if !self.given.insert(id.clone()) {
            return None;
        }
        self.found.push_back(match origin {
            Some(origin) => Found::Entry(line, Box::new(entry(&origin, id)?)),
            None => Found::Ignored,
        });
        match self.found.back_mut() {
            Some(Found::Entry(_, entry)) => Some(entry),
            _ => None,
        }
    }
}

fn project_of(folder: &str, remote: Option<&str>) -> String {
    // Claude Code's worktrees are often gone by now, and belong to the repository that held them.
    let dir = folder.split_once("/.claude/worktrees/").map_or(folder, |(repository, _)| repository);
    let path = Path::new(dir);
    let here = (path.is_absolute() && path.is_dir()).then(|| repository_of(path)).flatten();
    here.or_else(|| project_of_remote(remote?)).unwrap_or_else(|| dir.to_owned())
}
