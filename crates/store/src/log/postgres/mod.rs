//! The record in PostgreSQL, which several servers share.
//!
//! They take turns to append. A turn begins by reading what the others have added, so each `seq` is
//! given out only after the one before it has committed: there are no gaps, and none commits out of order.
//!
//! Reads never reach the database. Each server keeps a copy of the record among its indexes, and
//! checks by the chain that it still is one.

mod address;
mod link;
mod tables;
mod transfer;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use loom_disk::RealDisk;
use loom_schemas::Head;
use parking_lot::Mutex;
use roaring::RoaringTreemap;
use tokio_util::sync::CancellationToken;

pub(crate) use self::link::Link;
pub use self::{
    address::{Database, InvalidDatabase},
    transfer::{Filling, audit_database},
};
use self::{
    link::{LONG_TIMEOUT, QUICK},
    tables::{Rows, Stretch},
};
use super::{Log, LogError, record::Record, segment_log::SegmentLog, tombstones::DigestKey};
use crate::log::Result;

/// A server that is further behind than this many reads would hold up all the others.
const READS_PER_TURN: usize = 8;

pub(crate) struct PostgresLog {
    database: Database,
    copy: SegmentLog,
    copying: Mutex<()>,
    /// Tells this server's notifications from the others'.
    name: String,
    writer: Mutex<Link>,
    /// Since when the writer has been at work without a commit.
    trying_since: Mutex<Option<Instant>>,
    /// For erasures, and for holding the locks of duties.
    chores: Mutex<Link>,
    diverged: CancellationToken,
}

impl PostgresLog {
    /// Opens the copy in `dir`, and does not yet call the database.
    pub(crate) fn open(database: &Database, dir: &Path) -> Result<Self> {
        let link = || Link::new(database, |_| Box::pin(async { Ok(()) })).map(Mutex::new);
        let copy = SegmentLog::open(Arc::new(RealDisk), dir)?;
        // The database has what was torn, unless that has been erased since.
        copy.discard_torn()?;
        Ok(Self {
            database: database.clone(),
            copy,
            copying: Mutex::default(),
            name: format!("{:016x}", rand::random::<u64>()),
            writer: link()?,
            trying_since: Mutex::default(),
            chores: link()?,
            diverged: CancellationToken::new(),
        })
    }

    /// A connection for [`Self::wait`] and [`Self::pull`].
    pub(crate) fn feed(&self) -> Result<Link> {
        Link::new(&self.database, |client| {
            Box::pin(async {
                tables::upgrade(client).await?;
                tables::listen(client).await
            })
        })
    }

    /// Waits for `other`, unless another server appends or `limit` passes first.
    pub(crate) fn wait<T>(
        &self,
        feed: &mut Link,
        limit: Duration,
        other: impl Future<Output = T>,
    ) -> Option<T> {
        feed.idle(limit, &self.name, other)
    }

    /// Copies some of what the record has gained. Returns whether that was all.
    pub(crate) fn pull(&self, feed: &mut Link) -> Result<bool> {
        let known = self.copy.head();
        match feed.call(QUICK, async |client| tables::read(client, known.seq).await) {
            Err(LogError::NoSchema) if known.seq == 0 => {
                feed.call(LONG_TIMEOUT, tables::migrate).map(|()| false)
            }
            stretch => self.absorb(known, stretch?),
        }
    }

