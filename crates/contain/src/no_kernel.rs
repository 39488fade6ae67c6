//! Where there is no Landlock, every sandbox is refused.

use std::path::PathBuf;

use crate::{Error, Tier};

pub(crate) fn restrict(_: &[PathBuf], _: Tier) -> Result<(), Error> {
    Err(Error::Unenforceable(format!(
        "writes cannot be contained on {}: that takes Linux, with Landlock",
        std::env::consts::OS
    )))
}

pub(crate) fn die_with_parent() {}
