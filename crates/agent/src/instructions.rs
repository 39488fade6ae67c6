//! What a session is told of its workspace before all else.

use loom_schemas::encoding::text_of;

use crate::{Event, calls::head_and_tail, session_context::SessionContext};

const FILE: &str = "AGENTS.md";
const FILE_BYTES: usize = 32 << 10;

/// Each `AGENTS.md` from the top of the checkout down to the workspace, within `bytes`, and the names of the
/// further tools. The files are read in the sandbox, since one may be a symlink to a key.
pub(crate) async fn gather(session: &SessionContext, bytes: usize) -> Option<String> {
    let root = session.agent.executor().root().path();
    let top = loom_client::top_of(root);
    let folders = root.ancestors().take_while(|dir| *dir == root || dir.starts_with(&top));
    let files: Vec<_> = folders.enumerate().filter(|(_, dir)| dir.join(FILE).is_file()).collect();
    let (most, mut parts) = (FILE_BYTES.min(bytes / files.len().max(1)), Vec::new());
    for (depth, _) in files.into_iter().rev() {
        let path = format!("{}{FILE}", "../".repeat(depth));
        let warn = |problem: &str| session.frontend.show(Event::Warning(problem));
        match session.read(&path).await {
            Ok(file) => {
                let text = session.agent.secrets().hide(text_of(&file).trim());
                if text.len() > most {
                    warn(&format!(
                        "{path} is over {most} bytes, so the model is not given its middle"
                    ));
                }
                let is_worth_it = !text.is_empty();
                parts.extend(is_worth_it.then(|| {
                    format!(
                        "The project's instructions, from {path}:\n\n{}",
                        head_and_tail(&text, most)
                    )
                }));
            }
            Err(why) => warn(&why.0),
        }
    }
    let plugins =
        session.agent.plugins().list().into_iter().filter(|it| !it.is_pending).map(|it| it.name);
    let servers = session.agent.mcp_servers().all().map(|server| format!("{}.*", server.name()));
    let names: Vec<_> =
        plugins.chain(servers).filter(|_| session.agent.tools().has("plugin")).collect();
    parts.extend(
        (!names.is_empty()).then(|| format!("The tool plugin offers: {}.", names.join(", "))),
    );
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}
