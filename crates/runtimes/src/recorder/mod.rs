//! Makes entries of what an adapter reads: it knows the session and the project, pairs calls with
//! their results, and derives the ids.
//!
//! An entry is not always finished when it is made. A reply learns its tokens only when its request is
//! over, and a prompt in a loose folder learns its project only when its turn is over. Until then the
//! recorder [holds](Recorder::is_holding) what it has found.

mod calls;
mod forks;
mod meter;
mod occurrences;
pub(crate) mod payload;
mod site;
mod speaker;
mod words;

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};
use loom_client::{
    Withheld,
    capture::{Capture, Place},
    project::Repository,
};
use loom_schemas::{
    Json, NewEntry, Piece, TurnId,
    turn::{Call, Origin, Reading},
};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    calls::Started,
    forks::Forks,
    occurrences::Occurrences,
    payload::{has, parse},
    site::Site,
    speaker::{UserMessage, without_context},
};
use self::{meter::Meter, site::Visit};
use crate::{
    adapter::{Adapter, Skip},
    import::{Found, Options},
    runtime::Runtime,
};

/// A hook takes the branch that is checked out now for that of an event this recent.
const JUST_NOW: SignedDuration = SignedDuration::from_mins(10);

/// What earlier records told that later ones need. A hook keeps it on disk, so it has no words.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(crate) struct ParserState {
    pub(crate) session: String,
    pub(crate) first_folder: String,
    /// That of the first folder.
    pub(crate) site: Option<Site>,
    /// In a loose folder, where this turn has worked, and where the whole session has.
    pub(crate) turn_visit: Visit,
    pub(crate) session_visit: Visit,
    /// When this turn began.
    pub(crate) turn_began: Option<Timestamp>,
    /// As the transcript last told.
    pub(crate) branch: Option<String>,
    /// Whether it tells that of each record, and not only of the session's start.
    pub(crate) is_branch_exact: bool,
    pub(crate) model: Option<String>,
    pub(crate) turn: String,
    /// Whether another agent, and not a person, gives the prompts.
    pub(crate) is_subagent: bool,
    /// Whether a timer does.
    pub(crate) is_scheduled: bool,
    /// Whether the runtime was started with a task, and nobody is at it.
    pub(crate) is_headless: bool,
    /// How often the transcript has told of a compaction of which no hook is told.
    pub(crate) compactions: u32,
    /// Whether anything was left out, which a summary of the session might tell all the same.
    pub(crate) has_withheld: bool,
    /// Of Codex: whether the rollout tells its words as events, its running total of tokens, and the
    /// commands that outlasted their call.
    pub(crate) has_events: bool,
    pub(crate) total_tokens: Option<[u64; 2]>,
    pub(crate) processes: BTreeSet<i64>,
    /// Of Copilot CLI: the id that a hook has given to the prompt that the transcript tells next.
    pub(crate) next_prompt: Option<TurnId>,
    /// Of Cursor: whether the session had a folder, which cannot be found.
    pub(crate) is_folder_lost: bool,
    pub(crate) meter: Meter,
    pub(crate) occurrences: Occurrences,
}

/// A turn in a loose folder that has turned out to be about one repository.
pub(crate) struct PlacedTurn {
    pub(crate) origin: Origin,
    pub(crate) began: Option<Timestamp>,
    pub(crate) ended: Option<Timestamp>,
}

