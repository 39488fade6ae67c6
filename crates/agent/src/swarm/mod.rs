//! Several workers on one board, whose work is reviewed and then merged onto a branch.
//!
//! A worker claims a task that awaits review, or else one that is ready, and has a new session do it in a new
//! worktree. Workers share only the board and the repository, so any of them can be killed at any moment:
//!
//! - A member's work is committed before the board names the commit.
//! - Accepted work is merged before the task is done. A reviewer who finds it merged only marks it so.
//! - A claim that is not renewed lapses, and another worker takes the task.

mod attempt;
mod prompts;
mod repository;
mod worktree;

use std::collections::BTreeSet;

use futures_util::future::join_all;
use loom_client::board::{Change, State, Task, Tasks};
use loom_exec::Access;
use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use self::{attempt::Attempt, repository::Repository};
use crate::{
    Agent, Error, Event, Result, Session,
    helper::{self, Staged},
    outage::retry_through_outage,
    session_context::SessionContext,
    tool::Failure,
};

/// How a swarm works.
#[derive(Clone, Debug)]
pub struct SwarmOptions {
    /// How many tasks it works on or reviews at once.
    pub workers: usize,
    /// A task fails when it has been rejected so many times, or has conflicted so many.
    pub rounds: usize,
    /// Where accepted work is merged.
    pub branch: String,
}

/// What a swarm merged, and the tasks that it left on the board.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SwarmReport {
    /// The tasks whose work it merged.
    pub accepted: BTreeSet<u32>,
    /// Those that have failed.
    pub failed: BTreeSet<u32>,
    /// Those that wait for other tasks.
    pub blocked: BTreeSet<u32>,
    /// Those that wait for an operator's approval.
    pub unapproved: BTreeSet<u32>,
    /// Those that need work which is in another clone, or on another branch.
    pub elsewhere: BTreeSet<u32>,
    /// The other tasks that are not done.
    pub open: BTreeSet<u32>,
}

impl SwarmReport {
    /// Whether every task is done or dropped.
    pub fn is_board_empty(&self) -> bool {
        let Self { accepted: _, failed, blocked, unapproved, elsewhere, open } = self;
        [failed, blocked, unapproved, elsewhere, open].iter().all(|tasks| tasks.is_empty())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Member,
    Reviewer,
}

/// The task of one session. The swarm acts on its decision when the turn is over.
pub(crate) struct Assignment {
    pub(crate) task: u32,
    pub(crate) role: Role,
    /// The commit at which its worktree began.
    base: String,
    decision: Mutex<Option<Change>>,
}

impl Assignment {
    pub(crate) async fn stage(&self, session: &SessionContext) -> Result<Staged, Failure> {
        helper::Task::Stage { base: self.base.clone() }.run(session, Access::Nothing).await
    }

    pub(crate) fn decide(&self, change: Change) {
        *self.decision.lock() = Some(change);
    }

    pub(crate) fn decision(&self) -> Option<Change> {
        self.decision.lock().clone()
    }
}

struct Swarm<'a> {
    id: String,
    agent: &'a Agent,
    options: &'a SwarmOptions,
    repository: Repository,
    stop: &'a CancellationToken,
    /// Cancelled at a worker's error, so that the others finish their tasks and take no more.
    closing: CancellationToken,
    /// Held while a worker chooses and claims, so that the others do not all try for the same task.
    choosing: tokio::sync::Mutex<()>,
    accepted: Mutex<BTreeSet<u32>>,
    /// The tasks that it has given back, and does not take again.
    released: Mutex<BTreeSet<u32>>,
}

impl Agent {
    /// Works through the board with several workers, until none can take a task and nobody holds one.
    ///
    /// `report` tells what was done even if an error ends it.
    pub async fn swarm(
        &self,
        options: &SwarmOptions,
        report: &mut SwarmReport,
        stop: &CancellationToken,
    ) -> Result<()> {
        self.check_readiness().await?;
        let repository = Repository::open(self, &options.branch).await?;
        repository.remove_abandoned_worktrees().await?;
        let (choosing, accepted, released) = Default::default();
        let (id, closing) = (Session::new_id(), stop.child_token());
        let swarm = Swarm {
            id,
            agent: self,
            options,
            repository,
            stop,
            closing,
            choosing,
            accepted,
            released,
        };
        let ends = join_all((0..options.workers).map(|_| swarm.work())).await;
        report.accepted.clone_from(&swarm.accepted.lock());
        let described = swarm.describe_rest(report).await;
        ends.into_iter().collect::<Result<()>>()?;
        if stop.is_cancelled() { Err(Error::Stopped) } else { described }
    }
}

