//! Loads an anchor, and keeps the last one for when the server is away.

use std::time::Duration;

use jiff::Timestamp;
use loom_schemas::{AnchorReply, AnchorRequest, Name};
use serde::{Deserialize, Serialize};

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

#[derive(Serialize, Deserialize)]
struct Kept {
    /// An entity of the same name on another loom is another entity.
    url: String,
    loaded_at: Timestamp,
    reply: AnchorReply,
}

impl Client {
    /// Loads an entity's anchor. If the server is away, returns the last one loaded, if any.
    pub async fn anchor(
        &self,
        entity: &Name,
        request: &AnchorRequest,
    ) -> Result<LoadedAnchor, Error> {
        let path = self.home.join("cache").join(entity.to_file_name() + ".json");
        let url = self.endpoint.url().to_owned();
        let kept = read_json::<Kept>(&path).ok().flatten();
        let kept = kept.filter(|kept| kept.url == url || self.is_local_like(&kept.url));
        let deadline = if kept.is_some() { DEADLINE_WITH_COPY } else { DEADLINE };
        match (
            self.json::<AnchorReply>(
                self.post_to_entity(entity, "anchor/load", request).timeout(deadline),
            )
            .await,
            kept,
        ) {
            (Ok(reply), _) => {
                let kept = Kept { url, loaded_at: Timestamp::now(), reply: reply.clone() };
                // A home that cannot be written costs only the offline copy.
                let _ = blocking(move || write_json(&path, &kept)).await;
                Ok(LoadedAnchor { reply, cached_at: None })
            }
            (Err(error), Some(kept)) if error.is_outage() => {
                Ok(LoadedAnchor { reply: kept.reply, cached_at: Some(kept.loaded_at) })
            }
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
