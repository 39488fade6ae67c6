//! What the loop asks of a front end.

use std::{pin::Pin, sync::Arc};

/// Something to show. Its text may come from a model or a command, and is not yet safe to print.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    /// A person's words that join a turn which is under way, or those of a turn that is told again.
    Prompt(&'a str),
    /// The next piece of a reply.
    Text(&'a str),
    /// The next piece of the model's thinking.
    Thinking(&'a str),
    /// The whole text of a reply that is not the turn's answer.
    Remark(&'a str),
    /// A tool call, as it starts.
    Call {
        /// Its result has the same.
        id: u64,
        /// The call in one line.
        summary: &'a str,
    },
    /// What came of a call.
    Result {
        /// The call's.
        id: u64,
        /// As the model is told it.
        output: &'a str,
        /// Whether it failed, or was refused.
        failed: bool,
        /// How it changed a file, as a unified diff. Empty if it changed none.
        diff: &'a str,
    },
    /// What the agent is doing.
    Note(&'a str),
    /// What a person may have to act on.
    Warning(&'a str),
}

/// A person's answer, or `None` if there is nobody to ask.
pub type Approval<'a> = Pin<Box<dyn Future<Output = Option<bool>> + Send + 'a>>;

/// Where an agent's work is shown.
pub trait Frontend: Send + Sync {
    /// Shows one event.
    fn show(&self, event: Event<'_>);

    /// Asks whether `command`, which is such an `action`, may run.
    fn approve<'a>(&'a self, action: String, command: &'a str) -> Approval<'a> {
        let _ = (action, command);
        Box::pin(std::future::ready(None))
    }
}

/// Shows what a worker does but not what it says, and has nobody to ask.
pub(crate) struct Unattended {
    pub(crate) label: String,
    pub(crate) frontend: Arc<dyn Frontend>,
}

impl Frontend for Unattended {
    fn show(&self, event: Event<'_>) {
        let Self { label, frontend } = self;
        match event {
            Event::Call { id, summary } => {
                frontend.show(Event::Call { id, summary: &format!("{label}: {summary}") });
            }
            Event::Result { .. } => frontend.show(event),
            Event::Warning(text) => frontend.show(Event::Warning(&format!("{label}: {text}"))),
            _ => {}
        }
    }
}
