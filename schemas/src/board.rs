//! A project's board of tasks: the record of one change, and what the records add up to.

use std::collections::BTreeSet;

use derive_more::Display;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Entry, Name, TurnId, text::label};

/// The type of the entries that change a board.
pub const EVENT_TYPE: &str = "todo";
/// The runtime of all of a board's entries.
pub const RUNTIME: &str = "todo";

/// What a change does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is its name")]
pub enum TaskAction {
    Added,
    Claimed,
    Renewed,
    Released,
    Reopened,
    Approved,
    Submitted,
    Rejected,
    Conflicted,
    Done,
    Failed,
    Dropped,
}

/// A task's number when it was added, and the project's name at that time.
pub type TaskKey = (u32, String);

/// An entry's `context.todo`.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRecord {
    /// The task's number when it was added.
    pub task: u32,
    /// Which change of the task this is.
    pub step: u32,
    /// What it does.
    #[serde(rename = "deed")]
    pub action: TaskAction,
    /// The task's text, or a note with a verdict.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// For a new task, those that come before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<u32>,
    /// For a claim, how long it lasts.
    pub lease_seconds: Option<u32>,
    /// For a submission, the commit that holds the work.
    pub commit: Option<String>,
    /// Where a project has several names: the one that the task was added under. The numbers in `after`
    /// are then those that the joint board shows.
    pub board: Option<String>,
}

impl TaskRecord {
    /// With nothing more said.
    pub fn new(task: u32, step: u32, action: TaskAction) -> Self {
        let (text, after, lease_seconds, commit, board) = Default::default();
        Self { task, step, action, text, after, lease_seconds, commit, board }
    }

    /// The first change of a task.
    pub fn of_new_task(task: u32, text: &str, after: &[u32]) -> Self {
        let after = BTreeSet::from_iter(after).into_iter().copied().collect();
        Self { text: text.into(), after, ..Self::new(task, 0, TaskAction::Added) }
    }

    /// `None` unless the entry has the id that its change had to win, or is the masked copy of one that had.
    pub fn read(entry: &Entry) -> Option<(TaskKey, Self)> {
        let record: Self = entry.context.get("todo")?;
        let board = record.board.clone().or_else(|| entry.project.clone())?;
        entry
            .stands_for(&Self::id(&board, record.task, record.step))
            .then_some(((record.task, board), record))
    }

    /// The id of a change. The loom keeps the first write of an id, so only one change gets each step.
    pub fn id(board: &str, task: u32, step: u32) -> TurnId {
        TurnId::derive(&[RUNTIME, board, &task.to_string(), &step.to_string()])
    }
}

/// A session of an entity, or with no session a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Actor {
    /// The source of its entries.
    pub entity: Name,
    /// Its session.
    pub session: Option<String>,
}

/// How a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[schemars(rename = "TaskState")]
pub enum State {
    /// It may be claimed: nobody has, or the claim has lapsed.
    Ready,
    /// It waits for other tasks.
    Blocked,
    /// Somebody is at it.
    Claimed,
    /// Its work has been submitted, and awaits a reviewer's verdict.
    Review,
    /// It is done.
    Done,
    /// It was tried and given up. Tasks that wait for it go on waiting.
    Failed,
    /// It is no longer wanted, and nothing waits for it.
    Dropped,
}

/// Work that has been handed in for review.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Submission {
    /// The commit that holds it, in the repository where it was done.
    pub commit: String,
    /// What its author said of it.
    pub note: String,
}

/// One task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    /// Its number on the board, from 1.
    pub number: u32,
    /// What is to be done.
    pub text: String,
    /// How it stands.
    pub state: State,
    /// The tasks that come before it.
    pub after: Vec<u32>,
    /// Those of them that it still waits for.
    pub waits_for: Vec<u32>,
    /// Who added it.
    pub added_by: Name,
    /// Whether that was with their own token.
    pub verified: bool,
    /// Whether an operator added it, or has approved it.
    pub approved: bool,
    /// Whether a claim on it holds now. In review, that is the reviewer's.
    pub claimed: bool,
    /// The work that is in review, or was accepted.
    pub submission: Option<Submission>,
    /// Why its work was sent back each time, since it was last reopened.
    pub rejections: Vec<String>,
    /// How many of those times were for a conflict.
    pub conflicts: usize,
    /// Who changed it last: its holder, or whoever gave the verdict.
    pub changed_by: Actor,
    /// What was said with the verdict.
    pub note: Option<String>,
    /// How often it has been claimed, other than for a review.
    pub attempts: u32,
    /// When its last claim lapses or did, unless that was given up or ended in a verdict.
    #[schemars(with = "Option<String>")]
    pub lapses_utc: Option<Timestamp>,
    /// Its number when it was added, and the project's name at that time.
    pub key: TaskKey,
    /// Which change of it the last was.
    pub step: u32,
    /// What that did.
    pub action: TaskAction,
    /// Who has claimed it, in turn.
    pub holders: Vec<Actor>,
}

