//! Hermes Agent. Its database is read as an export is.
//!
//! It stores no id that its hooks are told, and some providers' call ids are counters. So
//! everything is known by what it is and how often that has come in the session.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    Json, Object, Usage, event_type,
    turn::{Call, Sender},
};
use serde::Deserialize;

use super::headless::{has_query, is_for_programs};
use super::{RUNTIME, database::hermes_session};
use crate::{
    adapter::{Adapter, Handled, HookActions, Save, Skip},
    recorder::{Recorder, UserMessage, has, parse, payload},
};

const SUMMARY_MARKS: [&str; 3] = ["[CONTEXT COMPACTION", "[CONTEXT SUMMARY]", "[PRIOR CONTEXT"];
/// The messages that a compaction writes again all get their times within this span.
const REWRITE_SPAN: SignedDuration = SignedDuration::from_secs(1);
/// How Hermes begins its own messages.
const OPENINGS: [&str; 2] = ["[System: ", "[IMPORTANT: "];

#[derive(Deserialize)]
struct SessionInfo {
    id: String,
    cwd: Option<String>,
    #[serde(rename = "parent_session_id")]
    parent: Option<String>,
    source: Option<String>,
    end_reason: Option<String>,
    started_at: Option<Json>,
    model: Option<String>,
    git_branch: Option<String>,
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
struct HookInput {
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
    turn_id: Option<String>,
    error: Option<Object>,
    retryable: Option<bool>,
    retry_count: Option<u32>,
    max_retries: Option<u32>,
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
        let SessionInfo {
            id,
            cwd,
            parent,
            source,
            end_reason,
            started_at,
            model,
            git_branch,
            messages,
        } = parse(record)?;
        recorder.session(&id);
        let folder = cwd.or_else(|| self.folders.get(&parent?).cloned()).unwrap_or_default();
        recorder.time = payload::time(started_at.as_ref());
        recorder.enter(&folder, None);
        self.folders.insert(id, folder);
        recorder.parser.is_subagent = source.as_deref() == Some("subagent");
        recorder.parser.is_scheduled = source.as_deref() == Some("cron");
        // That is how `hermes -z` ends.
        recorder.parser.is_headless = is_for_programs(source.as_deref())
            || (source.as_deref() == Some("cli") && end_reason.as_deref() == Some("agent_close"));
        (recorder.parser.model, recorder.parser.branch) =
            (model, git_branch.filter(|git_branch| !git_branch.is_empty()));
        let readable = Message::all(&messages);
        recorder.found.extend((readable.len()..messages.len()).map(|_| Skip::Broken.into()));
        for message in without_copies(readable) {
            message.record(recorder);
        }
        record_totals(&parse(record)?, recorder);
        recorder.end_session();
        Ok(())
    }

