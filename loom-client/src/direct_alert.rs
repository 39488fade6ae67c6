//! Takes a distress call straight to the operator when the loom cannot.

use std::time::Duration;

use derive_more::Display;
use loom_schemas::{Alert, AlertPost, AlertState, NewEntry, event_type};

use crate::Client;

/// The one case in which a writer waits, and so not for long.
const TIMEOUT: Duration = Duration::from_secs(3);
/// A batch of old entries may hold many calls. The last few say enough.
const CALLS_PER_BATCH: usize = 3;

/// What became of a distress call that had to be queued.
#[derive(Clone, Debug, PartialEq, Eq, Display)]
#[display("The distress call {_variant}.")]
#[non_exhaustive]
pub enum DirectAlert {
    /// A webhook or an ntfy topic has it.
    #[display("was posted straight to the operator")]
    Posted,
    /// None could be reached, for this reason.
    #[display("has reached nobody yet: {_0}")]
    Failed(String),
    /// None is set on this machine.
    #[display(
        "has reached nobody yet: set webhook or ntfy in loom.toml to post such calls directly"
    )]
    Unconfigured,
}

impl Client {
    /// The posts that the server would make for these entries.
    pub(crate) fn distress_calls(&self, entries: &[NewEntry]) -> Vec<AlertPost> {
        let is_call = |entry: &&NewEntry| entry.event_type.as_deref() == Some(event_type::DISTRESS);
        let post = |entry: &NewEntry| {
            let mut entry = entry.clone();
            self.masker().mask_entry(&mut entry);
            let words = entry.content.as_deref().filter(|_| entry.group.is_none());
            let alert = Alert::distress(entry.source.as_ref()?, entry.turn_id.as_ref()?);
            let alert = alert.since(entry.ts_utc).quoting(words);
            Some(AlertPost::new(AlertState::Raised, entry.source?, alert))
        };
        entries.iter().rev().filter(is_call).take(CALLS_PER_BATCH).filter_map(post).collect()
    }

    /// `None` if there is no call.
    pub(crate) async fn send_direct_alert(&self, calls: &[AlertPost]) -> Option<DirectAlert> {
        let mut direct_alert = calls.first().map(|_| DirectAlert::Unconfigured)?;
        for channel in self.channels.iter() {
            for call in calls {
                match channel.post(call, TIMEOUT).await {
                    Ok(()) => direct_alert = DirectAlert::Posted,
                    Err(_) if direct_alert == DirectAlert::Posted => break,
                    Err(error) => {
                        direct_alert = DirectAlert::Failed(format!("{}: {error}", channel.name()));
                        break;
                    }
                }
            }
        }
        Some(direct_alert)
    }
}
