//! Reads a runtime's SQLite database, a session at a time, in the shape of that runtime's export.
//!
//! Columns are taken by name as they come, since they change from version to version.

use std::{collections::HashMap, io, path::Path, time::Duration};

use loom_schemas::{Json, Object, Piece};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags, Result, types::ValueRef};

use super::Records;
use crate::runtime::Runtime;

/// Where one version of a runtime keeps its sessions.
#[derive(Clone, Copy)]
struct Layout {
    runtime: Runtime,
    sessions: &'static str,
    messages: &'static str,
    export: fn(&Connection, Object, &str) -> Result<Object>,
}

const LAYOUTS: [Layout; 3] = [
    Layout { runtime: Runtime::Hermes, sessions: "sessions", messages: "messages", export: hermes },
    Layout {
        runtime: Runtime::OpenCode,
        sessions: "session",
        messages: "message",
        export: opencode_1,
    },
    Layout {
        runtime: Runtime::OpenCode,
        sessions: "session_v2",
        messages: "session_message",
        export: opencode_2,
    },
];

/// `None` if it is no runtime's.
pub(super) fn sessions(path: &Path) -> Result<Option<(Runtime, Records)>> {
    let database = open(path)?;
    let mut sessions = Vec::new();
    let mut runtime = None;
    // A database that was upgraded can have two layouts.
    for layout in LAYOUTS {
        if database.column_exists(None, layout.sessions, "id")?
            && database.column_exists(None, layout.messages, "session_id")?
        {
            runtime = Some(layout.runtime);
            // Parents before their children.
            let query = format!("SELECT id FROM {} ORDER BY rowid", layout.sessions);
            let mut ids = database.prepare(&query)?;
            for id in ids.query_map([], |row| row.get::<_, String>(0))? {
                sessions.push((layout, id?));
            }
        }
    }
    let records = sessions.into_iter().zip(1..).map(move |((layout, id), line)| {
        let export = || {
            // One snapshot, so that a message and its parts agree.
            let snapshot = database.unchecked_transaction()?;
            let query = format!("SELECT * FROM {} WHERE id = ?", layout.sessions);
            (layout.export)(&snapshot, rows(&snapshot, &query, &id)?.pop().unwrap_or_default(), &id)
        };
        let bytes = Json::of(&export().map_err(io::Error::other)?).text().into();
        Ok(Piece { line, span: 0..0, bytes })
    });
    Ok(runtime.map(|runtime| (runtime, Box::new(records) as Records)))
}

/// One session's row in a database of Hermes's, without its messages.
pub(crate) fn hermes_session(path: &Path, id: &str) -> Option<Object> {
    let database = open(path).ok()?;
    // A hook cannot wait for a writer.
    database.busy_timeout(Duration::from_millis(100)).ok()?;
    rows(&database, "SELECT * FROM sessions WHERE id = ?", id).ok()?.pop()
}

fn open(path: &Path) -> Result<Connection> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let is_in_use = ["-wal", "-journal"]
        .iter()
        .any(|it| Path::new(&format!("{}{it}", path.display())).exists());
    // Even a reader makes files beside a database, unless it is told that nobody writes there.
    let mode = if is_in_use { "mode=ro" } else { "immutable=1" };
    let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{name}?{mode}"), flags)?;
    database.busy_timeout(Duration::from_secs(10))?;
    Ok(database)
}

fn hermes(database: &Connection, mut session: Object, id: &str) -> Result<Object> {
    let query = "SELECT * FROM messages WHERE session_id = ? ORDER BY rowid";
    session.set("messages", &rows(database, query, id)?);
    Ok(session)
}

fn opencode_1(database: &Connection, session: Object, id: &str) -> Result<Object> {
    let mut parts: HashMap<String, Vec<_>> = HashMap::new();
    for part in rows(database, "SELECT * FROM part WHERE session_id = ? ORDER BY id", id)? {
        parts.entry(part.get("message_id").unwrap_or_default()).or_default().push(data(&part));
    }
    let query = "SELECT * FROM message WHERE session_id = ? ORDER BY rowid";
    let messages = rows(database, query, id)?.into_iter().map(|row| {
        let mut message = Object::default();
        message.set("info", &data(&row));
        let id: String = row.get("id").unwrap_or_default();
        message.set("parts", &parts.remove(&id).unwrap_or_default());
        Some(message)
    });
    Ok(opencode(session, messages))
}

fn opencode_2(database: &Connection, session: Object, id: &str) -> Result<Object> {
    let query = "SELECT * FROM session_message WHERE session_id = ? ORDER BY seq";
    Ok(opencode(session, rows(database, query, id)?.iter().map(data)))
}

#[expect(clippy::needless_pass_by_value, reason = "a layout is given its session")]
fn opencode(session: Object, messages: impl Iterator<Item = Option<Object>>) -> Object {
    let mut export = Object::default();
    export.set("info", &session);
    export.set("messages", &messages.collect::<Vec<_>>());
    export
}

/// The JSON in a row's `data`, with the fields that are columns put back. `None` if it is broken.
fn data(row: &Object) -> Option<Object> {
    let mut data: Object = Json::parse(row.get::<String>("data")?.as_bytes()).ok()?.to()?;
    for (column, value) in row.iter().filter(|(column, _)| matches!(*column, "id" | "type")) {
        data.set(column, value);
    }
    Some(data)
}

fn rows(database: &Connection, query: &str, id: &str) -> Result<Vec<Object>> {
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