    fn handle(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Handled {
        let HookInput { tool_name, tool_input, extra } = parse(input)?;
        let text = |given: &Option<Json>| given.as_ref().map(payload::text).unwrap_or_default();
        let mut history = Message::all(&extra.conversation_history.unwrap_or_default());
        recorder.parser.model = extra.model.or(recorder.parser.model.take());
        let mut actions = HookActions::default();
        match event {
            "pre_llm_call" => {
                recorder.parser.is_subagent = extra.platform.as_deref() == Some("subagent");
                recorder.parser.is_scheduled = extra.platform.as_deref() == Some("cron");
                recorder.parser.is_headless = is_for_programs(extra.platform.as_deref())
                    || (extra.platform.as_deref() == Some("cli") && has_query());
                let prompt = text(&extra.user_message);
                history.pop_if(|last| last.role == "user");
                let summary = history.iter().rfind(|it| it.is_summary()).map(|it| it.text.clone());
                if recorder.parser.occurrences.is_empty() {
                    // A resumed session's past has to be counted.
                    for message in history {
                        message.record(recorder);
                    }
                    recorder.end(false);
                    recorder.found.clear();
                }
                // No hook tells of a compaction, but it leaves a summary behind.
                if let Some(summary) =
                    summary.filter(|summary| recorder.parser.occurrences.count(&[summary]) == 1)
                {
                    actions.has_forgotten = true;
                    actions.save =
                        Some(Save::Compaction(Some(without_preamble(&summary).to_owned())));
                }
                Message::said("user", prompt.clone()).record(recorder);
                (actions.may_inject, actions.prompt) = (!recorder.parser.is_subagent, Some(prompt));
                actions.is_start = extra.is_first_turn;
            }
            "post_tool_call" => {
                let call = call(tool_name.ok_or(Skip::Broken)?, tool_input);
                let key = extra.tool_call_id.unwrap_or_default();
                let id = recorder.next_id(&[event_type::TOOL_CALL, &key, &call.tool]);
                recorder.start(&key, id, call);
                finish(
                    &key,
                    text(&extra.result),
                    extra.status.is_some_and(|status| status != "ok"),
                    recorder,
                );
            }
            "post_llm_call" => {
                let turn = history.iter().rposition(|it| it.role == "user").unwrap_or_default();
                let replies = history.drain(turn..).filter(|message| message.role == "assistant");
                let mut replies: Vec<_> = replies.filter(|message| !message.is_summary()).collect();
                if replies.last().is_none_or(|last| !last.calls.is_empty()) {
                    replies.push(Message::said("assistant", text(&extra.assistant_response)));
                }
                for reply in replies {
                    Message::said("assistant", reply.text).record(recorder);
                }
                record_live_totals(recorder);
                if !recorder.parser.is_subagent {
                    recorder.place_turn();
                }
            }
            "on_session_finalize" => {
                record_live_totals(recorder);
                actions.save = Some(Save::Exit);
            }
            "api_request_error" => {
                let error = extra.error.and_then(|error| error.get::<String>("message"));
                if let Some(error) = error.filter(|_| {
                    extra.retryable == Some(false)
                        || extra
                            .retry_count
                            .zip(extra.max_retries)
                            .is_some_and(|(tries, most)| tries + 1 >= most)
                }) {
                    let id =
                        recorder.id(&[event_type::INTERRUPT, &extra.turn_id.unwrap_or_default()]);
                    recorder.interrupt(id, &error, true);
                }
            }
            _ => return Err(Skip::Unknown),
        }
        Ok(actions)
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
                let id = recorder.next_id(&[event_type::PROMPT, text]);
                let mut message = UserMessage::of([text]);
                if OPENINGS.iter().any(|opening| message.typed.starts_with(opening)) {
                    message.sent = Some((Sender::Runtime, std::mem::take(&mut message.typed)));
                }
                recorder.end_turn();
                recorder.message(id, &message, None);
            }
            "assistant" => {
                let id = recorder.next_id(&[event_type::MODEL_RESPONSE, text]);
                recorder.reply(id, text);
                recorder.settle();
                for (key, call) in self.calls {
                    let id = recorder.next_id(&[event_type::TOOL_CALL, &key, &call.tool]);
                    recorder.start(&key, id, call);
                }
            }
            "tool" => finish(&self.answers, self.text, false, recorder),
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
        last < time && rewrites.iter().all(|other| other.duration_since(time).abs() > REWRITE_SPAN)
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

/// Gives a call its result. Hermes's own tools answer in JSON.
fn finish(key: &str, text: String, failed: bool, recorder: &mut Recorder) {
    let Some(result) = Json::parse(text.as_bytes()).ok().and_then(|json| json.to::<Object>())
    else {
        recorder.finish(key, text, failed);
        return;
    };
    let error = result.get::<String>("error").filter(|error| !error.is_empty());
    if let Some((refusal, words)) = error.as_deref().and_then(refusal) {
        return recorder.refuse(key, refusal.to_owned(), words, false);
    }
    let failed = failed
        || error.is_some()
        || result.get("success") == Some(false)
        || result.get::<i64>("exit_code").is_some_and(|code| code != 0);
    let parts = result.get::<String>("output").into_iter().chain(error);
    let output = parts.reduce(
        |output, error| if output.is_empty() { error } else { format!("{output}\n{error}") },
    );
    recorder.finish(key, output.unwrap_or(text), failed);
}

/// The runtime's part of a refused call's error, and the words that the person typed.
fn refusal(error: &str) -> Option<(&str, &str)> {
    let (own, rest) = error.split_once(" Reason given by the user: \"")?;
    let is_refusal = own.starts_with("BLOCKED: ")
        && own.ends_with(" denied by user.")
        && own.split(' ').count() <= 7;
    Some((own, rest.rsplit_once("\". The user ")?.0)).filter(|_| is_refusal)
}

/// Hermes keeps only a session's totals, so they are one entry, which is corrected as they grow.
fn record_totals(session: &Object, recorder: &mut Recorder) {
    let count = |key| session.get(key).unwrap_or(0);
    let usage = Usage {
        input: count("input_tokens"),
        cache_read: count("cache_read_tokens"),
        cache_write: count("cache_write_tokens"),
        output: count("output_tokens"),
        cache_write_1h: 0,
    };
    if usage.total() > 0 {
        let (id, spend) = (
            recorder.id(&[event_type::USAGE]),
            recorder.spend(usage, session.get("actual_cost_usd")),
        );
        recorder.record_tokens(id, &spend);
    }
}

/// No hook is told the totals.
fn record_live_totals(recorder: &mut Recorder) {
    let mut databases = RUNTIME.history().into_iter().filter(|path| path.is_file());
    if let Some(session) =
        databases.find_map(|path| hermes_session(&path, &recorder.parser.session))
    {
        record_totals(&session, recorder);
    }
}
