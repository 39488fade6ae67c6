//! Claude Code.
//!
//! Words are known by their text and how often it has come in the session, because the hooks of
//! older versions are told no id. A hook counts only what it has heard, which is never more than
//! the transcript holds: so it may pass over a repeat, which the transcript then supplies, but it
//! never stores one twice.

use std::{collections::HashMap, path::PathBuf};

use loom_schemas::{Json, NewEntry, Object, event_type, turn::Call};
use serde::Deserialize;
use serde_json::json;

use super::{
    Adapter, Cue, Recorder, Save, Skip,
    payload::{self, has, parse},
};

const EDITING_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "Write", "NotebookEdit"];
/// Text that the runtime puts in a user's message, and no person typed.
const INJECTED: [&str; 7] = [
    "<local-command-",
    "<system-reminder>",
    "<task-notification>",
    "<ide_",
    "<bash-std",
    "<bash-input>",
    "<user-prompt-submit-hook>",
];
/// How the types of the runtime's own bookkeeping begin.
const BOOKKEEPING: [&str; 19] = [
    "agent-",
    "ai-title",
    "api-request",
    "atis-",
    "attachment",
    "call-started",
    "cost-state",
    "custom-title",
    "file-history-",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "progress",
    "queue-operation",
    "summary",
    "system",
    "tools-used",
    "worktree-state",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    r#type: String,
    uuid: Option<String>,
    session_id: Option<String>,
    agent_id: String,
    timestamp: Option<Json>,
    cwd: String,
    is_sidechain: bool,
    is_meta: bool,
    is_compact_summary: bool,
    origin: Option<Object>,
    message: Option<Message>,
    attachment: Option<Object>,
}

#[derive(Deserialize)]
struct Message {
    model: Option<String>,
    content: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    text: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Json>,
    tool_use_id: Option<String>,
    content: Option<Json>,
    is_error: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Told {
    transcript_path: Option<PathBuf>,
    source: Option<String>,
    prompt_id: Option<String>,
    agent_id: Option<String>,
    agent_type: Option<String>,
    agent_transcript_path: Option<PathBuf>,
    prompt: Option<Json>,
    last_assistant_message: Option<String>,
    compact_summary: Option<String>,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
    tool_input: Option<Json>,
    tool_response: Option<Json>,
    error: Option<Json>,
}

#[derive(Default)]
pub(super) struct ClaudeCode {
    /// Whether the runtime has announced a command that it handles itself, such as `/compact`.
    local_command: bool,
    /// A result can be written before its call.
    early: HashMap<String, (String, bool)>,
}

impl Adapter for ClaudeCode {
    fn recognises(&self, record: &Object) -> bool {
        has(record, "type")
            && ["sessionId", "leafUuid", "snapshot"].iter().any(|key| has(record, key))
            && !["source", "turn_id", "reason", "text"].iter().any(|key| has(record, key))
    }

    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip> {
        let kind: String = parse::<Object>(record)?.get("type").ok_or(Skip::Unknown)?;
        if !matches!(&*kind, "user" | "assistant" | "attachment") {
            let is_known = BOOKKEEPING.iter().any(|known| kind.starts_with(known));
            return if is_known { Ok(()) } else { Err(Skip::Unknown) };
        }
        let record: Record = parse(record)?;
        recorder.session(record.session_id.as_ref().ok_or(Skip::Broken)?);
        recorder.enter(&record.cwd, None);
        recorder.time = payload::time(record.timestamp.as_ref());
        let sender = record.origin.as_ref().and_then(|origin| origin.get::<String>("kind"));
        recorder.memo.is_subagent = record.is_sidechain || sender.is_some_and(|it| it != "human");
        recorder.memo.model = record.message.as_ref().and_then(|message| message.model.clone());

        match (&*record.r#type, &record.message) {
            ("attachment", _) => mid_turn(&record, recorder),
            (_, None) => return Err(Skip::Broken),
            ("user", Some(message)) => self.user(&record, blocks(&message.content), recorder),
            // The runtime's stand-ins for a reply, such as an API error.
            (_, Some(message)) if message.model.as_deref() == Some("<synthetic>") => {}
            (_, Some(message)) => self.assistant(&record, blocks(&message.content), recorder),
        }
        Ok(())
    }

