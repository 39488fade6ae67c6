//! Gathers the tokens of a session's requests for the replies that are to hold them.
//!
//! Most requests to a model bring only tool calls, and no reply. So a reply holds the tokens of its own
//! request and of those since the reply before it. What is left when a turn ends gets an entry of its own.

use loom_schemas::{Spend, TurnId};
use serde::{Deserialize, Serialize};

/// What some requests in a row took.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The id that they get if no reply takes them.
    pub(crate) id: TurnId,
    pub(crate) spend: Spend,
    /// Whether they began before the request of the reply that takes them.
    pub(crate) is_carried: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Meter {
    /// The last request, with all that has been counted of it.
    last: Option<(TurnId, Spend)>,
    run: Option<Run>,
}

impl Meter {
    pub(crate) fn is_at(&self, request: &TurnId) -> bool {
        self.last.as_ref().is_some_and(|(last, _)| last == request)
    }

    /// Counts a request, or what it has grown by if it was the last. Returns the run that it cannot join.
    pub(crate) fn count(&mut self, request: TurnId, spend: Spend) -> Option<Run> {
        let mut growth = spend.clone();
        match &mut self.last {
            Some((last, counted)) if *last == request => {
                growth.usage -= counted.usage;
                growth.cost_usd =
                    spend.cost_usd.map(|cost| (cost - counted.cost_usd.unwrap_or(0.0)).max(0.0));
                counted.usage += growth.usage;
                counted.cost_usd = spend.cost_usd;
            }
            last => *last = Some((request.clone(), spend)),
        }
        if growth.usage.total() == 0 {
            return None;
        }
        match &mut self.run {
            Some(run) if run.spend.is_like(&growth) => {
                run.spend.add(&growth);
                run.is_carried |= run.id != request;
                None
            }
            run => run.replace(Run { id: request, spend: growth, is_carried: false }),
        }
    }

    pub(crate) fn take(&mut self) -> Option<Run> {
        self.run.take()
    }
}
