use loom_contain::job::Ending;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    infrastructure,
    tool::{Context, Output, Tool, ToolResult, time_limit},
};

/// Runs a command with bash, in the workspace, and returns its output and its errors. Each call is a
/// new shell with no input, and whatever it starts ends with it. Long output loses its middle.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Bash {
    command: String,
    /// Seconds until it is ended: 120 unless given, 3600 at most.
    timeout: Option<u64>,
}

impl Tool for Bash {
    const NAME: &str = "bash";

    async fn run(self, context: &Context) -> ToolResult {
        let (Context { session, stop, .. }, limit) = (context, time_limit(self.timeout));
        if let Some(briefing) =
            infrastructure::briefing(session, &self.command, context.output_bytes()).await
        {
            return Err(briefing.into());
        }
        let request = session.request(["bash", "-c", &self.command].map(Into::into).into(), limit);
        let job = session.admit(request, &self.command).await?;
        if stop.is_cancelled() {
            return Err("Not run: the turn was interrupted.".into());
        }
        let mut remarks = session.unheard(job.notes());
        let (ending, text) = job.unrecorded(context.output_bytes(), stop.cancelled()).await;
        remarks.extend(session.explain_denial(&text).await);
        remarks.extend(match ending {
            Ending::Exited(0) => None,
            Ending::TimedOut => Some(format!("{ending} of {} s", limit.as_secs())),
            _ => Some(ending.to_string()),
        });
        Ok(Output { failed: ending != Ending::Exited(0), ..Output::with_remarks(text, remarks) })
    }
}
