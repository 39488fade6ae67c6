//! Exit codes, and the last words of a command that fails.

use std::{io, process::ExitCode};

use loom_client::Error;

use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exit {
    Done,
    Failed,
    Usage,
    Unreachable,
    NotRun,
    /// That of a command that was run.
    Passed(u8),
}

impl Exit {
    const MEANINGS: [(Self, &str); 5] = [
        (Self::Done, "Done. A write that was queued counts as done."),
        (Self::Failed, "Something was refused, not found, or could not be done."),
        (Self::Usage, "The arguments or settings are wrong."),
        (Self::Unreachable, "The server is away or unwell. Trying again later may work."),
        (
            Self::NotRun,
            "contain or exec refused to run the command. Otherwise they exit as it did, or with 124 at its time limit.",
        ),
    ];

    /// Each code with its meaning.
    pub(crate) fn table() -> impl Iterator<Item = (u8, &'static str)> {
        Self::MEANINGS.into_iter().map(|(exit, meaning)| (exit.code(), meaning))
    }

    fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Unreachable => 3,
            Self::NotRun => loom_contain::REFUSED,
            Self::Passed(code) => code,
        }
    }

    pub(crate) fn failed_if(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Done }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit.code())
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
            note!("Start one with `loom serve`, or point to yours with --url or LOOM_URL.");
            Exit::Unreachable
        }
        Some(error) if error.is_outage() => Exit::Unreachable,
        Some(Error::Setting(_)) => Exit::Usage,
        _ => Exit::Failed,
    }
}
