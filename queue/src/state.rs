//! What a queue knows beside its lines. Losing it costs only a resend, which the ids make harmless.

use std::{collections::BTreeMap, io};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::Json;
use serde::{Deserialize, Serialize};

use crate::{Queue, cap::Gap};

const STATE_FILE: &str = ".state.json";

/// The wait before each try; the last repeats.
const WAITS: [SignedDuration; 5] = [
    SignedDuration::from_secs(30),
    SignedDuration::from_mins(2),
    SignedDuration::from_mins(5),
    SignedDuration::from_mins(10),
    SignedDuration::from_mins(30),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    /// For each claimed file, the offset before which all is sent, set aside or given up.
    pub(crate) done: BTreeMap<String, u64>,
    /// The loss that is still being counted.
    pub(crate) open_gap: Option<Gap>,
    /// Losses that may have been reported already, and so must not change.
    pub(crate) closed_gaps: Vec<Gap>,
    pub(crate) failure: Option<Failure>,
}

impl State {
    pub(crate) fn undelivered(&self) -> u64 {
        self.open_gap.iter().chain(&self.closed_gaps).map(|gap| gap.count).sum()
    }
}

/// A run of failures to reach the server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// When the run began.
    pub since: Timestamp,
    /// How many tries have failed.
    pub tries: usize,
    /// When a drainer tries next.
    pub next_try: Timestamp,
    /// Why the last try failed.
    pub error: String,
    /// When another write last got through, which is reason to try before `next_try`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answered: Option<Timestamp>,
}

impl Failure {
    pub(crate) fn first(error: &str, now: Timestamp) -> Self {
        Self { since: now, tries: 0, next_try: now, error: String::new(), answered: None }
            .again(error, now)
    }

    pub(crate) fn again(self, error: &str, now: Timestamp) -> Self {
        let wait = WAITS[self.tries.min(WAITS.len() - 1)];
        Self { tries: self.tries + 1, next_try: now + wait, error: error.to_owned(), ..self }
    }
}

impl Queue {
    pub(crate) fn load_state(&self) -> io::Result<State> {
        let bytes = self.disk.read(&self.dir.join(STATE_FILE))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    /// The caller holds the queue's lock.
    pub(crate) fn save_state(&self, state: &State) -> io::Result<()> {
        self.disk.replace(&self.dir.join(STATE_FILE), Json::of(state).text().as_bytes())
    }
}
