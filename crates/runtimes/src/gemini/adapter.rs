//! Gemini CLI. Its hooks are told no ids, so replies and calls come from the transcript, which is whole at the
//! end of each turn. A prompt is known by its text and how often that has come, so that a hook can store it at once.
//!
//! The transcript has a message again each time that its calls move on. Its `$patch` and `$rewindTo` records
//! change only what the model is shown next, and not what has happened.
//!
//! A compaction and `/chat resume` write earlier messages again, all at once and under new ids, and then a
//! `$patch`. Only the copy of a reply shows what it is, so a user's message is held until the next record.

use std::{
    cell::OnceCell,
    fs,
    path::{Path, PathBuf},
};

use jiff::{SignedDuration, Timestamp};
use loom_schemas::{
    Json, Object, TurnId, Usage, event_type,
    text::{RECALL_CLOSE, RECALL_OPEN},
    turn::Sender,
};
use serde::Deserialize;

use super::{
    RUNTIME,
    results::{answered, answers_in},
};
use crate::{
    adapter::{Adapter, Handled, HookActions, Skip},
    claude_code::answer_as_claude_code,
    parent,
    recorder::{Recorder, UserMessage, has, parse, payload, without_context},
};

/// What follows this in a prompt is the files that it names with `@`.
const ATTACHED: &str = "--- Content from referenced files ---";
/// One copy follows another within this span.
const REWRITE_SPAN: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    session_id: Option<String>,
    kind: String,
    directories: Vec<String>,
    /// Older versions wrote a session as one object.
    messages: Vec<Json>,
    id: String,
    r#type: String,
    #[serde(alias = "startTime")]
    timestamp: Option<Json>,
    content: Option<Json>,
    /// What the person typed, if the model was given more.
    display_content: Option<Json>,
    model: Option<String>,
    tokens: Option<Object>,
    tool_calls: Vec<ToolCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolCall {
    id: String,
    name: String,
    args: Option<Json>,
    status: String,
    result: Option<Vec<Object>>,
    timestamp: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookInput {
    transcript_path: Option<PathBuf>,
    prompt: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Json>,
    tool_response: Option<Object>,
}

#[derive(Default)]
pub(super) struct Gemini {
    /// Until when messages are copies.
    copies_until: Option<Timestamp>,
    held: Vec<Record>,
    has_task: OnceCell<bool>,
}

impl Adapter for Gemini {
    fn recognises(&self, record: &Object) -> bool {
        has(record, "sessionId") && has(record, "projectHash")
    }

    fn read(&mut self, json: &Json, recorder: &mut Recorder) -> Result<(), Skip> {
        let fields: Object = parse(json)?;
        if fields.iter().any(|(key, _)| key.starts_with('$')) {
            self.copies_until.take_if(|_| has(&fields, "$patch"));
            return Ok(());
        }
        let record: Record = parse(json)?;
        let time = record.time();
        if record.is_copied_reply() {
            self.held.retain(|it| it.time().is_some_and(|it| Some(it + REWRITE_SPAN) < time));
            recorder.parser.compactions += u32::from(self.copies_until.is_none());
            self.copies_until = time.map(|time| time + REWRITE_SPAN);
        }
        if self.copies_until.is_some() && time <= self.copies_until {
            return Ok(());
        }
        if record.r#type == "user" {
            self.held.push(record);
            return Ok(());
        }
        self.end(recorder);
        recorder.time = time;
        if record.session_id.is_some() {
            begin(&record, recorder);
            return record.messages.iter().try_for_each(|message| self.read(message, recorder));
        }
        let texts = texts_of(record.content.as_ref());
        let id = recorder.id(&[&record.r#type, &record.id]);
        match (&*record.r#type, &*texts.concat()) {
            ("gemini", text) => step(&id, record, text, recorder),
            ("error", text) => recorder.interrupt(id, text, true),
            ("info", text @ "Request cancelled.") => recorder.interrupt(id, text, false),
            ("info" | "warning", _) => {}
            _ => return Err(Skip::Unknown),
        }
        Ok(())
    }

    fn end(&mut self, recorder: &mut Recorder) {
        for record in std::mem::take(&mut self.held) {
            recorder.time = record.time();
            let [text, typed] =
                [record.content, record.display_content].map(|it| texts_of(it.as_ref()).concat());
            self.prompt(&text, &typed, recorder);
        }
    }

    /// No hook runs while copies are being written.
    fn flush(&mut self, recorder: &mut Recorder) {
        self.end(recorder);
    }

    fn handle(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Handled {
        let input: HookInput = parse(input)?;
        let mut transcript = input.transcript_path;
        let actions = match event {
            "BeforeAgent" => {
                HookActions::prompted(self.prompt(&input.prompt.ok_or(Skip::Broken)?, "", recorder))
            }
            "AfterTool" => {
                let (tool, response) =
                    input.tool_name.zip(input.tool_response).ok_or(Skip::Broken)?;
                if tool == "invoke_agent" {
                    transcript =
                        transcript.and_then(|it| last_subagent(&it, &recorder.parser.session));
                }
                let output = texts_of(response.get("llmContent").as_ref()).concat();
                let has_failed = response.get::<Object>("error").is_some();
                recorder.call(
                    TurnId::generate(),
                    answered(tool, input.tool_input, &output, has_failed),
                );
                // Nothing is added to the result of a tool that could not run.
                HookActions { may_inject: !has_failed, ..HookActions::asked_about_call() }
            }
            "AfterAgent" => HookActions::default(),
            "SessionEnd" => HookActions::exited(),
            _ => return Err(Skip::Unknown),
        };
        Ok(HookActions { transcript, ..actions })
    }

    fn answer(&self, event: &str, context: &str, warning: Option<&str>) -> String {
        answer_as_claude_code(event, context, warning)
    }
}

impl Gemini {
    /// Records a user's message, and returns its words if it has any. `typed` is empty unless it is known.
    fn prompt(&self, text: &str, typed: &str, recorder: &mut Recorder) -> Option<String> {
        // Context from a hook is joined to the words with nothing between.
        let text = text.replace("<hook_context>", "\n<hook_context>");
        let text = without_context(text.split(ATTACHED).next().unwrap_or_default());
        if text.is_empty() {
            return None;
        }
        recorder.parser.is_headless =
            recorder.is_live && *self.has_task.get_or_init(|| parent::has_task(RUNTIME.program()));
        let agent =
            if recorder.parser.is_subagent { recorder.parser.turn.clone() } else { String::new() };
        let id = recorder.next_id(&[event_type::PROMPT, &agent, text]);
        // A custom command or a hook may have put its own text in the person's place. Only a path after `@`
        // is rewritten in words that are still theirs.
        let is_theirs = match without_context(typed).split_once('@') {
            Some((before, _)) => text.starts_with(before),
            None => typed.is_empty() || text == without_context(typed),
        };
        recorder.end_turn();
        recorder.message(id, &UserMessage::of([text]), (!is_theirs).then_some(Sender::Runtime));
        Some(text.into())
    }
}

impl Record {
    fn time(&self) -> Option<Timestamp> {
        payload::time(self.timestamp.as_ref())
    }

    fn is_copied_reply(&self) -> bool {
        let has_parts = || self.content.as_ref().and_then(Json::to::<Vec<Json>>).is_some();
        self.r#type == "gemini" && self.model.is_none() && has_parts()
    }
}

/// A session's file is `PROJECT/chats/NAME.jsonl`, and a subagent's `PROJECT/chats/SESSION/NAME.jsonl`.
fn begin(header: &Record, recorder: &mut Recorder) {
    let (path, own) =
        (recorder.path.clone().unwrap_or_default(), header.session_id.clone().unwrap_or_default());
    let is_subagent = header.kind == "subagent";
    let parent = path.parent().and_then(Path::file_name).filter(|it| is_subagent && *it != "chats");
    recorder.session(parent.and_then(|name| name.to_str()).unwrap_or(&own));
    (recorder.parser.is_subagent, recorder.parser.turn) = (is_subagent, own);
    let root =
        path.ancestors().take(4).find_map(|it| fs::read_to_string(it.join(".project_root")).ok());
    recorder.enter(root.as_ref().or(header.directories.first()).map_or("", |it| it.trim()), None);
}

/// One request to the model, with those of its calls that have ended.
fn step(id: &TurnId, record: Record, text: &str, recorder: &mut Recorder) {
    let count = |key| record.tokens.as_ref().and_then(|it| it.get::<u64>(key)).unwrap_or(0);
    let (input, output) = (count("input") + count("tool"), count("output") + count("thoughts"));
    recorder.parser.model = record.model;
    let tokens = TurnId::derive(&[id, event_type::USAGE]);
    let is_new = !recorder.is_at(&tokens);
    recorder.count(tokens, Usage::of_inclusive(input, count("cached"), 0, output), None);
    if is_new {
        recorder.reply(id.clone(), &with_frames(text));
        recorder.settle();
    }
    for call in record.tool_calls {
        let Some(result) =
            call.result.filter(|_| ["success", "error", "cancelled"].contains(&&*call.status))
        else {
            continue;
        };
        let responses = result
            .iter()
            .filter_map(|part| part.get::<Object>("functionResponse")?.get::<Object>("response"));
        let output: String = responses
            .filter_map(|it| it.get::<String>("output").or_else(|| it.get("error")))
            .collect();
        let mut ended = answered(call.name, call.args, &output, call.status != "success");
        ended.is_refused = call.status == "cancelled";
        recorder.time = payload::time(call.timestamp.as_ref()).or(recorder.time);
        let (id, answers) = (TurnId::derive(&[id, &call.id]), answers_in(&ended));
        let typed = payload::typed_among(&answers, &ended.input);
        recorder.call(id.clone(), ended);
        recorder.typed_into(id, &typed, true);
    }
}

/// A string, or the texts among a list of parts.
fn texts_of(content: Option<&Json>) -> Vec<String> {
    let Some(content) = content else { return Vec::new() };
    let parts = || content.to::<Vec<Object>>().unwrap_or_default();
    let words = |part: &Object| part.get("text").filter(|_| part.get("thought") != Some(true));
    content.to().map_or_else(|| parts().iter().filter_map(words).collect(), |text| vec![text])
}

/// Gemini CLI escapes a briefing's frame, by which it is known when a model repeats it.
fn with_frames(text: &str) -> String {
    [RECALL_OPEN, RECALL_CLOSE].iter().fold(text.to_owned(), |text, tag| {
        text.replace(&tag.replace('<', "&lt;").replace('>', "&gt;"), tag)
    })
}

fn last_subagent(transcript: &Path, session: &str) -> Option<PathBuf> {
    let files = fs::read_dir(transcript.with_file_name(session)).ok()?.flatten();
    Some(files.max_by_key(|file| file.metadata().and_then(|it| it.modified()).ok())?.path())
}
