//! The Loom server.
//!
//! From the bottom up: `log` keeps the record, `index` derives views from it, and `store` joins
//! the two. `lens` and `fleet` read through the store. One `service` holds every rule, and `http`
//! and [`mcp`] only translate to and from it.

pub mod archive;
mod clock;
mod duties;
mod fleet;
mod home_lock;
mod http;
mod index;
mod ledger;
mod lens;
mod log;
pub mod mcp;
mod observer;
mod otlp;
mod prices;
mod projects;
mod report;
mod search;
mod server;
mod service;
mod store;

pub use loom_embed::DEFAULT_MODEL;

pub use clock::Clock;
pub use fleet::folder;
pub use log::postgres::{Database, InvalidDatabase};
pub use server::{Options, Paused, ServeError, Server, Tls};
