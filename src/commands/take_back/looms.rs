//! Which loom something is taken back from, on a machine that has a private one beside the shared.

use std::{env, time::Duration};

use loom_client::{Client, Error};
use loom_schemas::{TakeBack, TakenBack, text::count};
use tokio::time::timeout;

use crate::commands::Context;

/// How long a loom that the user may not even have meant is waited for, if it is only asked for an id.
const WAIT_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Looms {
    pub(super) meant: Client,
    other: Option<Client>,
}

impl Looms {
    /// That of `--url`; else the one for the working folder, unless only the other has the first entry named.
    pub(super) async fn choose(context: &Context, request: &TakeBack) -> Result<Self, Error> {
        let shared = context.client()?;
        if context.has_url_flag {
            return Ok(Self { meant: shared, other: None });
        }
        let mut meant = context.here(shared.clone())?;
        let mut other = if meant.is_private() { Some(shared) } else { meant.private()? };
        if let (Some(id), Some(there)) = (request.turn_ids.first(), &mut other)
            && let Ok(Ok(_)) = timeout(WAIT_LIMIT, there.get(id)).await
            && let Err(Error::Refused { status: 404, .. }) = meant.get(id).await
        {
            std::mem::swap(&mut meant, there);
        }
        Ok(Self { meant, other })
    }

    /// Whether words that are typed in the working folder may go to the loom that is meant.
    pub(super) async fn takes_words(&self, context: &Context) -> Result<bool, Error> {
        let dir = env::current_dir().unwrap_or_default();
        let here = self.meant.clone().working_in(&dir, context.project_of(&dir))?;
        Ok(here.is_private() == self.meant.is_private() && here.withheld().await?.is_none())
    }

    /// Warns if the other loom has, or may have, what was taken back. Returns whether that is a secret.
    pub(super) async fn check_other(
        &self,
        request: &TakeBack,
        preview: impl AsyncFnOnce(&Client, &TakeBack) -> Result<TakenBack, Error>,
    ) -> bool {
        let Some(other) = &self.other else { return false };
        let url = other.endpoint().url();
        let again = format!("run this again with --url {url}");
        if request.text.is_some() && self.meant.is_private() {
            warning!("the text was not sent to the shared loom. If it may be there too, {again}");
            return false;
        }
        let mut request = request.clone();
        (request.dry_run, request.reason) = (true, None);
        let found = match preview(other, &request).await {
            Ok(planned) => planned.turn_ids.len(),
            Err(error) if error.is_outage() => {
                warning!("the loom at {url} is away. If it may have such entries too, {again}");
                0
            }
            Err(_) => 0,
        };
        if found > 0 {
            let entries = count(found, "such entry");
            warning!("the loom at {url} still has {entries}; to reach that, {again}");
        }
        found > 0 && (request.text.is_some() || request.secrets)
    }
}
