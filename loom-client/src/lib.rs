//! A client for Loom. Writes never wait on a sick server: they go to a queue on disk, and a
//! drainer sends them once the server is back.
//!
//! ```no_run
//! use loom_client::{Delivery, NewEntry, SearchQuery, Settings};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let cairn = "cairn".parse()?;
//! let client = Settings::from_env()?.client(Some(&cairn))?;
//!
//! match client.append(NewEntry::new(cairn, "rotated the edge certificate")).await? {
//!     Delivery::Stored { seq, .. } => println!("stored at {seq}"),
//!     Delivery::Queued(queued) => println!("queued: {}", queued.reason),
//! }
//! for hit in client.search(&SearchQuery::new("certificate")).await?.hits {
//!     println!("{}: {}", hit.entry.source, hit.snippet);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The methods run on tokio. `examples/remember.rs` is a whole program.

mod anchor;
mod append;
pub mod board;
pub mod capture;
mod client;
mod config_file;
mod direct_alert;
mod drain;
mod endpoint;
mod error;
mod failover;
mod fleet;
mod lessons;
mod operate;
mod peer;
pub mod project;
mod projects;
mod recap;
pub mod session;
mod settings;
mod tail;
pub mod witness;
mod write;

pub use loom_queue::{Queue, Queues};
pub use loom_schemas::{
    Alert, AlertKind, AnchorReply, AnchorRequest, Entry, Filter, Fleet, Heartbeat, HeartbeatReply,
    Hits, Identity, Json, Leak, LearnRequest, Learned, LensReply, LensRequest, Lesson,
    LessonChange, LessonQuery, Lessons, Level, ListQuery, Masker, Merge, Name, NewEntry, Order,
    Page, Projects, Receipt, Report, ReportQuery, SearchQuery, Show, Status, TailQuery, TakeBack,
    TakenBack, TokenRequest, TurnId, WeaveReport,
};

pub use crate::{
    anchor::{LoadedAnchor, LoadedPolicy},
    append::{Deliveries, Delivery, Queued},
    capture::Withheld,
    client::Client,
    config_file::{
        CapabilityConfig, ConfigFile, McpServerConfig, ProjectConfig, ProviderConfig,
        SnapshotConfig, Switch, WebConfig, parse_toml,
    },
    direct_alert::DirectAlert,
    drain::Flushed,
    endpoint::Endpoint,
    error::{Error, Result},
    fleet::{Vitals, host_name},
    project::{project_of, repository_of, top_of},
    settings::{Given, Settings},
    tail::Tail,
};