    /// How long the writer has been waiting for its turn or its commit, or failing to get them.
    pub(crate) fn stall(&self) -> Duration {
        self.trying_since.lock().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Whether this server has a duty that only one should have. It takes it if no other has.
    pub(crate) fn leads(&self, duty: &str) -> Result<bool> {
        self.chores.lock().call(QUICK, async |client| tables::try_lock(client, duty).await)
    }

    /// The key that all servers share, which is `offered` if none has offered one before.
    pub(crate) fn digest_key(&self, offered: DigestKey) -> Result<DigestKey> {
        let ask = async |client: &_| tables::digest_key(client, offered.0).await;
        self.chores.lock().call(QUICK, ask).map(DigestKey)
    }

    /// Leaves all its duties to the others.
    pub(crate) fn resign(&self) {
        self.chores.lock().close();
    }

    /// Cancelled once the copy is known not to be a first part of the record.
    pub(crate) fn diverged(&self) -> &CancellationToken {
        &self.diverged
    }

    /// Checks and copies what was read after `known`. Returns whether it reaches the record's head.
    fn absorb(&self, known: Head, stretch: Stretch) -> Result<bool> {
        let Stretch { head, previous, records, .. } = stretch.if_understood()?;
        if self.diverged.is_cancelled() || (known.seq > 0 && previous != Some(known.hash)) {
            return Err(self.diverge(known.seq, head));
        }
        let mut last = known;
        for record in &records {
            if !record.follows(last) {
                let seq = last.seq + 1;
                return Err(LogError::Refused(format!(
                    "entry {seq} in it is missing or damaged; `loom verify` says what can be saved"
                )));
            }
            last = record.head()?;
        }
        self.keep(&records)?;
        Ok(last.seq == head)
    }

    /// Adds committed records to the copy. Another thread may have brought any first part of them.
    fn keep(&self, records: &[Record]) -> Result<()> {
        let _alone = self.copying.lock();
        let head = self.copy.head();
        let (known, new) = records.split_at(records.partition_point(|it| it.seq <= head.seq));
        let fits = match known.last() {
            Some(last) => self.copy.read(last.seq)?.head()? == last.head()?,
            None => new.first().is_none_or(|first| first.follows(head)),
        };
        if fits {
            self.copy.append(new)
        } else {
            Err(self.diverge(head.seq, records[records.len() - 1].seq))
        }
    }

    fn diverge(&self, here: u64, there: u64) -> LogError {
        self.diverged.cancel();
        LogError::Diverged { here, there }
    }

    fn catch_up_in_turn(&self, writer: &mut Link) -> Result<()> {
        let mut known = self.copy.head();
        let mut stretch =
            writer.call(LONG_TIMEOUT, async |client| tables::take_turn(client, known.seq).await)?;
        for _ in 0..READS_PER_TURN {
            if self.absorb(known, stretch)? {
                return Ok(());
            }
            known = self.copy.head();
            stretch = writer.go_on(QUICK, async |client| tables::read(client, known.seq).await)?;
        }
        Err(LogError::Away("this server is still catching up with it".into()))
    }

    /// Does every erasure that any server has ruled.
    fn erase_in_database(&self) -> Result<()> {
        while self.chores.lock().call(LONG_TIMEOUT, tables::erase_some)? {}
        Ok(())
    }
}

impl Log for PostgresLog {
    fn head(&self) -> Head {
        self.copy.head()
    }

    fn take_turn(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        self.trying_since.lock().get_or_insert_with(Instant::now);
        self.catch_up_in_turn(&mut writer).inspect_err(|_| {
            writer.close();
            let _ = self.chores.lock().call(QUICK, tables::end_abandoned_turn);
        })
    }

    fn append(&self, records: &[Record]) -> Result<()> {
        let mut writer = self.writer.lock();
        let rows = Rows::of(records).inspect_err(|_| writer.close())?;
        writer.go_on(LONG_TIMEOUT, async |client| rows.commit(client, &self.name).await).map_err(
            |error| match error {
                LogError::Away(cause) => LogError::Unconfirmed(cause),
                other => other,
            },
        )?;
        *self.trying_since.lock() = None;
        self.keep(records)
    }

    fn scan(&self, seq: u64, bytes: usize) -> Result<Vec<Record>> {
        self.copy.scan(seq, bytes).map_err(of_copy)
    }

    fn erase(&self, seqs: &RoaringTreemap) -> Result<()> {
        self.copy.erase(seqs).map_err(of_copy)?;
        self.erase_in_database()
    }

    fn compact(&self) -> Result<bool> {
        // One that a failover has undone. If the database is away, that is reported elsewhere.
        let _ = self.erase_in_database();
        self.copy.compact().map_err(of_copy)
    }

    fn discard_torn(&self) -> Result<()> {
        self.copy.discard_torn()
    }

    fn seal(&self) -> Result<()> {
        self.resign();
        self.copy.seal()
    }
}

/// Damage to a copy costs nothing but time.
fn of_copy(error: LogError) -> LogError {
    match error {
        LogError::Damaged { path, .. } => LogError::DamagedCopy(path),
        other => other,
    }
}
