//! Writing entries, and reading them by filter, by id or as they arrive.

mod read;
mod work;
mod write;

use std::sync::Arc;

use loom_store::Store;

pub(crate) use self::{read::REPLY_BYTES, write::Written};
use crate::{
    access::Access, masking::Masking, options::Options, projects::ProjectIndex, readers::Readers,
};

pub(crate) struct Entries {
    pub(crate) store: Arc<Store>,
    pub(crate) options: Arc<Options>,
    pub(crate) access: Arc<Access>,
    pub(crate) masking: Arc<Masking>,
    pub(crate) projects: Arc<ProjectIndex>,
    pub(crate) readers: Arc<Readers>,
}
