//! One worker at one task, as its member or as its reviewer.

use std::sync::Arc;

use loom_client::board::{Board, Change, Submission, Task, Tasks};
use loom_schemas::{text::one_line, turn::Sender};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Assignment, Role, Swarm, prompts, repository::Merge};
use crate::{
    Error, Event, Result, Session,
    drain::{NOTE_BYTES, TITLE_BYTES},
    helper::Staged,
};

/// A task that has just been claimed.
pub(super) struct Attempt<'a> {
    pub(super) swarm: &'a Swarm<'a>,
    pub(super) board: Board,
    pub(super) session: String,
    pub(super) task: Task,
    pub(super) tasks: Tasks,
}

/// How a session ended.
struct Outcome {
    /// `None` only with an error.
    decision: Option<Change>,
    /// Its files at the end.
    staged: Staged,
    /// What ends the swarm.
    error: Option<Error>,
}

impl Attempt<'_> {
    /// Does the work while it keeps the claim, and then changes the task.
    pub(super) async fn run(self) -> Result<()> {
        let (number, lease) = (self.task.number, self.swarm.agent.lease());
        let (stop, board) = (self.swarm.stop.child_token(), self.board.clone());
        let on_loss = stop.clone();
        let _renewal = AbortOnDropHandle::new(tokio::spawn(async move {
            board.hold(number, lease).await;
            on_loss.cancel();
        }));
        let worked = match &self.task.submission {
            Some(submission) => self.review(submission, &stop).await,
            None => self.build(&stop).await,
        };
        if worked.is_err() {
            // If this fails, the claim lapses.
            let release = async { Ok(self.board.change(number, &Change::Release).await) };
            let _ = self.swarm.agent.briefly(release).await;
        }
        match worked {
            Err(Error::Refused(_) | Error::Stopped) if !self.swarm.stop.is_cancelled() => {
                self.swarm.note(&format!("Task {number} is no longer this worker's."));
                Ok(())
            }
            worked => worked,
        }
    }

    async fn build(&self, stop: &CancellationToken) -> Result<()> {
        let (repository, task) = (&self.swarm.repository, &self.task);
        let title = format!("Task {}: {}", task.number, one_line(&task.text, TITLE_BYTES));
        self.swarm.note(&title);
        let tip = repository.tip().await?;
        let earlier = repository.attempts(task).await?.pop();
        let start = repository.merge(&tip, earlier.as_ref().unwrap_or(&tip)).await?;
        let prompts = prompts::of_member(task, &self.tasks, earlier.is_some(), &start.conflicts);
        let Outcome { decision, staged, error } =
            self.converse(Role::Member, &tip, &start, prompts, stop).await?;
        // Unfinished work is kept too, for the next attempt.
        let commit = repository.save_attempt(task, &staged.tree, &tip, &title).await?;
        match decision {
            Some(Change::Done(note)) if staged.problems.is_empty() => {
                self.settle(Change::Submit(Submission { commit, note })).await?;
            }
            Some(Change::Done(_)) => self.settle(Change::Fail(staged.problems.join(". "))).await?,
            Some(change) => self.settle(change).await?,
            None => {}
        }
        error.map_or(Ok(()), Err)
    }

    async fn review(&self, submission: &Submission, stop: &CancellationToken) -> Result<()> {
        let repository = &self.swarm.repository;
        if repository.has_merged(&submission.commit).await? {
            return self.accept(submission).await;
        }
        let tip = repository.tip().await?;
        let merged = repository.merge(&tip, &submission.commit).await?;
        if !merged.conflicts.is_empty() {
            return self.settle(self.conflict(&merged.conflicts)).await;
        }
        let diff = repository.diff(&tip, &merged.tree).await?;
        let prompts = prompts::of_reviewer(&self.task, submission, &diff);
        let Outcome { decision, error, .. } =
            self.converse(Role::Reviewer, &tip, &merged, prompts, stop).await?;
        match decision {
            Some(Change::Done(_)) => self.accept(submission).await?,
            Some(Change::Reject(why) | Change::Fail(why)) => {
                self.settle(self.rejection(why)).await?;
            }
            Some(change) => self.settle(change).await?,
            None => {}
        }
        error.map_or(Ok(()), Err)
    }

    async fn accept(&self, Submission { commit, note }: &Submission) -> Result<()> {
        let (swarm, number) = (self.swarm, self.task.number);
        // A reviewer that has lost its claim must not merge.
        let renewal = Change::Renew(swarm.agent.lease());
        swarm.insist(|| self.board.change(number, &renewal)).await?;
        let conflicts = swarm.repository.land(commit, &format!("Merge task {number}")).await?;
        if !conflicts.is_empty() {
            return self.settle(self.conflict(&conflicts)).await;
        }
        self.settle(Change::Done(note.clone())).await?;
        swarm.accepted.lock().insert(number);
        Ok(())
    }

    fn rejection(&self, why: String) -> Change {
        self.bounded(self.task.rejections.len() - self.task.conflicts, Change::Reject, why)
    }

    fn conflict(&self, files: &[String]) -> Change {
        self.bounded(self.task.conflicts, Change::Conflict, prompts::conflict(files))
    }

    fn bounded(&self, times_before: usize, again: fn(String) -> Change, why: String) -> Change {
        match times_before + 1 {
            round if round < self.swarm.options.rounds => again(why),
            round => Change::Fail(format!("It was not accepted in round {round}, the last. {why}")),
        }
    }

    async fn settle(&self, change: Change) -> Result<()> {
        let (swarm, number) = (self.swarm, self.task.number);
        if change == Change::Release {
            swarm.released.lock().insert(number);
        }
        let task = swarm.insist(|| self.board.change(number, &change)).await?;
        let outcome = match change {
            Change::Submit(_) => "is in review",
            Change::Reject(_) | Change::Conflict(_) => "goes round again",
            Change::Done(_) => "is accepted",
            Change::Fail(_) => "has failed",
            _ => "is released",
        };
        let note = one_line(task.note.as_deref().unwrap_or_default(), NOTE_BYTES);
        swarm.note(format!("Task {number} {outcome}. {note}").trim_end());
        Ok(())
    }

    /// Has a new session decide, in a worktree at `tip` with the files of `start`.
    async fn converse(
        &self,
        role: Role,
        tip: &str,
        start: &Merge,
        prompts: [String; 2],
        stop: &CancellationToken,
    ) -> Result<Outcome> {
        let (swarm, task) = (self.swarm, self.task.number);
        let worktree = swarm.repository.add_worktree(&self.session, tip, &start.tree).await?;
        let assignment =
            Arc::new(Assignment { task, role, base: tip.into(), decision: None.into() });
        let agent = swarm.agent.assigned(assignment.clone(), worktree.root()?)?;
        let label = if role == Role::Member { "task" } else { "review" };
        let frontend = agent.unattended(format!("{label} {task}"));
        let mut session = Session::new(
            &agent,
            self.session.clone(),
            frontend,
            Some(swarm.id.clone()),
            agent.max_steps(),
        );
        // No model is paid for work that could not be committed.
        let mut staged = assignment.stage(session.context()).await;
        let is_fit = staged.is_ok();
        let (decision, error) = if is_fit {
            Box::pin(decide(&mut session, &assignment, prompts, stop)).await
        } else {
            (None, None)
        };
        let has_work = is_fit && role == Role::Member;
        if has_work {
            staged = assignment.stage(session.context()).await;
        }
        session.close().await;
        let kept = if has_work && staged.is_err() {
            format!(". The files of task {task} are left in {}", worktree.keep().display())
        } else {
            swarm.repository.remove_worktree(worktree).await?;
            String::new()
        };
        let staged = staged
            .map_err(|why| Error::Git(format!("git cannot read the worktree: {}{kept}", why.0)))?;
        Ok(Outcome { decision, staged, error })
    }
}

/// Gives the second prompt only if the first brings no decision. Also returns an error that would fail every task.
async fn decide(
    session: &mut Session,
    assignment: &Assignment,
    prompts: [String; 2],
    stop: &CancellationToken,
) -> (Option<Change>, Option<Error>) {
    let mut answer = String::new();
    for prompt in prompts {
        let turn = session.turn(Some(Sender::Runtime), Some(&prompt), stop).await;
        let decision = assignment.decision();
        match turn {
            Ok(said) if decision.is_none() => answer = said,
            Ok(_) => return (decision, None),
            Err(error) if error.is_about_the_task() => {
                return (decision.or_else(|| Some(Change::Fail(error.to_string()))), None);
            }
            Err(Error::Rejected(why)) => {
                session.context().frontend.show(Event::Warning(&why));
                return (decision.or(Some(Change::Release)), None);
            }
            Err(error) => return (decision, Some(error)),
        }
    }
    let omission = match assignment.role {
        Role::Member => "The member marked it neither done nor failed",
        Role::Reviewer => "The reviewer gave no verdict",
    };
    let excuse = format!("{omission}. The last reply: {}", one_line(&answer, NOTE_BYTES));
    (Some(Change::Fail(excuse)), None)
}
