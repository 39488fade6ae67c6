//! Waiting for a loom that has gone away in the middle of a task.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{Error, Event, Frontend, Result};

const OUTAGE_LIMIT: Duration = Duration::from_mins(10);
const OUTAGE_RETRY: Duration = Duration::from_secs(2);

/// Asks the loom, through an outage too.
pub(crate) async fn retry_through_outage<T, E: Into<Error>, F: Future<Output = Result<T, E>>>(
    frontend: &dyn Frontend,
    stop: &CancellationToken,
    call: impl Fn() -> F,
) -> Result<T> {
    let insist = async {
        let mut since = None;
        loop {
            match call().await.map_err(Into::into) {
                Err(Error::Loom(error))
                    if error.is_outage()
                        && since.is_none_or(|time: Instant| time.elapsed() < OUTAGE_LIMIT) =>
                {
                    if since.is_none() {
                        frontend.show(Event::Warning(&format!("waiting for the board: {error}")));
                    }
                    since.get_or_insert_with(Instant::now);
                }
                result => return result,
            }
            sleep(OUTAGE_RETRY).await;
        }
    };
    stop.run_until_cancelled(insist).await.ok_or(Error::Stopped)?
}
