use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Context, Output, Tool, ToolResult};

/// Reads a text file. A long one loses its middle: read that by its lines.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Read {
    /// From the workspace, unless it is absolute.
    path: String,
    /// The first line to read, from 1.
    offset: Option<usize>,
    /// How many lines to read.
    limit: Option<usize>,
}

impl Tool for Read {
    const NAME: &str = "read";

    fn is_read_only(&self) -> bool {
        true
    }

    async fn run(self, Context { session, result_bytes, .. }: &Context) -> ToolResult {
        let Self { path, offset, limit } = self;
        let bytes = session.read(&path).await?;
        if bytes.contains(&0) {
            return Err(format!(
                "{path} is not UTF-8 text. It has {} bytes; look at them with bash.",
                bytes.len()
            )
            .into());
        }
        session.note_seen(&path, &bytes);
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let (first, total) = (offset.unwrap_or(1).max(1), lines.len());
        if first > total.max(1) {
            return Err(format!("{path} ends at line {total}.").into());
        }
        let last =
            limit.filter(|it| *it > 0).map_or(total, |it| total.min(it.saturating_add(first - 1)));
        let part = lines[first - 1..last].concat();
        Ok(Output::of(match part.len() {
            0 => "[the file is empty]".into(),
            size if size == text.len() && size <= *result_bytes => part,
            _ => format!("[lines {first} to {last} of {total}]\n{part}"),
        }))
    }
}
