//! Entities: the files that their operators write, and the anchors that their sessions hold.

mod anchor;
mod files;

pub(crate) use self::{
    anchor::Anchor,
    files::{EntityFiles, FileError},
};
