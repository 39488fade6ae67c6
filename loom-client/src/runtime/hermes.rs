//! Hermes Agent. Its database is read as an export is.
//!
//! It stores no id that its hooks are told, and some providers' call ids are counters. So
//! everything is known by what it is and how often that has come in the session.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{Json, Object, event_type, turn::Call};
use serde::Deserialize;

use super::{
    Adapter, Cue, Recorder, Save, Skip,
    payload::{self, has, parse},
};

const SUMMARY_MARKS: [&str; 3] = ["[CONTEXT COMPACTION", "[CONTEXT SUMMARY]", "[PRIOR CONTEXT"];
/// The messages that a compaction writes again all get their times within this span.
const REWRITE_SPAN: SignedDuration = SignedDuration::from_secs(1);

#[derive(Deserialize)]
struct Session {
    id: String,
    cwd: Option<String>,
    #[serde(rename = "parent_session_id")]
    parent: Option<String>,
    source: Option<String>,
    model: Option<String>,
    messages: Vec<Json>,
}

#[derive(Deserialize)]
struct Stored {
    role: String,
    content: Option<Json>,
    tool_calls: Option<Json>,
    tool_call_id: Option<String>,
    timestamp: Option<Json>,
    compacted: Option<Json>,
}

struct Message {
    role: String,
    text: String,
    calls: Vec<(String, Call)>,
    answers: String,
    time: Option<Timestamp>,
    is_compacted: bool,
}

#[derive(Deserialize)]
struct Told {
    tool_name: Option<String>,
    tool_input: Option<Json>,
    #[serde(default)]
    extra: Extra,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extra {
    model: Option<String>,
    platform: Option<String>,
    is_first_turn: bool,
    user_message: Option<Json>,
    assistant_response: Option<Json>,
    conversation_history: Option<Vec<Json>>,
    tool_call_id: Option<String>,
    result: Option<Json>,
    status: Option<String>,
}

#[derive(Default)]
pub(super) struct Hermes {
    /// Each session's folder, since a subagent's session names none.
    folders: HashMap<String, String>,
}

impl Adapter for Hermes {
    fn recognises(&self, record: &Object) -> bool {
        ["id", "messages"].iter().all(|key| has(record, key))
            && ["started_at", "source"].iter().any(|key| has(record, key))
            && !has(record, "content")
    }

    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip> {
        let Session { id, cwd, parent, source, model, messages } = parse(record)?;
        recorder.session(&id);
        let folder = cwd.or_else(|| self.folders.get(&parent?).cloned()).unwrap_or_default();
        recorder.enter(&folder, None);
        self.folders.insert(id, folder);
        recorder.memo.is_subagent = source.as_deref() == Some("subagent");
        recorder.memo.model = model;
        let readable = Message::all(&messages);
        recorder.found.extend((readable.len()..messages.len()).map(|_| Skip::Broken.into()));
        for message in without_copies(readable) {
            message.record(recorder);
        }
        recorder.end_session();
        Ok(())
    }

    fn hear(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Result<Cue, Skip> {
        let Told { tool_name, tool_input, extra } = parse(input)?;
        let text = |given: &Option<Json>| given.as_ref().map(payload::text).unwrap_or_default();
        let mut history = Message::all(&extra.conversation_history.unwrap_or_default());
        recorder.memo.model = extra.model.or(recorder.memo.model.take());
        let mut cue = Cue::default();
        match event {
            "pre_llm_call" => {
                recorder.memo.is_subagent = extra.platform.as_deref() == Some("subagent");
                let prompt = text(&extra.user_message);
                history.pop_if(|last| last.role == "user");
                let summary = history.iter().rfind(|it| it.is_summary()).map(|it| it.text.clone());
                if recorder.memo.tally.is_empty() {
                    // A resumed session's past has to be counted.
                    for message in history {
                        message.record(recorder);
                    }
                    recorder.abandon_calls();
                    recorder.found.clear();
                }
                // No hook tells of a compaction, but it leaves a summary behind.
                if let Some(summary) = summary.filter(|it| recorder.memo.tally.count(&[it]) == 1) {
                    cue.has_forgotten = true;
                    cue.save = Some(Save::Compaction(Some(without_preamble(&summary).to_owned())));
                }
                Message::said("user", prompt.clone()).record(recorder);
                (cue.may_speak, cue.prompt) = (!recorder.memo.is_subagent, Some(prompt));
                cue.is_start = extra.is_first_turn;
            }
            "post_tool_call" => {
                let call = call(tool_name.ok_or(Skip::Broken)?, tool_input);
                let key = extra.tool_call_id.unwrap_or_default();
                let id = recorder.next_id(&[event_type::TOOL_CALL, &key, &call.tool]);
                let (output, failed) = outcome(text(&extra.result));
                let failed = failed || extra.status.is_some_and(|status| status != "ok");
                recorder.call(id, &call.answered(output, failed));
            }
            "post_llm_call" => {
                let turn = history.iter().rposition(|it| it.role == "user").unwrap_or_default();
                let replies = history.drain(turn..).filter(|it| it.role == "assistant");
                let mut replies: Vec<_> = replies.filter(|it| !it.is_summary()).collect();
                if replies.last().is_none_or(|last| !last.calls.is_empty()) {
                    replies.push(Message::said("assistant", text(&extra.assistant_response)));
                }
                for reply in replies {
                    Message::said("assistant", reply.text).record(recorder);
                }
            }
            "on_session_finalize" => cue.save = Some(Save::Exit),
            _ => return Err(Skip::Unknown),
        }
        Ok(cue)
    }
}

impl Message {
    fn all(records: &[Json]) -> Vec<Self> {
        records.iter().filter_map(Json::to).map(Self::of).collect()
    }

