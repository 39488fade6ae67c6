//! `loom.toml`.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use jiff::SignedDuration;
use loom_pager::Address;
use loom_schemas::{Name, encoding::text_of, time::parse_duration};
use serde::Deserialize;

use crate::{Endpoint, Error, Result, settings::read};

/// `loom.toml` in the home. Relative paths in it start from the home.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ConfigFile {
    /// The server's address, for clients. By default, where `listen` says.
    pub url: Option<String>,
    /// The token for that address.
    pub token: Option<String>,
    /// The calling entity.
    pub entity: Option<Name>,
    /// The folder of offline queues.
    pub queue_dir: Option<PathBuf>,
    /// Where the server listens.
    pub listen: Option<SocketAddr>,
    /// The PostgreSQL database that holds the server's record, in place of `log/`.
    pub database_url: Option<String>,
    /// The folder of entities' files.
    pub entities_dir: Option<PathBuf>,
    /// Whether the server weaves by itself.
    pub weave: Option<bool>,
    /// Whether the server searches by meaning too.
    pub semantic: Option<bool>,
    /// The model for that: a name on Hugging Face, or a folder.
    pub semantic_model: Option<String>,
    /// The address of the server that proposes decisions.
    pub decision_url: Option<String>,
    /// Whether the server logs JSON.
    pub log_json: Option<bool>,
    /// Whether credentials are masked, by the server and before the queue.
    pub mask: Option<bool>,
    /// Regular expressions for more secrets. Where one has a group, only that is masked.
    pub secret_patterns: Vec<String>,
    /// Patterns for more files that hold secrets, whose values are masked.
    pub secret_files: Vec<String>,
    /// How long the server keeps raw entries.
    #[serde(deserialize_with = "duration")]
    pub retention: Option<SignedDuration>,
    /// How long it keeps the records of lens ticks and searches.
    #[serde(deserialize_with = "duration")]
    pub tick_retention: Option<SignedDuration>,
    /// The server's certificate, for HTTPS.
    pub tls_cert: Option<PathBuf>,
    /// That certificate's key.
    pub tls_key: Option<PathBuf>,
    /// How long a write tries the server before it queues.
    #[serde(deserialize_with = "duration")]
    pub write_deadline: Option<SignedDuration>,
    /// The certificate that clients trust for HTTPS.
    pub ca_cert: Option<PathBuf>,
    /// Projects and folders of which nothing is sent, and of which the server takes nothing.
    pub ignore_projects: Vec<String>,
    /// The webhook to which the server posts alerts, and a client distress calls if that is away.
    pub webhook: Option<Address>,
    /// The ntfy topic to which alerts and distress calls are posted.
    pub ntfy: Option<Address>,
    /// How often the server checks for alerts to post.
    #[serde(deserialize_with = "duration")]
    pub alert_interval: Option<SignedDuration>,
    /// What holds for single projects, by their folders.
    pub projects: BTreeMap<PathBuf, ProjectConfig>,
    /// What agent programs need in order to run contained, by their names.
    pub providers: BTreeMap<String, ProviderConfig>,
    /// Capabilities that a policy may list beside the built-in ones, by their names.
    pub capabilities: BTreeMap<String, CapabilityConfig>,
    /// How to save what is no file before a command changes it, by its name.
    pub snapshots: BTreeMap<Name, SnapshotConfig>,
    /// What the agent may reach on the web.
    pub web: WebConfig,
    /// The MCP servers whose tools the agent may call, by their names.
    pub mcp_servers: BTreeMap<Name, McpServerConfig>,
    /// Outside a project this means nothing, which is said when it would matter.
    pub contain_provider_writes: Option<Switch>,
}

/// A setting for which a wrong value is no error, since there is a safe way to take it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "toml::Value")]
pub enum Switch {
    /// `true`.
    On,
    /// `false`.
    Off,
    /// Anything else.
    Malformed,
}

impl From<toml::Value> for Switch {
    fn from(value: toml::Value) -> Self {
        value.as_bool().map_or(Self::Malformed, |is_on| if is_on { Self::On } else { Self::Off })
    }
}

/// One of `projects` in `loom.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProjectConfig {
    /// `false` turns containment off.
    pub contain_provider_writes: Option<Switch>,
}

/// One of `providers` in `loom.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProviderConfig {
    /// `false` says that it cannot work contained, and so is not to be run.
    pub containable: Option<bool>,
    /// The paths outside the root that it writes to, in place of any preset's.
    pub allow_write: Option<Vec<PathBuf>>,
}

/// One of `capabilities` in `loom.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct CapabilityConfig {
    /// How the commands that need it begin, as in `docker ps`.
    pub commands: Vec<String>,
    /// The built-in capabilities that those commands are given.
    pub grants: Vec<String>,
}

/// One of `snapshots` in `loom.toml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SnapshotConfig {
    /// The commands before which it is taken, as in `prisma migrate`.
    pub before: Vec<String>,
    /// A shell's command that prints what is to be saved.
    pub command: String,
    /// One that puts it back, from its input.
    pub restore: String,
}

/// `web` in `loom.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WebConfig {
    /// The address of the search engine.
    pub searxng: Option<String>,
    /// The private places that may be fetched: hosts, with or without a port, and ranges of addresses.
    pub allow: Vec<String>,
}

/// One of `mcp_servers` in `loom.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct McpServerConfig {
    /// The program and its arguments, for one that is run in the sandbox.
    pub command: Vec<String>,
    /// The capabilities that this program is given beside the entity's.
    pub grants: Vec<String>,
    /// The address, for one that is reached over HTTP.
    pub url: Option<String>,
    /// The variable that holds the token for that address.
    pub token_env: Option<String>,
}

fn duration<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<SignedDuration>, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map(Some).map_err(serde::de::Error::custom)
}

pub(crate) fn read_config(path: &Path) -> Result<ConfigFile> {
    let bytes = read(path)?.unwrap_or_default();
    let file: ConfigFile = parse_toml(path, &text_of(&bytes))?;
    if let Some(Err(error)) = file.url.as_deref().map(|url| Endpoint::new(url, None)) {
        return Err(Error::file(path, format_args!("url: {error}")));
    }
    Ok(file)
}

/// Reads the text of a configuration file. An error names the file, the line and the field.
pub fn parse_toml<T: serde::de::DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    // The parser's own message quotes the line, which may hold a token.
    let invalid = |field: Option<String>, error: &toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start).min(text.len())];
        let line = before.split(|byte| *byte == b'\n').count();
        let key =
            || text.lines().nth(line - 1)?.split_once('=').map(|(key, _)| key.trim().to_owned());
        let field = field.or_else(key).map(|field| format!("{field}: ")).unwrap_or_default();
        Error::file(path, format_args!("line {line}: {field}{}", error.message()))
    };
    let reader = toml::Deserializer::parse(text).map_err(|error| invalid(None, &error))?;
    serde_path_to_error::deserialize(reader)
        .map_err(|error| invalid(Some(error.path().to_string()), error.inner()))
}
