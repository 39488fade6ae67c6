//! A board of tasks for each project, kept as entries. The server says how it stands.
//!
//! A task's changes are numbered from 0, and an entry's id is derived from the project, the task and
//! that number. The loom keeps the first write of an id, so of two changes made from the same state,
//! exactly one happens. That is all the locking there is, and why every change needs the server.
//!
//! A project with several names has one board. Each task keeps the name that it was added under for its ids.

mod change;
mod entry;

use std::time::Duration;

use jiff::SignedDuration;
pub use loom_schemas::board::{Actor, EVENT_TYPE, State, Submission, Task, Tasks};
use loom_schemas::{
    BoardQuery, Query,
    board::{NoSuchTask, RUNTIME, TaskRecord},
};
use tokio::sync::OnceCell;

pub use self::change::Change;
use self::entry::entry_of;
use crate::{Client, Name, TailQuery};

/// Why the board was not changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server is away, or says no.
    #[error(transparent)]
    Loom(#[from] crate::Error),
    /// The board as it stands does not allow it.
    #[error("{0}")]
    Refused(String),
}

impl From<NoSuchTask> for Error {
    fn from(error: NoSuchTask) -> Self {
        Self::Refused(error.to_string())
    }
}

/// What came of looking for work.
#[derive(Debug)]
pub enum Next {
    /// This task is now the actor's.
    Claimed(Box<Task>),
    /// None is ready, and this is how the board stands.
    Idle(Tasks),
}

/// One project's board, as one actor uses it.
#[derive(Clone, Debug)]
pub struct Board {
    client: Client,
    project: String,
    actor: Actor,
    /// Set once the loom has been asked for the tasks that this clone has under other names.
    followed: OnceCell<bool>,
}

impl Board {
    /// Nothing is asked of the server yet.
    pub fn new(client: Client, project: String, actor: Actor) -> Self {
        Self { client, project, actor, followed: OnceCell::new() }
    }

    /// Who uses it.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// The tasks as they stand.
    pub async fn tasks(&self) -> Result<Tasks, Error> {
        // If this fails, as for a read-only token, the board is what the loom knows already.
        let follow = async { self.client.follow_checkout(&self.project).await.is_ok() };
        self.followed.get_or_init(|| Box::pin(follow)).await;
        self.client.check_query().await?;
        Ok(self
            .client
            .get_json(&format!(
                "/v1/board?{}",
                BoardQuery { project: self.project.clone() }.encode()
            ))
            .await?)
    }

    /// Adds a task that waits for those in `after`, and returns its number.
    pub async fn add(&self, text: &str, after: &[u32]) -> Result<u32, Error> {
        let text = text.trim();
        if text.is_empty() {
            return Err(Error::Refused("a task needs a text".into()));
        }
        let tasks = self.tasks().await?;
        after.iter().try_for_each(|number| tasks.get(*number).map(drop))?;
        let mut number = tasks.tasks.iter().map(|task| task.key.0).max().unwrap_or(0);
        loop {
            number += 1;
            if tasks.get(number).is_ok() {
                continue;
            }
            let mut record = TaskRecord::of_new_task(number, text, after);
            record.board =
                tasks.tasks.iter().any(|it| it.key.1 != self.project).then(|| self.project.clone());
            if self.client.write_first(entry_of(&record, &self.project, &self.actor, None)).await? {
                return Ok(number);
            }
        }
    }

    /// Changes a task, if the change is allowed from the state that it is in at that moment.
    pub async fn change(&self, number: u32, change: &Change) -> Result<Task, Error> {
        let mut lost = 0;
        loop {
            let tasks = self.tasks().await?;
            let task = tasks.get(number)?;
            // A number that was lost and does not show is that of an entry since taken back.
            let step = task.step.max(lost) + 1;
            let Some(mut record) = change.record(task, &self.actor, step)? else {
                return Ok(task.clone());
            };
            record.board = Some(task.key.1.clone()).filter(|board| *board != self.project);
            if self
                .client
                .write_first(entry_of(&record, &self.project, &self.actor, Some(task)))
                .await?
            {
                let mut task = task.clone();
                task.apply(&record, self.actor.clone(), tasks.now_utc, tasks.now_utc);
                task.block();
                return Ok(task);
            }
            lost = step;
        }
    }

    /// Claims the first task that is ready, but none in `except`.
    pub async fn take_next(&self, lease: Duration, except: &[u32]) -> Result<Next, Error> {
        loop {
            let tasks = self.tasks().await?;
            let Some(task) =
                tasks.tasks.iter().find(|task| task.is_ready() && !except.contains(&task.number))
            else {
                return Ok(Next::Idle(tasks));
            };
            match self.change(task.number, &Change::Claim(lease)).await {
                Err(Error::Refused(_)) => {}
                claimed => return claimed.map(|task| Next::Claimed(task.into())),
            }
        }
    }

    /// Renews a claim for as long as it is this actor's, through outages too. Returns once it is
    /// not: `true` if the actor itself has ended it.
    pub async fn hold(&self, number: u32, lease: Duration) -> bool {
        loop {
            tokio::time::sleep(lease / 3).await;
            if let Err(Error::Refused(_)) = self.change(number, &Change::Renew(lease)).await
                && let Ok(tasks) = self.tasks().await
            {
                return tasks.get(number).is_ok_and(|task| task.changed_by == self.actor);
            }
        }
    }

    /// Waits until the board is no longer as it was, or a claim on it lapses.
    pub async fn changed_since(&self, tasks: &Tasks) -> Result<(), Error> {
        let mut query = TailQuery::default();
        query.filter.project.push(self.project.clone());
        query.filter.runtime.push(Name::known(RUNTIME));
        query.after = Some(tasks.seq);
        let mut tail = self.client.tail(query).await?;
        // A little late, so that the claim has lapsed by then.
        let wait = tasks.next_lapse().unwrap_or_default() + SignedDuration::from_secs(1);
        let next = tokio::time::timeout(wait.unsigned_abs(), tail.next_entry()).await;
        next.map_or(Ok(()), |entry| Ok(entry.map(drop)?))
    }
}
