//! Sends what is queued: once, or again and again until it is gone.

use std::{fs::File, process::Stdio, time::Duration};

use jiff::Timestamp;
use loom_disk::blocking;
use loom_queue::Queue;
use loom_schemas::{Hash, Identity, Json, NewEntry, Outcome, Receipt, WriteResult};
use reqwest::{Method, StatusCode};
use serde::Serialize;

use crate::{
    Client, Error, Result, Withheld, capture::Sharing, client::READ_TIMEOUT, failover::Repeat,
};

/// How often a waiting drainer looks whether its queue is gone, or the server is known to be back.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

/// What a flush did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Flushed {
    /// Entries newly stored.
    pub stored: u64,
    /// Entries that the server had already.
    pub duplicate: u64,
    /// Lines that were refused, and are kept with the reason.
    pub set_aside: u64,
    /// Entries that are not shared with this loom, and were passed on to the private one.
    pub private: u64,
    /// Lines in which bytes that are not UTF-8 became U+FFFD.
    pub mended: u64,
}

impl Client {
    /// Sends a queue now. If that fails, what is unsent stays queued.
    pub async fn flush(&self, queue: &Queue) -> Result<Flushed> {
        let flushed = self.send_queue(queue).await;
        if let Err(error) = &flushed {
            note_failure(queue, error, Queue::note_outage);
        }
        flushed
    }

