//! Codex CLI.
//!
//! A rollout has two layers: what the model saw (`response_item`), and what the user saw
//! (`event_msg`). Words come from the second, which holds no injected context, unless the rollout
//! has only the first. Ids are scoped to the turn and not the session, so a fork that replays its
//! parent's turns adds nothing.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use loom_schemas::{
    Json, Object, TurnId, Usage, event_type,
    turn::{Call, Reading},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    RUNTIME,
    commands::{self, POLLING_TOOL, Processes, Reply},
};
use crate::{
    adapter::{Adapter, Handled, HookActions, Save, Skip},
    claude_code::answer_as_claude_code,
    recorder::{Occurrences, Recorder, UserMessage, has, parse, payload},
};

/// What starts a session or a turn in `codex exec`, and when Codex is another agent's tool.
const HEADLESS: [&str; 2] = ["exec", "mcp"];
const HEADER_BYTES: u64 = 1 << 20;
const BOOKKEEPING: [&str; 3] = ["compacted", "token_usage_record", "world_state"];
const EARLY_ITEMS: [&str; 3] = ["message", "reasoning", "_call"];
/// In code mode, the tool whose script makes the real calls.
const SCRIPT_TOOL: &str = "exec";

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookInput {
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
    processes: Processes,
    /// What the model was sent as a user's, while no event has told of any words.
    unconfirmed: Vec<(Option<Timestamp>, String)>,
}

impl Adapter for Codex {
    fn recognises(&self, record: &Object) -> bool {
        let kind = record.get::<String>("type").unwrap_or_default();
        let is_wrapped = matches!(&*kind, "session_meta" | "response_item" | "event_msg");
        (has(record, "payload") && is_wrapped)
            || is_early_header(record)
            || record.get::<String>("record_type").is_some_and(|record_type| record_type == "state")
    }

    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip> {
        let record: Object = parse(record)?;
        let own_type: Option<String> = record.get("type");
        recorder.time = payload::time(record.get("timestamp").as_ref()).or(recorder.time);
        // The first rollouts have a bare header, and then the model's items alone.
        let (layer, payload) = match (own_type, record.get::<Object>("payload")) {
            (Some(layer), Some(payload)) => (layer, payload),
            (None, _) if is_early_header(&record) => ("session_meta".into(), record),
            (None, _) if has(&record, "record_type") => return Ok(()),
            (Some(kind), None) if EARLY_ITEMS.iter().any(|item| kind.contains(item)) => {
                ("response_item".into(), record)
            }
            _ => return Err(Skip::Broken),
        };
        let kind = payload.get::<String>("type").unwrap_or_default();
        match (&*layer, &*kind) {
            ("session_meta", _) => self.begin(&payload, recorder)?,
            ("turn_context", _) | ("event_msg", "task_started") => {
                if let Some(turn) = payload.get("turn_id").filter(|it| *it != recorder.parser.turn)
                {
                    self.end(recorder);
                    recorder.end_turn();
                    (recorder.parser.turn, recorder.parser.occurrences) =
                        (turn, Occurrences::default());
                }
                // `codex exec resume` goes on with a session that a person began.
                let trigger = payload
                    .get::<Object>("turn_attribution")
                    .and_then(|it| it.get::<String>("turn_trigger"));
                trigger.inspect(|trigger| {
                    recorder.parser.is_headless = HEADLESS.contains(&trigger.as_str());
                });
                payload.get::<String>("cwd").inspect(|folder| recorder.enter(folder, None));
                recorder.parser.model = payload.get("model").or(recorder.parser.model.take());
            }
            ("event_msg", _) => self.event(&kind, &payload, recorder)?,
            ("response_item", _) => self.response_item(&kind, &payload, recorder)?,
            (other, _) if BOOKKEEPING.contains(&other) => {}
            _ => return Err(Skip::Unknown),
        }
        Ok(())
    }

    fn end(&mut self, recorder: &mut Recorder) {
        let now = recorder.time;
        for (time, text) in std::mem::take(&mut self.unconfirmed) {
            recorder.time = time;
            say("message", true, &text, recorder);
        }
        recorder.time = now;
    }

