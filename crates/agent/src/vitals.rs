//! How a project's sessions have gone, and what they have cost.

use std::{collections::BTreeSet, fmt};

use futures_util::future::try_join_all;
use jiff::Timestamp;
use loom_client::{Filter, Level, ListQuery};
use loom_schemas::{
    Cost, SessionQuery, SessionSummary, Spend, Usage, event_type,
    text::{count, label},
    time::format_duration,
};

use crate::{Agent, Result};

/// One session's figures. They are displayed as one line.
#[derive(Clone, Debug)]
pub struct Vitals {
    /// Whose it is, and what it is about.
    pub summary: SessionSummary,
    models: BTreeSet<String>,
    prompts: u64,
    calls: u64,
    failed_calls: u64,
    tokens: Usage,
    cost: Cost,
    /// The share of its context that is full, if it is under way and has said.
    context_used: Option<f64>,
}

impl Agent {
    /// The entity's latest sessions in this project, of those that can be resumed.
    pub async fn past_sessions(&self, limit: usize) -> Result<Vec<Vitals>> {
        let mut query = self.sessions_here(limit);
        query.filter = self.own_prompts();
        self.vitals(&query).await
    }

    pub(crate) fn sessions_here(&self, limit: usize) -> SessionQuery {
        let mut query = SessionQuery::default();
        (query.filter, query.limit) = (Filter::default().with_project(self.project()), Some(limit));
        query
    }

    pub(crate) async fn vitals(&self, query: &SessionQuery) -> Result<Vec<Vitals>> {
        let (sessions, fleet) =
            (self.client().sessions(query).await?.sessions, self.client().fleet().await?);
        let context_used = |of: &SessionSummary| {
            let entity = fleet.entities.iter().find(|entity| entity.name == of.source)?;
            entity
                .sessions
                .iter()
                .find(|it| it.session_id.as_ref() == Some(&of.session_id))?
                .context_used
        };
        try_join_all(sessions.into_iter().map(|it| self.measure(context_used(&it), it))).await
    }

    async fn measure(&self, context_used: Option<f64>, summary: SessionSummary) -> Result<Vitals> {
        let mut query =
            ListQuery::from_start(Filter::of_session(&summary.source, &summary.session_id));
        (query.compact, query.filter.level) = (true, vec![Level::RAW]);
        let (models, prompts, calls, failed_calls, tokens, cost) = Default::default();
        let mut vitals =
            Vitals { summary, models, prompts, calls, failed_calls, tokens, cost, context_used };
        for entry in self.client().list_up_to(query, usize::MAX).await?.entries {
            let is_call = entry.event_type == event_type::TOOL_CALL;
            vitals.prompts += u64::from(entry.event_type == event_type::PROMPT);
            vitals.calls += u64::from(is_call);
            vitals.failed_calls += u64::from(is_call && entry.context.get("failed") == Some(true));
            if let Some(spend) = Spend::of(&entry) {
                vitals.tokens += spend.usage;
                vitals.cost.add(&spend, None);
                vitals.models.extend(spend.model);
            }
        }
        Ok(vitals)
    }
}

impl fmt::Display for Vitals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let idle = format_duration(Timestamp::now().duration_since(self.summary.last_utc));
        let (prompts, calls) = (count(self.prompts, "prompt"), count(self.calls, "call"));
        write!(f, "active {idle} ago, {prompts}, {calls} ({} failed)", self.failed_calls)?;
        if let Some(cached) =
            (self.tokens.cache_read.saturating_mul(100)).checked_div(self.tokens.prompt())
        {
            write!(
                f,
                ", {} ({cached}% cached), cost {}",
                count(self.tokens.total(), "token"),
                self.cost
            )?;
        }
        if let Some(used) = self.context_used {
            write!(f, ", context {:.0}% full", used * 100.0)?;
        }
        self.models.iter().try_for_each(|model| write!(f, ", {}", label(model)))
    }
}
