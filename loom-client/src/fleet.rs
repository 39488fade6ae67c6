//! Heartbeats, and how the fleet stands.

use std::{path::Path, time::Duration};

use loom_disk::blocking;
use loom_queue::{Queue, Status};
use loom_schemas::{
    DriftLog, EntityDetail, Fleet, Heartbeat, HeartbeatReply, Json, ListQuery, Name, Query,
    QueueReport,
    room::{Claim, ClaimReply, Claims},
    schedule::Jobs,
};
use serde::{Deserialize, Serialize};
use sysinfo::System;

use crate::{Client, Result, client::in_path, failover::Repeat};

/// A heartbeat is neither queued nor worth a long wait: the next one says the same.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(5);

impl Client {
    /// Lists every entity with its alerts.
    pub async fn fleet(&self) -> Result<Fleet> {
        self.get_json("/v1/entities").await
    }

    /// Says how one entity stands, and shows its files.
    pub async fn entity(&self, entity: &Name) -> Result<EntityDetail> {
        self.get_json(&format!("/v1/entities/{}", in_path(entity))).await
    }

    /// Lists the scheduled jobs.
    pub async fn jobs(&self) -> Result<Jobs> {
        self.get_json("/v1/jobs").await
    }

    /// Lists who holds and who waits for each shared model.
    pub async fn room(&self) -> Result<Claims> {
        self.get_json("/v1/room").await
    }

    /// Sends a claim on a shared model once, and gives the loom so long to answer.
    pub async fn claim(&self, claim: &Claim, limit: Duration) -> Result<ClaimReply> {
        let request = self.post("/v1/room", claim).timeout(limit);
        self.json_of(&self.exchange(request, Duration::ZERO, Repeat::Safe).await?)
    }

    /// Reads one page of the drift log.
    pub async fn drift_log(&self, query: &ListQuery) -> Result<DriftLog> {
        self.get_json(&format!("/v1/drift?{}", query.encode())).await
    }

    /// Sends a heartbeat, with this machine's queue and vitals unless it has them.
    pub async fn heartbeat(&self, entity: &Name, mut beat: Heartbeat) -> Result<HeartbeatReply> {
        self.check_query().await?;
        beat.task = beat.task.map(|task| self.outgoing(&task));
        let (queue, home) = (self.queues.of(entity), self.home.clone());
        let beat = blocking(move || {
            beat.queue.get_or_insert_with(|| report(&queue));
            beat.health.get_or_insert_with(|| Json::of(&Vitals::here(&home)));
            beat
        });
        let request = self.post_to_entity(entity, "heartbeat", &beat.await);
        let reply = self.json(request.timeout(HEARTBEAT_TIMEOUT)).await?;
        self.wake_drainer(&self.queues.of(entity)).await;
        Ok(reply)
    }
}

/// This machine's name, as its heartbeats give it.
pub fn host_name() -> String {
    System::host_name().unwrap_or_else(|_| "localhost".into())
}

fn report(queue: &Queue) -> QueueReport {
    let mut report = QueueReport::default();
    match queue.status() {
        Ok(Status { queued, set_aside, undelivered, failure, .. }) => {
            (report.queued, report.set_aside, report.undelivered) =
                (queued, set_aside, undelivered);
            (report.failing_since, report.error) = failure.map(|it| (it.since, it.error)).unzip();
        }
        Err(error) => report.error = Some(error.to_string()),
    }
    report
}

/// How a machine stands, as the `health` of Loom's own heartbeats has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Vitals {
    /// Its name.
    pub host: Option<String>,
    /// Over the last five minutes.
    pub load: Option<f64>,
    /// How many processors it has.
    pub cpus: Option<usize>,
    /// How much memory it has.
    pub memory_bytes: Option<u64>,
    /// How much of that can be had.
    pub memory_free_bytes: Option<u64>,
    /// On the disk of the home, where the queue would grow.
    pub disk_free_bytes: Option<u64>,
}

impl Vitals {
    /// This machine's, now.
    pub fn here(home: &Path) -> Self {
        let mut system = System::new().ok();
        system.iter_mut().for_each(System::refresh_memory);
        let disk = home.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok());
        Self {
            host: System::host_name().ok(),
            load: System::load_average().ok().map(|load| load.five),
            cpus: std::thread::available_parallelism().ok().map(Into::into),
            memory_bytes: system.as_ref().map(System::total_memory),
            memory_free_bytes: system.as_ref().map(System::available_memory),
            disk_free_bytes: disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)),
        }
    }
}