pub(crate) struct Recorder {
    runtime: Runtime,
    pub(crate) options: Options,
    written_by: &'static str,
    pub(crate) reading: Reading,
    /// Whether the session is going on now, in a folder that can be asked for its branch.
    pub(crate) is_live: bool,
    /// The file that is being read, if it is one.
    pub(crate) path: Option<PathBuf>,
    /// When the session was forked, if a hook was told that. Earlier records are copies of its parent's.
    pub(crate) forked_at: Option<Timestamp>,
    pub(crate) parser: ParserState,
    pub(crate) line: u64,
    pub(crate) time: Option<Timestamp>,
    pub(crate) found: VecDeque<Found>,
    /// The last call that a hook was told of, unless it may not be captured.
    pub(crate) last_call: Option<(Origin, Call)>,
    /// What may be captured of any session, and of this one.
    capture: Capture,
    session_capture: Capture,
    folder: PathBuf,
    /// The repository around `folder`, for a session that began in a loose one.
    folder_site: Option<Site>,
    waiting: HashMap<String, Started>,
    /// The reply that waits for its tokens.
    open_reply: Option<TurnId>,
    /// The entries of this turn that wait to learn their project.
    unplaced: HashSet<TurnId>,
    /// The last turn that has learnt it.
    pub(crate) placed: Option<PlacedTurn>,
    /// The fork in whose file this session's records are being read, with the counts of its own ids.
    fork: Option<(String, Occurrences)>,
    /// For some entries, the ids of stored ones that they take the place of.
    replaced: HashMap<TurnId, Vec<TurnId>>,
    /// A transcript can tell one thing twice.
    given: HashSet<TurnId>,
}

impl Recorder {
    pub(crate) fn new(runtime: Runtime, options: Options, written_by: &'static str) -> Self {
        Self {
            runtime,
            options,
            written_by,
            reading: Reading::Transcript,
            is_live: false,
            path: None,
            forked_at: None,
            parser: ParserState::default(),
            line: 0,
            time: None,
            found: VecDeque::new(),
            last_call: None,
            capture: Capture::default(),
            session_capture: Capture::default(),
            folder: PathBuf::new(),
            folder_site: None,
            waiting: HashMap::new(),
            open_reply: None,
            unplaced: HashSet::new(),
            placed: None,
            fork: None,
            replaced: HashMap::new(),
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
        if self.parser.session != session {
            self.end_turn();
            self.parser = ParserState { session: session.to_owned(), ..ParserState::default() };
            (self.session_capture, self.folder) = (self.capture.clone(), PathBuf::new());
        }
    }

    /// Says which fork's file holds the records that follow, if they are copies. An older Loom stored
    /// them under that session too.
    pub(crate) fn copied_into(&mut self, fork: Option<&str>) {
        if self.fork.as_ref().map(|(session, _)| &**session) != fork {
            self.fork = fork.map(|session| (session.to_owned(), Occurrences::default()));
        }
    }

    /// Notes the working folder. `remote` is its repository's, if the record says.
    pub(crate) fn enter(&mut self, folder: &str, remote: Option<&str>) {
        if self.parser.site.is_none() && !(folder.is_empty() && remote.is_none()) {
            self.parser.site = Some(Site::of(folder, remote, self.past_time()))
                .filter(|site| !site.project.is_empty());
            folder.clone_into(&mut self.parser.first_folder);
        }
        if self.folder.as_os_str() != folder && !folder.is_empty() {
            self.folder = folder.into();
            self.session_capture = self.capture.for_session(self.first_place());
            let is_there = self.is_loose() && self.folder.is_dir();
            self.folder_site =
                is_there.then(|| Site::around(&self.folder, self.past_time())).flatten();
        }
    }

    /// Says that the next record is from some time within `span` of the present one. If a pause began
    /// in that span, the record is taken to be from the pause.
    pub(crate) fn allow_for(&mut self, span: SignedDuration) {
        let Some(from) = self.time else { return };
        let starts = self.session_capture.pause_starts();
        let mut times = starts.filter(|start| (from..from + span).contains(start));
        let is_paused =
            |time: &_| self.session_capture.of_work(self.first_place(), Some(*time)).is_some();
        self.time = times.find(is_paused).or(self.time);
    }

    /// The time of the record, unless a hook sees the folders as they are.
    fn past_time(&self) -> Option<Timestamp> {
        self.time.filter(|_| !self.is_live)
    }

    fn first_place(&self) -> Place<'_> {
        let folder = Some(Path::new(&self.parser.first_folder)).filter(|path| path.is_absolute());
        Place { project: self.parser.site.as_ref().map(|site| &*site.project), folder }
    }

    /// Whether the session's work may belong to other projects than its first folder's. What the private
    /// loom takes stays there.
    fn is_loose(&self) -> bool {
        self.parser.site.as_ref().is_some_and(|site| site.is_loose)
            && !self.session_capture.is_private()
    }

