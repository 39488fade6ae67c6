//! Writes that go straight to the server.

use std::time::Duration;

use jiff::Timestamp;
use loom_schemas::{Json, NewEntry, Outcome, Receipt, Rejection, RejectionKind, WITNESS_HEADER};
use reqwest::{Method, header::CONTENT_TYPE};

use crate::{
    Client, Error, Result, Withheld,
    client::{READ_TIMEOUT, WAIT_LIMIT},
    failover::Repeat,
};

/// A write's deadline grows by a second for each this many bytes.
const BYTES_PER_SECOND: u32 = 1 << 20;

impl Client {
    /// Writes entries past the queue: if the server is away, this fails. One that is withheld is not
    /// sent, and the receipt has it as rejected.
    pub async fn write(&self, entries: &[NewEntry]) -> Result<Receipt> {
        self.write_except(entries, &self.screen(entries).await?).await
    }

    /// Writes an entry whose id others may try for too, and returns whether this write was the first.
    /// Its `raw` must hold a nonce, or another's equal entry would pass for it.
    pub async fn write_first(&self, entry: NewEntry) -> Result<bool> {
        let mut entries = [entry];
        self.place_new(&mut entries, Timestamp::now());
        let result = self.write(&entries).await?.results.remove(0);
        match result.status {
            // It is this same write sent again, or one that was erased.
            Outcome::Duplicate => match &result.turn_id {
                Some(id) => match self.get(id).await {
                    Err(Error::Refused { status: 404 | 410, .. }) => Ok(false),
                    stored => stored.map(|_| true),
                },
                None => Ok(false),
            },
            Outcome::Stored => Ok(true),
            Outcome::Conflict => Ok(false),
            Outcome::Rejected => {
                let reason = result.reason().unwrap_or("the server refused the entry");
                Err(Rejection::new(RejectionKind::Invalid, reason).into())
            }
        }
    }

    /// Writes past the queue whatever is ignored, paused or shared, for entries that tell of nobody's work.
    pub async fn write_unscreened(&self, entries: Vec<NewEntry>) -> Result<Receipt> {
        self.write_within(entries, READ_TIMEOUT, WAIT_LIMIT).await
    }

    pub(crate) async fn write_except(
        &self,
        entries: &[NewEntry],
        withheld: &[Option<Withheld>],
    ) -> Result<Receipt> {
        let sent = entries.iter().zip(withheld).filter(|(_, why)| why.is_none());
        let sent = sent.map(|(entry, _)| entry.clone()).collect();
        let mut receipt = self.write_unscreened(sent).await?;
        for (at, (entry, why)) in entries.iter().zip(withheld).enumerate() {
            if let Some(why) = why {
                let rejection = Rejection::new(RejectionKind::Invalid, why.to_string());
                receipt.results.insert(at, rejection.of(entry.turn_id.clone()).into());
                receipt.rejected += 1;
            }
        }
        Ok(receipt)
    }

    pub(crate) async fn write_within(
        &self,
        mut entries: Vec<NewEntry>,
        deadline: Duration,
        wait_limit: Duration,
    ) -> Result<Receipt> {
        if entries.is_empty() {
            return Ok(Receipt::default());
        }
        // The server has the built-in rules, and cannot know the user's own.
        let own_rules = self.masker().without_built_in();
        let masked: Vec<_> = entries.iter_mut().map(|entry| own_rules.mask_entry(entry)).collect();
        // A write that failed may have been stored, so only entries with ids can be sent again.
        let repeat = if entries.iter().all(|entry| entry.turn_id.is_some()) {
            Repeat::Safe
        } else {
            Repeat::Unsafe
        };
        let has_seals = self.check_seals(&mut entries);
        let body = Json::lines(&entries);
        let allowance = Duration::from_secs(body.len() as u64) / BYTES_PER_SECOND;
        let request =
            self.request(Method::POST, "/v1/entries").header(CONTENT_TYPE, "application/x-ndjson");
        let request = if has_seals { request.header(WITNESS_HEADER, "1") } else { request };
        let reply = self
            .exchange(request.body(body).timeout(deadline + allowance), wait_limit, repeat)
            .await?;
        // Only a receipt that accounts for every entry counts, whatever the status says.
        let receipt = serde_json::from_slice::<Receipt>(&reply.body).ok();
        let receipt = receipt.filter(|receipt| receipt.results.len() == entries.len());
        let mut receipt = receipt.ok_or_else(|| self.problem(&reply))?;
        for (result, masked) in receipt.results.iter_mut().zip(masked) {
            result.masked += masked;
            receipt.masked += masked;
        }
        Ok(receipt)
    }
}
