//! Lets one pass at a time work on each stretch. Two would only outdate each other.

use std::{collections::HashSet, time::Duration};

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Turns {
    taken: Mutex<HashSet<u128>>,
    freed: Condvar,
}

pub(super) struct Turn<'a> {
    turns: &'a Turns,
    stretch: u128,
}

impl Turns {
    pub(super) fn take(&self, stretch: u128) -> Turn<'_> {
        self.freed.wait_while(&mut self.taken.lock(), |taken| !taken.insert(stretch));
        Turn { turns: self, stretch }
    }

    /// Whether no pass is at work on any of these, or none is any longer within `limit`.
    pub(super) fn are_free(&self, stretches: &[u128], limit: Duration) -> bool {
        let is_busy = |taken: &mut HashSet<_>| stretches.iter().any(|it| taken.contains(it));
        !self.freed.wait_while_for(&mut self.taken.lock(), is_busy, limit).timed_out()
    }

    pub(crate) fn wait_until_idle(&self) {
        self.freed.wait_while(&mut self.taken.lock(), |taken| !taken.is_empty());
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.turns.taken.lock().remove(&self.stretch);
        self.turns.freed.notify_all();
    }
}
