//! The jobs that a person has approved for a home's runner.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use loom_disk::{Disk, RealDisk};
use loom_schemas::schedule::Job;

/// Each is a file in Loom's home, which no contained command can write. Its name is the job's digest, and it holds
/// the place that the job's folder led to, so that a link which is put there later leads no job elsewhere.
#[derive(Clone, Debug)]
pub struct Approvals {
    dir: PathBuf,
}

impl Approvals {
    /// Those in this home.
    pub fn of(home: &Path) -> Self {
        Self { dir: home.join("jobs") }
    }

    /// Whether a person has approved these very bytes, and their folder is still where it was.
    pub fn has(&self, job: &Job) -> bool {
        place_of(job)
            .is_some_and(|place| fs::read(self.file(job)).is_ok_and(|approved| approved == place))
    }

    /// Approves the job as a person was shown it. One that could not run on this machine is refused, so
    /// that it takes no firing from a machine where it could.
    pub fn add(&self, shown: &Job) -> io::Result<()> {
        if let Some(problem) = shown.problem.clone().or_else(|| shown.spec.check().err()) {
            return Err(io::Error::other(format!("it cannot run: {problem}")));
        }
        let missing =
            || io::Error::other(format!("folder: {} is not on this machine", shown.spec.folder));
        let place = place_of(shown).ok_or_else(missing)?;
        RealDisk.create_dir(&self.dir)?;
        RealDisk.replace(&self.file(shown), &place)
    }

    /// Withdraws its approval, if it has one.
    pub fn remove(&self, job: &Job) -> io::Result<()> {
        if self.file(job).exists() { RealDisk.remove(&self.file(job)) } else { Ok(()) }
    }

    /// Notes that a firing starts here. Returns `false` if it has before, which a loom that was restored from a
    /// backup may no longer know.
    pub(crate) fn note_start(&self, job: &Job, due: Timestamp) -> io::Result<bool> {
        let file = self.file(job).with_extension("started");
        let last = fs::read_to_string(&file).ok().and_then(|text| text.parse().ok());
        if last >= Some(due) {
            return Ok(false);
        }
        RealDisk.replace(&file, due.to_string().as_bytes()).map(|()| true)
    }

    fn file(&self, job: &Job) -> PathBuf {
        self.dir.join(job.digest().to_string())
    }
}

fn place_of(job: &Job) -> Option<Vec<u8>> {
    let place = fs::canonicalize(&job.spec.folder).ok().filter(|place| place.is_dir())?;
    Some(place.into_os_string().into_encoded_bytes())
}
