//! Entries about an entity's disciplines that nothing shows to be its own.
//!
//! A scheduled job writes one when it has done the work, and an operator writes the same to say why a dead
//! agent has not. So they keep an entity from falling silent, and do not end a silence.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::marks::Mark;

const PAUSES: usize = 64;

/// Those since the last sure sign of life.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DisciplineReports {
    last: Option<Mark>,
    /// Each pause that was longer than all before it, with the sign that it followed. How long a silence
    /// is depends on a setting, which the log does not have.
    pauses: Vec<(SignedDuration, Mark)>,
}

impl DisciplineReports {
    pub(super) fn add(&mut self, report: Mark, sure: Option<Mark>) {
        if sure > self.last {
            self.pauses.clear();
        }
        if let Some(before) = sure.max(self.last) {
            let pause = report.at.duration_since(before.at);
            if self.pauses.last().is_none_or(|(longest, _)| pause > *longest) {
                self.pauses.push((pause, before));
                self.pauses.drain(..self.pauses.len().saturating_sub(PAUSES));
            }
        }
        report.advance(&mut self.last);
    }

    /// The last sign of life, if a silence begins after this long.
    pub(crate) fn last_sign(&self, sure: Option<Mark>, silence: SignedDuration) -> Option<Mark> {
        let broken = self.pauses.iter().find(|(pause, _)| *pause > silence);
        sure.max(broken.map(|(_, before)| *before).or(self.last))
    }
}
