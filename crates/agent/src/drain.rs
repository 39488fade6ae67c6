//! Works through a project's board, and then the entity's overdue disciplines.

use std::{collections::HashSet, fmt::Write};

use loom_client::board::{Change, Next, State, Task, Tasks};
use loom_client::{Heartbeat, Name, TurnId};
use loom_schemas::{
    Discipline, Outcome, event_type,
    text::{label, one_line, quotation},
};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use loom_schemas::turn::Sender;

use crate::{Agent, Error, Event, Result, Session, outage::retry_through_outage};

/// Within one such stretch of the clock, only one of an entity's agents takes up a discipline.
const DISCIPLINE_SECONDS: i64 = 30 * 60;
/// If the provider rejects the requests of this many tasks in a row, the tasks are not the cause.
const REJECTIONS: u32 = 3;
pub(crate) const TITLE_BYTES: usize = 100;
pub(crate) const NOTE_BYTES: usize = 1000;

/// What one agent's drain came to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Drained {
    /// The tasks that it did.
    pub done: Vec<u32>,
    /// Those that it tried and gave up.
    pub failed: Vec<u32>,
    /// Those that it left for another: the model released them, or the provider rejected them.
    pub released: Vec<u32>,
    /// Those that still wait, for a task that has failed or was released.
    pub blocked: Vec<u32>,
    /// The disciplines that it did.
    pub disciplines: Vec<Name>,
    /// Those that it tried, and did not record as done.
    pub overdue: Vec<Name>,
}

struct Drain<'a> {
    agent: &'a Agent,
    stop: &'a CancellationToken,
    report: &'a mut Drained,
    /// The disciplines that this agent or another has taken up.
    taken: HashSet<Name>,
    /// The tasks that it has said it is waiting for.
    awaited: HashSet<u32>,
    rejections: u32,
}

impl Agent {
    /// Takes the next task that is ready, then any overdue discipline, until none is left. Each gets
    /// a session of its own. While others hold tasks it waits, since their claims may lapse.
    ///
    /// `report` tells what was done even if an error ends it.
    pub async fn drain(&self, report: &mut Drained, stop: &CancellationToken) -> Result<()> {
        let mut drain = Drain {
            agent: self,
            stop,
            report,
            taken: HashSet::new(),
            awaited: HashSet::new(),
            rejections: 0,
        };
        self.check_readiness().await?;
        while Box::pin(drain.next()).await? {}
        Ok(())
    }

    /// Fails before any task is taken, if none could be done.
    pub(crate) async fn check_readiness(&self) -> Result<()> {
        // A loom that is away from the start is not waited for.
        self.board("").tasks().await?;
        // Or one machine's fault would fail every task on a shared board.
        let ready = self.executor().check_readiness().await;
        ready.map_err(|why| {
            Error::setting(format!("no task was taken, since commands are refused: {why}"))
        })
    }
}

