//! Hermes's `state.db`.

use std::{path::Path, time::Duration};

use loom_schemas::Object;
use rusqlite::{Connection, Result};

use crate::import::{Schema, open_database, rows};

pub(super) const SCHEMAS: &[Schema] =
    &[Schema { sessions: "sessions", messages: "messages", export }];

/// One session's row in a database of Hermes's, without its messages.
pub(super) fn hermes_session(path: &Path, id: &str) -> Option<Object> {
    let database = open_database(path).ok()?;
    // A hook cannot wait for a writer.
    database.busy_timeout(Duration::from_millis(100)).ok()?;
    rows(&database, "SELECT * FROM sessions WHERE id = ?", id).ok()?.pop()
}

fn export(database: &Connection, mut session: Object, id: &str) -> Result<Object> {
    let query = "SELECT * FROM messages WHERE session_id = ? ORDER BY rowid";
    session.set("messages", &rows(database, query, id)?);
    Ok(session)
}
