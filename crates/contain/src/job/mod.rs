//! Runs a command as a process group with a time limit. When it ends, so does all of that group.

mod coprocess;
mod output;
mod terminal;

use std::{
    io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{self, Command, ExitStatus, Stdio},
    time::Duration,
};

use derive_more::Display;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::Child,
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};

use self::terminal::Terminal;
pub use self::{coprocess::Coprocess, output::Output};

/// How long a command has to tidy up after it is told to end.
const GRACE: Duration = Duration::from_secs(2);
/// How long output is read after the end. A process that left the group may hold the pipe open.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Ending {
    /// By itself, with this status.
    #[display("exit status {_0}")]
    Exited(i32),
    /// By this signal.
    #[display("killed by signal {_0}")]
    Killed(i32),
    /// At its time limit.
    #[display("ended at its time limit")]
    TimedOut,
    /// Because its caller no longer wanted it.
    #[display("stopped before it finished")]
    Stopped,
}

impl Ending {
    /// As a shell would give it, and for a time limit as `timeout` does.
    pub fn status(self) -> i32 {
        match self {
            Self::Exited(status) => status,
            Self::Killed(signal) => 128 + signal,
            Self::TimedOut => 124,
            Self::Stopped => 130,
        }
    }
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Killed(status.signal().unwrap_or(0)), Self::Exited)
    }
}

/// Runs it with this process's input, output and terminal, and passes this process's signals on.
pub async fn attended(command: Command, limit: Duration) -> io::Result<Ending> {
    let [mut interrupt, mut quit, mut terminate, mut hangup, mut changed] = [
        signal(SignalKind::interrupt())?,
        signal(SignalKind::quit())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
        signal(SignalKind::child())?,
    ];
    let mut job = Job::start(command)?;
    let (group, terminal) = (job.group, Terminal::for_group(job.group));
    let relay = async {
        loop {
            let received = tokio::select! {
                _ = interrupt.recv() => Signal::SIGINT,
                _ = quit.recv() => Signal::SIGQUIT,
                _ = terminate.recv() => Signal::SIGTERM,
                _ = hangup.recv() => Signal::SIGHUP,
                _ = changed.recv() => {
                    terminal.attend();
                    continue;
                }
            };
            let _ = killpg(group, received);
        }
    };
    job.finish(limit, relay).await
}

/// Runs it with no input, until `stop` at the latest. Returns its output and its errors as one
/// text: the start and the end of that, if it is over `bytes`.
pub async fn captured(
    mut command: Command,
    limit: Duration,
    bytes: usize,
    stop: impl Future<Output = ()>,
) -> io::Result<(Ending, String)> {
    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let (mut job, mut output) = (Job::start(command)?, Output::of_at_most(bytes));
    let read = async {
        output.read(&mut reader).await;
        std::future::pending().await
    };
    let ending = tokio::select! {
        ending = job.finish(limit, stop) => ending?,
        never = read => never,
    };
    drop(job);
    let _ = timeout(LAST_OUTPUT, output.read(&mut reader)).await;
    Ok((ending, output.into_text()))
}

/// Runs it on some input, and returns all that it prints.
pub async fn fed(
    mut command: Command,
    input: &[u8],
    limit: Duration,
) -> io::Result<process::Output> {
    async fn all_of(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        pipe.ok_or(io::ErrorKind::BrokenPipe)?.read_to_end(&mut bytes).await?;
        Ok(bytes)
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut job = Job::start(command)?;
    let (stdin, stdout, stderr) =
        (job.child.stdin.take(), job.child.stdout.take(), job.child.stderr.take());
    // If it stops reading, its status says why.
    let feed = async { stdin?.write_all(input).await.ok() };
    // Whatever it has started may hold the pipes open until the job is dropped.
    let wait = async move {
        let mut job = job;
        job.child.wait().await
    };
    let all = async { tokio::join!(feed, wait, all_of(stdout), all_of(stderr)) };
    let (_, status, stdout, stderr) = timeout(limit, all).await?;
    Ok(process::Output { status: status?, stdout: stdout?, stderr: stderr? })
}

/// Dropping it kills the group, so nothing outlives a caller that gives up.
struct Job {
    child: Child,
    group: Pid,
    _watcher: Option<Child>,
}

impl Job {
    fn start(mut command: Command) -> io::Result<Self> {
        command.process_group(0);
        let child = tokio::process::Command::from(command).spawn()?;
        let id = child.id().and_then(|id| i32::try_from(id).ok());
        let id = id.ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { group: Pid::from_raw(id), child, _watcher: watch(id).ok() })
    }

    async fn finish(
        &mut self,
        limit: Duration,
        stop: impl Future<Output = ()>,
    ) -> io::Result<Ending> {
        let ending = tokio::select! {
            status = self.child.wait() => return Ok(status?.into()),
            () = sleep(limit) => Ending::TimedOut,
            () = stop => Ending::Stopped,
        };
        let _ = killpg(self.group, Signal::SIGTERM);
        let _ = killpg(self.group, Signal::SIGCONT);
        let _ = timeout(GRACE, self.child.wait()).await;
        Ok(ending)
    }
}

/// Joins the group, and kills it when its input ends: that is, if this process is killed.
fn watch(group: i32) -> io::Result<Child> {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", "trap '' HUP INT QUIT TERM TSTP TTIN TTOU; read -r _; kill -s KILL 0"]);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.env_clear().current_dir("/").process_group(group).spawn()
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = killpg(self.group, Signal::SIGKILL);
    }
}
