//! Counts what calls use, and holds them to a budget.

#![expect(clippy::cast_precision_loss, reason = "no count here is near 2^52")]

use std::time::Duration;

use loom_schemas::{Prices, Usage};
use serde::Serialize;
use tokio::sync::watch;

use crate::{Error, Result};

/// A reply with less room than this is not worth its prompt.
const LEAST_OUTPUT: u64 = 64;

/// What an agent's calls have come to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spending {
    /// Every try counts.
    pub calls: u64,
    /// Those that brought no whole reply.
    pub failures: u64,
    /// `failures` as a share of `calls`.
    pub failure_rate: f64,
    /// The mean time that a call which worked took.
    pub latency_ms: u64,
    /// Where a provider gave no count, an estimate.
    pub tokens: Usage,
    /// `None` if no call had prices.
    pub cost_usd: Option<f64>,
}

#[derive(Default)]
struct Ledger {
    spending: Spending,
    time: Duration,
    /// The most that the calls under way can cost, and how many they are.
    held: f64,
    under_way: u32,
}

pub(super) struct Meter {
    budget: Option<f64>,
    ledger: watch::Sender<Ledger>,
}

/// One call's share of the budget. However the call ends, what it has used is counted.
pub(super) struct Tab<'a> {
    meter: &'a Meter,
    prices: Option<Prices>,
    held: f64,
    /// The most tokens that the reply may take.
    pub(super) max_output: u64,
    pub(super) used: Usage,
}

impl Meter {
    pub(super) fn new(budget: Option<f64>) -> Self {
        Self { budget, ledger: watch::Sender::default() }
    }

    pub(super) fn spending(&self) -> Spending {
        self.ledger.borrow().spending
    }

    pub(super) fn exhausted(&self) -> Error {
        let (spent, budget) = (self.spending().cost_usd.unwrap_or(0.0), self.budget.unwrap_or(0.0));
        Error::Budget { spent, budget }
    }

    /// Sets aside the most that a call can cost, with a shorter reply if need be.
    pub(super) async fn open(
        &self,
        prices: Option<Prices>,
        prompt: u64,
        output: u64,
    ) -> Result<Tab<'_>> {
        let mut changes = self.ledger.subscribe();
        loop {
            let mut allowed = Ok(None);
            self.ledger.send_if_modified(|ledger| {
                allowed = self.allow(ledger, prices, prompt, output);
                if let Ok(Some((_, held))) = allowed {
                    (ledger.held, ledger.under_way) = (ledger.held + held, ledger.under_way + 1);
                }
                false
            });
            if let Some((max_output, held)) = allowed? {
                return Ok(Tab { meter: self, prices, held, max_output, used: Usage::default() });
            }
            let _ = changes.changed().await;
        }
    }

    /// The reply's limit and the call's greatest cost. `None` if that must wait for the calls under
    /// way, which seldom use all that they hold.
    fn allow(
        &self,
        ledger: &Ledger,
        prices: Option<Prices>,
        prompt: u64,
        output: u64,
    ) -> Result<Option<(u64, f64)>> {
        let Some((budget, prices)) = self.budget.zip(prices) else {
            return Ok(Some((output, 0.0)));
        };
        let spent = ledger.spending.cost_usd.unwrap_or(0.0);
        let left = budget - spent - ledger.held - prices.of_prompt(prompt);
        let most = |output| prices.of(&Usage { output, ..Usage::default() });
        #[expect(
            clippy::cast_possible_truncation,
            clippy::cast_sign_loss,
            reason = "it is to round down, to 0 at least"
        )]
        let covered = if most(output) <= left { output } else { (left / most(1)) as u64 };
        if covered < output && ledger.under_way > 0 {
            return Ok(None);
        }
        if covered < LEAST_OUTPUT.min(output) {
            return Err(Error::Budget { spent, budget });
        }
        Ok(Some((covered, prices.of_prompt(prompt) + most(covered))))
    }

    /// Counts a call that has ended, with the time that it took if it worked.
    pub(super) fn count(&self, took: Option<Duration>) {
        self.ledger.send_modify(|Ledger { spending, time, .. }| {
            spending.calls += 1;
            spending.failures += u64::from(took.is_none());
            spending.failure_rate =
                (spending.failures as f64 / spending.calls as f64 * 1e3).round() / 1e3;
            *time += took.unwrap_or_default();
            let total_ms = u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
            spending.latency_ms =
                total_ms.checked_div(spending.calls - spending.failures).unwrap_or(0);
        });
    }
}

impl Tab<'_> {
    pub(super) fn cost(&self) -> Option<f64> {
        self.prices.map(|prices| prices.of(&self.used))
    }
}

impl Drop for Tab<'_> {
    fn drop(&mut self) {
        self.meter.ledger.send_modify(|Ledger { spending, held, under_way, .. }| {
            *under_way -= 1;
            *held = if *under_way == 0 { 0.0 } else { *held - self.held };
            if let Some(cost) = self.cost() {
                *spending.cost_usd.get_or_insert(0.0) += cost;
            }
            spending.tokens.input += self.used.input;
            spending.tokens.cache_read += self.used.cache_read;
            spending.tokens.cache_write += self.used.cache_write;
            spending.tokens.output += self.used.output;
        });
    }
}