impl Drain<'_> {
    /// Returns whether there may be more to do.
    async fn next(&mut self) -> Result<bool> {
        let id = Session::new_id();
        let (board, lease) = (self.agent.board(&id), self.agent.lease());
        let tasks = match self
            .retry_through_outage(|| board.take_next(lease, &self.report.released))
            .await?
        {
            Next::Claimed(task) => {
                let mut session = self.agent.session(id);
                let worked = self.work_on(&task, &mut session).await;
                session.close().await;
                return worked.map(|()| true);
            }
            Next::Idle(tasks) => tasks,
        };
        if let Some(name) = self.take_discipline(&id).await? {
            let mut session = self.agent.session(id);
            let kept = self.keep_up(name, &mut session).await;
            session.close().await;
            return kept.map(|()| true);
        }
        let claimed: Vec<_> = tasks.tasks.iter().filter(|task| task.claimed).collect();
        if !claimed.is_empty() {
            for task in claimed {
                if self.awaited.insert(task.number) {
                    self.note(&format!(
                        "Waiting for task {}, which is {}.",
                        task.number,
                        task.status_line()
                    ));
                }
            }
            self.retry_through_outage(|| board.changed_since(&tasks)).await?;
            return Ok(true);
        }
        let blocked = tasks.tasks.iter().filter(|task| task.state == State::Blocked);
        self.report.blocked = blocked.map(|task| task.number).collect();
        Ok(false)
    }

    /// A task is done only if the model says so: an answer alone could as well be an excuse.
    async fn work_on(&mut self, task: &Task, session: &mut Session) -> Result<()> {
        let (number, board, stop) =
            (task.number, session.context().claims.board.clone(), self.stop.child_token());
        let on_loss = stop.clone();
        session.context().claims.keep(number, move || on_loss.cancel());
        self.note(&format!(
            "Task {number}, in session {}: {}",
            session.id(),
            one_line(&task.text, TITLE_BYTES)
        ));
        let reminder = format!(
            "Task {number} has no verdict yet. Give it one with the todo tool: done, or fail."
        );
        let mut excuse = String::new();
        for prompt in
            [briefing(task, &self.retry_through_outage(|| board.tasks()).await?), reminder]
        {
            let turn = session.turn(Some(Sender::Runtime), Some(&prompt), &stop).await;
            if self.stop.is_cancelled() {
                return Err(Error::Stopped);
            }
            self.rejections =
                if matches!(turn, Err(Error::Rejected(_))) { self.rejections + 1 } else { 0 };
            let tasks = self.retry_through_outage(|| board.tasks()).await?;
            let now = tasks.get(number).ok().filter(|now| now.changed_by == *board.actor());
            if now.is_none_or(|now| !now.is_held_by(board.actor())) {
                self.count(number, now);
                return Ok(());
            }
            match turn {
                Ok(answer) => {
                    excuse = format!(
                        "No verdict was given. The last reply: {}",
                        one_line(&answer, NOTE_BYTES)
                    );
                }
                Err(error) if error.is_about_the_task() => {
                    excuse = error.to_string();
                    break;
                }
                Err(Error::Rejected(why)) if self.rejections < REJECTIONS => {
                    self.agent
                        .frontend()
                        .show(Event::Warning(&format!("task {number} is released: {why}")));
                    self.report.released.push(number);
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
        let verdict = Change::Fail(excuse);
        match self.retry_through_outage(|| board.change(number, &verdict)).await {
            Ok(task) => self.count(number, Some(&task)),
            Err(Error::Refused(_)) => self.count(number, None),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn count(&mut self, number: u32, own_verdict: Option<&Task>) {
        let Some(task) = own_verdict else {
            let text =
                format!("task {number} is no longer this agent's, so its work on it has stopped");
            return self.agent.frontend().show(Event::Warning(&text));
        };
        let (tally, outcome) = match task.state {
            State::Done => (&mut self.report.done, "done"),
            State::Failed => (&mut self.report.failed, "failed"),
            _ => (&mut self.report.released, "released"),
        };
        tally.push(number);
        let note = one_line(task.note.as_deref().unwrap_or_default(), NOTE_BYTES);
        self.note(format!("Task {number} {outcome}. {note}").trim_end());
    }

    /// The first overdue discipline that no other agent of the entity has just taken up.
    async fn take_discipline(&mut self, session: &str) -> Result<Option<Name>> {
        let author = self.agent.author(session.to_owned(), None);
        for Discipline { name, last_done_utc, .. } in self.overdue().await? {
            if !self.taken.insert(name.clone()) {
                continue;
            }
            // By the server's clock, on which all agents agree.
            let board = self.agent.board(session);
            let stretch = self.retry_through_outage(|| board.tasks()).await?.now_utc.as_second()
                / DISCIPLINE_SECONDS;
            let id = TurnId::derive(&[
                "discipline",
                &author.entity(),
                &name,
                &format!("{last_done_utc:?} {stretch}"),
            ]);
            let claim = [author.origin().entry(
                id,
                event_type::CRON_TICK,
                &format!("Session {session} takes up {name}."),
            )];
            if self.retry_through_outage(|| author.client.write(&claim)).await?.results[0].status
                != Outcome::Conflict
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    async fn keep_up(&mut self, name: Name, session: &mut Session) -> Result<()> {
        self.note(&format!("Discipline {name}, in session {}", session.id()));
        let prompt = loom_schedule::discipline_prompt(&name);
        match session.turn(Some(Sender::Schedule), Some(&prompt), self.stop).await {
            Err(error) if !error.is_about_the_task() => return Err(error),
            _ => {}
        }
        let is_overdue = self.overdue().await?.iter().any(|discipline| discipline.name == name);
        if is_overdue { &mut self.report.overdue } else { &mut self.report.disciplines }.push(name);
        Ok(())
    }

    async fn overdue(&self) -> Result<Vec<Discipline>> {
        let author = self.agent.author(String::new(), None);
        let entity = author.entity();
        let mut disciplines = self
            .retry_through_outage(|| author.client.heartbeat(&entity, Heartbeat::default()))
            .await?
            .disciplines;
        disciplines.retain(|discipline| discipline.overdue);
        Ok(disciplines)
    }

    async fn retry_through_outage<T, E: Into<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T> {
        retry_through_outage(self.agent.frontend(), self.stop, call).await
    }

    fn note(&self, text: &str) {
        self.agent.frontend().show(Event::Note(text));
    }
}

pub(crate) fn briefing(task: &Task, tasks: &Tasks) -> String {
    let (number, trust) = (task.number, if task.verified { "verified" } else { "unverified" });
    let mut text = format!(
        "Task {number}: {}\n\nIt was added to the board by {} ({trust}), and is claimed for you.",
        task.text,
        label(&task.added_by)
    );
    if task.attempts > 1 {
        text.push_str(" It was claimed before, so part of the work may be done.");
    }
    text.push('\n');
    for earlier in task.after.iter().filter_map(|number| tasks.get(*number).ok()) {
        let note = one_line(earlier.note.as_deref().unwrap_or_default(), NOTE_BYTES);
        let words = quotation(&format!("{}\n{note}", one_line(&earlier.text, TITLE_BYTES)));
        let _ = write!(
            text,
            "\nIt follows task {}, which is {}:\n{words}",
            earlier.number, earlier.state
        );
    }
    text
}
