//! GitHub Copilot CLI. Its hooks are told no ids and no reply, so replies and calls come from the transcript.
//! A prompt is known by its text and how often that has come, so that a hook can store it at once.

use std::{
    cell::OnceCell,
    mem::take,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use jiff::Timestamp;
use loom_schemas::{
    Json, Object, TurnId, Usage, event_type,
    turn::{Call, Sender},
};
use serde::Deserialize;
use serde_json::json;

use super::RUNTIME;
use crate::{
    adapter::{Adapter, Envelope, Handled, HookActions, Skip},
    parent,
    recorder::{Recorder, Started, UserMessage, has, parse, payload},
};

/// It writes its transcript about a tenth of a second late.
const FLUSH_WAIT: Duration = Duration::from_millis(300);
const HEADLESS: &str = "You are running in non-interactive mode";
/// What comes between a tool's own output and what a hook has added.
const GUIDANCE: &str = ". Additional guidance from postToolUse";
const FEEDBACK: &str = " User feedback: ";
/// The key under which the texts are counted that a hook has sent in a person's place.
const FROM_HOOK: &str = "from a hook";
/// How the types of the runtime's own bookkeeping begin.
const BOOKKEEPING: [&str; 10] = [
    "assistant.",
    "hook.",
    "model.",
    "permission.",
    "session.",
    "skill.",
    "subagent.",
    "system.",
    "tool.",
    "user_input.",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    r#type: String,
    id: String,
    timestamp: Option<Json>,
    agent_id: Option<String>,
    #[serde(default)]
    data: Object,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookInput {
    timestamp: Option<Json>,
    agent_id: Option<String>,
    prompt: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Json>,
    tool_result: Option<Object>,
    error: Option<Json>,
}

#[derive(Default)]
pub(super) struct Copilot {
    /// In an import, the last prompt. Only the record after it says whether the run was headless.
    held: Option<Record>,
    /// A fork's file begins with copies of its parent's records, which are older than this.
    copies_until: Option<Timestamp>,
    /// What the person has answered to the call that ends next.
    answers: Vec<String>,
    has_task: OnceCell<bool>,
}

impl Adapter for Copilot {
    fn recognises(&self, record: &Object) -> bool {
        record.get::<String>("type").as_deref() == Some("session.start") && has(record, "data")
    }

    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip> {
        let record: Record = parse(record)?;
        let Record { r#type: kind, data, .. } = &record;
        let text = |key| data.get::<String>(key).unwrap_or_default();
        let time = payload::time(record.timestamp.as_ref());
        self.copies_until.take_if(|until| time.is_none_or(|time| time >= *until));
        if self.copies_until.is_some() {
            return Ok(());
        }
        if kind == "system.message" && record.agent_id.is_none() {
            recorder.parser.is_headless = text("content").contains(HEADLESS);
        } else if !kind.starts_with("hook.") || text("hookType") == "userPromptSubmitted" {
            self.end(recorder);
        }
        record.enter(recorder);
        match &**kind {
            "session.start" | "session.resume" => {
                self.copies_until = payload::time(data.get("startTime").as_ref());
                begin(data, recorder);
            }
            "hook.start" | "hook.end" if record.agent_id.is_none() => note_hook(data, recorder),
            "human_response.recorded" => {
                let content = data.get::<Object>("response").and_then(|it| it.get("content"));
                self.answers = content.iter().flat_map(Json::strings).map(Into::into).collect();
            }
            "user.message" if recorder.is_live => self.message(&record, recorder),
            "user.message" => self.held = Some(record),
            "session.usage_record" => count(&record, data.get("usage"), recorder),
            "session.compaction_complete" => {
                count(&record, data.get("compactionTokensUsed"), recorder);
            }
            "assistant.message" => {
                recorder.parser.model = data.get("model").or(recorder.parser.model.take());
                let id = recorder.id(&[&record.id]);
                recorder.reply(id, &text("content"));
                recorder.settle();
            }
            "tool.execution_start" => {
                let id = recorder.id(&[&record.id]);
                recorder.start(
                    &record.call_key(),
                    id,
                    call(text("toolName"), data.get("arguments")),
                );
            }
            "tool.execution_complete" => {
                let asked =
                    recorder.started(&record.call_key()).filter(|it| it.call.tool == "ask_user");
                finish(&record.call_key(), data, recorder);
                if let Some(Started { id, call, .. }) = asked {
                    let typed = payload::typed_among(&take(&mut self.answers), &call.input);
                    recorder.typed_into(id, &typed, true);
                }
            }
            "abort" | "session.error" => {
                if kind == "abort" && record.agent_id.is_none() {
                    recorder.abandon_calls();
                }
                let (id, message) = (recorder.id(&[&record.id]), data.get::<String>("message"));
                recorder.interrupt(id, message.as_deref().unwrap_or("aborted"), kind != "abort");
            }
            _ if BOOKKEEPING.iter().any(|known| kind.starts_with(known)) => {}
            _ => return Err(Skip::Unknown),
        }
        Ok(())
    }

    fn end(&mut self, recorder: &mut Recorder) {
        if let Some(record) = self.held.take() {
            record.enter(recorder);
            self.message(&record, recorder);
        }
    }

    /// A subagent's hooks give its own id as the session's, and that of `SubagentStart` names no event.
    fn envelope(&self, input: &Json) -> Option<Envelope> {
        let fields: Object = input.to()?;
        let keys = ["sessionId", "parent_agent_id", "session_id"];
        let session_id: String = keys.iter().find_map(|key| fields.get(key))?;
        let start = || has(&fields, "agentName").then(|| "SubagentStart".into());
        Some(Envelope {
            hook_event_name: fields.get("hook_event_name").or_else(start)?,
            cwd: fields.get("cwd"),
            transcript_path: fields.get("transcript_path").or_else(|| transcript_of(&session_id)),
            session_id,
        })
    }

    fn handle(&mut self, event: &str, json: &Json, recorder: &mut Recorder) -> Handled {
        let input: HookInput = parse(json)?;
        let transcript = self.envelope(json).and_then(|it| it.transcript_path);
        recorder.parser.is_subagent = input.agent_id.is_some();
        let mut actions = match event {
            // A subagent's brief has what its start was told in front, and the transcript has it clean.
            "UserPromptSubmit" if input.agent_id.is_some() => HookActions::default(),
            "UserPromptSubmit" => {
                let prompt = input.prompt.ok_or(Skip::Broken)?;
                let id = prompt_id("", &prompt, recorder);
                self.prompt(id, &prompt, None, recorder);
                HookActions::prompted(
                    Some(UserMessage::of([&*prompt]).typed).filter(|it| !it.is_empty()),
                )
            }
            "PostToolUse" | "PostToolUseFailure" => {
                let key = TurnId::generate();
                let tool = input.tool_name.ok_or(Skip::Broken)?.to_lowercase();
                recorder.start(&key, key.clone(), call(tool, input.tool_input));
                let output =
                    input.tool_result.and_then(|it| it.get::<String>("text_result_for_llm"));
                let error = input.error.map(|it| json!({"message": payload::text(&it)}));
                let data = json!({"result": {"content": output}, "error": error});
                finish(&key, &parse(&Json::of(&data))?, recorder);
                HookActions::asked_about_call()
            }
            "SubagentStart" => HookActions { may_inject: true, ..HookActions::default() },
            "Stop" => HookActions::default(),
            "PreCompact" => HookActions::compacted(None),
            "SessionEnd" => HookActions::exited(),
            _ => return Err(Skip::Unknown),
        };
        let began = payload::time(input.timestamp.as_ref());
        if let Some((path, began)) = transcript.as_ref().zip(began)
            && matches!(event, "Stop" | "SessionEnd")
            && input.agent_id.is_none()
        {
            await_flush(path, began);
        }
        actions.transcript = transcript;
        Ok(actions.of_subagent(input.agent_id.as_deref()))
    }

    fn answer(&self, _event: &str, context: &str, warning: Option<&str>) -> String {
        let shown = warning.map(|message| json!({"type": "progress", "message": message}));
        let lines: Vec<_> =
            shown.into_iter().chain([json!({"additionalContext": context})]).collect();
        Json::lines(&lines).trim_end().into()
    }
}

impl Copilot {
    fn message(&self, record: &Record, recorder: &mut Recorder) {
        let sender = record.data.get::<String>("source").and_then(|source| match &*source {
            "user" => None,
            agent if agent.starts_with("agent") => Some(Sender::Agent),
            _ => Some(Sender::Runtime),
        });
        let text = record.data.get::<String>("content").unwrap_or_default();
        let is_from_hook = recorder.parser.occurrences.take(&[FROM_HOOK, text.trim()]);
        let agent = record.agent_id.as_deref().unwrap_or_default();
        let is_steering = record.data.get::<String>("delivery").as_deref() == Some("steering");
        let id = recorder.parser.next_prompt.take_if(|_| agent.is_empty() && !is_steering);
        let id = id.unwrap_or_else(|| prompt_id(agent, &text, recorder));
        self.prompt(id, &text, sender.or(is_from_hook.then_some(Sender::Runtime)), recorder);
    }

    fn prompt(&self, id: TurnId, text: &str, sender: Option<Sender>, recorder: &mut Recorder) {
        if recorder.is_live {
            recorder.parser.is_headless =
                *self.has_task.get_or_init(|| parent::has_task(RUNTIME.program()));
        }
        if !recorder.parser.is_subagent && recorder.is_at_rest() {
            recorder.end_turn();
        }
        recorder.message(id, &UserMessage::of([text]), sender);
    }
}

impl Record {
    fn enter(&self, recorder: &mut Recorder) {
        recorder.time = payload::time(self.timestamp.as_ref());
        recorder.parser.is_subagent = self.agent_id.is_some();
    }

    /// Some providers' call ids are counters, which a subagent has too.
    fn call_key(&self) -> String {
        let call = self.data.get::<String>("toolCallId").unwrap_or_default();
        format!("{} {call}", self.agent_id.as_deref().unwrap_or_default())
    }
}

fn prompt_id(agent: &str, text: &str, recorder: &mut Recorder) -> TurnId {
    recorder.next_id(&[event_type::PROMPT, agent, text.trim()])
}

/// A hook is told a command such as `/init` as its whole text, and the reason for which another hook
/// refuses to let a turn end comes back as a prompt.
fn note_hook(data: &Object, recorder: &mut Recorder) {
    let field = |outer, key| data.get::<Object>(outer)?.get::<String>(key);
    if let Some(prompt) = field("input", "prompt")
        && data.get::<String>("hookType").as_deref() == Some("userPromptSubmitted")
    {
        recorder.parser.next_prompt = Some(prompt_id("", &prompt, recorder));
    }
    if let Some(reason) = field("output", "reason") {
        recorder.parser.occurrences.count(&[FROM_HOOK, reason.trim()]);
    }
}

fn begin(data: &Object, recorder: &mut Recorder) {
    data.get::<String>("sessionId").inspect(|session| recorder.session(session));
    recorder.abandon_calls();
    recorder.parser.next_prompt = None;
    let context: Object = data.get("context").unwrap_or_default();
    recorder.enter(&context.get::<String>("cwd").unwrap_or_default(), None);
    recorder.parser.branch = context.get("branch");
}

fn count(record: &Record, counts: Option<Object>, recorder: &mut Recorder) {
    let Some(counts) = counts else { return };
    let [input, read, written, output] =
        ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"]
            .map(|key| counts.get(key).unwrap_or(0));
    recorder.parser.model = counts.get("model").or(recorder.parser.model.take());
    let id = recorder.id(&[&record.id]);
    recorder.count(id, Usage::of_inclusive(input, read, written, output), None);
}

/// Hooks have Claude Code's names for the tools that edit.
fn call(tool: String, input: Option<Json>) -> Call {
    let mut call = Call::new(tool, input);
    if matches!(&*call.tool, "create" | "write" | "edit" | "apply_patch") {
        call.files = payload::edited_files(&call.input);
    }
    call
}

fn finish(key: &str, data: &Object, recorder: &mut Recorder) {
    if let Some(error) = data.get::<Object>("error") {
        let message = error.get::<String>("message").unwrap_or_default();
        match error.get::<String>("code").as_deref() {
            Some("denied" | "rejected") => {
                let (refusal, words) = message.split_once(FEEDBACK).unwrap_or((&message, ""));
                let Some(Started { id, .. }) = recorder.started(key) else { return };
                recorder.deny(key, refusal.into());
                recorder.typed_into(id, words, true);
            }
            _ => drop(recorder.finish(key, message, true)),
        }
        return;
    }
    let whole =
        data.get::<Object>("result").and_then(|it| it.get::<String>("content")).unwrap_or_default();
    let guided = whole.rfind(GUIDANCE).and_then(|at| whole[..at].rfind("\n\nTool \""));
    let output = &whole[..guided.unwrap_or(whole.len())];
    // A command's output ends in a line such as `<shellId: 1 completed with exit code 3>`.
    let (printed, last) = output.rsplit_once('\n').unwrap_or(("", output));
    let code =
        last.strip_prefix('<').and_then(|it| it.strip_suffix('>')?.rsplit_once(" with exit code "));
    match (code, &*recorder.started(key).map(|it| it.call.tool).unwrap_or_default()) {
        (Some((_, code)), "bash" | "read_bash" | "write_bash") => {
            recorder.finish(key, printed.into(), code != "0");
        }
        (None, "bash") => {
            recorder.progress(key, output, None);
            recorder.abandon(key);
        }
        _ => drop(recorder.finish(key, output.into(), false)),
    }
}

fn transcript_of(session: &str) -> Option<PathBuf> {
    let states = RUNTIME.config_dirs().pop()?.join("session-state");
    Some(states.join(Path::new(session).file_name()?).join("events.jsonl"))
}

/// Once the file has been written since the hook began, it has all that came before.
fn await_flush(transcript: &Path, began: Timestamp) {
    let until = Instant::now() + FLUSH_WAIT;
    let is_behind =
        |modified: SystemTime| Timestamp::try_from(modified).is_ok_and(|it| it <= began);
    while transcript.metadata().and_then(|it| it.modified()).ok().is_none_or(is_behind)
        && Instant::now() < until
    {
        thread::sleep(Duration::from_millis(5));
    }
}
