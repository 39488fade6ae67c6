//! The map of the workspace's code, with what the loom knows of its files.

use loom_client::{
    Show, TurnId,
    session::{SessionDriver, SessionState},
};
use loom_codemap::Pack;
use loom_exec::Access;
use loom_schemas::{
    limits::{BYTES_PER_TOKEN, RECALLED_FILES},
    text::count,
};

use crate::{
    helper::Task,
    session_context::SessionContext,
    tool::{Context, Output, ToolResult},
};

const BUDGET_TOKENS: usize = 4000;
const LEAST_TOKENS: usize = 100;
/// What the loom knows takes at most one part in so many.
const MEMORY_SHARE: usize = 4;
const NO_CODE: &str = "There is no C, Go, Java, JavaScript, Python, Rust or TypeScript here.";

pub(crate) async fn index(session: &SessionContext) -> ToolResult {
    let (files, parsed): (u64, u64) = Task::Index.run(session, Access::Files).await?;
    Ok(Output::of(match files {
        0 => NO_CODE.into(),
        _ => format!("The map has {}, of which {parsed} had to be read.", count(files, "file")),
    }))
}

pub(crate) async fn pack(task: &str, tokens: Option<usize>, context: &Context) -> ToolResult {
    let tokens = tokens.filter(|it| *it > 0).unwrap_or(BUDGET_TOKENS).max(LEAST_TOKENS);
    let budget = tokens.saturating_mul(BYTES_PER_TOKEN).min(context.result_bytes);
    let bytes = budget - budget / MEMORY_SHARE;
    let Pack { text, files } =
        Task::Pack { task: task.into(), bytes }.run(&context.session, Access::Files).await?;
    if files.is_empty() {
        return Ok(Output::of(NO_CODE));
    }
    let known = known_of(&files, budget - text.len(), &context.session).await;
    Ok(Output::of(text + &known))
}

/// Of the first files. Nothing if the loom is away.
async fn known_of(
    files: &[String],
    bytes: usize,
    SessionContext { agent, author, .. }: &SessionContext,
) -> String {
    let (origin, mut state, root) =
        (author.origin(), SessionState::default(), agent.executor().root().path());
    let mut driver = SessionDriver { client: &author.client, origin: &origin, state: &mut state };
    // As a subagent it is told afresh, and the loom still notes that this session was told.
    let (asker, top, mut known) = (TurnId::generate(), loom_client::top_of(root), String::new());
    for some in files.chunks(RECALLED_FILES).take(2) {
        let request = driver.request_for_subagent(&asker, bytes.saturating_sub(known.len()));
        let mut request = request.with_show(Show::Recall).with_memory_only(true);
        let paths = some
            .iter()
            .filter_map(|file| Some(root.join(file).strip_prefix(&top).ok()?.to_str()?.to_owned()));
        request.files = paths.collect();
        match agent.briefly(driver.tick(&request)).await {
            Ok(reply) if reply.is_empty() => {}
            Ok(reply) => known.push_str(&reply.text),
            Err(_) => break,
        }
    }
    known
}
