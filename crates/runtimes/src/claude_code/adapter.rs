//! Claude Code.
//!
//! Words are known by their text and how often it has come in the session, because the hooks of
//! older versions are told no id. A hook counts only what it has heard, which is never more than
//! the transcript holds: so it may pass over a repeat, which the transcript then supplies, but it
//! never stores one twice.

use std::{collections::HashMap, env, path::PathBuf};

use loom_schemas::{
    Json, Object, TurnId, Usage, event_type,
    turn::{Call, Sender},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    RUNTIME,
    prompts::{Prompt, is_headless, sender},
    results::{read_saved, refusal, response_text, typed_answers, whole},
};
use crate::{
    adapter::{Adapter, Handled, HookActions, Save, Skip},
    recorder::{Recorder, has, parse, payload},
};

const EDITING_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "Write", "NotebookEdit"];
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
#[expect(clippy::struct_excessive_bools, reason = "they are the transcript's")]
struct Record {
    r#type: String,
    uuid: Option<String>,
    session_id: Option<String>,
    agent_id: String,
    timestamp: Option<Json>,
    cwd: String,
    entrypoint: String,
    is_sidechain: bool,
    is_meta: bool,
    is_compact_summary: bool,
    origin: Option<Object>,
    git_branch: Option<String>,
    forked_from: Option<Object>,
    prompt_source: Option<String>,
    turn_origin: Option<String>,
    scheduled_task_id: Option<Json>,
    plan_content: Option<Json>,
    tool_denial_kind: Option<Json>,
    permission_decision: Option<Object>,
    is_api_error_message: bool,
    #[serde(rename = "costUSD")]
    cost_usd: Option<f64>,
    message: Option<Message>,
    attachment: Option<Object>,
}

