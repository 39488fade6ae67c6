//! pi. Its extension hands the hook the same records that the session's file gets.
//!
//! Ids come from a record's time and not its own id, because pi gives the records of an old file
//! random ids when it next opens it.

use jiff::Timestamp;
use loom_schemas::{Json, Object, TurnId, Usage, event_type, turn::Call};
use serde::Deserialize;
use serde_json::json;

use super::RUNTIME;
use crate::{
    adapter::{Adapter, Handled, HookActions, Skip},
    recorder::{Recorder, has, parse, payload},
};

const BOOKKEEPING: [&str; 10] = [
    "branch_summary",
    "compaction",
    "context_edit",
    "custom",
    "custom_message",
    "label",
    "model_change",
    "session_info",
    "thinking_level_change",
    "usage",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    r#type: String,
    id: Option<String>,
    timestamp: Option<Json>,
    cwd: String,
    parent_session: Option<String>,
    message: Option<Message>,
    usage: Option<Object>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    role: String,
    content: Option<Json>,
    model: Option<String>,
    usage: Option<Object>,
    stop_reason: String,
    #[serde(rename = "errorMessage")]
    error: Option<String>,
    tool_call_id: String,
    is_error: bool,
    command: Option<String>,
    output: String,
    exit_code: Option<i64>,
    exclude_from_context: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    text: String,
    id: String,
    name: String,
    arguments: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookInput {
    records: Vec<Json>,
    is_first: bool,
    is_headless: bool,
    prompt: Option<String>,
    summary: Option<String>,
    call: Option<Json>,
}

#[derive(Default)]
pub(super) struct Pi {
    /// The session that this one was forked from, and when. Earlier records are copies of its.
    fork: Option<(String, Timestamp)>,
}

impl Adapter for Pi {
    fn recognises(&self, record: &Object) -> bool {
        record.get::<String>("type").as_deref() == Some("session")
            && has(record, "id")
            && has(record, "cwd")
    }

    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip> {
        let record: Record = parse(record)?;
        recorder.time = payload::time(record.timestamp.as_ref());
        match &*record.r#type {
            "session" => {
                recorder.session(&record.id.ok_or(Skip::Broken)?);
                recorder.enter(&record.cwd, None);
                let parent = record.parent_session.and_then(|path| {
                    Some(path.strip_suffix(".jsonl")?.rsplit_once('_')?.1.to_owned())
                });
                self.fork = parent.zip(recorder.time);
            }
            "message" => self.message(record.message.ok_or(Skip::Broken)?, recorder),
            // A compaction's summary, for one, is a request of its own.
            known if BOOKKEEPING.contains(&known) => {
                record.usage.iter().for_each(|usage| self.count(usage, recorder));
            }
            _ => return Err(Skip::Unknown),
        }
        Ok(())
    }

    fn handle(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Handled {
        let HookInput { records, is_first, is_headless, prompt, summary, call } = parse(input)?;
        recorder.parser.is_headless = is_headless;
        for record in &records {
            // One that cannot be read must not cost the others.
            let _ = self.read(record, recorder);
        }
        recorder.abandon_calls();
        Ok(match event {
            "before_agent_start" => {
                HookActions { is_start: is_first, ..HookActions::prompted(prompt) }
            }
            "tool_result" => {
                let Block { name, arguments, .. } = parse(call.as_ref().ok_or(Skip::Broken)?)?;
                let Message { content, is_error, .. } = parse(input)?;
                let output = content.as_ref().map(payload::text).unwrap_or_default();
                recorder
                    .call(TurnId::generate(), call_of(name, arguments).answered(output, is_error));
                HookActions::asked_about_call()
            }
            "turn_end" => HookActions::default(),
            "session_compact" => HookActions::compacted(summary),
            "session_shutdown" => HookActions::exited(),
            _ => return Err(Skip::Unknown),
        })
    }
}

impl Pi {
    fn message(&self, message: Message, recorder: &mut Recorder) {
        let text = || message.content.as_ref().map(payload::text).unwrap_or_default();
        match (&*message.role, message.command) {
            ("user", _) => {
                let text = text();
                let id = self.id(event_type::PROMPT, &text, recorder);
                recorder.prompt(id, &text);
            }
            ("assistant", _) => {
                recorder.abandon_calls();
                recorder.parser.model = message.model;
                message.usage.inspect(|usage| self.count(usage, recorder));
                for block in message.content.iter().filter_map(Json::to::<Vec<Block>>).flatten() {
                    self.block(block, recorder);
                }
                recorder.settle();
                if matches!(&*message.stop_reason, "error" | "aborted") {
                    let text = message.error.as_ref().unwrap_or(&message.stop_reason);
                    recorder.interrupt(
                        self.id(event_type::INTERRUPT, "", recorder),
                        text,
                        message.stop_reason == "error",
                    );
                }
                if recorder.is_at_rest() {
                    recorder.place_turn();
                }
            }
            ("toolResult", _) => {
                recorder.finish(&message.tool_call_id, text(), message.is_error);
            }
            // A command that the user ran with `!`.
            ("bashExecution", Some(command)) if !message.exclude_from_context => {
                let id = self.id(event_type::TOOL_CALL, &command, recorder);
                let call = Call::new("bash", Some(Json::of(&json!({"command": command}))));
                recorder.call(
                    id,
                    match message.exit_code {
                        Some(code) => call.answered(message.output, code != 0),
                        None => call.unconfirmed(message.output),
                    },
                );
            }
            _ => {}
        }
    }

    fn count(&self, counts: &Object, recorder: &mut Recorder) {
        let count = |key| counts.get(key).unwrap_or(0);
        let usage = Usage {
            input: count("input"),
            cache_read: count("cacheRead"),
            cache_write: count("cacheWrite"),
            output: count("output"),
            cache_write_1h: count("cacheWrite1h"),
        };
        let cost = counts.get::<Object>("cost").and_then(|cost| cost.get("total"));
        recorder.count(self.id(event_type::USAGE, Json::of(&usage).text(), recorder), usage, cost);
    }

    fn block(&self, block: Block, recorder: &mut Recorder) {
        match &*block.r#type {
            "text" => {
                let id = self.id(event_type::MODEL_RESPONSE, &block.text, recorder);
                recorder.reply(id, &block.text);
            }
            "toolCall" => {
                let id = self.id(event_type::TOOL_CALL, &block.id, recorder);
                recorder.start(&block.id, id, call_of(block.name, block.arguments));
            }
            _ => {}
        }
    }

    fn id(&self, kind: &str, key: &str, recorder: &Recorder) -> TurnId {
        let session = match &self.fork {
            Some((parent, forked)) if recorder.time < Some(*forked) => parent,
            _ => &recorder.parser.session,
        };
        let time = recorder.time.map_or_else(|| recorder.line.to_string(), |time| time.to_string());
        TurnId::derive(&[RUNTIME.name(), session, kind, &time, key])
    }
}

fn call_of(tool: String, arguments: Option<Json>) -> Call {
    let mut call = Call::new(tool, arguments);
    if matches!(&*call.tool, "edit" | "write") {
        call.files = payload::edited_files(&call.input);
    }
    call
}
