//! The user's messages of Claude Code, and who sent them.

use loom_schemas::{NewEntry, TurnId, event_type, turn::Sender};

use super::adapter::Block;
use crate::recorder::{Recorder, UserMessage};

/// A block that begins so has no part in its message's id.
const INJECTED: [&str; 7] = [
    "<local-command-",
    "<system-reminder>",
    "<task-notification>",
    "<ide_",
    "<bash-std",
    "<bash-input>",
    "<user-prompt-submit-hook>",
];

/// A user's message.
pub(super) struct Prompt {
    /// The text that its id is derived from.
    pub(super) key: String,
    pub(super) message: UserMessage,
}

impl Prompt {
    /// `None` if all of it is the runtime's own.
    pub(super) fn of(blocks: &[Block]) -> Option<Self> {
        let texts = || blocks.iter().filter_map(|block| Some(block.text.as_ref()?.trim()));
        let mut message = UserMessage::of(texts());
        message.typed = as_typed(&message.typed);
        let said = Some(&message.typed)
            .filter(|typed| !typed.is_empty())
            .or(message.sent.as_ref().map(|sent| &sent.1))?;
        let keyed: Vec<_> =
            texts().filter(|text| !INJECTED.iter().any(|tag| text.starts_with(tag))).collect();
        let key = Some(as_typed(&keyed.join("\n")))
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| said.clone());
        Some(Self { key, message })
    }

    pub(super) fn record<'a>(
        &self,
        agent: &str,
        sender: Option<Sender>,
        recorder: &'a mut Recorder,
    ) -> Option<&'a mut NewEntry> {
        let id = recorder.next_id(&[event_type::PROMPT, agent, &self.key]);
        let Some(rest) = self.message.typed.strip_prefix("[Request interrupted") else {
            return recorder.message(id, &self.message, sender);
        };
        // What the person typed next can share the message.
        let words = rest.split_once(']').map_or("", |(_, words)| words);
        recorder.interrupt(id.clone(), self.message.typed.strip_suffix(words)?, false);
        recorder.message(
            TurnId::derive(&[&id, event_type::PROMPT]),
            &UserMessage::of([words]),
            sender,
        )
    }
}

/// Who sent a message, by the runtime's label for where it came from. One that is not known is no person.
pub(super) fn sender(label: &str) -> Option<Sender> {
    match label {
        "human" | "user" | "typed" | "queued" | "suggestion_accepted" | "sdk" => None,
        "peer" | "coordinator" | "channel" => Some(Sender::Agent),
        _ if label.contains("schedule") || label.contains("wakeup") => Some(Sender::Schedule),
        _ => Some(Sender::Runtime),
    }
}

/// Whether the runtime's name for how it was started is that of `claude -p`, of its SDK or of an automation.
pub(super) fn is_headless(entrypoint: &str) -> bool {
    entrypoint.starts_with("sdk-")
        || entrypoint.ends_with("_trigger")
        || entrypoint.ends_with("-action")
}

/// A slash command is put back as it was typed.
fn as_typed(text: &str) -> String {
    let tagged = |tag: &str| {
        Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0)
    };
    match tagged("command-name").filter(|_| text.starts_with("<command-")) {
        Some(name) => {
            format!("{name} {}", tagged("command-args").unwrap_or_default()).trim().to_owned()
        }
        None => text.trim().to_owned(),
    }
}
