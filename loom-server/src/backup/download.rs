//! A copy of the log, the settings and the entities' files, made while serving.

use std::{
    io::{self, Write},
    sync::Arc,
};

use loom_disk::{Disk, RealDisk};
use loom_store::Store;

use super::{entity_files, settings};
use crate::{Result, access::Caller, cost::PRICES_FILE, options::Options};

/// A backup that a caller may take. That is settled before the reply starts, when a refusal can still be sent.
pub(crate) struct Backup {
    store: Arc<Store>,
    options: Arc<Options>,
}

impl Backup {
    pub(crate) fn new(caller: &Caller, store: Arc<Store>, options: Arc<Options>) -> Result<Self> {
        caller.require_operator("take a backup").map(|()| Self { store, options })
    }

    /// Writes it as a tar archive.
    pub(crate) fn write(&self, out: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(out);
        let mut add = |path: &std::path::Path, bytes: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o600);
            header.set_mtime(self.store.now().as_second().unsigned_abs());
            archive.append_data(&mut header, path, bytes)
        };
        for (path, bytes) in entity_files(&self.options.entities_dir)? {
            add(&path, &bytes)?;
        }
        if let Some(settings) = settings::without_secrets(&self.options.home)? {
            add(settings::FILE.as_ref(), settings.as_bytes())?;
        }
        if let Some(bytes) = RealDisk.read(&self.options.home.join(PRICES_FILE))? {
            add(PRICES_FILE.as_ref(), &bytes)?;
        }
        // The seal comes last, so a backup that is cut short does not verify.
        self.store.copy_log(|name, bytes| add(&std::path::Path::new("log").join(name), bytes))?;
        archive.finish()
    }
}
