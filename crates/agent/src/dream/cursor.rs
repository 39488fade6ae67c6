//! Where an entity's dreams about a project have got to. It is a file in the home.

use std::{fs, path::PathBuf};

use loom_client::{Client, Entry, Error as LoomError, Json};
use loom_schemas::Hash;
use serde::{Deserialize, Serialize};

use super::Options;
use crate::Result;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// The `seq` of the last thread that has been read.
    pub(super) after: u64,
    /// Whether a reply about the next threads could not be read.
    has_failed: bool,
    /// `None` in a dry run.
    #[serde(skip)]
    path: Option<PathBuf>,
}

impl Cursor {
    pub(super) async fn load(
        client: &Client,
        Options { entity, project, dry_run, .. }: &Options,
    ) -> Result<Self> {
        let key = Json::of(&[client.endpoint().url(), entity, project]);
        let path =
            client.home().join("dreams").join(Hash::of(&[key.text().as_bytes()]).to_string());
        // To read threads again costs tokens, and does no other harm.
        let saved =
            fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let head = client.status().await?.head.seq;
        Ok(Self {
            path: (!dry_run).then_some(path),
            ..saved.filter(|it| it.after <= head).unwrap_or_default()
        })
    }

    pub(super) fn pass(&mut self, thread: &Entry) -> Result<()> {
        (self.after, self.has_failed) = (thread.seq, false);
        self.save()
    }

    /// Notes a failure, and returns whether it is the first at this place.
    pub(super) fn may_try_again(&mut self) -> Result<bool> {
        let is_first = !std::mem::replace(&mut self.has_failed, true);
        self.save().map(|()| is_first)
    }

    fn save(&self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let saved = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(path, Json::of(self).text()));
        Ok(saved
            .map_err(|error| LoomError::File { path: path.clone(), problem: error.to_string() })?)
    }
}