    /// Goes on from what an earlier recorder knew.
    pub(crate) fn resume(&mut self, parser: ParserState) {
        self.parser = parser;
        self.enter(&self.parser.first_folder.clone(), None);
    }

    /// What the next entry has in common with its neighbours, unless it may not be captured. In a
    /// loose folder it is the folder's, since the turn may yet go to any repository.
    pub(crate) fn origin(&self) -> Result<Origin, Withheld> {
        self.origin_after(&Visit::Several)
    }

    /// The origin of an entry that tells of the work in these places.
    pub(crate) fn origin_after(&self, visit: &Visit) -> Result<Origin, Withheld> {
        let capture = &self.session_capture;
        if let Some(why) = capture.of_work(self.first_place(), self.time) {
            return Err(why);
        }
        let has_moved =
            self.folder.is_absolute() && self.folder.as_os_str() != &*self.parser.first_folder;
        // A session whose folder is unknown may have worked anywhere.
        let is_stray = self.parser.site.is_none()
            && (self.parser.is_subagent || self.parser.is_folder_lost || !capture.shares_all());
        if capture.is_selective()
            && (is_stray || (has_moved && capture.withholds_path(&self.folder, self.time)))
        {
            return Err(Withheld::Ignored);
        }
        let source = self.options.source.clone().unwrap_or_else(|| self.runtime.entity());
        let mut origin = Origin::new(source, self.runtime.entity(), self.written_by)
            .with_session(Some(self.parser.session.clone()).filter(|session| !session.is_empty()))
            .with_is_subagent(self.parser.is_subagent)
            .with_model(self.parser.model.clone())
            .with_time(self.time)
            .with_group(capture.group().map(Into::into))
            .with_masker(capture.masker().clone())
            .with_folder(Some(self.folder.clone()).filter(|folder| folder.is_absolute()));
        let visited = match visit {
            Visit::One(site) => Some(site),
            Visit::Nowhere => self.folder_site.as_ref(),
            Visit::Several => None,
        };
        // A resumed session's transcript may be older than the repository that its hooks now see.
        let own = self.parser.site.as_ref();
        let then = own.zip(self.time).filter(|_| self.is_live);
        let then = then.and_then(|(site, time)| site.before(time, &self.parser.first_folder));
        if let Some(site) = visited.or(then.as_ref()).or(own) {
            self.place(&mut origin, site);
        }
        Ok(origin)
    }

    fn place(&self, origin: &mut Origin, site: &Site) {
        (origin.project, origin.checkout) = (Some(site.project.clone()), site.checkout.clone());
        origin.root = Some(site.root_for(&self.folder));
        let is_recent = |time| Timestamp::now().duration_since(time) < JUST_NOW;
        let is_own =
            self.parser.site.as_ref() == Some(site) || self.folder_site.as_ref() == Some(site);
        let told = self.parser.branch.clone().filter(|_| is_own);
        let is_exact = self.parser.is_branch_exact && told.is_some();
        let root = origin
            .root
            .as_deref()
            .filter(|_| self.is_live && !is_exact && self.time.is_none_or(is_recent));
        let repository = root.and_then(|root| Repository::around(root).next());
        origin.branch = repository.and_then(|repo| repo.branch()).or(told);
    }

    /// The id of the one thing in this session that has this key.
    pub(crate) fn id(&mut self, key: &[&str]) -> TurnId {
        let name = self.runtime.name();
        let id = TurnId::derive(&[&[name, &self.parser.session], key].concat());
        if let Some((fork, _)) = &self.fork {
            self.replaced.insert(id.clone(), vec![TurnId::derive(&[&[name, fork], key].concat())]);
        }
        id
    }

    /// The id of the next thing in this session that has this key.
    pub(crate) fn next_id(&mut self, key: &[&str]) -> TurnId {
        let name = self.runtime.name();
        let id = self.parser.occurrences.id(&[&[name, &self.parser.session], key].concat());
        if let Some((fork, occurrences)) = &mut self.fork {
            self.replaced.insert(id.clone(), vec![occurrences.id(&[&[name, fork], key].concat())]);
        }
        id
    }

