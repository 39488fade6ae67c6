//! One room's claims, and whose turn it is.

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    Hash,
    room::{Claim, ClaimState, Priority},
};
use serde::{Deserialize, Serialize};

/// After so many turns in a row while lower priorities wait, a priority lets one of those go first.
const STREAK: u32 = 8;

/// A claim without its words.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Ticket {
    id: u64,
    model: u64,
    slots: u32,
    pub(super) priority: Priority,
    pub(super) state: ClaimState,
    pub(super) lease: SignedDuration,
    /// When it came into its state.
    pub(super) since: Timestamp,
    /// Its last record.
    pub(super) heard: Timestamp,
    pub(super) seq: u64,
}

impl Ticket {
    pub(super) fn of(claim: &Claim, seq: u64, now: Timestamp) -> Self {
        Self {
            id: digest(&format!("{}\n{}", claim.entity, claim.id)),
            model: digest(&claim.model),
            slots: claim.slots,
            priority: claim.priority,
            state: claim.state,
            lease: SignedDuration::from_secs(claim.lease_seconds.into()),
            since: now,
            heard: now,
            seq,
        }
    }

    /// A clock that is set back must not keep a dead claim alive.
    fn is_live(&self, now: Timestamp) -> bool {
        now.duration_since(self.heard).abs() < self.lease
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Queue {
    /// In their order of arrival. A released one stays for its lease, so that a late renewal cannot revive it.
    tickets: Vec<Ticket>,
    /// By priority.
    streaks: [u32; Priority::ALL.len()],
}

impl Queue {
    pub(super) fn live(&self, now: Timestamp) -> impl Iterator<Item = &Ticket> {
        self.tickets.iter().filter(move |ticket| ticket.is_live(now))
    }

    /// What it has of a claim.
    pub(super) fn known(&self, ticket: &Ticket, now: Timestamp) -> Option<Ticket> {
        self.live(now).find(|known| known.id == ticket.id).copied()
    }

    /// Whether it is this claim's turn, and the model has room for it. It need not be waiting yet.
    pub(super) fn admits(&self, ticket: &Ticket, now: Timestamp) -> bool {
        let in_state = |state| self.live(now).filter(move |it| it.state == state);
        let is_full = in_state(ClaimState::Holding).count() >= ticket.slots as usize;
        if is_full || in_state(ClaimState::Holding).any(|holder| holder.model != ticket.model) {
            return false;
        }
        let waiting = || in_state(ClaimState::Waiting).chain([ticket]);
        let first_of = |priority| waiting().find(|it| it.priority == priority);
        let firsts: Vec<_> = Priority::ALL.into_iter().filter_map(first_of).collect();
        let next = firsts.iter().find(|it| self.streaks[it.priority as usize] < STREAK);
        next.or(firsts.last()).is_some_and(|next| next.id == ticket.id)
    }

    pub(super) fn apply(&mut self, mut ticket: Ticket) {
        let before = self.tickets.iter().position(|known| known.id == ticket.id);
        match before.map(|at| &self.tickets[at]) {
            Some(known) if known.state == ClaimState::Released => return,
            Some(known) if known.state == ticket.state => ticket.since = known.since,
            _ if ticket.state == ClaimState::Holding => self.count_turn(ticket.priority),
            _ => {}
        }
        match before {
            Some(at) => self.tickets[at] = ticket,
            None => self.tickets.push(ticket),
        }
    }

    /// Returns whether any claim is left.
    pub(super) fn drop_lapsed(&mut self, now: Timestamp) -> bool {
        self.tickets.retain(|ticket| ticket.is_live(now));
        !self.tickets.is_empty()
    }

    fn count_turn(&mut self, priority: Priority) {
        let is_passed_over =
            |it: &Ticket| it.state == ClaimState::Waiting && it.priority > priority;
        let (level, has_passed) = (priority as usize, self.tickets.iter().any(is_passed_over));
        self.streaks[..level].fill(0);
        self.streaks[level] = if has_passed { self.streaks[level].saturating_add(1) } else { 0 };
    }
}

pub(super) fn digest(text: &str) -> u64 {
    (Hash::of(&[text.as_bytes()]).short() >> 64) as u64
}