    fn of(stored: Stored) -> Self {
        let text = stored.content.as_ref().map(payload::text).unwrap_or_default();
        let blocks = text.strip_prefix("\0json:").and_then(|it| Json::parse(it.as_bytes()).ok());
        let calls = stored.tool_calls.and_then(|it| payload::arguments(it).to::<Vec<Object>>());
        let calls = calls.unwrap_or_default().into_iter().map(|called| {
            let key = called.get("id").unwrap_or_default();
            let function = called.get("function").unwrap_or(called);
            let input = function.get("arguments").map(payload::arguments);
            (key, call(function.get("name").unwrap_or_default(), input))
        });
        Self {
            calls: calls.collect(),
            answers: stored.tool_call_id.unwrap_or_default(),
            time: payload::time(stored.timestamp.as_ref()),
            is_compacted: stored.compacted.is_some_and(|flag| matches!(flag.text(), "1" | "true")),
            ..Self::said(&stored.role, blocks.as_ref().map_or(text, payload::text))
        }
    }

    fn said(role: &str, text: String) -> Self {
        let (calls, answers) = Default::default();
        Self { role: role.to_owned(), text, calls, answers, time: None, is_compacted: false }
    }

    fn is_summary(&self) -> bool {
        self.role != "tool" && SUMMARY_MARKS.iter().any(|mark| self.text.starts_with(mark))
    }

    fn record(self, recorder: &mut Recorder) {
        recorder.time = self.time;
        let text = if self.is_summary() { "" } else { self.text.trim() };
        match &*self.role {
            "user" => {
                recorder.abandon_calls();
                let id = recorder.next_id(&[event_type::PROMPT, text]);
                recorder.prompt(id, text);
            }
            "assistant" => {
                let id = recorder.next_id(&[event_type::MODEL_RESPONSE, text]);
                recorder.reply(id, text);
                for (key, call) in self.calls {
                    let id = recorder.next_id(&[event_type::TOOL_CALL, &key, &call.tool]);
                    recorder.start(&key, id, call);
                }
            }
            "tool" => {
                let (output, failed) = outcome(self.text);
                recorder.finish(&self.answers, output, failed);
            }
            _ => {}
        }
    }
}

/// A compaction writes the messages that it keeps again: with their old times, or all at once.
fn without_copies(mut messages: Vec<Message>) -> Vec<Message> {
    let after_compacted = messages.iter().rposition(|it| it.is_compacted).map(|last| last + 1);
    let rewrites = messages.iter().enumerate();
    let rewrites = rewrites.filter(|(at, it)| it.is_summary() || Some(*at) == after_compacted);
    let rewrites: Vec<_> = rewrites.filter_map(|(_, message)| message.time).collect();
    let mut seen = HashMap::new();
    messages.retain(|message| {
        let Some(time) = message.time.filter(|_| !rewrites.is_empty()) else { return true };
        let keys: Vec<_> = message.calls.iter().map(|(key, _)| key).collect();
        let what = Json::of(&(&message.role, &message.text, &message.answers, keys));
        let Some(last) = seen.insert(what.text().to_owned(), time) else { return true };
        last < time && rewrites.iter().all(|it| it.duration_since(time).abs() > REWRITE_SPAN)
    });
    messages
}

/// A summary begins with a long paragraph on how the model should take it.
fn without_preamble(summary: &str) -> &str {
    summary.split_once('\n').map_or(summary, |(_, rest)| rest)
}

fn call(tool: String, input: Option<Json>) -> Call {
    let mut call = Call::new(tool, input);
    if matches!(&*call.tool, "write_file" | "patch") {
        call.files = payload::edited_files(&call.input);
    }
    call
}

/// A result's text, and whether it failed. Hermes's own tools answer in JSON.
fn outcome(text: String) -> (String, bool) {
    let Some(result) = Json::parse(text.as_bytes()).ok().and_then(|json| json.to::<Object>())
    else {
        return (text, false);
    };
    let error = result.get::<String>("error").filter(|error| !error.is_empty());
    let failed = error.is_some()
        || result.get("success") == Some(false)
        || result.get::<i64>("exit_code").is_some_and(|code| code != 0);
    let parts: Vec<String> = result.get("output").into_iter().chain(error).collect();
    (if parts.is_empty() { text } else { parts.join("\n") }, failed)
}