    fn handle(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Handled {
        let input: HookInput = parse(input)?;
        let parser = &mut recorder.parser;
        (parser.turn, parser.occurrences) =
            (input.turn_id.unwrap_or_default(), Occurrences::default());
        (parser.model, parser.is_subagent) = (input.model, input.agent_id.is_some());
        let transcript = input.agent_transcript_path.or(input.transcript_path);
        let mut actions = HookActions { transcript, ..HookActions::default() };
        match event {
            "SessionStart" => {
                (actions.may_inject, actions.is_start) = (true, true);
                actions.has_forgotten = input.source.as_deref() != Some("resume");
            }
            "SubagentStart" => (actions.may_inject, actions.transcript) = (true, None),
            "UserPromptSubmit" => {
                let header = actions.transcript.as_deref().and_then(header_of);
                recorder.parser.is_headless = header.is_some_and(|it| is_headless(&it));
                say(event, true, input.prompt.as_ref().ok_or(Skip::Broken)?, recorder);
                actions = HookActions::prompted(input.prompt);
            }
            // This is not told a command's exit code, so the rollout's account is preferred.
            "PostToolUse" => {
                let (key, tool) = input.tool_use_id.zip(input.tool_name).ok_or(Skip::Broken)?;
                let (reply, call) =
                    (Reply::of(input.tool_response.as_ref()), call(tool, input.tool_input));
                let call = match reply.ending("") {
                    Some((output, failed)) => call.answered(output, failed),
                    None if call.tool == "Bash" => call.unconfirmed(reply.output),
                    None => call.answered(reply.output, false),
                };
                recorder.call(call_id(&key, recorder), call);
                (actions.may_inject, actions.follows_call) = (true, true);
            }
            "Stop" | "SubagentStop" => {
                say(event, false, &input.last_assistant_message.unwrap_or_default(), recorder);
                if event == "Stop" {
                    recorder.place_turn();
                }
            }
            "PreCompact" | "PostCompact" => {
                (actions.save, actions.has_forgotten) = (Some(Save::Compaction(None)), true);
            }
            "SessionEnd" => actions.save = Some(Save::Exit),
            _ => return Err(Skip::Unknown),
        }
        Ok(actions.of_subagent(input.agent_id.as_deref()))
    }

    /// Codex allows 2,500 tokens.
    fn context_bytes(&self) -> usize {
        7000
    }

    fn answer(&self, event: &str, context: &str, warning: Option<&str>) -> String {
        answer_as_claude_code(event, context, warning)
    }
}

/// Of a rollout. No hook is told how its session was started.
fn header_of(rollout: &Path) -> Option<Object> {
    let file = File::open(Some(rollout).filter(|it| it.is_file())?).ok()?;
    let line = BufReader::new(file.take(HEADER_BYTES)).lines().next()?.ok()?;
    Json::parse(line.as_bytes()).ok()?.to::<Object>()?.get("payload")
}

fn is_headless(header: &Object) -> bool {
    header.get::<String>("source").is_some_and(|it| HEADLESS.contains(&it.as_str()))
}

impl Codex {
    fn begin(&mut self, header: &Object, recorder: &mut Recorder) -> Result<(), Skip> {
        let id: String = header.get("id").ok_or(Skip::Broken)?;
        if std::mem::replace(&mut self.parent, header.get("forked_from_id")).as_ref() == Some(&id) {
            return Ok(());
        }
        // A subagent belongs to the session at its root, as its hooks say.
        recorder.session(&header.get("session_id").unwrap_or(id));
        let git: Object = header.get("git").unwrap_or_default();
        let remote: Option<String> = git.get("repository_url");
        recorder.parser.branch = git.get("branch");
        recorder.parser.is_headless = is_headless(header);
        recorder.parser.is_scheduled =
            header.get::<String>("thread_source").is_some_and(|source| source == "automation");
        recorder.enter(&header.get::<String>("cwd").unwrap_or_default(), remote.as_deref());
        recorder.parser.is_subagent =
            header.get::<Object>("source").is_some_and(|source| has(&source, "subagent"));
        Ok(())
    }

