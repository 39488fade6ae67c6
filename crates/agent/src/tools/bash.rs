use std::time::Duration;

use loom_contain::job::Ending;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Event,
    tool::{Context, Output, Tool, ToolResult},
};

const LIMIT_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 3600;
/// The part of a result that is kept for what is said about the output.
const REMARK_BYTES: usize = 1024;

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

    async fn run(self, Context { session, stop, result_bytes }: &Context) -> ToolResult {
        let seconds = self.timeout.filter(|it| *it > 0).unwrap_or(LIMIT_SECONDS).min(MOST_SECONDS);
        let command = ["bash", "-c", &self.command].map(Into::into).into();
        let request = session.request(command, Duration::from_secs(seconds));
        let ask =
            |action: loom_client::Name| session.frontend.approve(action.to_string(), &self.command);
        let job = session.agent.executor().admit_asking(request, ask).await;
        let job = job.map_err(|refusal| format!("Refused: {refusal}."))?;
        if stop.is_cancelled() {
            return Err("Not run: the turn was interrupted.".into());
        }
        let mut remarks = session.unheard(job.notes());
        for note in &remarks {
            session.frontend.show(Event::Note(note));
        }

        let bytes = result_bytes.saturating_sub(REMARK_BYTES).max(REMARK_BYTES);
        let (ending, mut text) = job.unrecorded(bytes, stop.cancelled()).await;
        remarks.extend(session.explain_denial(&text).await);
        remarks.extend(match ending {
            Ending::Exited(0) => None,
            Ending::TimedOut => Some(format!("{ending} of {seconds} s")),
            _ => Some(ending.to_string()),
        });
        for remark in remarks {
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text = format!("{text}{gap}[{remark}]");
        }
        Ok(Output { failed: ending != Ending::Exited(0), ..Output::of(text) })
    }
}
