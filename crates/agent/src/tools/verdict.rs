use loom_client::board::Change;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Context, Output, Tool, ToolResult, given};

/// Your one word on the change that you are reviewing. Accepted work is merged. Rejected work goes
/// back to be mended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Verdict {
    verdict: Word,
    /// Why. For a rejection, what must change, in words that stand alone.
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Word {
    Accept,
    Reject,
}

impl Tool for Verdict {
    const NAME: &str = "verdict";

    async fn run(self, Context { session, .. }: &Context) -> ToolResult {
        let review = session.agent.assignment().ok_or("Only a reviewer has a verdict.")?;
        if review.decision().is_some() {
            return Err("Refused: you have given your verdict, and it stands.".into());
        }
        review.decide(match (self.verdict, given(self.reason.as_ref())) {
            (Word::Accept, reason) => Change::Done(reason.unwrap_or_default().into()),
            (Word::Reject, Some(reason)) => Change::Reject(reason.into()),
            (Word::Reject, None) => return Err("A rejection needs its reason.".into()),
        });
        Ok(Output::of("Noted. End your turn."))
    }
}