impl Swarm<'_> {
    async fn work(&self) -> Result<()> {
        let work = async {
            while let Some(claimed) = self.closing.run_until_cancelled(Box::pin(self.claim())).await
                && let Some(attempt) = claimed?
            {
                Box::pin(attempt.run()).await?;
            }
            Ok(())
        };
        work.await.inspect_err(|_| self.closing.cancel())
    }

    /// Waits for a task for as long as anybody holds one, since that may come back or free others.
    async fn claim(&self) -> Result<Option<Attempt<'_>>> {
        let (_turn, session) = (self.choosing.lock().await, Session::new_id());
        let (board, lease) = (self.agent.board(&session), self.agent.lease());
        loop {
            let tasks = self.insist(|| board.tasks()).await?;
            let Some(task) = self.choose(&tasks).await? else {
                if !tasks.tasks.iter().any(|task| task.claimed) {
                    return Ok(None);
                }
                self.insist(|| board.changed_since(&tasks)).await?;
                continue;
            };
            let claim = if task.is_ready() { Change::Claim(lease) } else { Change::Review(lease) };
            match self.insist(|| board.change(task.number, &claim)).await {
                Ok(task) => return Ok(Some(Attempt { swarm: self, board, session, task, tasks })),
                Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Reviews come first, since the longer work waits the likelier it is to conflict. A task that has
    /// conflicted comes last and alone, so that the branch does not move under it again.
    async fn choose<'t>(&self, tasks: &'t Tasks) -> Result<Option<&'t Task>> {
        let those = |holds: fn(&Task) -> bool| tasks.tasks.iter().filter(move |task| holds(task));
        let is_quiet =
            those(|task| task.claimed && task.changed_by.session.is_some()).next().is_none();
        let fresh = those(|task| task.is_ready() && task.conflicts == 0);
        let conflicted = those(|task| task.is_ready() && task.conflicts > 0).filter(|_| is_quiet);
        for task in those(Task::awaits_review).chain(fresh).chain(conflicted) {
            let is_released = self.released.lock().contains(&task.number);
            if !is_released && self.trusts(task) && self.has_work_for(task, tasks).await? {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    fn trusts(&self, task: &Task) -> bool {
        let mut trusted =
            self.agent.config().trusted_writers.iter().flatten().chain([self.agent.entity()]);
        task.approved || trusted.any(|name| *name == task.added_by)
    }

    /// Whether the work that is to be reviewed was done in this clone, and the branch has all that the task builds on.
    async fn has_work_for(&self, task: &Task, tasks: &Tasks) -> Result<bool> {
        if let Some(work) = &task.submission {
            return Ok(self.repository.attempts(task).await?.contains(&work.commit));
        }
        let earlier = task.after.iter().filter_map(|number| tasks.get(*number).ok());
        for work in
            earlier.filter(|it| it.state == State::Done).filter_map(|it| it.submission.as_ref())
        {
            if self.repository.lacks(&work.commit).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn describe_rest(&self, report: &mut SwarmReport) -> Result<()> {
        let tasks = self.agent.board(&self.id).tasks().await?;
        for task in &tasks.tasks {
            let tally = match task.state {
                State::Done | State::Dropped => continue,
                State::Failed => &mut report.failed,
                _ if !self.trusts(task) => &mut report.unapproved,
                State::Blocked => &mut report.blocked,
                _ if !self.has_work_for(task, &tasks).await? => &mut report.elsewhere,
                _ => &mut report.open,
            };
            tally.insert(task.number);
        }
        Ok(())
    }

    async fn insist<T, E: Into<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T> {
        retry_through_outage(self.agent.frontend(), self.stop, call).await
    }

    fn note(&self, text: &str) {
        self.agent.frontend().show(Event::Note(text));
    }
}
