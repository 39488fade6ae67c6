use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Context, Tool, ToolResult};

/// Writes a whole file, in place of any that is there, and makes its folders.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Write {
    path: String,
    content: String,
}

impl Tool for Write {
    const NAME: &str = "write";

    async fn run(self, context: &Context) -> ToolResult {
        let Self { path, content } = self;
        let _alone = context.session.agent.turn_to_write().await;
        let said = format!("Wrote {} bytes to {path}.", content.len());
        context.session.write(path, content.as_bytes(), said).await
    }
}