    /// What the user saw.
    fn event(&mut self, kind: &str, event: &Object, recorder: &mut Recorder) -> Result<(), Skip> {
        match kind {
            "user_message" | "agent_message" => {
                let text: String = event.get("message").ok_or(Skip::Broken)?;
                self.tell(kind, kind == "user_message", &text, recorder);
            }
            "item_completed" => {
                // A command can end in a later turn than its own.
                let turn = event.get("turn_id").unwrap_or_else(|| recorder.parser.turn.clone());
                let item: Object = event.get("item").ok_or(Skip::Broken)?;
                let is_late = !recorder.parser.turn.is_empty() && has(&item, "exit_code");
                let present = is_late.then(|| std::mem::replace(&mut recorder.parser.turn, turn));
                let read = self.item(&item, recorder);
                recorder.parser.turn = present.unwrap_or_else(|| recorder.parser.turn.clone());
                read?;
            }
            "token_count" => count(&event.get("info").unwrap_or_default(), recorder),
            "turn_aborted" => {
                let reason = event.get::<String>("reason").unwrap_or_default();
                interrupt(&format!("The turn was aborted: {reason}"), false, recorder);
            }
            "error" | "task_complete" => {
                recorder.settle();
                let error = event.get::<Object>("error").unwrap_or_else(|| event.clone());
                error.get::<String>("message").inspect(|text| interrupt(text, true, recorder));
            }
            _ => {}
        }
        Ok(())
    }

    fn tell(&mut self, told_as: &str, is_prompt: bool, text: &str, recorder: &mut Recorder) {
        if is_prompt {
            recorder.parser.has_events = true;
            self.unconfirmed.clear();
        }
        say(told_as, is_prompt, text, recorder);
    }

    /// What the model saw.
    fn response_item(
        &mut self,
        kind: &str,
        item: &Object,
        recorder: &mut Recorder,
    ) -> Result<(), Skip> {
        let role = item.get::<String>("role");
        if role.as_deref().is_none_or(|role| role == "assistant") {
            self.end(recorder);
        }
        match kind {
            "message" if !recorder.parser.has_events => {
                let blocks: Vec<Object> = item.get("content").unwrap_or_default();
                let texts: Vec<String> = blocks.iter().filter_map(|it| it.get("text")).collect();
                match role.as_deref() {
                    Some("assistant") => say(kind, false, &texts.concat(), recorder),
                    Some("user") => self.hold(&texts, recorder),
                    _ => {}
                }
            }
            "function_call" | "custom_tool_call" | "local_shell_call" => {
                let key: String = item.get("call_id").ok_or(Skip::Broken)?;
                let input = item.get("arguments").map(payload::arguments);
                let input = input.or_else(|| item.get("input")).or_else(|| item.get("action"));
                let call = call(item.get("name").unwrap_or_else(|| "shell".into()), input);
                let id = call_id(&key, recorder);
                self.script = Some(key.clone()).filter(|_| call.tool == SCRIPT_TOOL);
                if call.tool != POLLING_TOOL
                    || !self.processes.poll(&key, id.clone(), &call.input, recorder)
                {
                    recorder.start(&key, id, call);
                }
            }
            "function_call_output" | "custom_tool_call_output" => {
                let key: String = item.get("call_id").ok_or(Skip::Broken)?;
                self.processes.answer(&key, &Reply::of(item.get("output").as_ref()), recorder);
            }
            "web_search_call" => {
                let call = Call::new("web_search", item.get("action"));
                let nth = recorder.parser.occurrences.count(&[kind]).to_string();
                recorder.call(call_id(&nth, recorder), call.answered(String::new(), false));
            }
            _ => {}
        }
        Ok(())
    }

    /// Keeps what a person may have typed, in case no event tells of it. The runtime's own texts are
    /// elements, but for a few.
    fn hold(&mut self, texts: &[String], recorder: &mut Recorder) {
        const OWN: [&str; 3] =
            ["# AGENTS.md instructions", "Warning: ", "Another language model started"];
        let is_own = |text: &str| {
            (text.starts_with('<') && text.ends_with('>'))
                || OWN.iter().any(|opening| text.starts_with(opening))
        };
        let (own, typed): (Vec<_>, Vec<_>) =
            texts.iter().map(|text| text.trim()).partition(|text| is_own(text));
        // The first rollouts name their folder nowhere else.
        let lines = own
            .iter()
            .filter(|text| text.starts_with("<environment_context>"))
            .flat_map(|text| text.lines());
        let folder = lines
            .filter_map(|line| line.split_once("<cwd>").or(line.split_once("working directory: ")));
        for (_, folder) in folder.take(1) {
            recorder.enter(folder.split('<').next().unwrap_or_default().trim(), None);
        }
        self.unconfirmed.extend((!typed.is_empty()).then(|| (recorder.time, typed.join("\n"))));
    }

