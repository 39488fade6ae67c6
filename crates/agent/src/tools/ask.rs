use std::time::Duration;

use loom_schemas::peer;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    escalation::{ask_peer, escalate, send},
    tool::{Context, Output, Tool, ToolResult, given},
};

const STUCK_SECONDS: u64 = 120;
const MOST_SECONDS: u64 = 600;

/// Asks the entity in `to`, or answers a question. With only a text, it says that your own judgement has run
/// out: that asks a peer, the next time a stronger model, and the third time calls your operator.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ask {
    /// In words that stand alone, with what you have tried.
    text: String,
    to: Option<String>,
    /// The question's id.
    answers: Option<String>,
    /// Seconds to wait for a peer, 600 at most. A later answer is shown to you when it comes.
    wait: Option<u64>,
}

impl Tool for Ask {
    const NAME: &str = "ask";

    async fn run(self, context: &Context) -> ToolResult {
        let (session, text) =
            (&*context.session, &context.session.agent.secrets().hide(&self.text));
        let wait = |usual| {
            Duration::from_secs(self.wait.filter(|it| *it > 0).unwrap_or(usual).min(MOST_SECONDS))
        };
        let work = async {
            match (given(self.answers.as_ref()), given(self.to.as_ref())) {
                (Some(id), _) => {
                    let question = session.author.client.get(&id.parse()?).await?;
                    send(session, peer::answer(&session.author.entity(), &question, text)?).await?;
                    Ok(Output::of("It is sent."))
                }
                (None, Some(to)) => {
                    let to = to.parse().map_err(|problem| format!("to: {problem}"))?;
                    let later = "It is asked. If an answer comes, you will be shown it.";
                    Ok(ask_peer(session, &to, text, wait(0)).await?.unwrap_or(Output::of(later)))
                }
                (None, None) => escalate(session, text, wait(STUCK_SECONDS)).await,
            }
        };
        context.unless_stopped(work).await
    }
}
