//! Exit codes, and the last words of a command that fails.

use std::{io, process::ExitCode};

use loom_client::Error;

use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Unreachable = 3,
}

impl Exit {
    const MEANINGS: [(Self, &str); 4] = [
        (Self::Done, "Done. A write that was queued counts as done."),
        (Self::Failed, "Something was refused, not found, or could not be done."),
        (Self::Usage, "The arguments or settings are wrong."),
        (Self::Unreachable, "The server is away or unwell. Trying again later may work."),
    ];

    /// Each code with its meaning.
    pub(crate) fn table() -> impl Iterator<Item = (u8, &'static str)> {
        Self::MEANINGS.into_iter().map(|(exit, meaning)| (exit as u8, meaning))
    }

    pub(crate) fn failed_if(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Done }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Prints an error with what to do about it, and picks the exit code.
pub(crate) fn report(error: &anyhow::Error) -> Exit {
    // The reader, such as `head`, has all that it wants.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return Exit::Done;
    }
    output::error(format_args!("{error:#}"));
    match error.downcast_ref::<Error>() {
        Some(Error::Unreachable { .. }) => {
            output::note("Start one with `loom serve`, or point to yours with --url or LOOM_URL.");
            Exit::Unreachable
        }
        Some(error) if error.is_outage() => Exit::Unreachable,
        Some(Error::Setting(_)) => Exit::Usage,
        _ => Exit::Failed,
    }
}
