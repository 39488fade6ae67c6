//! A server that the benchmark has started.

use std::{
    fs::{self, File},
    io,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

const START_LIMIT: Duration = Duration::from_mins(5);
/// Longer than any server's pause between two rounds of its background work.
const QUIET: Duration = Duration::from_millis(1500);
/// In hundredths of a second.
const QUIET_TICKS: u64 = 5;

/// Whether nothing waits for a server to settle.
pub(crate) static IS_HASTY: AtomicBool = AtomicBool::new(false);

pub(crate) struct Server {
    child: Child,
    log: PathBuf,
    /// What makes it end at once, with all its processes.
    end: Signal,
}

impl Server {
    pub(crate) fn start(command: &mut Command, log: &Path, end: Signal) -> Result<Self> {
        let file = File::options().append(true).create(true).open(log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child = command.spawn().with_context(|| format!("{command:?}"))?;
        Ok(Self { child, log: log.to_owned(), end })
    }

    /// Tries until the server answers.
    pub(crate) async fn answer<T>(&mut self, ask: impl AsyncFn() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            match ask().await {
                Err(error)
                    if self.child.try_wait()?.is_some() || started.elapsed() > START_LIMIT =>
                {
                    bail!("{error}; the server said:\n{}", fs::read_to_string(&self.log)?)
                }
                Err(_) => sleep(Duration::from_millis(2)).await,
                answer => return answer,
            }
        }
    }

    pub(crate) fn stop(&mut self, signal: Signal) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process(Pid::from_child(&self.child), signal);
            let _ = self.child.wait();
        }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits until its background work is over, so that this is not charged to the next peer.
    pub(crate) async fn settle(&self) -> Result<()> {
        while !IS_HASTY.load(Ordering::Relaxed) {
            let before = self.ticks()?;
            sleep(QUIET).await;
            if self.ticks()?.abs_diff(before) <= QUIET_TICKS {
                rustix::fs::sync();
                break;
            }
        }
        Ok(())
    }

    /// The processor time of it and its children.
    fn ticks(&self) -> Result<u64> {
        let own = self.id().to_string();
        let of = |process: fs::DirEntry| {
            let stat = fs::read_to_string(process.path().join("stat")).ok()?;
            let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
            let ticks =
                fields[11..13].iter().filter_map(|field| field.parse::<u64>().ok()).sum::<u64>();
            (process.file_name() == *own || fields[1] == own).then_some(ticks)
        };
        Ok(fs::read_dir("/proc")?.flatten().filter_map(of).sum())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop(self.end);
    }
}

/// A process's resident memory that no file backs: its heap and its stacks.
pub(crate) fn heap_bytes(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}

pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub(crate) fn disk_bytes(path: &Path) -> u64 {
    let files = walkdir::WalkDir::new(path).into_iter().flatten();
    files
        .filter_map(|file| file.metadata().ok())
        .filter(fs::Metadata::is_file)
        .map(|file| file.len())
        .sum()
}

/// Reads every file, since a machine may drop from its cache what has lain unused during a peer's run.
pub(crate) fn warm(dir: &Path, stores: [&str; 2]) {
    for file in stores.iter().flat_map(|store| walkdir::WalkDir::new(dir.join(store))).flatten() {
        // A folder cannot be read, and a server may have removed a file.
        let _ = File::open(file.path()).and_then(|mut file| io::copy(&mut file, &mut io::sink()));
    }
}
