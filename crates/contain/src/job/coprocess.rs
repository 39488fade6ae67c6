//! A command that goes on running, and is talked to through its input and output.

use std::{
    io,
    process::{Command, Stdio},
};

use nix::sys::signal::{Signal, killpg};
use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    time::timeout,
};

use super::{Ending, GRACE, Job};

/// Dropping it kills its process group.
pub struct Coprocess(Job);

impl Coprocess {
    /// Starts it, and also returns its input, its output and its errors.
    pub fn start(mut command: Command) -> io::Result<(Self, ChildStdin, ChildStdout, ChildStderr)> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut job = Job::start(command)?;
        match (job.child.stdin.take(), job.child.stdout.take(), job.child.stderr.take()) {
            (Some(input), Some(output), Some(errors)) => Ok((Self(job), input, output, errors)),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }

    /// As Ctrl-C would.
    pub fn interrupt(&self) {
        let _ = killpg(self.0.group, Signal::SIGINT);
    }

    /// How one that no longer answers ends. If it does not at once, that is [`Ending::TimedOut`].
    pub async fn ending(&mut self) -> Ending {
        let status = timeout(GRACE / 4, self.0.child.wait()).await;
        status.ok().and_then(Result::ok).map_or(Ending::TimedOut, Into::into)
    }
}
