//! Loads an anchor or a policy, and keeps the last one for when the server is away.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;
use loom_schemas::{AnchorReply, AnchorRequest, Name, Policy};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Client, Error,
    client::blocking,
    settings::{read_json, write_json},
};

/// With a copy at hand, there is little to gain by waiting.
const DEADLINE_WITH_COPY: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(30);

/// An anchor, with the entity's `entity.json`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoadedAnchor {
    /// What the server sent, now or earlier.
    pub reply: AnchorReply,
    /// When it was sent, if the server is away and this is the copy kept from then.
    pub cached_at: Option<Timestamp>,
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
    pub async fn anchor(
        &self,
        entity: &Name,
        request: &AnchorRequest,
    ) -> Result<LoadedAnchor, Error> {
        let path = self.cache_path("", entity);
        let request = self.post_to_entity(entity, "anchor/load", request);
        let (reply, cached_at) = self.fetch_or(request, self.kept(&path), path).await?;
        Ok(LoadedAnchor { reply, cached_at })
    }

    /// Reads an entity's policy. If the server is away, returns the last one seen, if any.
    pub async fn policy(
        &self,
        entity: &Name,
        request: &AnchorRequest,
    ) -> Result<LoadedPolicy, Error> {
        let with_anchor = self.kept(&self.cache_path("", entity)).map(|kept: Kept<AnchorReply>| {
            let Kept { url, loaded_at, reply } = kept;
            let reply =
                Policy { entity: reply.entity, has_anchor: true, anchor_age_seconds: Some(0.0) };
            Kept { url, loaded_at, reply }
        });
        let path = self.cache_path("policies", entity);
        let kept = with_anchor.into_iter().chain(self.kept(&path)).max_by_key(|it| it.loaded_at);
        let request = self.post_to_entity(entity, "policy", request);
        let (mut policy, cached_at): (Policy, _) = self.fetch_or(request, kept, path).await?;
        if let (Some(age), Some(time)) = (&mut policy.anchor_age_seconds, cached_at) {
            *age += Timestamp::now().duration_since(time).as_secs_f64();
        }
        Ok(LoadedPolicy { policy, cached_at })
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
    ) -> Result<(T, Option<Timestamp>), Error> {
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
