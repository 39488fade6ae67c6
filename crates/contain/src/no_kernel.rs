//! Where there is neither Landlock nor Seatbelt, every sandbox is refused.

use crate::{Error, helper::Orders};

pub(crate) fn restrict(_: &Orders) -> Result<(), Error> {
    Err(Error::Unenforceable(format!(
        "writes cannot be contained on {}: that takes Linux with Landlock, or macOS",
        std::env::consts::OS
    )))
}

pub(crate) fn die_with_parent() {}
