//! Reading all of a database's record, and filling an empty one, with no server.

use std::time::Duration;

use super::{
    address::Database,
    link::{LONG_TIMEOUT, Link},
    tables,
    tables::Rows,
};
use crate::{
    log::Result,
    log::{
        audit::{Audit, audit_records},
        record::Record,
    },
};

/// The standby may have the whole record still to receive.
const LAST_COMMIT: Duration = Duration::from_hours(1);

/// Checks every record, while servers may go on appending. `None` if the database holds no loom.
pub fn audit_database(
    database: &Database,
    sought: &[&str],
    visit: &mut dyn FnMut(Record) -> Result<()>,
) -> Result<Option<Audit>> {
    let mut link = Link::new(database, |_| Box::pin(async { Ok(()) }))?;
    if link.call(LONG_TIMEOUT, tables::version)? == 0 {
        return Ok(None);
    }
    // It ends with a stretch that reaches its own snapshot's head, so it has the change of any erasure that it saw.
    let mut is_whole = false;
    let next = |seq| {
        if is_whole {
            return Ok(Vec::new());
        }
        let stretch = link
            .call(LONG_TIMEOUT, async |client| tables::read(client, seq).await)?
            .if_understood()?;
        is_whole = stretch.records.last().is_none_or(|last| last.seq == stretch.head);
        Ok(stretch.records)
    };
    audit_records(database, sought, next, visit).map(Some)
}

/// A transaction that has the turn in an empty database. Unless it is finished, it leaves no record.
pub struct Filling(Link);

impl Filling {
    /// `None` if the database has entries.
    pub fn begin(database: &Database) -> Result<Option<Self>> {
        let mut link = Link::new(database, |client| {
            Box::pin(async {
                tables::migrate(client).await?;
                client.batch_execute("SET idle_in_transaction_session_timeout = '10min'").await
            })
        })?;
        let stretch = link.call(LONG_TIMEOUT, async |client| tables::take_turn(client, 0).await)?;
        Ok((stretch.if_understood()?.head == 0).then_some(Self(link)))
    }

    pub fn append(&mut self, records: &[Record]) -> Result<()> {
        let rows = Rows::of(records)?;
        self.0.go_on(4 * LONG_TIMEOUT, async |client| rows.insert(client).await)
    }

    pub fn finish(mut self) -> Result<()> {
        // Those that are done already cost little, and no server need find them waiting.
        while self.0.go_on(LONG_TIMEOUT, tables::erase_some)? {}
        self.0.go_on(LAST_COMMIT, async |client| tables::commit(client, "").await)
    }
}