    /// Sends a queue, waiting longer after each failure, until it is empty or gone.
    /// `lock` is the one from [`Queue::lock_drainer`].
    pub async fn drain(&self, queue: &Queue, lock: File) {
        // Its own, so that another drainer's failures cannot put this one off for ever.
        let (mut last_try, mut due) = (None, Timestamp::MAX);
        loop {
            if queue.is_empty().unwrap_or(true) {
                // A writer that queued just now saw the lock held, and started no drainer.
                if lock.unlock().is_err()
                    || queue.is_empty().unwrap_or(true)
                    || lock.try_lock().is_err()
                {
                    return;
                }
            }
            let failure = queue.failure().ok().flatten();
            let failure = failure.filter(|failure| failure.answered <= last_try);
            due = due.min(failure.map_or(Timestamp::MIN, |failure| failure.next_try));
            if due <= Timestamp::now() {
                (last_try, due) = (Some(Timestamp::now()), Timestamp::MAX);
                if let Err(error) = self.send_queue(queue).await {
                    note_failure(queue, &error, Queue::note_failed_try);
                }
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }

    async fn send_queue(&self, queue: &Queue) -> Result<Flushed> {
        let mut flushed = Flushed::default();
        if queue.is_empty()? {
            return Ok(flushed);
        }
        // While the server is away, the files stay as their writers left them.
        self.check_fit_for(queue).await?;
        let sending = queue.clone();
        let mut sender = blocking(move || sending.sender()).await?;
        loop {
            let batch;
            (batch, sender) = blocking(move || (sender.next_batch(Timestamp::now()), sender)).await;
            let Some(batch) = batch? else {
                return Ok(flushed);
            };
            let (receipt, private) = self.write_queued(queue, batch.entries()).await?;
            flushed.private += private;
            flushed.mended += batch.repaired();
            flushed.stored += receipt.stored;
            flushed.duplicate += receipt.duplicate;
            let set_aside;
            (set_aside, sender) = blocking(move || {
                (sender.settle(batch, &receipt.results, Timestamp::now()), sender)
            })
            .await;
            flushed.set_aside += set_aside?;
        }
    }

    /// What is not shared with this loom goes to the private one, if there is one. Also returns how many did.
    async fn write_queued(&self, queue: &Queue, entries: &[NewEntry]) -> Result<(Receipt, u64)> {
        let withheld = self.screen_queued(entries).await?;
        let mut receipt = self.write_except(entries, &withheld).await?;
        let Some(private) = self.private()? else { return Ok((receipt, 0)) };
        let sharing = Sharing::of(&self.home)?;
        // What a runtime captured for some third loom is set aside, until the user says where it goes.
        let was_for_it = |entry: &NewEntry| {
            let connection = entry.runtime.as_ref().and_then(|runtime| sharing.get(runtime));
            connection.is_some_and(|connection| connection.is_to(&private.endpoint))
        };
        let mut moved = Vec::new();
        for ((entry, why), result) in entries.iter().zip(withheld).zip(&mut receipt.results) {
            if why == Some(Withheld::Unshared)
                || (why == Some(Withheld::Moved) && was_for_it(entry))
            {
                *result = WriteResult::new(entry.turn_id.clone(), None, Outcome::Stored);
                moved.push(entry.clone());
            }
        }
        let count = moved.len() as u64;
        if count > 0 {
            let queue = private.queues.of(queue.entity());
            let pushing = queue.clone();
            blocking(move || pushing.push(moved, Timestamp::now())).await?;
            private.start_drainer(&queue);
        }
        Ok((receipt, count))
    }

    /// With another entity's token every line would be refused, and that is no fault of the lines.
    async fn check_fit_for(&self, queue: &Queue) -> Result<()> {
        let reply = self
            .exchange(
                self.request(Method::GET, "/v1/whoami").timeout(READ_TIMEOUT),
                Duration::ZERO,
                Repeat::Safe,
            )
            .await?;
        match serde_json::from_slice::<Identity>(&reply.body) {
            Ok(Identity { name: Some(name), operator: false, .. }) if name != *queue.entity() => {
                let detail = format!(
                    "the token is that of {name}, and the queue of {} needs its own",
                    queue.entity()
                );
                Err(Error::Refused { status: 403, detail, retry_after: None })
            }
            Err(_) if reply.status == StatusCode::UNAUTHORIZED => Err(self.problem(&reply)),
            // Whatever else is amiss, the write itself will say.
            _ => Ok(()),
        }
    }

    /// The server has just answered, so anything queued need wait no longer.
    pub(crate) async fn wake_drainer(&self, queue: &Queue) {
        if matches!(queue.is_empty(), Ok(false)) {
            let recovered = queue.clone();
            let _ = blocking(move || recovered.note_answer(Timestamp::now())).await;
            self.start_drainer(queue);
        }
    }

    /// Starts a drainer unless the queue has one. Without one, entries wait for a flush.
    pub(crate) fn start_drainer(&self, queue: &Queue) {
        let Ok(Some(lock)) =
            queue.lock_drainer(Hash::of(&[Json::of(&self.endpoint).text().as_bytes()]))
        else {
            return;
        };
        if self.spawn_drainer(queue, &lock).is_none() {
            let (client, queue) = (self.clone(), queue.clone());
            tokio::spawn(async move { client.drain(&queue, lock).await });
        }
    }

    /// The child inherits the lock as its standard input, so there is no moment without a holder
    /// in which other writers would start drainers too.
    fn spawn_drainer(&self, queue: &Queue, lock: &File) -> Option<tokio::process::Child> {
        let mut command = tokio::process::Command::new(self.drainer.as_ref()?);
        command
            .args(["queue", "drain", "--", queue.entity()])
            .env("LOOM_HOME", &self.home)
            .env("LOOM_QUEUE_DIR", self.queues.dir())
            .env("LOOM_URL", self.endpoint.url())
            .env("LOOM_TOKEN", self.endpoint.token.as_deref().unwrap_or_default())
            .env("LOOM_CA_CERT", self.endpoint.ca_cert.clone().unwrap_or_default())
            .env("LOOM_NO_MASK", (!self.settings.mask()).to_string())
            .current_dir("/")
            .process_group(0)
            .stdin(lock.try_clone().ok()?)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.spawn().ok()
    }
}

/// The entries are safe whether or not this can be noted, so that is not reported.
pub(crate) fn note_failure(
    queue: &Queue,
    error: &Error,
    note: fn(&Queue, &str, Timestamp) -> Result<(), loom_queue::Error>,
) {
    let now = Timestamp::now();
    let _ = note(queue, &error.to_string(), now);
    if let Error::Refused { retry_after: Some(wait), .. } = error {
        let _ = queue.put_off(now + *wait);
    }
}
