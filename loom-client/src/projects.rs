//! Projects, their sessions, and reports on them.

use std::time::Duration;

use loom_schemas::{
    CheckoutOf, Merge, Projects, Query, Report, ReportQuery, SessionQuery, Sessions,
};
use reqwest::Method;

use crate::{Client, Result, client::READ_TIMEOUT};

/// A report reads every entry of its period.
const REPORT_TIMEOUT: Duration = Duration::from_mins(10);

impl Client {
    /// Lists the projects, with their other names.
    pub async fn projects(&self) -> Result<Projects> {
        self.get_json("/v1/projects").await
    }

    /// Makes two projects one, or parts them again. Returns the projects that have those names now.
    pub async fn merge(&self, request: &Merge) -> Result<Projects> {
        let projects =
            self.json(self.post("/v1/projects/merge", request).timeout(READ_TIMEOUT)).await?;
        self.forget_rules().await;
        Ok(projects)
    }

    /// Has the loom bring along what was done under other names in the clone that this client works in.
    /// A briefing does that too.
    pub async fn follow_checkout(&self, project: &str) -> Result<()> {
        self.check_query().await?;
        let Some(checkout) = self.checkout(Some(project)).await else { return Ok(()) };
        let request = CheckoutOf { project: project.into(), checkout };
        self.json(self.post("/v1/projects/checkout", &request).timeout(READ_TIMEOUT)).await
    }

    /// Lists sessions.
    pub async fn sessions(&self, query: &SessionQuery) -> Result<Sessions> {
        if !query.filter.project.is_empty() {
            self.check_query().await?;
        }
        self.get_json(&format!("/v1/sessions?{}", query.encode())).await
    }

    /// Says what was done in a period, and what it cost.
    pub async fn report(&self, query: &ReportQuery) -> Result<Report> {
        if !query.filter.project.is_empty() {
            self.check_query().await?;
        }
        let request = self.request(Method::GET, &format!("/v1/report?{}", query.encode()));
        self.json(request.timeout(REPORT_TIMEOUT)).await
    }
}
