//! Cursor. Its transcripts have no ids and no results, so calls come only from its hooks.
//!
//! A prompt is known by its text and how often that has come, and a reply by the prompt that it answers. A
//! transcript counts as no fuller a reading than a hook, so that it never replaces what one has stored.

use std::{
    fs,
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    Json, Object, Usage, event_type,
    turn::{Call, Reading},
};
use serde::Deserialize;
use serde_json::json;

use super::transcript::{Location, time_of, within};
use crate::{
    adapter::{Adapter, Envelope, Handled, HookActions, Skip},
    recorder::{Recorder, has, parse, payload},
};

/// A transcript gives a prompt's time to the minute, and none for a reply.
const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_TURN: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookInput {
    generation_id: String,
    transcript_path: Option<PathBuf>,
    model: Option<String>,
    prompt: Option<String>,
    text: String,
    status: String,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
    tool_input: Option<Json>,
    tool_output: Option<Json>,
    error_message: Option<String>,
    failure_type: String,
    is_interrupt: bool,
}

#[derive(Default)]
pub(super) struct Cursor {
    /// The texts so far of the reply in a transcript's turn.
    reply: Vec<String>,
    subagent: String,
    last_written: Option<Timestamp>,
    /// Since when the prompts are a script's.
    headless_since: Option<Timestamp>,
}

impl Adapter for Cursor {
    fn recognises(&self, record: &Object) -> bool {
        let message = record.get::<Object>("message");
        has(record, "role")
            && record.iter().count() == 2
            && message.is_some_and(|it| has(&it, "content"))
    }

    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip> {
        if recorder.parser.session.is_empty() {
            self.begin(recorder);
        }
        let record: Object = parse(record)?;
        let parts = record.get::<Object>("message").and_then(|it| it.get::<Vec<Object>>("content"));
        let texts = parts.iter().flatten().filter_map(|part| part.get::<String>("text"));
        match record.get::<String>("role").as_deref() {
            Some("user") => {
                // Any other message of the user's is the runtime's own.
                let text: String = texts.collect();
                let Some(prompt) = within(&text, "user_query") else { return Ok(()) };
                let time = within(&text, "timestamp").and_then(time_of).or(recorder.time);
                let minute_end = time.map(|time| time + MINUTE);
                self.end_turn(minute_end, recorder);
                recorder.time = time;
                recorder.allow_for(MINUTE);
                recorder.parser.is_headless =
                    self.headless_since.is_some_and(|since| minute_end.is_none_or(|it| it > since));
                self.prompt(prompt, recorder);
            }
            Some("assistant") => self.reply.extend(texts.map(|it| it.replace("[REDACTED]", ""))),
            _ if has(&record, "type") => {}
            _ => return Err(Skip::Unknown),
        }
        Ok(())
    }

    fn end(&mut self, recorder: &mut Recorder) {
        self.end_turn(self.last_written, recorder);
    }

    /// A hook runs in the folder of the settings, and its `cwd` is that of a command, or empty.
    fn envelope(&self, input: &Json) -> Option<Envelope> {
        let fields: Object = input.to()?;
        let roots: Vec<String> = fields.get("workspace_roots").unwrap_or_default();
        Some(Envelope {
            hook_event_name: fields.get("hook_event_name")?,
            session_id: fields.get("conversation_id").or_else(|| fields.get("session_id"))?,
            cwd: Some(roots.into_iter().next().unwrap_or_default()),
            transcript_path: None,
        })
    }

    fn handle(&mut self, event: &str, json: &Json, recorder: &mut Recorder) -> Handled {
        let input: HookInput = parse(json)?;
        recorder.parser.model = input.model.clone().filter(|name| name != "default");
        Ok(match event {
            "sessionStart" => {
                recorder.parser.turn_began = Some(Timestamp::now());
                HookActions { may_inject: true, is_start: true, ..HookActions::default() }
            }
            "beforeSubmitPrompt" => {
                if recorder.parser.occurrences.is_empty() {
                    // A resumed session's past has to be counted.
                    self.read_whole(input.transcript_path.as_deref(), recorder);
                    recorder.found.clear();
                }
                let prompt = input.prompt.ok_or(Skip::Broken)?;
                recorder.parser.is_headless = false;
                self.prompt(prompt.trim(), recorder);
                HookActions::prompted(Some(prompt))
            }
            "postToolUse" | "postToolUseFailure" => {
                let key = input.tool_use_id.clone().ok_or(Skip::Broken)?;
                let id = recorder.id(&[event_type::TOOL_CALL, &input.generation_id, &key]);
                recorder.call(id, input.call().ok_or(Skip::Broken)?);
                HookActions { may_inject: true, follows_call: true, ..HookActions::default() }
            }
            "afterAgentResponse" => {
                let fields: Object = parse(json)?;
                let [prompt, read, written, output] =
                    ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"]
                        .map(|key| fields.get(key).unwrap_or(0));
                let request = recorder.id(&[event_type::USAGE, &input.generation_id]);
                recorder.count(request, Usage::of_inclusive(prompt, read, written, output), None);
                reply(&input.text, recorder);
                recorder.place_turn();
                HookActions::default()
            }
            "stop" => {
                if matches!(&*input.status, "aborted" | "error") {
                    let id = recorder.id(&[event_type::INTERRUPT, &input.generation_id]);
                    recorder.interrupt(id, &input.status, input.status == "error");
                }
                HookActions::default()
            }
            "preCompact" => HookActions::compacted(None),
            "sessionEnd" => {
                // A headless run tells no hook of its prompt or its reply.
                if recorder.parser.turn.is_empty() {
                    self.headless_since = recorder.parser.turn_began.or(Some(Timestamp::MIN));
                    self.read_whole(input.transcript_path.as_deref(), recorder);
                }
                HookActions::exited()
            }
            _ => return Err(Skip::Unknown),
        })
    }

