//! Codex CLI.
//!
//! A rollout has two layers: what the model saw (`response_item`), and what the user saw
//! (`event_msg`). Words come from the second, which holds no injected context. Ids are scoped to
//! the turn and not the session, so a fork that replays its parent's turns adds nothing.

use std::path::PathBuf;

use loom_schemas::{Json, Object, TurnId, event_type, turn::Call};
use serde::Deserialize;
use serde_json::json;

use super::{
    Adapter, Cue, Recorder, Runtime, Save, Skip, Tally, claude_code,
    payload::{self, has, parse},
};

const BOOKKEEPING: [&str; 3] = ["compacted", "token_usage_record", "world_state"];
/// In code mode, the tool whose script makes the real calls.
const SCRIPT_TOOL: &str = "exec";

#[derive(Deserialize)]
struct Record {
    timestamp: Option<Json>,
    r#type: String,
    payload: Object,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Told {
    transcript_path: Option<PathBuf>,
    agent_transcript_path: Option<PathBuf>,
    source: Option<String>,
    turn_id: Option<String>,
    agent_id: Option<String>,
    model: Option<String>,
    prompt: Option<String>,
    last_assistant_message: Option<String>,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
    tool_input: Option<Json>,
    tool_response: Option<Json>,
}

#[derive(Default)]
pub(super) struct Codex {
    /// The session that this one was forked from. Its header is replayed too.
    parent: Option<String>,
    /// The script that is running.
    script: Option<String>,
}

impl Adapter for Codex {
    fn recognises(&self, record: &Object) -> bool {
        let kind = record.get::<String>("type").unwrap_or_default();
        has(record, "payload") && matches!(&*kind, "session_meta" | "response_item" | "event_msg")
    }

    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip> {
        let Record { timestamp, r#type, payload } = parse(record)?;
        recorder.time = payload::time(timestamp.as_ref());
        let kind = payload.get::<String>("type").unwrap_or_default();
        match (&*r#type, &*kind) {
            ("session_meta", _) => self.begin(&payload, recorder)?,
            ("turn_context", _) | ("event_msg", "task_started") => {
                payload.get::<String>("cwd").inspect(|folder| recorder.enter(folder, None));
                recorder.memo.model = payload.get("model").or(recorder.memo.model.take());
                if let Some(turn) = payload.get("turn_id").filter(|it| *it != recorder.memo.turn) {
                    recorder.abandon_calls();
                    (recorder.memo.turn, recorder.memo.tally) = (turn, Tally::default());
                }
            }
            ("event_msg", "user_message" | "agent_message") => {
                let text: String = payload.get("message").ok_or(Skip::Broken)?;
                say(&kind, kind == "user_message", &text, recorder);
            }
            ("event_msg", "item_completed") => {
                self.item(&payload.get("item").ok_or(Skip::Broken)?, recorder)?;
            }
            ("response_item", "function_call" | "custom_tool_call" | "local_shell_call") => {
                let key: String = payload.get("call_id").ok_or(Skip::Broken)?;
                let input = payload.get("arguments").map(payload::arguments);
                let input =
                    input.or_else(|| payload.get("input")).or_else(|| payload.get("action"));
                let call = call(payload.get("name").unwrap_or_else(|| "shell".into()), input);
                self.script = Some(key.clone()).filter(|_| call.tool == SCRIPT_TOOL);
                recorder.start(&key, call_id(&key, recorder), call);
            }
            ("response_item", "function_call_output" | "custom_tool_call_output") => {
                let key: String = payload.get("call_id").ok_or(Skip::Broken)?;
                let (output, failed) = outcome(payload.get("output").as_ref());
                recorder.finish(&key, output, failed);
            }
            ("response_item", "web_search_call") => {
                let call = Call::new("web_search", payload.get("action"));
                let nth = recorder.memo.tally.count(&[&kind]).to_string();
                recorder.call(call_id(&nth, recorder), &call.answered(String::new(), false));
            }
            ("response_item" | "event_msg", _) => {}
            (other, _) if BOOKKEEPING.contains(&other) => {}
            _ => return Err(Skip::Unknown),
        }
        Ok(())
    }

    fn hear(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Result<Cue, Skip> {
        let input: Told = parse(input)?;
        let memo = &mut recorder.memo;
        (memo.turn, memo.tally) = (input.turn_id.unwrap_or_default(), Tally::default());
        (memo.model, memo.is_subagent) = (input.model, input.agent_id.is_some());
        let transcript = input.agent_transcript_path.or(input.transcript_path);
        let mut cue = Cue { transcript, ..Cue::default() };
        match event {
            "SessionStart" => {
                (cue.may_speak, cue.is_start) = (true, true);
                cue.has_forgotten = input.source.as_deref() != Some("resume");
            }
            "UserPromptSubmit" => {
                say(event, true, input.prompt.as_ref().ok_or(Skip::Broken)?, recorder);
                cue = Cue { may_speak: true, prompt: input.prompt, ..Cue::default() };
            }
            // This is not told a command's exit code, so the rollout's account is preferred.
            "PostToolUse" => {
                let (key, tool) = input.tool_use_id.zip(input.tool_name).ok_or(Skip::Broken)?;
                let (output, failed) = outcome(input.tool_response.as_ref());
                let call = call(tool, input.tool_input).answered(output, failed);
                recorder.call(call_id(&key, recorder), &call);
            }
            "Stop" | "SubagentStop" => {
                say(event, false, &input.last_assistant_message.unwrap_or_default(), recorder);
            }
            "PreCompact" | "PostCompact" => {
                (cue.save, cue.has_forgotten) = (Some(Save::Compaction(None)), true);
            }
            "SessionEnd" => cue.save = Some(Save::Exit),
            _ => return Err(Skip::Unknown),
        }
        let is_main = input.agent_id.is_none();
        Ok(if is_main { cue } else { Cue { transcript: cue.transcript, ..Cue::default() } })
    }

    /// Codex allows 2,500 tokens.
    fn context_bytes(&self) -> usize {
        7000
    }

    fn answer(&self, event: &str, context: &str, warning: Option<&str>) -> Object {
        claude_code::answer(event, context, warning)
    }
}

impl Codex {
    fn begin(&mut self, header: &Object, recorder: &mut Recorder) -> Result<(), Skip> {
        let id: String = header.get("id").ok_or(Skip::Broken)?;
        if std::mem::replace(&mut self.parent, header.get("forked_from_id")).as_ref() == Some(&id) {
            return Ok(());
        }
        // A subagent belongs to the session at its root, as its hooks say.
        recorder.session(&header.get("session_id").unwrap_or(id));
        let remote =
            header.get::<Object>("git").and_then(|git| git.get::<String>("repository_url"));
        recorder.enter(&header.get::<String>("cwd").unwrap_or_default(), remote.as_deref());
        recorder.memo.is_subagent =
            header.get::<Object>("source").is_some_and(|source| has(&source, "subagent"));
        Ok(())
    }

    fn item(&mut self, item: &Object, recorder: &mut Recorder) -> Result<(), Skip> {
        let kind = item.get::<String>("type").unwrap_or_default();
        let text = |key| item.get::<Json>(key).as_ref().map(payload::text);
        let (call, output) = match &*kind {
            "UserMessage" | "AgentMessage" => {
                let blocks: Vec<Object> = item.get("content").ok_or(Skip::Broken)?;
                let texts: Vec<String> = blocks.iter().filter_map(|it| it.get("text")).collect();
                say(&kind, kind == "UserMessage", &texts.concat(), recorder);
                return Ok(());
            }
            "CommandExecution" => {
                let input = json!({"command": item.get::<Json>("command")});
                (Call::new("exec_command", Some(Json::of(&input))), text("aggregated_output"))
            }
            "FileChange" => {
                let changes: Object = item.get("changes").unwrap_or_default();
                let mut call = Call::new("apply_patch", Some(Json::of(&changes)));
                call.files = changes.iter().map(|(path, _)| path.to_owned()).collect();
                (call, Some(["stdout", "stderr"].into_iter().filter_map(text).collect()))
            }
            "McpToolCall" => {
                let [server, tool] = ["server", "tool"].map(|key| text(key).unwrap_or_default());
                let call = Call::new(format!("mcp__{server}__{tool}"), item.get("arguments"));
                (call, text("error").filter(|it| !it.is_empty()).or_else(|| text("result")))
            }
            _ => return Ok(()),
        };
        let key: String = item.get("id").ok_or(Skip::Broken)?;
        let failed = item.get::<i64>("exit_code").is_some_and(|code| code != 0)
            || matches!(text("status").as_deref(), Some("failed" | "declined"));
        if let Some(output) = recorder.finish(&key, output.unwrap_or_default(), failed) {
            // A script's own calls say more than the script does.
            self.script.take().inspect(|script| recorder.forget(script));
            recorder.call(call_id(&key, recorder), &call.answered(output, failed));
        }
        Ok(())
    }
}

/// Rollouts from before turns had ids fall back on the session.
fn scope(recorder: &Recorder) -> String {
    let memo = &recorder.memo;
    if memo.turn.is_empty() { memo.session.clone() } else { memo.turn.clone() }
}

fn call_id(key: &str, recorder: &Recorder) -> TurnId {
    TurnId::derive(&[Runtime::Codex.name(), &scope(recorder), event_type::TOOL_CALL, key])
}

/// Each way of telling counts for itself, so that words told in two ways are one entry.
fn say(told_as: &str, is_prompt: bool, text: &str, recorder: &mut Recorder) {
    let (text, scope) = (text.trim(), scope(recorder));
    let kind = if is_prompt { event_type::PROMPT } else { event_type::MODEL_RESPONSE };
    let nth = recorder.memo.tally.count(&[told_as, text]);
    let id = Tally::nth_id(&[Runtime::Codex.name(), &scope, kind, text], nth);
    if is_prompt {
        recorder.prompt(id, text);
    } else {
        recorder.reply(id, text);
    }
}

fn call(tool: String, input: Option<Json>) -> Call {
    let mut call = Call::new(tool, input);
    // Models also run `apply_patch` as a shell command.
    let is_patch = |text: &str| text.trim_start().starts_with("apply_patch");
    if call.tool == "apply_patch" || call.input.strings().any(|text| is_patch(&text)) {
        call.files = payload::edited_files(&call.input);
    }
    call
}

/// A result's text, and whether it failed. Codex has no flag for that, but a head of its own
/// before the output, or in older versions a JSON wrapper, gives the exit code.
fn outcome(result: Option<&Json>) -> (String, bool) {
    const CODES: [&str; 2] = ["Process exited with code ", "Exit code: "];
    const FAILURES: [&str; 2] = ["Script failed", "apply_patch verification failed"];
    let text = result.map(payload::text).unwrap_or_default();
    let wrapper = Json::parse(text.as_bytes()).ok().and_then(|json| json.to::<Object>());
    if let Some(wrapper) = wrapper
        && let Some(code) = wrapper.get::<Object>("metadata").and_then(|it| it.get("exit_code"))
    {
        return (wrapper.get("output").unwrap_or(text), !matches!(code, 0_i64));
    }
    let is_marked = FAILURES.iter().any(|mark| text.starts_with(mark));
    let Some((head, output)) =
        text.split_once("\nOutput:\n").filter(|it| it.0.contains("Wall time"))
    else {
        return (text, is_marked);
    };
    let mut codes =
        head.lines().flat_map(|line| CODES.map(|mark| line.strip_prefix(mark))).flatten();
    match codes.find(|code| *code != "0") {
        Some(code) => (format!("Exit code {code}\n{output}"), true),
        None => (output.to_owned(), is_marked),
    }
}
