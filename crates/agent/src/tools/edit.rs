use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Context, Tool, ToolResult};

/// Replaces one piece of a file. You must have read the file, and it must not have changed since.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    path: String,
    /// Text that is in the file exactly once, white space included.
    old: String,
    /// What takes its place.
    new: String,
}

impl Tool for Edit {
    const NAME: &str = "edit";

    async fn run(self, Context { session, .. }: &Context) -> ToolResult {
        let Self { path, old, new } = self;
        let _alone = session.agent.turn_to_write().await;
        let before = session.read(&path).await?;
        let after = match session.is_as_seen(&path, &before) {
            Some(true) => replace(&before, &old, &new),
            Some(false) => Err("it has changed since you read it. Read it again"),
            None => Err("you have not read it. Read it first"),
        };
        let after = after.map_err(|why| format!("Cannot edit {path}: {why}."))?;
        let said = format!("Edited {path}.");
        session.write(path, &after, said).await
    }
}

/// It works on bytes, so that the rest of a file stays as it is, whatever its encoding.
fn replace(file: &[u8], old: &str, new: &str) -> Result<Vec<u8>, &'static str> {
    if old.is_empty() || old == new {
        return Err("old must be some text, and differ from new");
    }
    // Models write bare line feeds, whatever they have read.
    let crlf_count = memmem::find_iter(file, "\r\n").count();
    let is_crlf = crlf_count > 0 && crlf_count == memchr::memchr_iter(b'\n', file).count();
    let [old, new] = [old, new].map(|text| {
        if is_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.into() }
    });
    let at = memmem::find(file, old.as_bytes())
        .ok_or("old is not in it. Copy that exactly, white space included")?;
    if memmem::find(&file[at + 1..], old.as_bytes()).is_some() {
        return Err("old is in it more than once. Include more of the text around it");
    }
    Ok([&file[..at], new.as_bytes(), &file[at + old.len()..]].concat())
}
