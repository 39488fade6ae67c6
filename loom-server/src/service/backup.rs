//! A copy of the log, the settings and the entities' files, made while serving.

use std::io::{self, Write};

use loom_disk::{Disk, RealDisk};

use super::{Caller, Error, Service};
use crate::{archive::settings, log::LogError, prices};

impl From<LogError> for io::Error {
    fn from(error: LogError) -> Self {
        Self::other(error)
    }
}

/// Leave to take a backup. It is given before the reply starts, when a refusal can still be sent.
pub(crate) struct Backup(());

impl Service {
    pub(crate) fn backup(caller: &Caller) -> Result<Backup, Error> {
        caller.require_operator("take a backup").map(Backup)
    }
}

impl Backup {
    /// Writes it as a tar archive.
    #[expect(clippy::unused_self, reason = "having one is the leave")]
    pub(crate) fn write(self, service: &Service, out: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(out);
        let mut add = |path: &std::path::Path, bytes: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o600);
            header.set_mtime(service.now().as_second().unsigned_abs());
            archive.append_data(&mut header, path, bytes)
        };
        for (path, bytes) in crate::archive::entity_files(service.files.dir())? {
            add(&path, &bytes)?;
        }
        if let Some(settings) = settings::without_secrets(&service.settings.home)? {
            add(settings::FILE.as_ref(), settings.as_bytes())?;
        }
        if let Some(bytes) = RealDisk.read(&service.settings.home.join(prices::FILE))? {
            add(prices::FILE.as_ref(), &bytes)?;
        }
        // The seal comes last, so a backup that is cut short does not verify.
        service
            .store
            .copy_log(|name, bytes| add(&std::path::Path::new("log").join(name), bytes))?;
        archive.finish()
    }
}
