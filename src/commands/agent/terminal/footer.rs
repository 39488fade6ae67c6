//! The last line of the screen: the model, and what the session has used.

use console::{measure_text_width, truncate_str};
use loom_agent::{Agent, SessionHandle};
use loom_schemas::text::{count, one_line};

const LEAST_NAME: usize = 6;

/// In a narrow terminal the labels shrink, and then the model's name.
pub(super) fn footer(agent: &Agent, session: &SessionHandle, width: u16) -> String {
    let (spending, used) = (agent.spending(), session.context_used() * 100.0);
    let cached =
        (spending.tokens.cache_read * 100).checked_div(spending.tokens.prompt()).unwrap_or(0);
    let cost = spending
        .cost_usd
        .map_or_else(|| count(spending.tokens.total(), "token"), |it| format!("${it:.4}"));
    let workers = count(session.workers(), "worker");
    let effort = agent.effort().map(|effort| format!(" ({effort})")).unwrap_or_default();
    let model = one_line(&(agent.model_name() + &effort), usize::MAX);

    let whole = format!("{model} · context {used:.0}% · cache {cached}% · {cost} · {workers}");
    if measure_text_width(&whole) <= width.into() {
        return whole;
    }
    let figures = format!("  ctx {used:.0}%  cache {cached}%  {cost}  {workers}");
    let room = usize::from(width).saturating_sub(figures.len()).max(LEAST_NAME);
    format!("{}{figures}", truncate_str(&model, room, "…"))
}
