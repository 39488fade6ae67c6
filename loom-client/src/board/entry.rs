//! One change of a task, as an entry.

use std::collections::BTreeMap;

use loom_schemas::{
    Json, Level, Name, NewEntry, TurnId,
    board::{Actor, EVENT_TYPE, RUNTIME, Task, TaskAction, TaskRecord},
    event_type,
    text::one_line,
};

const TITLE_BYTES: usize = 160;

pub(super) fn entry_of(
    record: &TaskRecord,
    project: &str,
    actor: &Actor,
    task: Option<&Task>,
) -> NewEntry {
    let TaskRecord { action, text, .. } = record;
    let (number, board) =
        (task.map_or(record.task, |task| task.number), record.board.as_deref().unwrap_or(project));
    let title = task.map(|task| one_line(&task.text, TITLE_BYTES)).unwrap_or_default();
    let content = match action {
        TaskAction::Added => format!("Added task {number}: {text}"),
        TaskAction::Renewed => format!("Still at task {number}"),
        _ => format!("{action:?} task {number}: {title}\n{text}"),
    };
    let mut entry = NewEntry::new(actor.entity.clone(), content.trim_end());
    entry.turn_id = Some(TaskRecord::id(board, record.task, record.step));
    // As a tick, a renewal stays out of lenses.
    let kind = if *action == TaskAction::Renewed { event_type::CRON_TICK } else { EVENT_TYPE };
    (entry.event_type, entry.runtime) = (Some(Name::known(kind)), Some(Name::known(RUNTIME)));
    // A retention of raw entries must lose no task, and reopen none.
    let is_passing =
        matches!(action, TaskAction::Claimed | TaskAction::Renewed | TaskAction::Released);
    entry.level = Some(if is_passing { Level::RAW } else { Level::THREAD });
    (entry.project, entry.session_id) = (Some(project.into()), actor.session.clone());
    // Only this makes two sessions' equal changes a conflict, and not duplicates.
    entry.raw = Some(Json::of(&BTreeMap::from([("nonce", TurnId::generate())])));
    entry.context.set("todo", record);
    if let Some(task) = task {
        entry.refs.push(TaskRecord::id(board, record.task, 0));
        // So that no renewal is left in searches and threads.
        if task.action == TaskAction::Renewed && task.changed_by.entity == actor.entity {
            entry.supersedes.push(TaskRecord::id(board, record.task, task.step));
        }
    }
    entry
}