    fn answer(&self, event: &str, context: &str, _warning: Option<&str>) -> String {
        let mut answer = json!({"additional_context": context});
        if event == "beforeSubmitPrompt" {
            answer["continue"] = true.into();
        }
        answer.to_string()
    }
}

impl Cursor {
    fn begin(&mut self, recorder: &mut Recorder) {
        let path = recorder.path.clone().unwrap_or_default();
        recorder.reading = Reading::Hook;
        let Some(Location { session, subagent, folder }) = Location::of(&path) else { return };
        recorder.session(&session);
        recorder.time = path
            .metadata()
            .and_then(|it| it.modified())
            .ok()
            .and_then(|it| Timestamp::try_from(it).ok());
        self.last_written = recorder.time;
        recorder.parser.is_folder_lost = folder.is_none();
        recorder.enter(&folder.unwrap_or_default().to_string_lossy(), None);
        recorder.parser.is_subagent = subagent.is_some();
        self.subagent = subagent.unwrap_or_default();
    }

    /// Records the reply of a turn that was over by `ended`.
    fn end_turn(&mut self, ended: Option<Timestamp>, recorder: &mut Recorder) {
        let text = std::mem::take(&mut self.reply).join("\n\n");
        if !text.trim().is_empty() {
            let span = ended.zip(recorder.time).map(|(ended, began)| ended.duration_since(began));
            recorder.allow_for(span.unwrap_or(LONGEST_TURN).min(LONGEST_TURN));
            reply(&text, recorder);
        }
    }

    fn read_whole(&mut self, transcript: Option<&Path>, recorder: &mut Recorder) {
        let text = transcript.and_then(|path| fs::read(path).ok()).unwrap_or_default();
        for record in text.split(|byte| *byte == b'\n').filter_map(|line| Json::parse(line).ok()) {
            // One that cannot be read must not cost the others.
            let _ = self.read(&record, recorder);
        }
        self.end(recorder);
        recorder.time = None;
    }

    fn prompt(&self, text: &str, recorder: &mut Recorder) {
        let id = recorder.next_id(&[event_type::PROMPT, &self.subagent, text]);
        recorder.parser.turn = id.to_string();
        recorder.prompt(id, text);
    }
}

impl HookInput {
    fn call(self) -> Option<Call> {
        let mut call = Call::new(self.tool_name?, self.tool_input);
        if matches!(&*call.tool, "Write" | "StrReplace" | "Delete") {
            call.files = payload::edited_files(&call.input);
        }
        call.is_refused = self.failure_type == "permission_denied";
        if let Some(error) = self.error_message {
            return Some(if self.is_interrupt {
                call.unconfirmed(error)
            } else {
                call.answered(error, true)
            });
        }
        let whole = self.tool_output.map(payload::arguments);
        let fields: Object = whole.as_ref().and_then(Json::to).unwrap_or_default();
        let output =
            fields.get("output").or_else(|| whole.as_ref().map(payload::text)).unwrap_or_default();
        Some(match fields.get::<i64>("exitCode") {
            None if call.tool == "Shell" => call.unconfirmed(output),
            None => call.answered(output, fields.get("isError") == Some(true)),
            Some(code) => call.answered(output, code != 0),
        })
    }
}

fn reply(text: &str, recorder: &mut Recorder) {
    let turn = recorder.parser.turn.clone();
    let id = recorder.next_id(&[event_type::MODEL_RESPONSE, &turn]);
    recorder.reply(id, text);
    recorder.settle();
}
