//! OpenCode's databases. One that was upgraded has both schemas.

use std::collections::HashMap;

use loom_schemas::{Json, Object};
use rusqlite::{Connection, Result};

use crate::import::{Schema, rows};

pub(super) const SCHEMAS: &[Schema] = &[
    Schema { sessions: "session", messages: "message", export: version_1 },
    Schema { sessions: "session_v2", messages: "session_message", export: version_2 },
];

fn version_1(database: &Connection, session: Object, id: &str) -> Result<Object> {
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
    Ok(export(session, messages))
}

fn version_2(database: &Connection, session: Object, id: &str) -> Result<Object> {
    let query = "SELECT * FROM session_message WHERE session_id = ? ORDER BY seq";
    Ok(export(session, rows(database, query, id)?.iter().map(data)))
}

#[expect(clippy::needless_pass_by_value, reason = "a schema is given its session")]
fn export(session: Object, messages: impl Iterator<Item = Option<Object>>) -> Object {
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
