//! One change of a task, as an entry.

use std::collections::{BTreeMap, BTreeSet};

use loom_client::{Entry, Json, Level, Name, NewEntry, TurnId};
use loom_schemas::{event_type, text::one_line};
use serde::{Deserialize, Serialize};

use crate::{Actor, EVENT_TYPE, RUNTIME, Task};

const TITLE_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TaskAction {
    Added,
    Claimed,
    Renewed,
    Released,
    Reopened,
    Done,
    Failed,
    Dropped,
}

/// A task's number when it was added, and the project's name at that time.
pub(crate) type Key = (u32, String);

/// An entry's `context.todo`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) task: u32,
    /// Which change of the task this is.
    pub(crate) step: u32,
    pub(crate) deed: TaskAction,
    /// The task's text, or a note with a verdict.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) after: Vec<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lease_seconds: Option<u32>,
    /// Where a project has several names: the one that the task was added under. The numbers in `after`
    /// are then those that the joint board shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) board: Option<String>,
}

impl Record {
    pub(crate) fn new(task: u32, step: u32, deed: TaskAction) -> Self {
        let (text, after, lease_seconds, board) = Default::default();
        Self { task, step, deed, text, after, lease_seconds, board }
    }

    pub(crate) fn of_new_task(task: u32, text: &str, after: &[u32]) -> Self {
        let after = BTreeSet::from_iter(after).into_iter().copied().collect();
        Self { text: text.into(), after, ..Self::new(task, 0, TaskAction::Added) }
    }

    /// `None` unless the entry has the id that its change had to win, or is the masked copy of one that had.
    pub(crate) fn read(entry: &Entry) -> Option<(Key, Self)> {
        let record: Self = entry.context.get("todo")?;
        let board = record.board.clone().or_else(|| entry.project.clone())?;
        entry
            .stands_for(&id(&board, record.task, record.step))
            .then_some(((record.task, board), record))
    }

    pub(crate) fn entry(&self, project: &str, actor: &Actor, task: Option<&Task>) -> NewEntry {
        let Self { deed, text, .. } = self;
        let (number, board) =
            (task.map_or(self.task, |it| it.number), self.board.as_deref().unwrap_or(project));
        let title = task.map(|task| one_line(&task.text, TITLE_BYTES)).unwrap_or_default();
        let content = match deed {
            TaskAction::Added => format!("Added task {number}: {text}"),
            TaskAction::Renewed => format!("Still at task {number}"),
            _ => format!("{deed:?} task {number}: {title}\n{text}"),
        };
        let mut entry = NewEntry::new(actor.entity.clone(), content.trim_end());
        entry.turn_id = Some(id(board, self.task, self.step));
        // As a tick, a renewal stays out of lenses.
        let kind = if *deed == TaskAction::Renewed { event_type::CRON_TICK } else { EVENT_TYPE };
        (entry.event_type, entry.runtime) = (Some(Name::known(kind)), Some(Name::known(RUNTIME)));
        // A retention of raw entries must lose no task, and reopen none.
        let is_passing =
            matches!(deed, TaskAction::Claimed | TaskAction::Renewed | TaskAction::Released);
        entry.level = Some(if is_passing { Level::RAW } else { Level::THREAD });
        (entry.project, entry.session_id) = (Some(project.into()), actor.session.clone());
        // Only this makes two sessions' equal changes a conflict, and not duplicates.
        entry.raw = Some(Json::of(&BTreeMap::from([("nonce", fastrand::u64(..))])));
        entry.context.set("todo", self);
        if let Some(task) = task {
            entry.refs.push(id(board, self.task, 0));
            // So that no renewal is left in searches and threads.
            if task.deed == TaskAction::Renewed && task.changed_by.entity == actor.entity {
                entry.supersedes.push(id(board, self.task, task.step));
            }
        }
        entry
    }
}

fn id(project: &str, task: u32, step: u32) -> TurnId {
    TurnId::derive(&[RUNTIME, project, &task.to_string(), &step.to_string()])
}
