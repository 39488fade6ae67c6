//! Loom's wire types and their validation.
//!
//! Input is parsed once, here, into types that are already valid: [`Pieces`] cuts a stream into
//! entries, and [`NewEntry::parse`] reads each one in any of its lenient forms. This crate opens
//! no file or socket and reads no clock.
//!
//! Replies gain fields from release to release, so match them with `..`.

mod access;
mod alert;
pub mod arguments;
pub mod board;
pub mod encoding;
mod entity;
mod entity_config;
mod entry;
mod fleet;
mod hash;
mod heartbeat;
mod json;
mod leak;
mod lens;
pub mod limits;
mod mask;
mod name;
mod new_entry;
mod pieces;
mod project;
mod query;
mod receipt;
mod reply;
mod report;
mod scrub;
mod take_back;
pub mod text;
mod thread;
pub mod time;
pub mod turn;
mod usage;

pub use access::{
    CaptureRules, ENTITY_HEADER, Identity, NewToken, Token, TokenRequest, Tokens, WITNESS_HEADER,
};
pub use alert::{Alert, AlertKind, AlertPost, AlertState};
pub use arguments::QueryError;
pub use entity::{AnchorReply, AnchorRequest, LensConfig, Policy, SurpriseConfig, Watch};
pub use entity_config::{Class, ConfigError, EntityConfig, SandboxTier};
pub use entry::{Entry, Level, event_type};
pub use fleet::{
    Activity, Completeness, Discipline, Drift, DriftLog, EntityDetail, EntityFiles, EntityStatus,
    Fleet, HostStatus, SessionStatus,
};
pub use hash::Hash;
pub use heartbeat::{Heartbeat, HeartbeatReply, IdentityCheck, QueueReport};
pub use json::{Json, JsonError, Object};
pub use leak::Leak;
pub use lens::{
    LensItem, LensReply, LensRequest, Notice, PastItem, PastTick, PastTicks, Ranking, Show,
};
pub use mask::{MASK, Masker, Secret, mask};
pub use name::{InvalidText, Name, TurnId};
pub use new_entry::{NewEntry, Rejection, RejectionKind};
pub use pieces::{Piece, Pieces};
pub use project::{
    Checkout, CheckoutOf, FormerName, HashedPattern, Merge, Project, ProjectPatterns, Projects,
};
pub use query::{
    BoardQuery, EntryQuery, Filter, ListQuery, Order, Query, ReportQuery, SearchQuery, TailQuery,
};
pub use receipt::{Outcome, Receipt, WriteResult};
pub use reply::{Behind, Explanation, Head, Hit, Hits, Page, Problem, Status, WeaveReport};
pub use report::{Report, Subtotal, TaskSummary, Totals};
pub use take_back::{FoundSecret, TakeBack, TakenBack};
pub use thread::{Line, LineKind, ThreadContext, WEAVER};
pub use usage::{Cost, Prices, Spend, Usage};

/// An empty file in a server's home, from the loom's first token on.
pub const LOCKED_FILE: &str = "locked";

/// Where a server listens, and a client looks, unless told otherwise.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7466";
