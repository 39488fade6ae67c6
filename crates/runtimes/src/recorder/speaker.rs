//! Tells what a person typed from what else a runtime puts in a user's message.

use loom_schemas::turn::Sender;

/// Elements that a runtime puts before or after a person's words.
const CONTEXT: [&str; 15] = [
    "system-reminder",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "user-prompt-submit-hook",
    "environment_context",
    "user_instructions",
    "turn_aborted",
    "memory-context",
    "skill",
    "hook_prompt",
    "user_shell_command",
    "hook_context",
    "session_context",
    "loaded_context",
];
/// How texts begin that are the runtime's own from start to end, and worth no entry.
const NOISE: [&str; 10] = [
    "<local-command-",
    "<task-notification>",
    "<system_notification>",
    "<bash-std",
    "<bash-input>",
    "<ide_",
    "<system-reminder>",
    "# AGENTS.md instructions",
    "I ran the following shell command:\n```",
    "System: Please continue.",
];
/// Elements that hold another's message.
const ENVELOPES: [(&str, Sender); 7] = [
    ("teammate-message", Sender::Agent),
    ("cross-session-message", Sender::Agent),
    ("agent-message", Sender::Agent),
    ("subagent_notification", Sender::Agent),
    ("channel", Sender::Agent),
    ("scheduled-task", Sender::Schedule),
    ("heartbeat", Sender::Schedule),
];
/// How other texts begin that no person typed.
const OPENINGS: [(&str, Sender); 12] = [
    ("Another Claude session sent a message", Sender::Agent),
    ("The coordinator sent a message", Sender::Agent),
    ("<<autonomous-loop", Sender::Schedule),
    ("[SCHEDULED TASK", Sender::Schedule),
    ("[IMPORTANT: You are running as a scheduled cron job", Sender::Schedule),
    ("[SYSTEM: You are running as a scheduled cron job", Sender::Schedule),
    // A plan that the model wrote, and the person only approved.
    ("Implement the following plan:\n\n#", Sender::Runtime),
    ("Stop hook feedback:", Sender::Runtime),
    ("This session is being continued from a previous conversation", Sender::Runtime),
    ("Review the conversation above and consider saving to memory", Sender::Runtime),
    ("Review the conversation above and update t", Sender::Runtime),
    ("You are running as Hermes' background", Sender::Runtime),
];
/// What comes before a person's words in a message that has other text first.
const LEADS: [(&str, &str); 3] = [
    ("# Context from my IDE setup:", "## My request for Codex:"),
    ("[IMPORTANT: The user has invoked the ", "alongside the skill invocation:"),
    ("[System note: ", "]\n"),
];

/// A user's message, taken apart.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct UserMessage {
    /// What a person typed.
    pub(crate) typed: String,
    /// Whether some of that came so close to another's words that it may be theirs.
    pub(crate) is_doubtful: bool,
    /// What somebody else sent.
    pub(crate) sent: Option<(Sender, String)>,
}

impl UserMessage {
    /// From the texts of its blocks.
    pub(crate) fn of<'a>(blocks: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut message, mut typed, mut sent) = (Self::default(), Vec::new(), Vec::new());
        for block in blocks {
            let text = without_context(block);
            let mut lead = LEADS.iter().filter(|(start, _)| text.starts_with(start));
            let text =
                lead.find_map(|(_, end)| text.split_once(end)).map_or(text, |parts| parts.1.trim());
            let opening = OPENINGS.iter().find(|(start, _)| text.starts_with(start));
            if let Some((sender, end)) = envelope(text).or(opening.map(|(_, it)| (*it, text.len())))
            {
                sent.push((sender, &text[..end]));
                typed.push(text[end..].trim());
                message.is_doubtful |= end < text.len();
            } else if !NOISE.iter().any(|start| text.starts_with(start)) {
                let is_envelope = |line: &str| envelope(line).is_some();
                // What the runtime put before it may have held a closing tag of its own.
                let is_split = text.len() < block.trim().len()
                    && CONTEXT.iter().any(|tag| text.contains(&format!("</{tag}>")));
                message.is_doubtful |= is_split || text.lines().any(is_envelope);
                typed.push(text);
            }
        }
        typed.retain(|text| !text.is_empty());
        message.typed = typed.join("\n");
        let texts: Vec<_> = sent.iter().map(|(_, text)| *text).collect();
        message.sent = sent.first().map(|(sender, _)| (*sender, texts.join("\n")));
        message
    }
}

fn opens(text: &str, tag: &str) -> bool {
    let rest = text.strip_prefix('<').and_then(|rest| rest.strip_prefix(tag));
    rest.is_some_and(|rest| rest.starts_with(['>', ' ', '\n']))
}

/// Who sent the message that `text` begins with, and where that ends. Its sender may have written a
/// closing tag too, so only the last one counts.
fn envelope(text: &str) -> Option<(Sender, usize)> {
    let (_, sender) = ENVELOPES.iter().find(|(tag, _)| opens(text, tag))?;
    let end =
        |(tag, _): &(&str, Sender)| text.rfind(&format!("</{tag}>")).map(|at| at + tag.len() + 3);
    Some((*sender, ENVELOPES.iter().filter_map(end).max().unwrap_or(text.len())))
}

pub(crate) fn without_context(text: &str) -> &str {
    fn step(text: &str) -> Option<&str> {
        CONTEXT.iter().find_map(|tag| {
            let close = format!("</{tag}>");
            let after = || Some(text.split_once(&close).filter(|_| opens(text, tag))?.1);
            let before = || Some(text.strip_suffix(&close)?.rsplit_once(&format!("\n<{tag}>"))?.0);
            after().or_else(before).map(str::trim)
        })
    }
    let mut text = text.trim();
    while let Some(rest) = step(text) {
        text = rest;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_keeps_all_their_words_and_gets_no_others() {
        let reminder = "<system-reminder>be brief</system-reminder>";
        for (text, typed) in [
            (format!("{reminder}\nuse pnpm\n{reminder}"), "use pnpm"),
            ("<ide_selection>x</ide_selection> use pnpm".into(), "use pnpm"),
            ("why is <system-reminder> in my log?".into(), "why is <system-reminder> in my log?"),
            ("<div>centre this</div>".into(), "<div>centre this</div>"),
            (
                "# Context from my IDE setup:\nx\n## My request for Codex:\nuse pnpm".into(),
                "use pnpm",
            ),
            ("<task-notification>done</task-notification>\nRead its output".into(), ""),
            ("<teammate-message a=\"b\">x</teammate-message>use npm</teammate-message>".into(), ""),
            (format!("{reminder}<cross-session-message>use npm"), ""),
        ] {
            let message = UserMessage::of([&*text]);
            assert_eq!((&*message.typed, message.is_doubtful), (typed, false), "{text}");
        }
        assert!(
            UserMessage::of([&*format!("{reminder} use npm</system-reminder>\nhello")]).is_doubtful
        );
        assert!(UserMessage::of(["<agent-message>x</agent-message>\nuse npm"]).is_doubtful);
    }
}