impl Task {
    /// Whether it may be claimed.
    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }

    /// Whether it may be claimed for a review.
    pub fn awaits_review(&self) -> bool {
        self.state == State::Review && !self.claimed
    }

    /// Whether it is done, failed or dropped.
    pub fn has_verdict(&self) -> bool {
        matches!(self.state, State::Done | State::Failed | State::Dropped)
    }

    /// Its state with what goes with that, as in `blocked by 2, 3` or `claimed by cairn`.
    pub fn status_line(&self) -> String {
        match self.state {
            State::Ready => self.state.to_string(),
            State::Blocked => {
                let numbers: Vec<_> = self.waits_for.iter().map(u32::to_string).collect();
                format!("blocked by {}", numbers.join(", "))
            }
            State::Review if !self.claimed => "in review".into(),
            State::Review => format!("in review by {}", label(&self.changed_by.entity)),
            State::Failed => format!("marked failed by {}", label(&self.changed_by.entity)),
            state => format!("{state} by {}", label(&self.changed_by.entity)),
        }
    }

    /// Whether the last claim is this actor's. A lapsed one counts until another takes the task.
    pub fn is_held_by(&self, actor: &Actor) -> bool {
        matches!(self.action, TaskAction::Claimed | TaskAction::Renewed)
            && self.changed_by == *actor
    }

    /// Whether this actor has claimed it at any time.
    pub fn was_held_by(&self, actor: &Actor) -> bool {
        self.holders.contains(actor)
    }

    /// Takes in a change that the server received at one time, as it stands at another.
    pub fn apply(
        &mut self,
        record: &TaskRecord,
        actor: Actor,
        received: Timestamp,
        now: Timestamp,
    ) {
        let lease = record.lease_seconds.map(|seconds| SignedDuration::from_secs(seconds.into()));
        self.lapses_utc = lease.and_then(|lease| received.checked_add(lease).ok());
        self.claimed = self.lapses_utc.is_some_and(|time| time > now);
        match record.action {
            TaskAction::Submitted => {
                let submission = |commit| Submission { commit, note: record.text.clone() };
                self.submission = record.commit.clone().map(submission);
            }
            TaskAction::Rejected | TaskAction::Conflicted => {
                self.conflicts += usize::from(record.action == TaskAction::Conflicted);
                self.submission = None;
                self.rejections.push(record.text.clone());
            }
            TaskAction::Reopened => {
                (self.submission, self.rejections, self.conflicts) = Default::default();
            }
            _ => {}
        }
        self.state = match record.action {
            TaskAction::Done => State::Done,
            TaskAction::Failed => State::Failed,
            TaskAction::Dropped => State::Dropped,
            _ if self.submission.is_some() => State::Review,
            _ if self.claimed => State::Claimed,
            _ => State::Ready,
        };
        if record.action == TaskAction::Claimed {
            self.attempts += u32::from(self.submission.is_none());
            self.holders.push(actor.clone());
        }
        self.note = Some(record.text.clone()).filter(|note| !note.is_empty());
        (self.step, self.action, self.changed_by) = (record.step, record.action, actor);
    }

    /// Blocks it, if it is ready and still waits for others.
    pub fn block(&mut self) {
        if self.is_ready() && !self.waits_for.is_empty() {
            self.state = State::Blocked;
        }
    }
}

/// A whole board at one moment.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tasks {
    /// In the order of their numbers.
    pub tasks: Vec<Task>,
    /// The server's time, by which claims lapse.
    #[schemars(with = "String")]
    pub now_utc: Timestamp,
    /// The end of the log. A later change of the board comes after it.
    pub seq: u64,
}

impl Tasks {
    /// The task of that number.
    pub fn get(&self, number: u32) -> Result<&Task, NoSuchTask> {
        self.tasks.iter().find(|task| task.number == number).ok_or(NoSuchTask(number))
    }

    /// How long until the first claim lapses. `None` if there is none.
    pub fn next_lapse(&self) -> Option<SignedDuration> {
        let claimed = self.tasks.iter().filter(|task| task.claimed);
        Some(claimed.filter_map(|task| task.lapses_utc).min()?.duration_since(self.now_utc))
    }
}

/// A board has no task of this number.
#[derive(Debug, thiserror::Error)]
#[error("there is no task {0} on this board")]
pub struct NoSuchTask(u32);
