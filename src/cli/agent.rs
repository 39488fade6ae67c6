//! The arguments of the agent, and of its board.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::SignedDuration;
use loom_agent::{Effort, Header, Prices, Wire};
use loom_schemas::room::Priority;

use super::contain::period;

#[derive(Args)]
pub(crate) struct Agent {
    /// Do this, print the answer and exit; - reads it from standard input
    #[arg(short, long, value_name = "TASK", allow_hyphen_values = true)]
    pub(crate) prompt: Option<String>,
    /// Go on with a session; last is the entity's latest in this project
    #[arg(long, value_name = "SESSION")]
    pub(crate) resume: Option<String>,
    /// Work through the project's board, then any overdue discipline, and exit
    #[arg(long, conflicts_with_all = ["prompt", "resume"])]
    pub(crate) drain: bool,
    /// Take prompts and approvals from the dashboard too, with a secret that it shows or that is in LOOM_REMOTE_SECRET
    #[arg(long, conflicts_with = "drain")]
    pub(crate) remote: bool,
    #[command(flatten)]
    pub(crate) work: Work,
}

#[derive(Args)]
pub(crate) struct Swarm {
    /// How many tasks are worked on or reviewed at once, up to 16
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=16))]
    pub(crate) workers: u8,
    /// A task fails at this many rejections, or at this many conflicts
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    pub(crate) rounds: u8,
    /// The branch that accepted work is merged onto
    #[arg(long, value_name = "NAME", default_value = "loom/swarm")]
    pub(crate) branch: String,
    #[command(flatten)]
    pub(crate) work: Work,
}

#[derive(Args)]
pub(crate) struct Work {
    /// The project [default: the working folder's]
    #[arg(long, value_name = "NAME")]
    pub(crate) project: Option<String>,
    /// The most that this run may spend, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    pub(crate) budget: Option<f64>,
    /// The most replies that one turn may take
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) max_steps: u32,
    /// How long a claim on a task outlives this agent
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = lease)]
    pub(crate) lease: SignedDuration,
    /// Its place in the queue for a shared model, at best: person, worker, job or review
    #[arg(long, value_name = "NAME", default_value = "person", value_parser = priority)]
    pub(crate) priority: Priority,
    /// The only tools that it gets, as in read,edit,bash [default: all]
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    pub(crate) allow: Vec<String>,
    /// Another file or folder that it may change; repeatable
    #[arg(long, value_name = "PATH")]
    pub(crate) allow_write: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) model: Model,
}

#[derive(Args)]
pub(crate) struct Room {
    #[command(subcommand)]
    pub(crate) command: Option<RoomCommand>,
}

#[derive(Subcommand)]
pub(crate) enum RoomCommand {
    /// Stop the model that Loom has started on this machine. The next request starts it again
    Stop,
}

#[derive(Args)]
pub(crate) struct Plugin {
    #[command(subcommand)]
    pub(crate) command: Option<PluginCommand>,
}

#[derive(Subcommand)]
pub(crate) enum PluginCommand {
    /// List those in use, and those that wait for approval; this is the default
    List,
    /// Read one that waits, and put it into use
    Approve {
        /// The plugin's name
        name: String,
    },
    /// Remove one that waits
    Reject {
        /// The plugin's name
        name: String,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(crate) struct Model {
    /// A row or an alias of the routing table, or with --base-url the provider's name for it [default: the entity's]
    #[arg(long = "model", id = "model_name", value_name = "ID")]
    pub(crate) name: Option<String>,
    /// The routing table [default: routes.toml in the home]
    #[arg(long, env = "LOOM_ROUTES", hide_env_values = true, value_name = "FILE")]
    pub(crate) routes: Option<PathBuf>,
    /// A provider's address, in place of the table
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// Its protocol: openai, responses or anthropic [default: by the address, or else openai]
    #[arg(long, value_name = "NAME")]
    pub(crate) wire: Option<Wire>,
    /// The variable that holds its key
    #[arg(long, value_name = "NAME")]
    pub(crate) key_env: Option<String>,
    /// The model's context window [default: 128000]
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u64).range(2048..))]
    pub(crate) window: Option<u64>,
    /// The most that a reply may take, with its thinking [default: 32000 for a model that thinks, or else 8192]
    #[arg(long, value_name = "TOKENS")]
    pub(crate) reserve: Option<u64>,
    /// How hard it thinks: none, minimal, low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL")]
    pub(crate) effort: Option<Effort>,
    /// It takes images
    #[arg(long)]
    pub(crate) vision: bool,
    /// Another header for each request, as in 'X-Title: Loom'; repeatable
    #[arg(long = "header", value_name = "HEADER")]
    pub(crate) headers: Vec<Header>,
    /// US dollars for a million tokens: INPUT,OUTPUT, and optionally ,CACHE_READ,CACHE_WRITE
    #[arg(long, value_name = "LIST")]
    pub(crate) prices: Option<Prices>,
    /// How long the provider may be silent [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = period)]
    pub(crate) timeout: Option<SignedDuration>,
}

#[derive(Args)]
pub(crate) struct Todo {
    #[command(subcommand)]
    pub(crate) command: Option<TodoCommand>,
    /// The project whose board it is [default: the working folder's]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) project: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum TodoCommand {
    /// List the tasks that are not done or dropped; this is the default
    List {
        /// Also list those that are done or dropped
        #[arg(long)]
        all: bool,
    },
    /// Add a task, and print its number
    Add {
        /// What is to be done
        #[arg(required = true)]
        text: Vec<String>,
        /// The tasks that must be done first, as in 2,3
        #[arg(long, value_name = "TASKS", value_delimiter = ',')]
        after: Vec<u32>,
    },
    /// Show one task in full
    Show {
        /// The task's number
        task: u32,
    },
    /// Take a task for yourself, so that no agent does
    Claim {
        /// The task's number
        task: u32,
        /// When the claim lapses
        #[arg(long = "for", value_name = "TIME", default_value = "1d", value_parser = period)]
        lease: SignedDuration,
    },
    /// Let a swarm take a task, though it does not trust whoever added it
    Approve {
        /// The task's number
        task: u32,
    },
    /// Mark a task done
    Done(Verdict),
    /// Mark a task as tried and given up; those that follow it go on waiting
    Fail(Verdict),
    /// Mark a task as no longer wanted; nothing waits for it
    Drop(Verdict),
    /// Make a task open again, whatever its verdict and whoever holds it
    Reopen {
        /// The task's number
        task: u32,
    },
}

#[derive(Args)]
pub(crate) struct Verdict {
    /// The task's number
    pub(crate) task: u32,
    /// A note on the outcome
    pub(crate) note: Vec<String>,
}

fn priority(text: &str) -> Result<Priority, &'static str> {
    text.trim().parse().map_err(|_| "give person, worker, job or review")
}

pub(super) fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount.filter(|it: &f64| it.is_finite() && *it >= 0.0).ok_or("give an amount such as 0.50")
}

pub(super) fn lease(text: &str) -> Result<SignedDuration, String> {
    let lease = period(text)?;
    if lease.as_secs() < 2 { Err("give at least 2s".into()) } else { Ok(lease) }
}