#[derive(Deserialize)]
struct Message {
    id: Option<String>,
    model: Option<String>,
    content: Json,
    usage: Option<Object>,
    stop_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Block {
    r#type: String,
    pub(super) text: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Json>,
    tool_use_id: Option<String>,
    content: Option<Json>,
    is_error: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookInput {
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
    is_interrupt: bool,
}

#[derive(Default)]
pub(super) struct ClaudeCode {
    /// Whether the runtime has announced a command that it handles itself, such as `/compact`.
    local_command: bool,
    /// A result can be written before its call.
    early: HashMap<String, (String, bool)>,
    /// Whether the request that is being read has been counted before.
    is_repeat: bool,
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
        let (whole, record) = (record, parse::<Record>(record)?);
        let own = record.session_id.as_deref().ok_or(Skip::Broken)?;
        let time = payload::time(record.timestamp.as_ref());
        let marked =
            record.forked_from.as_ref().and_then(|parent| parent.get::<String>("sessionId"));
        if recorder.is_live && (marked.is_some() || (time.is_some() && time < recorder.forked_at)) {
            return Ok(());
        }
        let found = (!recorder.is_live)
            .then(|| recorder.options.forks.first_session(recorder.path.as_deref(), whole));
        let first = found.flatten().map(|it| it.to_string()).filter(|it| it != own).or(marked);
        recorder.session(first.as_deref().unwrap_or(own));
        recorder.copied_into(first.is_some().then_some(own));
        recorder.time = time;
        recorder.enter(&record.cwd, None);
        if let Some(branch) = &record.git_branch {
            recorder.parser.is_branch_exact = true;
            recorder.parser.branch =
                Some(branch.clone()).filter(|name| !matches!(&**name, "" | "HEAD"));
        }
        recorder.parser.is_subagent = record.is_sidechain;
        recorder.parser.is_headless = is_headless(&record.entrypoint);
        recorder.parser.model = record.message.as_ref().and_then(|message| message.model.clone());

        match (&*record.r#type, &record.message) {
            ("attachment", _) => mid_turn(&record, recorder),
            (_, None) => return Err(Skip::Broken),
            ("user", Some(message)) => self.user(&record, blocks(&message.content), recorder),
            // The runtime's stand-ins for a reply.
            (_, Some(message)) if message.model.as_deref() == Some("<synthetic>") => {
                let text = payload::text(&message.content);
                if (record.is_api_error_message || text.starts_with("API Error"))
                    && record.is_new(recorder)
                {
                    recorder.parser.model = None;
                    failure(&record.agent_id, text.trim(), recorder);
                }
            }
            (_, Some(message)) => self.assistant(&record, message, recorder),
        }
        Ok(())
    }

    fn handle(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Handled {
        let input: HookInput = parse(input)?;
        let agent = input.agent_id.as_deref().unwrap_or_default();
        recorder.parser.is_subagent = !agent.is_empty();
        recorder.parser.is_headless =
            env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|it| is_headless(&it));
        let mut actions =
            HookActions { transcript: input.transcript_path.clone(), ..HookActions::default() };
        match event {
            "SessionStart" => {
                (actions.may_inject, actions.is_start) = (true, true);
                actions.has_forgotten = input.source.as_deref() != Some("resume");
                actions.is_fork = input.source.as_deref() == Some("fork");
            }
            "UserPromptSubmit" => {
                let told = Prompt::of(&blocks(input.prompt.as_ref().ok_or(Skip::Broken)?));
                if let Some(told) =
                    told.as_ref().filter(|prompt| input.is_new(event, &prompt.key, recorder))
                {
                    recorder.end_turn();
                    told.record(agent, input.source.as_deref().and_then(sender), recorder);
                }
                let text = told
                    .map(|it| if it.message.typed.is_empty() { it.key } else { it.message.typed });
                actions = HookActions::prompted(text);
            }
            "PostToolUse" | "PostToolUseFailure" => {
                let (key, tool) = input.tool_use_id.zip(input.tool_name).ok_or(Skip::Broken)?;
                let response = input.tool_response.or(input.error);
                let fields: Object = response.as_ref().and_then(Json::to).unwrap_or_default();
                let saved = fields.get::<String>("persistedOutputPath").filter(|_| tool == "Bash");
                let output = response.as_ref().map(response_text).unwrap_or_default();
                let transcript = input.transcript_path.as_deref();
                let output = saved
                    .and_then(|path| read_saved(&path, transcript))
                    .unwrap_or_else(|| whole(output, transcript));
                let is_unfinished = input.is_interrupt
                    || fields.get("interrupted") == Some(true)
                    || has(&fields, "backgroundTaskId");
                let call = call(tool, input.tool_input);
                let call = if is_unfinished {
                    call.unconfirmed(output)
                } else {
                    call.answered(output, event != "PostToolUse")
                };
                let id = recorder.id(&[event_type::TOOL_CALL, &key]);
                recorder.call(id, call);
                (actions.may_inject, actions.follows_call, actions.transcript) = (true, true, None);
            }
            "StopFailure" => {
                let kind = input.error.as_ref().map(payload::text).unwrap_or_default();
                let text = input
                    .last_assistant_message
                    .clone()
                    .unwrap_or_else(|| format!("API Error: {kind}"));
                if input.is_new(event, text.trim(), recorder) {
                    failure(agent, text.trim(), recorder);
                }
            }
            // An agent of no type is the runtime's own, which writes titles and summaries.
            "SubagentStart" | "SubagentStop" if input.agent_type.as_deref() == Some("") => {
                actions.transcript = None;
            }
            "SubagentStart" => (actions.may_inject, actions.transcript) = (true, None),
            "Stop" | "SubagentStop" => {
                let text = input.last_assistant_message.as_deref().unwrap_or_default().trim();
                if input.is_new(event, text, recorder) {
                    reply(agent, text, recorder);
                }
                if event == "Stop" {
                    recorder.place_turn();
                }
                actions.transcript = input.agent_transcript_path.or(actions.transcript);
            }
            "PreCompact" => {
                (actions.save, actions.has_forgotten) = (Some(Save::Compaction(None)), true);
            }
            "PostCompact" => {
                actions.save =
                    Some(Save::Compaction(input.compact_summary.as_deref().map(summary)));
            }
            "SessionEnd" => actions.save = Some(Save::Exit),
            _ => return Err(Skip::Unknown),
        }
        Ok(actions.of_subagent(Some(agent)))
    }

    fn answer(&self, event: &str, context: &str, warning: Option<&str>) -> String {
        answer_as_claude_code(event, context, warning)
    }
}

/// Codex and Gemini CLI take the same.
pub(crate) fn answer_as_claude_code(event: &str, context: &str, warning: Option<&str>) -> String {
    let mut answer = Object::default();
    let specific = json!({"hookEventName": event, "additionalContext": context});
    answer.set("hookSpecificOutput", &specific);
    warning.inspect(|warning| answer.set("systemMessage", warning));
    Json::of(&answer).text().into()
}

impl HookInput {
    /// A hook that is installed twice hears everything twice.
    fn is_new(&self, event: &str, text: &str, recorder: &mut Recorder) -> bool {
        let (turn, agent) = (self.prompt_id.as_deref(), self.agent_id.as_deref());
        let mark = recorder.id(&[event, turn.unwrap_or_default(), agent.unwrap_or_default(), text]);
        match turn {
            Some(_) => recorder.parser.occurrences.count(&[&mark]) == 1,
            None => std::mem::replace(&mut recorder.parser.turn, mark.to_string()) != *mark,
        }
    }
}

impl Record {
    /// A resumed session can write its earlier records again.
    fn is_new(&self, recorder: &mut Recorder) -> bool {
        self.uuid.as_ref().is_none_or(|uuid| recorder.parser.occurrences.count(&[uuid]) == 1)
    }

