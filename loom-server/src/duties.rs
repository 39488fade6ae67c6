//! What a server does without being asked.

use std::{sync::Arc, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{
    Options,
    observer::Observer,
    service::{Error, Service},
};

const WEAVE_INTERVAL: Duration = Duration::from_secs(2);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const COMPACTION_INTERVAL: Duration = Duration::from_secs(1);
/// A server that is killed forgets who has read what in the last stretch of this length.
const READS_INTERVAL: Duration = Duration::from_secs(1);
/// How long work that nobody waits for gives way to a flood of writes.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(10);
/// How often a server asks whether a duty is, or still is, its own.
const ROLL_CALL: Duration = Duration::from_secs(1);

/// The tasks end when the service stops.
pub(crate) fn start(service: &Arc<Service>, options: &Options) -> JoinSet<()> {
    let mut tasks = Tasks { service, set: JoinSet::new() };
    tasks.spawn(async |service| {
        repeat(&service, "compression", COMPACTION_INTERVAL, Service::compact).await;
    });
    tasks.spawn(async |service| {
        repeat(&service, "checking the log", CHECK_INTERVAL, Service::check_log).await;
    });
    // A server whose settings differ has a duty of its own, so that none goes undone.
    let expiry = format!("expiry after {:?} and {:?}", options.retention, options.tick_retention);
    tasks.spawn(async move |service| {
        let sweep =
            || repeat(&service, "expiry", service.sweep_interval().unsigned_abs(), Service::sweep);
        in_turn(&service, ("expiry", &expiry), sweep, || ()).await;
    });
    if options.weave {
        tasks.spawn(async |service| {
            let weave =
                || repeat(&service, "the weave", WEAVE_INTERVAL, |it| it.weave_due().map(drop));
            in_turn(&service, ("the weave", "weave"), weave, || service.note_woven()).await;
        });
    }
    for channel in options.channels.clone() {
        let interval = options.alert_interval;
        tasks.spawn(async move |service| {
            let observe = || Observer::run(Arc::clone(&service), channel.clone(), interval);
            let forget = || _ = service.note_channel(&channel, None);
            in_turn(&service, (channel.name(), &channel.id()), observe, forget).await;
        });
    }
    tasks.spawn(async |service| service.keep_clean().await);
    tasks.spawn(async |service| {
        repeat(&service, "recording reads", READS_INTERVAL, Service::record_reads).await;
    });
    tasks.set
}

struct Tasks<'a> {
    service: &'a Arc<Service>,
    set: JoinSet<()>,
}

impl Tasks<'_> {
    fn spawn<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        task: impl FnOnce(Arc<Service>) -> F,
    ) {
        let (stopping, task) = (self.service.stopping().clone(), task(Arc::clone(self.service)));
        self.set.spawn(async move { stopping.run_until_cancelled(task).await.unwrap_or_default() });
    }
}

/// Does `work` whenever this server is the one with the duty, and calls `meanwhile` while it is not.
async fn in_turn<F: Future<Output = ()>>(
    service: &Arc<Service>,
    (duty, key): (&str, &str),
    work: impl Fn() -> F,
    meanwhile: impl Fn(),
) {
    if !service.is_shared() {
        return work().await;
    }
    loop {
        while !service.leads(key).await {
            meanwhile();
            sleep(ROLL_CALL).await;
        }
        tracing::info!(duty, "took a duty");
        let tenure = async {
            while service.leads(key).await {
                sleep(ROLL_CALL).await;
            }
        };
        tokio::select! {
            () = work() => return,
            () = tenure => tracing::info!(duty, "gave up a duty"),
        }
    }
}

/// Does `work` now and after each `interval`, and reports a failure once.
async fn repeat(
    service: &Arc<Service>,
    what: &str,
    interval: Duration,
    work: fn(&Service) -> Result<(), Error>,
) {
    let mut last_error = None;
    loop {
        let error = service.call(work).await.err().map(|error| error.to_string());
        if error.is_some() && error != last_error && !service.stopping().is_cancelled() {
            tracing::error!(error, "{what} failed, and will be tried again");
        }
        sleep(if error.is_some() { interval.min(RETRY) } else { interval }).await;
        last_error = error;
        let due = Instant::now();
        while service.is_flooded() && due.elapsed() < LONGEST_DEFERRAL {
            sleep(LONGEST_DEFERRAL / 20).await;
        }
    }
}
