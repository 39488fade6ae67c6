//! What members and reviewers are told: a prompt, and a reminder.

use std::fmt::Write;

use loom_client::board::{Submission, Task, Tasks};
use loom_schemas::text::{one_line, quotation, shorten};

use crate::drain::{NOTE_BYTES, briefing};

const DIFF_BYTES: usize = 24 << 10;
const REASON_BYTES: usize = 8 << 10;

pub(super) fn of_member(
    task: &Task,
    tasks: &Tasks,
    is_begun: bool,
    conflicts: &[String],
) -> [String; 2] {
    let mut text = briefing(task, tasks);
    text.push_str(
        "\nThis worktree is yours alone. When you mark the task done, all in it that git does not ignore is \
         committed for you and goes to a reviewer. You cannot change branches, or add or settle another task: say in your note what else is needed.\n",
    );
    if is_begun {
        text.push_str("\nThe work of the last attempt is here already: see git diff HEAD.\n");
    }
    if let Some(why) = task.rejections.last() {
        let _ = write!(
            text,
            "\nIt was sent back, for this reason:\n{}",
            quotation(&shorten(why, REASON_BYTES))
        );
    }
    if !conflicts.is_empty() {
        let _ = write!(
            text,
            "\nResolve the conflicts in these files, and leave no markers:\n{}",
            quotation(&conflicts.join("\n"))
        );
    }
    [
        text,
        format!(
            "Task {} has no verdict yet. Give it one with the todo tool: done, or fail.",
            task.number
        ),
    ]
}

pub(super) fn of_reviewer(task: &Task, submission: &Submission, diff: &str) -> [String; 2] {
    let mut text = format!(
        "Review the work on task {}: {}\n\nThis worktree has the change applied, and git diff HEAD shows all of it. \
         Read it, run what shows whether it works, and give your word with the verdict tool. Accept it only if it does \
         the task and breaks nothing. Nothing that you change here is kept.\n",
        task.number, task.text
    );
    let parts = [
        ("Its author says", submission.note.as_str(), NOTE_BYTES),
        ("An earlier review said", task.rejections.last().map_or("", String::as_str), REASON_BYTES),
        ("The change", if diff.is_empty() { "No file is changed." } else { diff }, DIFF_BYTES),
    ];
    for (title, words, bytes) in parts.into_iter().filter(|(_, words, _)| !words.is_empty()) {
        let _ = write!(text, "\n{title}:\n{}", quotation(&shorten(words, bytes)));
    }
    [text, "You have given no verdict yet. Give it with the verdict tool.".into()]
}

pub(super) fn conflict(files: &[String]) -> String {
    format!(
        "It conflicts with work that was merged first, in {}.",
        one_line(&files.join(", "), NOTE_BYTES)
    )
}
