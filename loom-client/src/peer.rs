//! Waiting for a peer's answer.

use std::time::Duration;

use loom_schemas::{Entry, Filter, ListQuery, Name, TurnId, event_type};
use tokio::time::{sleep, timeout};

use crate::{Client, Result};

const POLL: Duration = Duration::from_millis(500);

impl Client {
    /// The first answer that `peer` gives to a question within `limit`. It waits through an outage too.
    pub async fn answer_to(
        &self,
        question: &TurnId,
        peer: &Name,
        limit: Duration,
    ) -> Result<Option<Entry>> {
        let query =
            ListQuery::from_start(Filter::of_source(peer).with_event_type(event_type::ANSWER));
        let query = query.with_citing(question.clone()).with_limit(1_usize);
        let wait = async {
            loop {
                match self.list(&query).await.map(|mut page| page.entries.pop()) {
                    Ok(Some(answer)) => return Ok(answer),
                    // A question that is still queued is not known yet.
                    Ok(None) | Err(crate::Error::Refused { status: 404, .. }) => {}
                    Err(error) if error.is_outage() => {}
                    Err(error) => return Err(error),
                }
                sleep(POLL).await;
            }
        };
        timeout(limit, Box::pin(wait)).await.ok().transpose()
    }
}
