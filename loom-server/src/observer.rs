//! Tells one channel of each alert that is raised or clears, at least once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use loom_pager::Channel;
use loom_schemas::{AlertKind, AlertPost, AlertState, TurnId};
use tokio::time::sleep;

use crate::service::{Error, Service};

const POST_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_mins(5);
/// Under a stream of writes, the log is looked at this often for a distress call.
const GLANCE: Duration = Duration::from_millis(50);

type Posts = BTreeMap<TurnId, AlertPost>;

pub(crate) struct Observer {
    service: Arc<Service>,
    channel: Channel,
    /// What the channel believes to hold. `None` until it has been read from the log.
    told: Option<Posts>,
    /// Calls that have yet to get through. They are posted even if they are over by then.
    owed: Posts,
}

impl Observer {
    pub(crate) async fn run(service: Arc<Service>, channel: Channel, interval: Duration) {
        let stopping = service.stopping().clone();
        let observer = Self { service, channel, told: None, owed: Posts::new() };
        stopping.run_until_cancelled(observer.watch(interval)).await;
    }

    async fn watch(mut self, interval: Duration) {
        let mut retry = FIRST_RETRY;
        loop {
            let distress = self.service.last_distress();
            let fault = self.check().await.err();
            if self.service.note_channel(&self.channel, fault.as_deref()) {
                let channel = self.channel.name();
                if let Some(error) = &fault {
                    tracing::error!(channel, error, "alerts cannot be posted");
                } else {
                    tracing::info!(channel, "alerts are posted again");
                }
            }
            let pause;
            (pause, retry) = match fault {
                Some(_) => (retry, LAST_RETRY.min(retry * 2)),
                None => (interval, FIRST_RETRY),
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = self.distress_after(distress) => {}
            }
        }
    }

    async fn distress_after(&self, seq: u64) {
        let mut head = self.service.follow();
        loop {
            head.mark_unchanged();
            if self.service.last_distress() > seq || head.changed().await.is_err() {
                return;
            }
            sleep(GLANCE).await;
        }
    }

    /// Posts all that has changed. A post that is refused holds up no other.
    async fn check(&mut self) -> Result<(), String> {
        let mut refusal = Ok(());
        for post in self.changes().await.map_err(|error| error.to_string())? {
            match self.channel.post(&post, POST_TIMEOUT).await {
                Err(error) if error.is_about_the_post() => refusal = Err(error.to_string()),
                Err(error) => return Err(error.to_string()),
                Ok(()) => self.note(post),
            }
        }
        refusal
    }

    /// The most urgent first, and what has cleared last.
    async fn changes(&mut self) -> Result<Vec<AlertPost>, Error> {
        let (channel, is_new) = (self.channel.clone(), self.told.is_none());
        let read = move |service: &Service| {
            let posted = if is_new { service.alerts_posted(&channel)? } else { Vec::new() };
            Ok::<_, Error>((by_id(posted), by_id(service.alerts_to_post(&channel)?)))
        };
        let (posted, holding) = self.service.call(read).await?;
        let told = self.told.get_or_insert(posted);

        let untold = holding.iter().filter(|(id, _)| !told.contains_key(id));
        let mut raised: Posts = untold.map(|(id, post)| (id.clone(), post.clone())).collect();
        for (id, post) in &self.owed {
            raised.entry(id.clone()).or_insert_with(|| post.clone());
        }
        // Without its words, which may have been redacted by the time that it is posted.
        let calls = raised.values().filter(|post| post.alert.kind == AlertKind::Distress);
        self.owed = by_id(calls.map(|post| restated(post, AlertState::Raised)));

        let mut changes: Vec<_> = raised.into_values().collect();
        changes.sort_by_key(|post| (post.alert.kind, post.alert.since_utc));
        let over = told.values().filter(|post| !holding.contains_key(&post.alert.id));
        changes.extend(over.map(|post| restated(post, AlertState::Cleared)));
        Ok(changes)
    }

    fn note(&mut self, post: AlertPost) {
        self.service.note_posted(&self.channel, &post);
        let (told, id) = (self.told.get_or_insert_default(), post.alert.id.clone());
        self.owed.remove(&id);
        match post.state {
            AlertState::Raised => told.insert(id, post),
            AlertState::Cleared => told.remove(&id),
        };
    }
}

fn by_id(posts: impl IntoIterator<Item = AlertPost>) -> Posts {
    posts.into_iter().map(|post| (post.alert.id.clone(), post)).collect()
}

fn restated(post: &AlertPost, state: AlertState) -> AlertPost {
    AlertPost::new(state, post.entity.clone(), post.alert.clone().quoting(None))
}
