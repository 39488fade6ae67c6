//! Replays the changes of a board.

use std::collections::BTreeMap;

use jiff::Timestamp;
use loom_schemas::board::{Actor, State, Task, TaskAction, TaskKey, TaskRecord};
use loom_store::SharedEntry;

/// When two boards become one, the later of two tasks with one number gets this much more.
const CLASH_STEP: usize = 1000;

/// What a board's entries add up to at one moment, in the order of their numbers.
pub(super) fn tasks_of(entries: &[SharedEntry], now: Timestamp) -> Vec<Task> {
    let mut records: Vec<_> =
        entries.iter().filter_map(|entry| Some((TaskRecord::read(entry)?, entry))).collect();
    // A masked copy arrives later than the change that it stands for.
    records.sort_by_key(|((_, record), entry)| (record.step, entry.happened_utc()));
    let (mut by_number, mut numbers) =
        (BTreeMap::<u32, Task>::new(), BTreeMap::<TaskKey, u32>::new());
    for ((key, record), entry) in records {
        let actor = Actor { entity: entry.source.clone(), session: entry.session_id.clone() };
        // An entity's token can write only as itself, and that is verified.
        let is_operators = entry.by_operator || !entry.verified;
        if let Some(task) = numbers.get(&key).and_then(|number| by_number.get_mut(number)) {
            task.approved |= is_operators && record.action == TaskAction::Approved;
            task.apply(&record, actor, entry.happened_utc(), now);
        } else if record.step == 0 {
            let mut free =
                (key.0..=u32::MAX).step_by(CLASH_STEP).filter(|it| !by_number.contains_key(it));
            let Some(number) = free.next() else { continue };
            let shown = |number: &u32| {
                let own = numbers.get(&(*number, key.1.clone())).filter(|_| record.board.is_none());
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
                approved: is_operators,
                claimed: false,
                submission: None,
                rejections: Vec::new(),
                conflicts: 0,
                changed_by: actor,
                note: None,
                attempts: 0,
                lapses_utc: None,
                key: key.clone(),
                step: 0,
                action: TaskAction::Added,
                holders: Vec::new(),
            };
            by_number.insert(number, task);
            numbers.insert(key, number);
        }
    }
    let open = by_number.values().filter(|it| !matches!(it.state, State::Done | State::Dropped));
    let open: BTreeMap<_, _> = open.map(|task| (task.number, task.key.0)).collect();
    for task in by_number.values_mut() {
        // Numbers only grow, so no task can wait for itself. One taken back blocks nothing.
        let is_open = |number: &u32| open.get(number).is_some_and(|first| *first < task.key.0);
        task.waits_for = task.after.iter().copied().filter(is_open).collect();
        task.block();
    }
    by_number.into_values().collect()
}
