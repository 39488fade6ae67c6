use loom_schemas::text::{label, quotation};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::tool::{Context, Output, Tool, ToolResult, given};

const SESSIONS: usize = 10;

/// Lists the latest sessions in this project, of any agent, with their vitals and cost.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Sessions {
    /// Only this session.
    id: Option<String>,
}

impl Tool for Sessions {
    const NAME: &str = "sessions";

    fn is_read_only(&self) -> bool {
        true
    }

    async fn run(self, Context { session, .. }: &Context) -> ToolResult {
        let mut query = session.agent.sessions_here(SESSIONS);
        query.filter.session_id.extend(given(self.id.as_ref()).map(Into::into));
        let mut text = String::new();
        for vitals in session.agent.vitals(&query).await? {
            let own = if vitals.summary.session_id == session.author.session {
                " (this one)"
            } else {
                ""
            };
            let (id, source) = (label(&vitals.summary.session_id), label(&vitals.summary.source));
            let title = quotation(&vitals.summary.title);
            text.extend([format!("Session {id}{own} of {source}: {vitals}\n"), title]);
        }
        Ok(Output::of(if text.is_empty() {
            "There is no such session in this project.".into()
        } else {
            text
        }))
    }
}