    /// Who sent it, if the record says that no person did.
    fn sender(&self) -> Option<Sender> {
        let kind = self.origin.as_ref().and_then(|origin| origin.get::<String>("kind"));
        let turn = self.turn_origin.as_deref().filter(|turn_origin| *turn_origin == "scheduled");
        let mut labels =
            turn.into_iter().chain(kind.as_deref()).chain(self.prompt_source.as_deref());
        (self.scheduled_task_id.as_ref().map(|_| Sender::Schedule))
            .or_else(|| labels.find_map(sender))
            .or(self.plan_content.as_ref().map(|_| Sender::Runtime))
    }
}

impl ClaudeCode {
    fn user(&mut self, record: &Record, blocks: Vec<Block>, recorder: &mut Recorder) {
        let begins = |tag| blocks.iter().flat_map(|it| &it.text).any(|text| text.starts_with(tag));
        let is_local_command =
            std::mem::replace(&mut self.local_command, begins("<local-command-caveat>"))
                && begins("<command-");
        // A hook may have been told of it as a prompt, with no word of its sender, and this corrects that.
        let is_submitted = recorder.is_live
            && record.message.as_ref().is_some_and(|it| it.content.text().starts_with('"'));
        let sender = record.sender().or(record.is_meta.then_some(Sender::Runtime));
        let is_hidden = record.is_meta && !is_submitted && sender == Some(Sender::Runtime);
        let is_own = is_hidden || record.is_compact_summary || is_local_command;
        let prompt = Prompt::of(&blocks).filter(|_| !is_own && record.is_new(recorder));

        let decision =
            record.permission_decision.as_ref().and_then(|fields| fields.get::<String>("decision"));
        let was_denied =
            record.tool_denial_kind.is_some() || decision.is_some_and(|it| it == "reject");
        for block in blocks {
            let Some(key) = block.tool_use_id else { continue };
            let output = block.content.as_ref().map(payload::text).unwrap_or_default();
            let failed = block.is_error == Some(true);
            if let Some((refusal, words)) = refusal(&output).filter(|_| failed) {
                recorder.refuse(&key, refusal.to_owned(), words, was_denied);
                continue;
            }
            if failed && was_denied {
                recorder.deny(&key, output);
                continue;
            }
            let asked =
                recorder.started(&key).filter(|it| it.call.tool == "AskUserQuestion" && !failed);
            let answer = asked.map(|it| (it.id, typed_answers(&it.call.input, &output)));
            let unclaimed = recorder.finish(&key, whole(output, recorder.path.as_deref()), failed);
            if let Some((call, words)) = answer {
                recorder.typed_into(call, &words, true);
            }
            self.early.extend(unclaimed.map(|output| (key, (output, failed))));
        }
        if let Some(prompt) = prompt {
            if !record.is_sidechain {
                recorder.end_turn();
            }
            prompt.record(&record.agent_id, sender, recorder);
        }
    }

    /// One request is told in several records, each with its tokens so far.
    fn assistant(&mut self, record: &Record, message: &Message, recorder: &mut Recorder) {
        let key = message.id.as_ref().or(record.uuid.as_ref());
        let request = key.zip(message.usage.as_ref()).map(|(key, counts)| {
            (
                TurnId::derive(&[RUNTIME.name(), &recorder.parser.session, event_type::USAGE, key]),
                usage(counts),
            )
        });
        if let Some((request, usage)) = request.clone() {
            if !recorder.is_at(&request) {
                recorder.settle();
                self.is_repeat = recorder.parser.occurrences.count(&[&request]) > 1;
            }
            if !self.is_repeat {
                recorder.count(request, usage, record.cost_usd);
            }
        }
        let blocks = blocks(&message.content);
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
        if request.is_none() || message.stop_reason.as_deref() == Some("end_turn") {
            recorder.settle();
        }
    }
}

fn usage(counts: &Object) -> Usage {
    let count = |key| counts.get(key).unwrap_or(0);
    let by_lifetime: Object = counts.get("cache_creation").unwrap_or_default();
    Usage {
        input: count("input_tokens"),
        cache_read: count("cache_read_input_tokens"),
        cache_write: count("cache_creation_input_tokens"),
        output: count("output_tokens"),
        cache_write_1h: by_lifetime.get("ephemeral_1h_input_tokens").unwrap_or(0),
    }
}

/// A prompt typed while the agent works is attached to the turn.
fn mid_turn(record: &Record, recorder: &mut Recorder) {
    let Some(attachment) = &record.attachment else { return };
    let is = |key, value: &str| attachment.get::<String>(key).as_deref() == Some(value);
    let kind = attachment.get::<Object>("origin").and_then(|origin| origin.get::<String>("kind"));
    let is_hidden = attachment.get("isMeta") == Some(true);
    let sender = kind
        .as_deref()
        .and_then(sender)
        .or(record.sender())
        .or(is_hidden.then_some(Sender::Runtime));
    if is("type", "queued_command")
        && is("commandMode", "prompt")
        && let Some(prompt) =
            attachment.get("prompt").and_then(|prompt| Prompt::of(&blocks(&prompt)))
        && record.is_new(recorder)
        && let Some(entry) = prompt.record(&record.agent_id, sender, recorder)
    {
        entry.context.set("mid_turn", &true);
    }
}

fn failure(agent: &str, text: &str, recorder: &mut Recorder) {
    let id = recorder.next_id(&[event_type::INTERRUPT, agent, text]);
    recorder.interrupt(id, text, true);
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
