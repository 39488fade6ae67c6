//! Entities: the files that their operators write, the anchors that their sessions hold, and how
//! each stands.

mod alerts;
mod anchor;
mod checkup;
mod files;
pub mod folder;
mod heartbeat;

pub(crate) use self::{
    alerts::broken_file,
    anchor::Anchor,
    checkup::{Checkup, Sight},
    files::{EntityFiles, FileError, read as read_file},
};
