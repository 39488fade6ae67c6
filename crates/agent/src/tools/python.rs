use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    python::{self, Work},
    tool::{Context, Tool, ToolResult, time_limit},
};

/// Runs Python in the workspace, and returns what it prints and the value of its last expression.
/// Variables and imports last from call to call, until this session's process ends.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Python {
    code: String,
    /// Seconds until it is interrupted: 120 unless given, 3600 at most.
    timeout: Option<u64>,
}

impl Tool for Python {
    const NAME: &str = "python";

    async fn run(self, context: &Context) -> ToolResult {
        let mut kernel = context.session.kernel.lock().await;
        python::run(
            &mut kernel,
            &Work::Cell { code: &self.code },
            time_limit(self.timeout),
            context,
        )
        .await
    }
}
