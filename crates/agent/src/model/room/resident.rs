//! The one model server that Loom has started for this user on this machine.
//!
//! It outlives whoever started it. Its processes inherit a locked file, so the lock says whether it still runs,
//! and no process that has since been given its id is ever signalled.

use std::{
    fs::{self, File},
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use loom_client::Given;
use loom_disk::{Disk, RealDisk, open_private};
use loom_schemas::{Hash, Json, REMOTE_SECRET_VARIABLE, text::one_line};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};

use super::locks;
use crate::{
    Event,
    model::{Show, routes::Route, stream::Caller},
};

const LOCK: &str = "server.lock";
const RECORD: &str = "server.json";
const LOG: &str = "server.log";
/// Keeps the lock, which is its input, for as long as the line runs, whatever that does with its own input.
const WRAPPER: &str = r#"exec 9<&0 </dev/null; trap : TERM; /bin/sh -c "$0""#;
/// How long a server has to end after each signal.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);
const LOG_LINES: usize = 3;
const LOG_BYTES: usize = 400;

/// A model server that Loom has started, and that still runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resident {
    /// The model's name.
    pub model: String,
    /// The port that it listens on.
    pub port: u16,
    /// Its process group.
    pub pid: i32,
    /// Whether it has answered yet.
    pub is_ready: bool,
    /// That of the line which started it.
    digest: Hash,
}

impl Resident {
    /// The one that runs now, if any does.
    pub fn of(home: &Path) -> Option<Self> {
        let is_running = File::open(file(home, LOCK)).ok()?.try_lock_shared().is_err();
        Json::parse(&fs::read(file(home, RECORD)).ok().filter(|_| is_running)?).ok()?.to()
    }

    /// Ends it, whatever it is doing.
    pub async fn stop(&self, home: &Path) -> io::Result<()> {
        let group = Pid::from_raw(self.pid).ok_or(io::ErrorKind::InvalidData)?;
        for signal in [Signal::TERM, Signal::KILL] {
            // If the group is gone, something that left it has the lock, and the wait says so.
            let _ = kill_process_group(group, signal);
            if timeout(GRACE, vacancy(home)).await.is_ok() {
                return Ok(());
            }
        }
        Err(io::Error::other(format!("the server of {} does not end", self.model)))
    }

    /// Whether a route's port answers, and not for another model that Loom has started there.
    pub(super) async fn serves(home: &Path, route: &Route, line: &str) -> bool {
        let is_fit = |it: Self| it.port != route.port() || (it.is_ready && it.is_of(line));
        Self::of(home).is_none_or(is_fit) && is_listening(route).await
    }

    /// Stops any other, starts this one, and waits until it answers.
    pub(super) async fn start(
        home: &Path,
        route: &Route,
        line: &str,
        caller: &Caller,
        show: Show<'_>,
    ) -> io::Result<()> {
        let mut resident = match Self::of(home) {
            // Whoever started it gave up waiting.
            Some(own) if own.is_of(line) && !own.is_ready => own,
            other => {
                if let Some(other) = other {
                    show(Event::Note(&format!("Stopping {}.", other.model)));
                    other.stop(home).await?;
                }
                show(Event::Note(&format!("Starting {}.", route.title())));
                Self::spawn(home, route, line).await?
            }
        };
        let started = Instant::now();
        while !caller.is_loaded(route).await {
            if Self::of(home).is_none() {
                return Err(failure(home, "its start command has ended"));
            }
            if started.elapsed() > route.timeout {
                resident.stop(home).await?;
                return Err(failure(home, "it did not answer within the row's timeout"));
            }
            sleep(POLL).await;
        }
        resident.is_ready = true;
        resident.save(home)
    }

    async fn spawn(home: &Path, route: &Route, line: &str) -> io::Result<Self> {
        let lock = timeout(GRACE, vacancy(home)).await??;
        let log = open_private(&file(home, LOG))?;
        log.set_len(0)?;
        let mut command = Command::new("/bin/sh");
        // In the workspace, it could pick up what a contained command has left there.
        command.args(["-c", WRAPPER, line]).current_dir(home).process_group(0);
        command.env_remove("LOOM_TOKEN").env_remove(REMOTE_SECRET_VARIABLE);
        command.stdin(lock).stdout(log.try_clone()?).stderr(log);
        let child = tokio::process::Command::from(command).spawn()?;
        let resident = Self {
            model: route.limits.model.clone(),
            port: route.port(),
            pid: child.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?,
            is_ready: false,
            digest: Hash::of(&[line.as_bytes()]),
        };
        resident.save(home).map(|()| resident)
    }

    fn is_of(&self, line: &str) -> bool {
        self.digest == Hash::of(&[line.as_bytes()])
    }

    fn save(&self, home: &Path) -> io::Result<()> {
        RealDisk.replace(&file(home, RECORD), Json::of(self).text().as_bytes())
    }
}

/// Waits until no server has the lock, and takes it.
async fn vacancy(home: &Path) -> io::Result<File> {
    let lock = locks::open(&file(home, LOCK))?;
    while lock.try_lock().is_err() {
        sleep(POLL).await;
    }
    Ok(lock)
}

async fn is_listening(route: &Route) -> bool {
    TcpStream::connect((route.host(), route.port())).await.is_ok()
}

fn failure(home: &Path, what: &str) -> io::Error {
    let path = file(home, LOG);
    let log = fs::read(&path).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let lines: Vec<_> = log.trim_end().lines().collect();
    let end = one_line(&lines[lines.len().saturating_sub(LOG_LINES)..].join(" "), LOG_BYTES);
    io::Error::other(format!("{what}. {} ends with {end:?}", path.display()))
}

/// It is in the user's usual home, whichever is in use, since all of a machine's share its memory and its ports.
pub(super) fn folder(home: &Path) -> PathBuf {
    Given::default().home().unwrap_or_else(|_| home.into()).join("room/started")
}

fn file(home: &Path, name: &str) -> PathBuf {
    folder(home).join(name)
}
