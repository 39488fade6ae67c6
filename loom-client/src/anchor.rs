//! Loads an anchor or a policy, and keeps the last one for when the server is away.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use jiff::{SignedDuration, Timestamp};
use loom_disk::blocking;
use loom_schemas::{AnchorReply, AnchorRequest, Name, Policy};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Client, Result,
    settings::{read_json, write_json},
};

/// With a copy at hand, there is little to gain by waiting.
const DEADLINE_WITH_COPY: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(30);
const LOADS: &str = "policies/loads";
/// How many of an entity's sessions have the time of their anchor kept.
const SESSIONS_KEPT: usize = 256;

/// When each session last loaded the anchor. The empty name is for a load with no session.
type Loads = BTreeMap<String, Timestamp>;

/// An anchor, with the entity's `entity.json`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoadedAnchor {
    /// What the server sent, now or earlier.
    pub reply: AnchorReply,
    /// When it was sent, if the server is away and this is the copy kept from then.
    pub cached_at: Option<Timestamp>,
}

impl LoadedAnchor {
    /// The anchor as a model is given it.
    pub fn text(&self) -> String {
        self.reply.anchor.to().unwrap_or_else(|| self.reply.anchor.text().to_owned())
    }
}

/// What decides how an entity's commands run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoadedPolicy {
    /// What the server sent, now or earlier. The anchor's age is as of now.
    pub policy: Policy,
    /// When it was sent, if the server is away and this is the copy kept from then.
    pub cached_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct Kept<T> {
    /// An entity of the same name on another loom is another entity.
    url: String,
    loaded_at: Timestamp,
    reply: T,
}

impl Client {
    /// Loads an entity's anchor. If the server is away, returns the last one loaded, if any.
    pub async fn anchor(&self, entity: &Name, request: &AnchorRequest) -> Result<LoadedAnchor> {
        let path = self.cache_path("", entity);
        let load = self.post_to_entity(entity, "anchor/load", request);
        let (reply, cached_at) = self.fetch_or(load, self.kept(&path), path).await?;
        if cached_at.is_none() {
            self.keep_load(entity, request, Timestamp::now()).await;
        }
        Ok(LoadedAnchor { reply, cached_at })
    }

    /// Reads an entity's policy. If the server is away, returns the last one seen, if any.
    pub async fn policy(&self, entity: &Name, request: &AnchorRequest) -> Result<LoadedPolicy> {
        let with_anchor = self.kept(&self.cache_path("", entity)).map(|kept: Kept<AnchorReply>| {
            let Kept { url, loaded_at, reply } = kept;
            let reply = Policy { entity: reply.entity, has_anchor: true, anchor_age_seconds: None };
            Kept { url, loaded_at, reply }
        });
        let path = self.cache_path("policies", entity);
        let kept = with_anchor.into_iter().chain(self.kept(&path)).max_by_key(|it| it.loaded_at);
        let read = self.post_to_entity(entity, "policy", request);
        let (mut policy, cached_at): (Policy, _) = self.fetch_or(read, kept, path).await?;
        let now = Timestamp::now();
        if cached_at.is_some() {
            // The age that was kept with the policy may be another session's.
            let loads = self.loads(entity);
            let load = match &request.session_id {
                Some(session) => loads.get(session),
                None => loads.values().max(),
            };
            policy.anchor_age_seconds = load.map(|time| now.duration_since(*time).as_secs_f64());
        } else if let Some(seconds) = policy.anchor_age_seconds
            && let Ok(Ok(time)) =
                SignedDuration::try_from_secs_f64(seconds).map(|age| now.checked_sub(age))
        {
            self.keep_load(entity, request, time).await;
        }
        Ok(LoadedPolicy { policy, cached_at })
    }

    fn loads(&self, entity: &Name) -> Loads {
        self.kept(&self.cache_path(LOADS, entity)).map(|kept| kept.reply).unwrap_or_default()
    }

    /// If this is lost to another session's write, the next run makes it good.
    async fn keep_load(&self, entity: &Name, request: &AnchorRequest, time: Timestamp) {
        let mut loads = self.loads(entity);
        let before = loads.insert(request.session_id.clone().unwrap_or_default(), time);
        if before.is_some_and(|before| time.duration_since(before).as_secs() == 0) {
            return;
        }
        if loads.len() > SESSIONS_KEPT {
            let oldest = loads.values().min().copied();
            loads.retain(|_, time| Some(*time) != oldest);
        }
        let kept = Kept { url: self.endpoint.url().to_owned(), loaded_at: time, reply: loads };
        let path = self.cache_path(LOADS, entity);
        let _ = blocking(move || write_json(&path, &kept)).await;
    }

    fn cache_path(&self, folder: &str, entity: &Name) -> PathBuf {
        self.home.join("cache").join(folder).join(entity.to_file_name() + ".json")
    }

    fn kept<T: DeserializeOwned>(&self, path: &std::path::Path) -> Option<Kept<T>> {
        let kept = read_json::<Kept<T>>(path).ok().flatten();
        kept.filter(|kept| kept.url == self.endpoint.url() || self.is_local_like(&kept.url))
    }

    /// Keeps the server's reply at `path`. In an outage, returns `kept` and when that was sent.
    async fn fetch_or<T: Clone + Serialize + DeserializeOwned + Send + 'static>(
        &self,
        request: reqwest::RequestBuilder,
        kept: Option<Kept<T>>,
        path: PathBuf,
    ) -> Result<(T, Option<Timestamp>)> {
        let deadline = if kept.is_some() { DEADLINE_WITH_COPY } else { DEADLINE };
        match (self.json::<T>(request.timeout(deadline)).await, kept) {
            (Ok(reply), _) => {
                let url = self.endpoint.url().to_owned();
                let kept = Kept { url, loaded_at: Timestamp::now(), reply: reply.clone() };
                // A home that cannot be written costs only the offline copy, and an older must not stand in.
                let keep =
                    move || write_json(&path, &kept).map_err(|_| std::fs::remove_file(&path));
                let _ = blocking(keep).await;
                Ok((reply, None))
            }
            (Err(error), Some(kept)) if error.is_outage() => Ok((kept.reply, Some(kept.loaded_at))),
            (Err(error), _) => Err(error),
        }
    }

    /// A loom on this machine is the same loom, whichever port it had at the time.
    fn is_local_like(&self, url: &str) -> bool {
        let is_local = |endpoint: &crate::Endpoint| endpoint.loopback_port().is_some();
        is_local(&self.endpoint)
            && crate::Endpoint::new(url, None).is_ok_and(|earlier| is_local(&earlier))
    }
}
