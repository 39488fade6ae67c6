//! Tells one channel of each alert that is raised or clears, at least once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use loom_pager::Channel;
use loom_schemas::{AlertKind, AlertPost, AlertState, TurnId};
use tokio::time::sleep;

use super::FleetMonitor;
use crate::{Error, Result, jobs::call};

const POST_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_mins(5);
/// Under a stream of writes, the log is looked at this often for a distress call.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

type Posts = BTreeMap<TurnId, AlertPost>;

pub(crate) struct Observer {
    fleet: Arc<FleetMonitor>,
    channel: Channel,
    /// For each alert that the channel believes to hold, the post that will clear it. `None` until
    /// that has been read from the log.
    told: Option<Posts>,
    /// The distress calls that it has posted, in case the log cannot be told.
    calls: BTreeSet<TurnId>,
}

impl Observer {
    pub(crate) async fn run(fleet: Arc<FleetMonitor>, channel: Channel) {
        Self { fleet, channel, told: None, calls: BTreeSet::new() }.watch().await;
    }

    async fn watch(mut self) {
        let mut retry = FIRST_RETRY;
        loop {
            let distress = self.fleet.last_distress();
            let failure = self.check().await.err();
            if self.fleet.note_channel(&self.channel, failure.as_deref()) {
                let channel = self.channel.name();
                if let Some(error) = &failure {
                    tracing::error!(channel, error, "alerts cannot be posted");
                } else {
                    tracing::info!(channel, "alerts are posted again");
                }
            }
            let pause;
            (pause, retry) = match failure {
                Some(_) => (retry, LAST_RETRY.min(retry * 2)),
                None => (self.fleet.options.alert_interval, FIRST_RETRY),
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = self.distress_after(distress) => {}
            }
        }
    }

    async fn distress_after(&self, seq: u64) {
        let mut head = self.fleet.store.follow();
        loop {
            head.mark_unchanged();
            if self.fleet.last_distress() > seq || head.changed().await.is_err() {
                return;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Posts all that has changed. A post that is refused holds up no other.
    async fn check(&mut self) -> Result<(), String> {
        let (raised, holding) = self.look().await.map_err(|error| error.to_string())?;
        let mut refusal = Ok(());
        for post in raised {
            refusal = refusal.and(self.send(post).await?);
        }
        let told = self.told.iter().flat_map(Posts::values);
        let over: Vec<_> = told.filter(|post| is_over(post, &holding)).cloned().collect();
        for post in over {
            refusal = refusal.and(self.send(post).await?);
        }
        refusal
    }

    /// What is to be raised, the most urgent first, and all that holds.
    async fn look(&mut self) -> Result<(Vec<AlertPost>, Posts)> {
        let (channel, told) = (self.channel.clone(), self.told.clone());
        let look = move |fleet: &FleetMonitor| {
            let told = told.map_or_else(|| fleet.alerts_posted(&channel).map(by_id), Ok)?;
            // A call is posted even if it is over by now.
            let unheard = by_id(fleet.calls_unheard(&channel)?);
            let holding = by_id(fleet.alerts_holding(&channel)?);
            let mut raised = unheard;
            raised.extend(holding.clone());
            raised.retain(|id, _| !told.contains_key(id));
            for (id, post) in &mut raised {
                post.occurrence = fleet.next_occurrence(&channel, id)?;
            }
            Ok::<_, Error>((told, raised, holding))
        };
        let (told, mut raised, holding) = call(&self.fleet, look).await?;
        self.told = Some(told);
        raised.retain(|id, _| holding.contains_key(id) || !self.calls.contains(id));
        let mut raised: Vec<_> = raised.into_values().collect();
        raised.sort_by_key(|post| (post.alert.kind, post.alert.since_utc));
        Ok((raised, holding))
    }

    /// The outer error is about the channel, and the inner one about this post.
    async fn send(&mut self, post: AlertPost) -> Result<Result<(), String>, String> {
        match self.channel.post(&post, POST_TIMEOUT).await {
            Err(error) if error.is_about_the_post() => return Ok(Err(error.to_string())),
            posted => posted.map_err(|error| error.to_string())?,
        }
        let (told, id, state) =
            (self.told.get_or_insert_default(), post.alert.id.clone(), post.state);
        let clearing = clearing(post);
        if clearing.alert.kind == AlertKind::Distress {
            self.calls.insert(id.clone());
        }
        match state {
            AlertState::Raised => told.insert(id, clearing.clone()),
            AlertState::Cleared => told.remove(&id),
        };
        let channel = self.channel.clone();
        call(&self.fleet, move |fleet| fleet.note_posted(&channel, state, &clearing)).await;
        Ok(Ok(()))
    }
}

fn by_id(posts: Vec<AlertPost>) -> Posts {
    posts.into_iter().map(|post| (post.alert.id.clone(), post)).collect()
}

/// While an entity's files are broken, the rules that rest on them say nothing either way.
fn is_over(told: &AlertPost, holding: &Posts) -> bool {
    use AlertKind::{AnchorStale, BrokenFile, DisciplineOverdue, DriftReview, Silent};
    let is_in_doubt =
        matches!(told.alert.kind, AnchorStale | DisciplineOverdue | DriftReview | Silent)
            && holding.values().any(|it| it.entity == told.entity && it.alert.kind == BrokenFile);
    !is_in_doubt && !holding.contains_key(&told.alert.id)
}

/// It is kept until the alert is over, out of any redaction's reach. So it holds nothing that a
/// caller wrote: no quotation, and no name of a session or a machine.
fn clearing(AlertPost { entity, alert, occurrence, state, .. }: AlertPost) -> AlertPost {
    let mut alert = alert.quoting(None);
    alert.session_id = None;
    alert.message = match alert.kind {
        _ if state == AlertState::Cleared => alert.message,
        AlertKind::DisciplineOverdue | AlertKind::BrokenFile => {
            format!("No longer holds: {}", alert.message)
        }
        _ => "It no longer holds.".to_owned(),
    };
    let mut post = AlertPost::new(AlertState::Cleared, entity, alert);
    post.occurrence = occurrence;
    post
}