    /// Whether an entry that has been found may yet change.
    pub(crate) fn is_holding(&self) -> bool {
        self.open_reply.is_some() || !self.unplaced.is_empty()
    }

    /// Whether reading could stop here, and go on from the memo alone.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.waiting.is_empty() && self.open_reply.is_none()
    }

    /// Ends a turn: its calls will get no result, and its tokens no reply.
    pub(crate) fn end_turn(&mut self) {
        self.abandon_calls();
        self.settle();
        self.record_unclaimed_tokens();
        self.place_turn();
        (self.parser.turn_visit, self.parser.turn_began) = (
            Visit::Nowhere,
            self.time
                .or_else(|| Timestamp::from_millisecond(Timestamp::now().as_millisecond()).ok()),
        );
    }

    /// Once the model has had its last word, gives the turn's words to the one repository that it worked
    /// in, if there is one. Any sooner, they could be about a second one too.
    pub(crate) fn place_turn(&mut self) {
        let unplaced = std::mem::take(&mut self.unplaced);
        let origin = self.origin_after(&self.parser.turn_visit).ok();
        let Some(origin) = origin.filter(|it| it.project.as_deref() != self.first_place().project)
        else {
            return;
        };
        for found in &mut self.found {
            if let Found::Entry(_, entry) = found
                && entry.turn_id.as_ref().is_some_and(|id| unplaced.contains(id))
            {
                move_to(entry, &origin);
            }
        }
        self.placed = Some(PlacedTurn { origin, began: self.parser.turn_began, ended: self.time });
    }

    /// Ends a transcript. A call that may yet get its result is not recorded without it.
    pub(crate) fn end(&mut self, is_growing: bool) {
        if is_growing {
            self.found.extend(self.waiting.drain().map(|_| Found::Running));
            self.settle();
            self.unplaced.clear();
        } else {
            self.end_turn();
        }
        self.given.clear();
    }

    /// Ends a session that was last active at `self.time`.
    pub(crate) fn end_session(&mut self) {
        self.end(self.may_be_running(self.time));
    }

    /// Whether something that began at this time may still be going on.
    pub(crate) fn may_be_running(&self, began: Option<Timestamp>) -> bool {
        let is_recent = |time| Timestamp::now().duration_since(time) < Options::RECENT;
        self.options.growing && began.is_none_or(is_recent)
    }

    fn give(
        &mut self,
        line: u64,
        id: TurnId,
        origin: Result<Origin, Withheld>,
        entry: impl FnOnce(&Origin, TurnId) -> Option<NewEntry>,
    ) -> Option<&mut NewEntry> {
        let replaced = self.replaced.remove(&id);
        if !self.given.insert(id.clone()) {
            return None;
        }
        self.parser.has_withheld |= origin.is_err();
        let mut entry = match origin {
            Ok(origin) => entry(&origin, id.clone())?,
            Err(why) => {
                self.found.push_back(Found::Withheld(why));
                return None;
            }
        };
        entry.provenance.set("reading", &self.reading);
        replaced.inspect(|ids| entry.provenance.set("replaces", ids));
        if self.is_loose() && entry.project.as_deref() == self.first_place().project {
            self.unplaced.insert(id);
        }
        match self.found.push_back_mut(Found::Entry(line, Box::new(entry))) {
            Found::Entry(_, entry) => Some(entry),
            _ => None,
        }
    }

    /// An entry that has been found and not yet taken.
    fn entry(&mut self, id: &TurnId) -> Option<&mut NewEntry> {
        self.found.iter_mut().rev().find_map(|found| match found {
            Found::Entry(_, entry) if entry.turn_id.as_ref() == Some(id) => Some(&mut **entry),
            _ => None,
        })
    }
}

/// Gives an entry the place of another's origin.
pub(crate) fn move_to(entry: &mut NewEntry, origin: &Origin) {
    entry.project.clone_from(&origin.project);
    origin.branch.as_ref().inspect(|branch| entry.context.set("branch", branch));
    origin.checkout.as_ref().inspect(|id| entry.provenance.set("checkout", id));
}
