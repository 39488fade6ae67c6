//! What a board's entries add up to.

use std::{collections::BTreeMap, fmt};

use jiff::{SignedDuration, Timestamp};
use loom_client::{Entry, Name};
use loom_schemas::text::label;
use serde::Serialize;

use crate::{
    Error,
    record::{Key, Record, TaskAction},
};

/// When two boards become one, the later of two tasks with one number gets this much more.
const CLASH_STEP: usize = 1000;

/// A session of an entity, or with no session a person.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Actor {
    /// The source of its entries.
    pub entity: Name,
    /// Its session.
    pub session: Option<String>,
}

/// How a task stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// It may be claimed: nobody has, or the claim has lapsed.
    Ready,
    /// It waits for other tasks.
    Blocked,
    /// Somebody is at it.
    Claimed,
    /// It is done.
    Done,
    /// It was tried and given up. Tasks that wait for it go on waiting.
    Failed,
    /// It is no longer wanted, and nothing waits for it.
    Dropped,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// One task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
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
    /// Who changed it last: its holder, or whoever gave the verdict.
    pub changed_by: Actor,
    /// What was said with the verdict.
    pub note: Option<String>,
    /// How often it has been claimed.
    pub attempts: u32,
    /// When its last claim lapses or did, unless that was given up or ended in a verdict.
    pub lapses_utc: Option<Timestamp>,
    #[serde(skip)]
    pub(crate) key: Key,
    #[serde(skip)]
    pub(crate) step: u32,
    #[serde(skip)]
    pub(crate) deed: TaskAction,
    #[serde(skip)]
    holders: Vec<Actor>,
}

impl Task {
    /// Whether it may be claimed.
    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }

    /// Whether it is done, failed or dropped.
    pub fn has_verdict(&self) -> bool {
        matches!(self.state, State::Done | State::Failed | State::Dropped)
    }

    /// Its state with what goes with that, as in `blocked by 2, 3` or `claimed by cairn`.
    pub fn standing(&self) -> String {
        match self.state {
            State::Ready => self.state.to_string(),
            State::Blocked => {
                let numbers: Vec<_> = self.waits_for.iter().map(u32::to_string).collect();
                format!("blocked by {}", numbers.join(", "))
            }
            State::Failed => format!("marked failed by {}", label(&self.changed_by.entity)),
            state => format!("{state} by {}", label(&self.changed_by.entity)),
        }
    }

    /// Whether the last claim is this actor's. A lapsed one counts until another takes the task.
    pub fn is_held_by(&self, actor: &Actor) -> bool {
        matches!(self.deed, TaskAction::Claimed | TaskAction::Renewed) && self.changed_by == *actor
    }

    /// Whether this actor has claimed it at any time.
    pub fn was_held_by(&self, actor: &Actor) -> bool {
        self.holders.contains(actor)
    }

    pub(crate) fn after_own(&self, record: &Record, actor: &Actor) -> Self {
        let mut task = self.clone();
        let now = Timestamp::now();
        task.apply(record, actor.clone(), now, now);
        task.block();
        task
    }

    fn apply(&mut self, record: &Record, actor: Actor, received: Timestamp, now: Timestamp) {
        let lease = record.lease_seconds.map(|it| SignedDuration::from_secs(it.into()));
        self.lapses_utc = lease.and_then(|lease| received.checked_add(lease).ok());
        self.state = match record.deed {
            TaskAction::Done => State::Done,
            TaskAction::Failed => State::Failed,
            TaskAction::Dropped => State::Dropped,
            _ if self.lapses_utc.is_some_and(|time| time > now) => State::Claimed,
            _ => State::Ready,
        };
        if record.deed == TaskAction::Claimed {
            self.attempts += 1;
            self.holders.push(actor.clone());
        }
        self.note = Some(record.text.clone()).filter(|note| !note.is_empty());
        (self.step, self.deed, self.changed_by) = (record.step, record.deed, actor);
    }

    fn block(&mut self) {
        if self.is_ready() && !self.waits_for.is_empty() {
            self.state = State::Blocked;
        }
    }
}

/// A whole board at one moment.
#[derive(Clone, Debug)]
pub struct Tasks {
    by_number: BTreeMap<u32, Task>,
    now: Timestamp,
    /// That of its last entry.
    pub(crate) seq: u64,
}

impl Tasks {
    pub(crate) fn of(entries: &[Entry], now: Timestamp) -> Self {
        let mut records: Vec<_> =
            entries.iter().filter_map(|it| Some((Record::read(it)?, it))).collect();
        // A masked copy arrives later than the change that it stands for.
        records.sort_by_key(|((_, record), entry)| (record.step, entry.happened_utc()));
        let (mut by_number, mut numbers) =
            (BTreeMap::<u32, Task>::new(), BTreeMap::<Key, u32>::new());
        for ((key, record), entry) in records {
            let actor = Actor { entity: entry.source.clone(), session: entry.session_id.clone() };
            if let Some(task) = numbers.get(&key).and_then(|number| by_number.get_mut(number)) {
                task.apply(&record, actor, entry.happened_utc(), now);
            } else if record.step == 0 {
                let mut free =
                    (key.0..=u32::MAX).step_by(CLASH_STEP).filter(|it| !by_number.contains_key(it));
                let Some(number) = free.next() else { continue };
                let shown = |number: &u32| {
                    let own =
                        numbers.get(&(*number, key.1.clone())).filter(|_| record.board.is_none());
                    *own.unwrap_or(number)
                };
                let task = Task {
                    number,
                    text: record.text,
                    state: State::Ready,
                    after: record.after.iter().map(shown).collect(),
                    waits_for: Vec::new(),
                    added_by: entry.source.clone(),
                    verified: entry.verified,
                    changed_by: actor,
                    note: None,
                    attempts: 0,
                    lapses_utc: None,
                    key: key.clone(),
                    step: 0,
                    deed: TaskAction::Added,
                    holders: Vec::new(),
                };
                by_number.insert(number, task);
                numbers.insert(key, number);
            }
        }
        let open =
            by_number.values().filter(|it| !matches!(it.state, State::Done | State::Dropped));
        let open: BTreeMap<_, _> = open.map(|task| (task.number, task.key.0)).collect();
        for task in by_number.values_mut() {
            // Numbers only grow, so no task can wait for itself. One taken back blocks nothing.
            let is_open = |number: &u32| open.get(number).is_some_and(|first| *first < task.key.0);
            task.waits_for = task.after.iter().copied().filter(is_open).collect();
            task.block();
        }
        Self { by_number, now, seq: entries.last().map_or(0, |entry| entry.seq) }
    }

    /// In the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = &Task> {
        self.by_number.values()
    }

    /// The task of that number.
    pub fn get(&self, number: u32) -> Result<&Task, Error> {
        let task = self.by_number.get(&number);
        task.ok_or_else(|| Error::Refused(format!("there is no task {number} on this board")))
    }

    /// How long until the first claim lapses. `None` if there is none.
    pub fn next_lapse(&self) -> Option<SignedDuration> {
        let claimed = self.iter().filter(|task| task.state == State::Claimed);
        Some(claimed.filter_map(|task| task.lapses_utc).min()?.duration_since(self.now))
    }

    pub(crate) fn last_number(&self) -> u32 {
        self.iter().map(|task| task.key.0).max().unwrap_or(0)
    }
}
