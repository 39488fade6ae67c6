//! Runs commands so that the kernel keeps their writes where they belong.
//!
//! A [`Sandbox`] starts a command through a helper: this same program, which restricts itself with
//! Landlock and then becomes the command. On macOS, Seatbelt does the restricting. So a program that
//! uses one begins like this:
//!
//! ```no_run
//! use loom_contain::{Root, Sandbox};
//!
//! fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     loom_contain::become_helper_if_asked();
//!
//!     let sandbox = Sandbox::new(Root::new("/srv/checkout")?);
//!     sandbox.check()?;
//!     sandbox.command(&["make".into()], None)?.status()?;
//!     Ok(())
//! }
//! ```
//!
//! It fails closed: where the kernel cannot enforce a sandbox, nothing is run. [`rules`] and
//! [`Capabilities`] judge a command by its text beforehand, which catches mistakes and binds nobody.

mod bubblewrap;
mod caches;
mod capability;
mod error;
pub mod file;
mod git;
mod helper;
pub mod job;
#[cfg_attr(not(target_os = "linux"), path = "no_kernel.rs")]
mod kernel;
mod key_stores;
mod paths;
pub mod rules;
mod sandbox;
mod seatbelt;
pub mod snapshot;

pub use loom_shell::Script;

pub use crate::{
    capability::{Capabilities, NamedCapability},
    error::Error,
    helper::{REFUSED, become_helper_if_asked},
    key_stores::{key_stores, user_files},
    paths::{Root, with_home},
    sandbox::{Sandbox, Tier, running_program},
};
