//! Running a server, and looking after its record.

use std::{net::SocketAddr, path::PathBuf};

use bytesize::ByteSize;
use clap::{Args, Subcommand, builder::BoolishValueParser};
use jiff::SignedDuration;
use loom_pager::Address;
use loom_schemas::{Head, Name, time};

#[derive(Args)]
pub(crate) struct Serve {
    /// The address to listen on [default: 127.0.0.1:7466]
    #[arg(long, env = "LOOM_LISTEN", hide_env_values = true, value_name = "ADDRESS", value_parser = address)]
    pub(crate) listen: Option<SocketAddr>,
    /// Keep the record in PostgreSQL, with any other servers; the environment keeps a password out of the process list [env: LOOM_DATABASE_URL]
    #[arg(long, value_name = "URL")]
    pub(crate) database_url: Option<String>,
    /// The folder of entities' files [default: entities in the home]
    #[arg(long, env = "LOOM_ENTITIES_DIR", hide_env_values = true, value_name = "DIR")]
    pub(crate) entities_dir: Option<PathBuf>,
    /// Weave only when asked to
    #[arg(long, env = "LOOM_NO_WEAVE", hide_env_values = true, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0, default_missing_value = "true")]
    pub(crate) no_weave: Option<bool>,
    /// Search by meaning too, with local models that are fetched once (114 MB)
    #[arg(long, env = "LOOM_SEMANTIC", hide_env_values = true, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0, default_missing_value = "true")]
    pub(crate) semantic: Option<bool>,
    /// The model for that, which turns it on: a name on Hugging Face, or a folder [default: Xenova/all-MiniLM-L6-v2]
    #[arg(long, env = "LOOM_SEMANTIC_MODEL", hide_env_values = true, value_name = "MODEL")]
    pub(crate) semantic_model: Option<String>,
    /// Log JSON, one object a line; LOOM_LOG sets the level, as in LOOM_LOG=debug
    #[arg(long, env = "LOOM_LOG_JSON", hide_env_values = true, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0, default_missing_value = "true")]
    pub(crate) log_json: Option<bool>,
    /// Erase woven raw entries this long after they arrived, such as 90d [default: never]
    #[arg(long, env = "LOOM_RETENTION", hide_env_values = true, value_name = "AGE", value_parser = time::parse_duration)]
    pub(crate) retention: Option<SignedDuration>,
    /// Erase the records of what lenses and searches showed after this long [default: 30d]
    #[arg(long, env = "LOOM_TICK_RETENTION", hide_env_values = true, value_name = "AGE", value_parser = time::parse_duration)]
    pub(crate) tick_retention: Option<SignedDuration>,
    /// Post alerts to this address as JSON [env: LOOM_WEBHOOK]
    #[arg(long, value_name = "URL")]
    pub(crate) webhook: Option<Address>,
    /// Post alerts to this ntfy topic [env: LOOM_NTFY]
    #[arg(long, value_name = "URL")]
    pub(crate) ntfy: Option<Address>,
    /// How often to check for alerts to post; a distress call goes at once [default: 15s]
    #[arg(long, env = "LOOM_ALERT_INTERVAL", hide_env_values = true, value_name = "TIME", value_parser = time::parse_duration)]
    pub(crate) alert_interval: Option<SignedDuration>,
    /// Serve HTTPS with this certificate, in PEM
    #[arg(long, env = "LOOM_TLS_CERT", hide_env_values = true, value_name = "FILE")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "LOOM_TLS_KEY", hide_env_values = true, value_name = "FILE")]
    pub(crate) tls_key: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Token {
    /// Print a new token. From the first on, every request needs one
    Add {
        /// The entity, or the operator's name
        name: Name,
        /// Let it do everything
        #[arg(long)]
        operator: bool,
        /// Let it change nothing
        #[arg(long)]
        read_only: bool,
        /// End it after this long, such as 30d [default: never]
        #[arg(long, value_name = "AGE", value_parser = age)]
        expires: Option<String>,
        /// The most that its entity may store in a day, such as 50MB [default: any amount]
        #[arg(long, value_name = "SIZE", value_parser = size)]
        quota: Option<u64>,
        /// The person whose entity it is, and whose rules instruct it [default: the entity itself]
        #[arg(long, value_name = "PERSON")]
        owner: Option<Name>,
    },
    /// List the tokens in force
    List,
    /// Revoke a token at once
    Revoke {
        /// A token's id; or a name, for all its tokens
        name: Name,
    },
}

#[derive(Args)]
pub(crate) struct Backup {
    /// The folder to make
    pub(crate) dir: PathBuf,
    /// Read this database and this machine's entities' files, and ask no server
    #[arg(long, value_name = "URL")]
    pub(crate) database_url: Option<String>,
}

#[derive(Args)]
pub(crate) struct Verify {
    /// A home, a backup, or a database's URL [default: the home if it has a log, else the database]
    #[arg(conflicts_with = "database_url")]
    pub(crate) dir: Option<PathBuf>,
    /// Check this database; its servers may be running [env: LOOM_DATABASE_URL]
    #[arg(long, value_name = "URL")]
    pub(crate) database_url: Option<String>,
    /// Also check against a head noted earlier, as `loom status` prints it
    #[arg(long, value_name = "SEQ:HASH", value_parser = head)]
    pub(crate) head: Option<Head>,
}

#[derive(Args)]
pub(crate) struct Restore {
    /// The backup's folder, a stopped server's home, or a database's URL
    #[arg(value_name = "FROM")]
    pub(crate) from: PathBuf,
    /// Fill this database, and not the home [env: LOOM_DATABASE_URL]
    #[arg(long, value_name = "URL")]
    pub(crate) database_url: Option<String>,
    /// If it is damaged, save every intact entry all the same
    #[arg(long)]
    pub(crate) salvage: bool,
    /// A later home of the same loom: what was taken back or revoked there since is so again
    #[arg(long, value_name = "DIR")]
    pub(crate) later: Option<PathBuf>,
    /// Where the entities' files go [default: entities in the home]
    #[arg(long, env = "LOOM_ENTITIES_DIR", hide_env_values = true, value_name = "DIR")]
    pub(crate) entities_dir: Option<PathBuf>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "write an address and a port, as in 127.0.0.1:7466")
}

fn age(text: &str) -> Result<String, time::TimeError> {
    time::parse_duration(text).map(|_| text.to_owned())
}

fn size(text: &str) -> Result<u64, &'static str> {
    text.parse().map(|size: ByteSize| size.as_u64()).map_err(|_| "write a size, as in 50MB or 1GiB")
}

fn head(text: &str) -> Result<Head, &'static str> {
    let parts = text
        .split_once(':')
        .and_then(|(seq, hash)| Some(Head { seq: seq.parse().ok()?, hash: hash.parse().ok()? }));
    parts.ok_or("write a seq, a colon and 64 hexadecimal digits")
}
