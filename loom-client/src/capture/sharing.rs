//! What the user has chosen to share, for each runtime that was connected.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use loom_schemas::Name;
use serde::{Deserialize, Serialize};

use crate::{
    Endpoint, Result,
    settings::{read_json, remove_file, write_json},
};

/// What one runtime sends, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    /// The loom for which the choice was made.
    pub url: String,
    /// Patterns for the projects and folders that go there.
    pub share: Vec<String>,
    /// The group in which its entries go.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

impl Connection {
    /// The pattern for every project.
    pub const EVERYTHING: &str = "*";

    /// One that shares every project with a loom.
    pub fn sharing_all(with: &Endpoint) -> Self {
        Self { url: with.url().to_owned(), share: vec![Self::EVERYTHING.into()], group: None }
    }

    /// Whether it shares every project.
    pub fn shares_all(&self) -> bool {
        self.share.iter().any(|pattern| pattern == Self::EVERYTHING)
    }

    /// Whether the choice was made for this loom, which may have gained or lost servers since.
    pub fn is_to(&self, endpoint: &Endpoint) -> bool {
        Endpoint::new(&self.url, None)
            .is_ok_and(|own| own.servers().any(|other| other.is_among(endpoint)))
    }
}

/// A home's connections, by runtime.
#[derive(Debug)]
pub struct Sharing {
    file: PathBuf,
    connections: BTreeMap<Name, Connection>,
}

impl Sharing {
    /// Reads them.
    pub fn of(home: &Path) -> Result<Self> {
        let file = home.join("sharing.json");
        Ok(Self { connections: read_json(&file)?.unwrap_or_default(), file })
    }

    /// One runtime's.
    pub fn get(&self, runtime: &Name) -> Option<&Connection> {
        self.connections.get(runtime)
    }

    /// Saves one runtime's.
    pub fn set(&mut self, runtime: Name, connection: Connection) -> Result<()> {
        self.connections.insert(runtime, connection);
        write_json(&self.file, &self.connections)
    }

    /// Forgets one runtime's.
    pub fn remove(&mut self, runtime: &Name) -> Result<()> {
        match self.connections.remove(runtime) {
            Some(_) if self.connections.is_empty() => remove_file(&self.file),
            Some(_) => write_json(&self.file, &self.connections),
            None => Ok(()),
        }
    }

    /// What holds for commands that are no runtime's: all that any runtime shares with that loom.
    /// `None` if none is connected to it.
    pub fn with(&self, endpoint: &Endpoint) -> Option<Connection> {
        let mut all = self.connections.values().filter(|it| it.is_to(endpoint)).peekable();
        let url = all.peek()?.url.clone();
        let mut share: Vec<_> = all.flat_map(|connection| connection.share.clone()).collect();
        share.sort();
        share.dedup();
        Some(Connection { url, share, group: None })
    }
}