    fn hear(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Result<Cue, Skip> {
        let input: Told = parse(input)?;
        let agent = input.agent_id.as_deref().unwrap_or_default();
        recorder.memo.is_subagent = !agent.is_empty();
        let mut cue = Cue { transcript: input.transcript_path.clone(), ..Cue::default() };
        match event {
            "SessionStart" => {
                (cue.may_speak, cue.is_start) = (true, true);
                cue.has_forgotten = input.source.as_deref() != Some("resume");
            }
            "UserPromptSubmit" => {
                let text = typed(&blocks(input.prompt.as_ref().ok_or(Skip::Broken)?));
                if let Some(text) = text.as_ref().filter(|text| input.is_new(event, text, recorder))
                {
                    prompt(agent, text, recorder);
                }
                cue = Cue { may_speak: true, prompt: text, ..Cue::default() };
            }
            "PostToolUse" | "PostToolUseFailure" => {
                let (key, tool) = input.tool_use_id.zip(input.tool_name).ok_or(Skip::Broken)?;
                let output = input.tool_response.or(input.error);
                let output = output.as_ref().map(response_text).unwrap_or_default();
                let call = call(tool, input.tool_input).answered(output, event != "PostToolUse");
                recorder.call(recorder.id(&[event_type::TOOL_CALL, &key]), &call);
                cue.transcript = None;
            }
            // An agent of no type is the runtime's own, which writes titles and summaries.
            "SubagentStop" if input.agent_type.as_deref() == Some("") => cue.transcript = None,
            "Stop" | "SubagentStop" => {
                let text = input.last_assistant_message.as_deref().unwrap_or_default().trim();
                if input.is_new(event, text, recorder) {
                    reply(agent, text, recorder);
                }
                cue.transcript = input.agent_transcript_path.or(cue.transcript);
            }
            "PreCompact" => (cue.save, cue.has_forgotten) = (Some(Save::Compaction(None)), true),
            "PostCompact" => {
                cue.save = Some(Save::Compaction(input.compact_summary.as_deref().map(summary)));
            }
            "SessionEnd" => cue.save = Some(Save::Exit),
            _ => return Err(Skip::Unknown),
        }
        Ok(if agent.is_empty() {
            cue
        } else {
            Cue { transcript: cue.transcript, ..Cue::default() }
        })
    }

    fn answer(&self, event: &str, context: &str, warning: Option<&str>) -> Object {
        answer(event, context, warning)
    }
}

/// Codex takes the same.
pub(super) fn answer(event: &str, context: &str, warning: Option<&str>) -> Object {
    let mut answer = Object::default();
    let specific = json!({"hookEventName": event, "additionalContext": context});
    answer.set("hookSpecificOutput", &specific);
    warning.inspect(|warning| answer.set("systemMessage", warning));
    answer
}

impl Told {
    /// A hook that is installed twice hears everything twice.
    fn is_new(&self, event: &str, text: &str, recorder: &mut Recorder) -> bool {
        let (turn, agent) = (self.prompt_id.as_deref(), self.agent_id.as_deref());
        let mark = recorder.id(&[event, turn.unwrap_or_default(), agent.unwrap_or_default(), text]);
        match turn {
            Some(_) => recorder.memo.tally.count(&[&mark]) == 1,
            None => std::mem::replace(&mut recorder.memo.turn, mark.to_string()) != *mark,
        }
    }
}

impl Record {
    /// A resumed session can write its earlier records again.
    fn is_new(&self, recorder: &mut Recorder) -> bool {
        self.uuid.as_ref().is_none_or(|uuid| recorder.memo.tally.count(&[uuid]) == 1)
    }
}

impl ClaudeCode {
    fn user(&mut self, record: &Record, blocks: Vec<Block>, recorder: &mut Recorder) {
        let begins = |tag| blocks.iter().flat_map(|it| &it.text).any(|text| text.starts_with(tag));
        let is_local_command =
            std::mem::replace(&mut self.local_command, begins("<local-command-caveat>"))
                && begins("<command-");
        let is_own = record.is_meta || record.is_compact_summary || is_local_command;
        let text = typed(&blocks).filter(|_| !is_own && record.is_new(recorder));

        for block in blocks {
            let Some(key) = block.tool_use_id else { continue };
            let output = block.content.as_ref().map(payload::text).unwrap_or_default();
            let failed = block.is_error == Some(true);
            let unclaimed = recorder.finish(&key, output, failed);
            self.early.extend(unclaimed.map(|output| (key, (output, failed))));
        }
        if let Some(text) = text {
            if !recorder.memo.is_subagent {
                recorder.abandon_calls();
            }
            prompt(&record.agent_id, &text, recorder);
        }
    }

