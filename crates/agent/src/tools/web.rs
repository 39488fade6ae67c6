use loom_exec::Access;
use loom_schemas::text::one_line;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    helper::Task,
    tool::{Context, Failure, Output, Tool, ToolResult, given},
    web::{Hit, Page, address},
};

const HITS: usize = 8;
const HIT_BYTES: usize = 400;
/// More of a page is seldom wanted, and can be asked for.
const PART_BYTES: usize = 24 << 10;

/// Searches the web for a query, or fetches a URL as readable text. Private addresses are refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Web {
    action: Action,
    query: Option<String>,
    url: Option<String>,
    /// For fetch: where in a long page to go on.
    offset: Option<usize>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Search,
    Fetch,
}

impl Tool for Web {
    const NAME: &str = "web";

    fn is_read_only(&self) -> bool {
        true
    }

    async fn run(self, context: &Context) -> ToolResult {
        context.session.check_access(Access::Network).await?;
        let text = match self.action {
            Action::Search => {
                let query = given(self.query.as_ref()).ok_or("That needs a query.")?;
                context
                    .unless_stopped(search(query, context))
                    .await
                    .map_err(|why| why.of("Cannot search"))
            }
            Action::Fetch => {
                let url = given(self.url.as_ref()).ok_or("That needs a url.")?;
                let fetched =
                    context.unless_stopped(fetch(url, self.offset.unwrap_or(0), context)).await;
                fetched.map_err(|why| why.of(&format!("Cannot fetch {url}")))
            }
        };
        text.map(Output::of)
    }
}

async fn search(query: &str, context: &Context) -> Result<String, Failure> {
    let hits = context.session.agent.web().search(query).await?;
    let describe = |Hit { url, title, content }: Hit| {
        [title, url, content].map(|it| one_line(&it.unwrap_or_default(), HIT_BYTES)).join("\n")
    };
    let hits: Vec<_> = hits.into_iter().take(HITS).map(describe).collect();
    Ok(if hits.is_empty() { "Nothing was found.".into() } else { hits.join("\n\n") })
}

async fn fetch(url: &str, offset: usize, context: &Context) -> Result<String, Failure> {
    let Page { url, mut text, is_html } = context.session.agent.web().fetch(address(url)?).await?;
    if is_html {
        text = Task::Page { html: text }.run(&context.session, Access::Nothing).await?;
    }
    if text.trim().is_empty() {
        return Ok(format!("[{url}]\n[It has no text. If scripts draw it, view can show it.]"));
    }
    if offset > text.len() {
        return Err(format!("it ends at {}", text.len()).into());
    }
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(start + PART_BYTES.min(context.output_bytes()));
    let more = if end < text.len() {
        format!("\n[It goes on at offset {end}, of {}.]", text.len())
    } else {
        String::new()
    };
    Ok(format!("[{url}]\n{}{more}", &text[start..end]))
}
