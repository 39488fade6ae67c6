//! One process holds a session at a time.
//!
//! Within a home, a lock refuses the second. Another home cannot tell a live holder from one that has died,
//! and must not wait to find out. So there the first step that it records takes the session over, and each
//! process looks for another's steps before it adds a prompt or a reply.

use std::{
    fs::{self, File, TryLockError},
    path::PathBuf,
};

use loom_client::{Filter, ListQuery, Name, TurnId};
use loom_disk::{Disk, RealDisk};
use loom_exec::RUNTIME;

use crate::{Error, Result, journal::Journal, session_context::SessionContext};

/// Another process's steps are among the newest so many entries.
const NEWEST: usize = 8;

/// The session's lock in this home.
pub(crate) struct Lock(Option<(File, PathBuf)>);

impl Lock {
    /// `None` if another process has it. In a home that cannot be written, only the loom tells of others.
    pub(crate) fn take(SessionContext { author, .. }: &SessionContext) -> Option<Self> {
        let dir = author.client.home().join("cache/sessions");
        let path = dir.join(TurnId::derive(&[&author.entity(), &author.session]).as_str());
        let Ok(file) = RealDisk.create_dir(&dir).and_then(|()| File::create(&path)) else {
            return Some(Self(None));
        };
        let is_anothers = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        (!is_anothers).then(|| Self(Some((file, path))))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.0 {
            let _ = fs::remove_file(path);
        }
    }
}

/// Fails if another process has gone on with the session. While the loom is away, that cannot be known.
pub(crate) async fn check(
    SessionContext { agent, author, .. }: &SessionContext,
    journal: &Journal,
) -> Result<()> {
    if journal.is_empty() || author.is_queueing() {
        return Ok(());
    }
    let filter =
        Filter::of_session(&author.entity(), &author.session).with_runtime(Name::known(RUNTIME));
    let mut query = ListQuery::newest(NEWEST, filter);
    query.compact = true;
    let newest = agent.briefly(author.client.list(&query)).await.map(|page| page.entries);
    if newest.unwrap_or_default().iter().any(|entry| journal.is_overtaken_by(&entry.context)) {
        return Err(Error::Overtaken);
    }
    Ok(())
}
