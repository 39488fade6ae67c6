//! Takes the agent's events to the interface.

use loom_agent::{Approval, Event, Frontend};
use tokio::sync::{mpsc, oneshot};

use super::transcript::Kind;
use crate::commands::agent::printer::Printer;

pub(in crate::commands::agent) enum Update {
    Add(Kind, String),
    /// More of the reply, or of the thinking, that is under way.
    Extend(Kind, String),
    /// What follows is no part of that reply.
    Break,
    Call {
        id: u64,
        summary: String,
    },
    Result {
        id: u64,
        output: String,
        failed: bool,
        diff: String,
    },
    Ask {
        action: String,
        command: String,
        answer: oneshot::Sender<bool>,
    },
}

pub(in crate::commands::agent) struct Relay(mpsc::UnboundedSender<Update>);

impl Relay {
    pub(in crate::commands::agent) fn new() -> (Self, mpsc::UnboundedReceiver<Update>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }
}

impl Frontend for Relay {
    fn show(&self, event: Event<'_>) {
        let update = match event {
            Event::Prompt(text) => Update::Add(Kind::Prompt, text.into()),
            Event::Text(text) => Update::Extend(Kind::Reply, text.into()),
            Event::Thinking(text) => Update::Extend(Kind::Thinking, text.into()),
            Event::Remark(_) => Update::Break,
            Event::Call { id, summary } => Update::Call { id, summary: summary.into() },
            Event::Result { id, output, failed, diff } => {
                Update::Result { id, output: output.into(), failed, diff: diff.into() }
            }
            Event::Note(text) => Update::Add(Kind::Note, text.into()),
            Event::Warning(text) => Update::Add(Kind::Warning, text.into()),
        };
        // A session closes after the interface has.
        if self.0.send(update).is_err() {
            Printer.show(event);
        }
    }

    fn approve<'a>(&'a self, action: String, command: &'a str) -> Approval<'a> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Update::Ask { action, command: command.into(), answer });
        Box::pin(async { Some(answered.await.unwrap_or(false)) })
    }
}