    fn assistant(&mut self, record: &Record, blocks: Vec<Block>, recorder: &mut Recorder) {
        let is_new = blocks.iter().any(|block| block.text.is_some()) && record.is_new(recorder);
        for block in blocks {
            match (block.r#type.as_str(), block.text, block.id, block.name) {
                ("text", Some(text), ..) if is_new => {
                    reply(&record.agent_id, text.trim(), recorder);
                }
                ("tool_use", _, Some(key), Some(tool)) if !recorder.is_waiting_for(&key) => {
                    let id = recorder.id(&[event_type::TOOL_CALL, &key]);
                    recorder.start(&key, id, call(tool, block.input));
                    if let Some((output, failed)) = self.early.remove(&key) {
                        recorder.finish(&key, output, failed);
                    }
                }
                _ => {}
            }
        }
    }
}

/// A prompt typed while the agent works is attached to the turn.
fn mid_turn(record: &Record, recorder: &mut Recorder) {
    let Some(attachment) = &record.attachment else { return };
    let is = |key, value: &str| attachment.get::<String>(key).as_deref() == Some(value);
    if is("type", "queued_command")
        && is("commandMode", "prompt")
        && let Some(text) = attachment.get("prompt").and_then(|prompt| typed(&blocks(&prompt)))
        && record.is_new(recorder)
        && let Some(entry) = prompt(&record.agent_id, &text, recorder)
    {
        entry.context.set("mid_turn", &true);
    }
}

fn prompt<'a>(agent: &str, text: &str, recorder: &'a mut Recorder) -> Option<&'a mut NewEntry> {
    let id = recorder.next_id(&[event_type::PROMPT, agent, text]);
    if text.starts_with("[Request interrupted") {
        recorder.say(id, event_type::INTERRUPT, text)
    } else {
        recorder.prompt(id, text)
    }
}

fn reply(agent: &str, text: &str, recorder: &mut Recorder) {
    let id = recorder.next_id(&[event_type::MODEL_RESPONSE, agent, text]);
    recorder.reply(id, text);
}

fn call(tool: String, input: Option<Json>) -> Call {
    let mut call = Call::new(tool, input);
    if EDITING_TOOLS.contains(&call.tool.as_str()) {
        call.files = payload::edited_files(&call.input);
    }
    call
}

/// The model thinks aloud before its summary.
fn summary(reply: &str) -> String {
    let reply = reply.split_once("</analysis>").map_or(reply, |(_, rest)| rest).trim();
    reply.trim_start_matches("<summary>").trim_end_matches("</summary>").to_owned()
}

/// Content is a string or a list of blocks.
fn blocks(content: &Json) -> Vec<Block> {
    match content.to::<String>() {
        Some(text) => vec![Block { r#type: "text".into(), text: Some(text), ..Block::default() }],
        None => content.to::<Vec<Json>>().unwrap_or_default().iter().filter_map(Json::to).collect(),
    }
}

/// What a person typed, if anything. A slash command is put back as it was typed.
fn typed(blocks: &[Block]) -> Option<String> {
    let texts = blocks.iter().filter_map(|block| Some(block.text.as_ref()?.trim()));
    let own: Vec<_> =
        texts.filter(|text| !INJECTED.iter().any(|tag| text.starts_with(tag))).collect();
    let text = own.join("\n");
    let tagged = |tag: &str| {
        Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0)
    };
    let text = match tagged("command-name").filter(|_| text.starts_with("<command-")) {
        Some(name) => format!("{name} {}", tagged("command-args").unwrap_or_default()),
        None => text,
    };
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A hook is given a tool's result as data. This is close to the text that the model was given.
fn response_text(response: &Json) -> String {
    /// Copies of the input, or of a whole file.
    const ECHOES: [&str; 6] =
        ["originalFile", "structuredPatch", "oldString", "newString", "content", "file"];
    let Some(mut fields) = response.to::<Object>() else { return payload::text(response) };
    let streams: Vec<String> =
        ["stdout", "stderr"].iter().filter_map(|it| fields.get(it)).collect();
    if !streams.is_empty() {
        return streams.join("\n").trim_matches('\n').to_owned();
    }
    let read = fields.get::<Object>("file").and_then(|file| file.get("content"));
    let content = fields.get::<Json>("content").filter(|_| !has(&fields, "filePath"));
    read.or_else(|| content.as_ref().map(payload::text)).unwrap_or_else(|| {
        for echo in ECHOES {
            fields.take(echo);
        }
        Json::of(&fields).text().to_owned()
    })
}
