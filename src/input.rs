//! Standard input.

use std::io::{self, Read};

/// All of it, as text.
pub(crate) fn text() -> io::Result<String> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(loom_schemas::encoding::text_of(&bytes).into_owned())
}

/// An argument, or standard input if that is `-`.
pub(crate) fn text_for(argument: &str) -> io::Result<String> {
    if argument == "-" { text() } else { Ok(argument.to_owned()) }
}
