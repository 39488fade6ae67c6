//! The arguments of the commands that run a fleet.

use std::path::PathBuf;

use clap::{
    Args, Subcommand,
    builder::{PossibleValuesParser, TypedValueParser},
};
use loom_schemas::{Class, Name};

use super::Filters;

#[derive(Args)]
pub(crate) struct Fleet {
    /// For cron: print only alerts, and exit 1 if there are any, or 3 if the server is away
    #[arg(long)]
    pub(crate) check: bool,
}

#[derive(Subcommand)]
pub(crate) enum Entity {
    /// Write starter anchor.json, lens.json and entity.json files, on the server's machine
    Add(EntityAdd),
    /// List the entities, and the files that each has
    List,
    /// Show an entity's files, and how it stands
    Show {
        /// The entity [default: the calling entity]
        name: Option<Name>,
    },
}

#[derive(Args)]
pub(crate) struct EntityAdd {
    /// The entity. Files that it has already are left as they are
    pub(crate) name: Name,
    /// How it lives: in sessions, or without a break, so that its silence is an alert
    #[arg(long, default_value = "session-native", value_parser = class())]
    pub(crate) class: Class,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    pub(crate) role: Option<String>,
    /// The model, runtime and machine that it runs on
    #[arg(long, value_name = "TEXT")]
    pub(crate) substrate: Option<String>,
    /// An entity whose work it follows, where * stands for any text; repeatable
    #[arg(long, value_name = "NAME")]
    pub(crate) watch: Vec<Name>,
    /// The folder of entities' files [default: the one that this home's server uses]
    #[arg(long, env = "LOOM_ENTITIES_DIR", hide_env_values = true, value_name = "DIR")]
    pub(crate) entities_dir: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Ask {
    /// The entity to ask
    #[arg(value_name = "ENTITY")]
    pub(crate) peer: Name,
    /// The question, in words that stand alone, or - for standard input
    #[arg(required = true)]
    pub(crate) text: Vec<String>,
    /// Reach only its sessions in this project [default: all of them]
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<String>,
    /// Wait so long for the answer, and print it
    #[arg(long, value_name = "TIME", value_parser = super::contain::period)]
    pub(crate) wait: Option<jiff::SignedDuration>,
}

#[derive(Args)]
pub(crate) struct Answer {
    /// The question's id
    #[arg(value_name = "ID")]
    pub(crate) question: loom_schemas::TurnId,
    /// The answer, or - for standard input
    #[arg(required = true)]
    pub(crate) text: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Heartbeat {
    /// The entity [default: the calling entity]
    pub(crate) name: Option<Name>,
    /// The session
    #[arg(long, alias = "session-id", value_name = "ID")]
    pub(crate) session: Option<String>,
    /// The hash of the anchor that it holds, as `loom anchor` gave it
    #[arg(long, value_name = "HASH")]
    pub(crate) identity_hash: Option<String>,
    /// What it is doing
    #[arg(long, value_name = "TEXT")]
    pub(crate) task: Option<String>,
    /// The share of its context that is full, from 0 to 1
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub(crate) context_used: Option<f64>,
    /// The model that it runs on
    #[arg(long, value_name = "MODEL")]
    pub(crate) route: Option<String>,
    /// Say that the session is over
    #[arg(long)]
    pub(crate) ended: bool,
}

#[derive(Args)]
pub(crate) struct Drift {
    /// The most drifts to list
    #[arg(long, short = 'n', default_value_t = 20, value_name = "N")]
    pub(crate) limit: usize,
    #[command(flatten)]
    pub(crate) filters: Filters,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("give a share from 0 to 1, as in 0.4")
}

fn class() -> impl TypedValueParser<Value = Class> {
    let names = PossibleValuesParser::new(["session-native", "cumulative"]);
    names.try_map(|name| serde_json::from_value(name.into()))
}
