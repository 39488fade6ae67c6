//! The jobs that a person has approved for a home's runner.

use std::{
    io,
    path::{Path, PathBuf},
};

use loom_disk::{Disk, RealDisk};
use loom_schemas::schedule::Job;

/// Each is an empty file in Loom's home, which no contained command can write, named by its job's digest.
#[derive(Clone, Debug)]
pub struct Approvals {
    dir: PathBuf,
}

impl Approvals {
    /// Those in this home.
    pub fn of(home: &Path) -> Self {
        Self { dir: home.join("jobs") }
    }

    /// Whether a person has approved these very bytes.
    pub fn has(&self, job: &Job) -> bool {
        self.file(job).exists()
    }

    /// Approves the job as a person was shown it. One that could not run on this machine is refused, so
    /// that it takes no firing from a machine where it could.
    pub fn add(&self, shown: &Job) -> io::Result<()> {
        if let Some(problem) = shown.problem.clone().or_else(|| shown.spec.check().err()) {
            return Err(io::Error::other(format!("it cannot run: {problem}")));
        }
        let folder = &shown.spec.folder;
        if !Path::new(folder).is_dir() {
            return Err(io::Error::other(format!("folder: {folder} is not on this machine")));
        }
        RealDisk.create_dir(&self.dir)?;
        RealDisk.replace(&self.file(shown), b"")
    }

    /// Withdraws its approval, if it has one.
    pub fn remove(&self, job: &Job) -> io::Result<()> {
        if self.has(job) { RealDisk.remove(&self.file(job)) } else { Ok(()) }
    }

    fn file(&self, job: &Job) -> PathBuf {
        self.dir.join(job.digest().to_string())
    }
}