    fn item(&mut self, item: &Object, recorder: &mut Recorder) -> Result<(), Skip> {
        let kind = item.get::<String>("type").unwrap_or_default();
        let text = |key| item.get::<Json>(key).as_ref().map(payload::text);
        let (call, output) = match &*kind {
            "UserMessage" | "AgentMessage" => {
                let blocks: Vec<Object> = item.get("content").ok_or(Skip::Broken)?;
                let texts: Vec<String> = blocks.iter().filter_map(|it| it.get("text")).collect();
                self.tell(&kind, kind == "UserMessage", &texts.concat(), recorder);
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
                (call, text("error").filter(|error| !error.is_empty()).or_else(|| text("result")))
            }
            _ => return Ok(()),
        };
        let key: String = item.get("id").ok_or(Skip::Broken)?;
        let (output, status) = (output.unwrap_or_default(), text("status"));
        if self.processes.end(&key, recorder) {
            let more = output.strip_prefix(recorder.output_of(&key)).unwrap_or_default().to_owned();
            recorder.progress(&key, &more, None);
            recorder.abandon(&key);
            return Ok(());
        }
        let (output, failed) = match (item.get("exit_code"), status.as_deref()) {
            (_, Some("declined")) => ("rejected by user".to_owned(), true),
            (Some(code), _) => commands::exited(code, &output),
            (None, status) => (output, status == Some("failed")),
        };
        if let Some(output) = recorder.finish(&key, output, failed) {
            // A script's own calls say more than the script does.
            self.script.take().inspect(|script| recorder.forget(script));
            recorder.call(call_id(&key, recorder), call.answered(output, failed));
        }
        Ok(())
    }
}

fn is_early_header(record: &Object) -> bool {
    ["id", "timestamp"].iter().all(|key| has(record, key))
        && ["instructions", "git"].iter().any(|key| has(record, key))
        && !["type", "source", "content", "raw"].iter().any(|key| has(record, key))
}

/// The last request's tokens are told again and again, with a running total that tells the repeats.
fn count(info: &Object, recorder: &mut Recorder) {
    let Some((last, total)) =
        info.get::<Object>("last_token_usage").zip(info.get::<Object>("total_token_usage"))
    else {
        return;
    };
    let total = ["input_tokens", "output_tokens"].map(|key| total.get::<u64>(key).unwrap_or(0));
    if recorder.parser.total_tokens.replace(total) == Some(total) {
        return;
    }
    let count = |key| last.get(key).unwrap_or(0);
    let (read, written) = (count("cached_input_tokens"), count("cache_write_input_tokens"));
    let usage = Usage::of_inclusive(count("input_tokens"), read, written, count("output_tokens"));
    let key = [
        RUNTIME.name(),
        &scope(recorder),
        event_type::USAGE,
        &format!("{} {}", total[0], total[1]),
    ];
    recorder.count(TurnId::derive(&key), usage, None);
    recorder.settle();
}

fn interrupt(text: &str, failed: bool, recorder: &mut Recorder) {
    let id = TurnId::derive(&[RUNTIME.name(), &scope(recorder), event_type::INTERRUPT, text]);
    recorder.interrupt(id, text, failed);
}

/// Rollouts from before turns had ids fall back on the session.
fn scope(recorder: &Recorder) -> String {
    let parser = &recorder.parser;
    if parser.turn.is_empty() { parser.session.clone() } else { parser.turn.clone() }
}

fn call_id(key: &str, recorder: &Recorder) -> TurnId {
    TurnId::derive(&[RUNTIME.name(), &scope(recorder), event_type::TOOL_CALL, key])
}

/// Each way of telling counts for itself, so that words told in two ways are one entry.
fn say(told_as: &str, is_prompt: bool, text: &str, recorder: &mut Recorder) {
    let (text, scope) = (text.trim(), scope(recorder));
    let kind = if is_prompt { event_type::PROMPT } else { event_type::MODEL_RESPONSE };
    let nth = recorder.parser.occurrences.count(&[told_as, text]);
    let id = Occurrences::nth_id(&[RUNTIME.name(), &scope, kind, text], nth);
    if !is_prompt {
        return recorder.reply(id, text);
    }
    // Where turns have ids, a prompt may come in the middle of one.
    if recorder.parser.turn.is_empty() || recorder.reading == Reading::Hook {
        recorder.end_turn();
    }
    recorder.message(id, &UserMessage::of([text]), None);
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
