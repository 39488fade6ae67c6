//! A command that has been admitted.

use std::{
    fmt::Write,
    io,
    process::Command,
    time::{Duration, Instant},
};

use loom_client::TurnId;
use loom_contain::{
    Sandbox, Tier,
    job::{self, Ending},
};

use crate::{Executor, Request};

/// How much of a command's output is kept.
const OUTPUT_BYTES: usize = 256 << 10;

/// A command that may run.
pub struct Job<'a> {
    pub(crate) executor: &'a Executor,
    pub(crate) request: Request,
    pub(crate) process: Command,
    pub(crate) sandbox: Option<Sandbox>,
    pub(crate) notes: Vec<String>,
}

/// What came of a command.
#[derive(Debug)]
pub struct Outcome {
    /// How it ended.
    pub ending: Ending,
    /// Its output and its errors, if they were captured: the start and the end of that, if it is long.
    pub output: String,
    /// Its entry, or why that is neither stored nor queued.
    pub entry: loom_client::Result<TurnId>,
}

/// What is recorded of a run.
pub(crate) struct Run {
    pub(crate) request: Request,
    pub(crate) tier: Option<Tier>,
    pub(crate) notes: Vec<String>,
    pub(crate) ending: Ending,
    pub(crate) took: Duration,
}

impl Job<'_> {
    /// What its caller should know first: a snapshot, a cached policy, whatever is not enforced.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// A text that differs if a process which was admitted earlier would now be given anything else.
    pub fn terms(&self) -> String {
        format!("{:?} {:?}", self.sandbox, self.process.get_envs())
    }

    /// The process and its sandbox, for a caller that keeps it running, records what it does, and
    /// [tidies](Sandbox::tidy) after it.
    pub fn into_process(self) -> (Command, Option<Sandbox>) {
        (self.process, self.sandbox)
    }

    /// Runs it with this process's input, output and terminal, and records it.
    pub async fn attended(self) -> Outcome {
        self.run(async |process, limit| Ok((job::attended(process, limit).await?, String::new())))
            .await
    }

    /// Runs it with no input, until `stop` at the latest, and records it with its output.
    pub async fn captured(self, stop: impl Future<Output = ()>) -> Outcome {
        self.run(|process, limit| job::captured(process, limit, OUTPUT_BYTES, stop)).await
    }

    /// Runs the command for a caller that records the run itself, and wants at most `bytes` of its output.
    pub async fn unrecorded(
        self,
        bytes: usize,
        stop: impl Future<Output = ()>,
    ) -> (Ending, String) {
        let (run, output) =
            self.perform(|process, limit| job::captured(process, limit, bytes, stop)).await;
        (run.ending, output)
    }

    async fn run<F: Future<Output = io::Result<(Ending, String)>>>(
        self,
        run: impl FnOnce(Command, Duration) -> F,
    ) -> Outcome {
        let executor = self.executor;
        let (run, output) = self.perform(run).await;
        Outcome { ending: run.ending, entry: executor.record_run(&run, &output).await, output }
    }

    async fn perform<F: Future<Output = io::Result<(Ending, String)>>>(
        self,
        run: impl FnOnce(Command, Duration) -> F,
    ) -> (Run, String) {
        let Self { executor, request, process, sandbox, notes } = self;
        let started = Instant::now();
        let ran = run(process, request.limit).await;
        let took = started.elapsed();
        let is_fault = match &ran {
            Ok((ending, _)) => *ending == Ending::TimedOut,
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        };
        executor.count_run(&request, is_fault).await;
        let (ending, mut output) = ran.unwrap_or_else(|error| {
            let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            (Ending::Exited(status), format!("the command cannot be started: {error}\n"))
        });
        for file in sandbox.iter().flat_map(Sandbox::tidy) {
            let _ = writeln!(
                output,
                "{} was removed: it could have made git run a program",
                file.display()
            );
        }
        let tier = sandbox.as_ref().map(Sandbox::tier);
        (Run { request, tier, notes, ending, took }, output)
    }
}
