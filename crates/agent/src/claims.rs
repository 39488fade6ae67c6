//! The tasks that a session holds.

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use loom_client::board::{Board, Change, Error};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct Claims {
    pub(crate) board: Board,
    pub(crate) lease: Duration,
    /// What renews each claim.
    held: Mutex<BTreeMap<u32, AbortOnDropHandle<()>>>,
    /// The tasks that the model still takes for its own.
    lost: Arc<Mutex<Vec<u32>>>,
}

impl Claims {
    pub(crate) fn new(board: Board, lease: Duration) -> Self {
        Self { board, lease, held: Mutex::default(), lost: Arc::default() }
    }

    /// Renews a claim for as long as the session lives. `if_lost` is called if somebody else takes
    /// the task, or gives its verdict.
    pub(crate) fn keep(&self, number: u32, if_lost: impl FnOnce() + Send + 'static) {
        let (board, lease, mut held) = (self.board.clone(), self.lease, self.held.lock());
        if held.get(&number).is_some_and(|renewal| !renewal.is_finished()) {
            return;
        }
        let lost = self.lost.clone();
        let renewal = tokio::spawn(async move {
            if !board.hold(number, lease).await {
                lost.lock().push(number);
                if_lost();
            }
        });
        held.insert(number, AbortOnDropHandle::new(renewal));
    }

    /// Takes up the claims of the session's earlier run that nobody else has taken since.
    pub(crate) async fn take_up(&self) -> Result<(), Error> {
        let actor = self.board.actor();
        for task in self.board.tasks().await?.tasks.iter().filter(|task| task.was_held_by(actor)) {
            if task.is_held_by(actor) {
                self.board.change(task.number, &Change::Renew(self.lease)).await?;
                self.keep(task.number, || ());
            } else if !task.has_verdict() || task.changed_by != *actor {
                self.lost.lock().push(task.number);
            }
        }
        Ok(())
    }

    pub(crate) fn holds(&self, number: u32) -> bool {
        self.held.lock().contains_key(&number)
    }

    /// The claims that have been lost since this was last asked.
    pub(crate) fn newly_lost(&self) -> Vec<u32> {
        mem::take(&mut self.lost.lock())
    }

    /// A claim that cannot be released lapses.
    pub(crate) async fn release_all(&self) {
        let numbers: Vec<_> = mem::take(&mut *self.held.lock()).into_keys().collect();
        for number in numbers {
            let _ = self.board.change(number, &Change::Release).await;
        }
    }
}
