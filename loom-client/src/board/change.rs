//! Which changes a task allows.

use std::time::Duration;

use loom_schemas::board::{Actor, State, Submission, Task, TaskAction, TaskRecord};

use super::Error;

/// A change of one task. A verdict carries a note, which may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Takes a task that is ready. The claim lapses after this long, unless it is renewed.
    Claim(Duration),
    /// Makes the actor's own claim last this long from now.
    Renew(Duration),
    /// Gives up the actor's own claim.
    Release,
    /// Makes it open again, whatever its verdict and whoever holds it.
    Reopen,
    /// Lets a swarm take it, though it does not trust whoever added it. Only an operator's approval counts.
    Approve,
    /// Hands in the work on the actor's own task, for review.
    Submit(Submission),
    /// Claims a task that awaits review.
    Review(Duration),
    /// Sends back the work that the actor is reviewing, with the reason.
    Reject(String),
    /// Sends it back because it cannot be merged, with the reason.
    Conflict(String),
    /// It is done.
    Done(String),
    /// It was tried, and cannot be done.
    Fail(String),
    /// It is no longer wanted.
    Drop(String),
}

impl Change {
    /// `None` if the task is as the change would leave it, as after a reply that was lost.
    pub(crate) fn record(
        &self,
        task: &Task,
        actor: &Actor,
        step: u32,
    ) -> Result<Option<TaskRecord>, Error> {
        let (action, lease, note) = match self {
            Self::Claim(lease) | Self::Review(lease) => (TaskAction::Claimed, Some(lease), ""),
            Self::Renew(lease) => (TaskAction::Renewed, Some(lease), ""),
            Self::Release => (TaskAction::Released, None, ""),
            Self::Reopen => (TaskAction::Reopened, None, ""),
            Self::Approve => (TaskAction::Approved, None, ""),
            Self::Submit(submission) => (TaskAction::Submitted, None, submission.note.as_str()),
            Self::Reject(reason) => (TaskAction::Rejected, None, reason.as_str()),
            Self::Conflict(reason) => (TaskAction::Conflicted, None, reason.as_str()),
            Self::Done(note) => (TaskAction::Done, None, note.as_str()),
            Self::Fail(note) => (TaskAction::Failed, None, note.as_str()),
            Self::Drop(note) => (TaskAction::Dropped, None, note.as_str()),
        };
        let (is_own, is_open) =
            (task.is_held_by(actor), matches!(task.state, State::Ready | State::Blocked));
        let is_allowed = match action {
            _ if lease.is_none() && action == task.action && task.changed_by == *actor => {
                return Ok(None);
            }
            TaskAction::Reopened if is_open && task.lapses_utc.is_none() => return Ok(None),
            TaskAction::Reopened => true,
            TaskAction::Approved if task.approved => return Ok(None),
            TaskAction::Approved => is_open,
            TaskAction::Renewed | TaskAction::Released => is_own,
            TaskAction::Submitted => is_own && task.state != State::Review,
            TaskAction::Rejected | TaskAction::Conflicted => is_own && task.state == State::Review,
            _ if matches!(self, Self::Review(_)) => {
                task.awaits_review() || (is_own && task.state == State::Review)
            }
            // With no session, it may be another person under the same name.
            TaskAction::Claimed if actor.session.is_none() => task.is_ready(),
            TaskAction::Dropped => {
                is_own || is_open || task.awaits_review() || task.state == State::Failed
            }
            _ => is_own || task.is_ready(),
        };
        if !is_allowed {
            return Err(Error::Refused(refusal(task)));
        }
        let mut record = TaskRecord::new(task.key.0, step, action);
        if let Self::Submit(submission) = self {
            record.commit = Some(submission.commit.clone());
        }
        record.text = note.trim().into();
        record.lease_seconds = lease.map(|it| it.as_secs().try_into().unwrap_or(u32::MAX).max(1));
        Ok(Some(record))
    }
}

fn refusal(task: &Task) -> String {
    let (number, status_line) = (task.number, task.status_line());
    match (task.state, &task.changed_by.session) {
        (State::Ready, _) => format!("task {number} is not claimed by you"),
        (State::Claimed, Some(session)) => {
            format!("task {number} is {status_line}, in session {session}")
        }
        _ => format!("task {number} is {status_line}"),
    }
}
