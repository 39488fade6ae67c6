//! Reads a runtime's SQLite database, a session at a time, in the shape of that runtime's export.
//!
//! Columns are taken by name as they come, since they change from version to version.

use std::{io, path::Path, time::Duration};

use loom_schemas::{Json, Object, Piece};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags, Result, types::ValueRef};

use super::Records;
use crate::runtime::Runtime;

/// Where one version of a runtime keeps its sessions.
pub(crate) struct Schema {
    /// The names of its tables.
    pub(crate) sessions: &'static str,
    pub(crate) messages: &'static str,
    /// Makes the export of a session, from its row and its id.
    pub(crate) export: fn(&Connection, Object, &str) -> Result<Object>,
}

/// `None` if it is no runtime's.
pub(super) fn sessions(path: &Path) -> Result<Option<(Runtime, Records)>> {
    let database = open_database(path)?;
    let mut sessions = Vec::new();
    let mut runtime = None;
    for (owner, schema) in Runtime::ALL
        .iter()
        .flat_map(|owner| owner.0.databases.iter().map(move |schema| (owner, schema)))
    {
        if database.column_exists(None, schema.sessions, "id")?
            && database.column_exists(None, schema.messages, "session_id")?
        {
            runtime = Some(*owner);
            // Parents before their children.
            let query = format!("SELECT id FROM {} ORDER BY rowid", schema.sessions);
            let mut ids = database.prepare(&query)?;
            for id in ids.query_map([], |row| row.get::<_, String>(0))? {
                sessions.push((schema, id?));
            }
        }
    }
    let records = sessions.into_iter().zip(1..).map(move |((schema, id), line)| {
        let export = || {
            // One snapshot, so that a message and its parts agree.
            let snapshot = database.unchecked_transaction()?;
            let query = format!("SELECT * FROM {} WHERE id = ?", schema.sessions);
            (schema.export)(&snapshot, rows(&snapshot, &query, &id)?.pop().unwrap_or_default(), &id)
        };
        let bytes = Json::of(&export().map_err(io::Error::other)?).text().into();
        Ok(Piece { line, span: 0..0, bytes })
    });
    Ok(runtime.map(|runtime| (runtime, Box::new(records) as Records)))
}

pub(crate) fn open_database(path: &Path) -> Result<Connection> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let is_in_use = ["-wal", "-journal"]
        .iter()
        .any(|ending| Path::new(&format!("{}{ending}", path.display())).exists());
    // Even a reader makes files beside a database, unless it is told that nobody writes there.
    let mode = if is_in_use { "mode=ro" } else { "immutable=1" };
    let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{name}?{mode}"), flags)?;
    database.busy_timeout(Duration::from_secs(10))?;
    Ok(database)
}

pub(crate) fn rows(database: &Connection, query: &str, id: &str) -> Result<Vec<Object>> {
    let mut statement = database.prepare(query)?;
    let columns: Vec<_> = statement.column_names().map(str::to_owned).collect();
    let objects = statement.query_map([id], |row| {
        let mut object = Object::default();
        for (at, column) in columns.iter().enumerate() {
            match row.get_ref(at)? {
                ValueRef::Null => {}
                ValueRef::Integer(number) => object.set(column, &number),
                ValueRef::Real(number) => object.set(column, &number),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
                    object.set(column, &String::from_utf8_lossy(bytes));
                }
            }
        }
        Ok(object)
    })?;
    objects.collect()
}
