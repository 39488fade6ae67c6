//! OpenCode, versions 1 and 2. Its databases and its plugin are both read as an export is.

use jiff::Timestamp;
use loom_schemas::{Json, Object, Usage, event_type, turn::Call};
use serde::Deserialize;

use crate::{
    adapter::{Adapter, Handled, HookActions, Skip},
    recorder::{Recorder, has, parse, payload},
};

const SUBAGENT: &str = "subagent";
const EDITING_TOOLS: [&str; 5] = ["edit", "multiedit", "write", "patch", "apply_patch"];

const REFUSAL: &str =
    "The user rejected permission to use this specific tool call with the following feedback:";

#[derive(Deserialize)]
struct Export {
    info: SessionInfo,
    messages: Vec<Json>,
}

#[derive(Deserialize)]
struct SessionInfo {
    id: String,
    #[serde(rename = "parentID", alias = "parent_id")]
    parent: Option<String>,
    directory: Option<String>,
    location: Option<Object>,
    title: Option<String>,
    #[serde(alias = "fork_session_id")]
    fork: Option<Json>,
    time: Option<Object>,
    time_created: Option<Json>,
}

impl SessionInfo {
    /// When it was forked, if it was. Its earlier messages are copies of its parent's.
    fn forked(&self) -> Option<Timestamp> {
        let is_named_so = self.title.as_ref().is_some_and(|title| title.contains("(fork #"));
        self.created().filter(|_| is_named_so || self.fork.is_some())
    }

    fn created(&self) -> Option<Timestamp> {
        let created = self.time_created.clone().or_else(|| self.time.as_ref()?.get("created"));
        payload::time(created.as_ref())
    }
}

/// Version 1 has these fields under `info`, beside `parts`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    info: Option<Box<Message>>,
    id: String,
    #[serde(alias = "type")]
    role: String,
    time: Object,
    #[serde(rename = "modelID")]
    model_id: Option<String>,
    model: Option<Object>,
    summary: Option<Json>,
    text: Option<String>,
    tokens: Option<Object>,
    cost: Option<f64>,
    finish: Option<String>,
    error: Option<Object>,
    #[serde(alias = "content")]
    parts: Vec<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    r#type: String,
    text: String,
    synthetic: bool,
    ignored: bool,
    id: String,
    #[serde(rename = "callID")]
    call_id: Option<String>,
    #[serde(alias = "name")]
    tool: String,
    state: Object,
    time: Object,
}

#[derive(Default, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "they are the plugin's")]
struct HookInput {
    messages: Vec<Json>,
    is_subagent: bool,
    is_headless: bool,
    is_first: bool,
    has_forgotten: bool,
    prompt: Option<String>,
    summary: Option<String>,
}

pub(super) struct OpenCode;

impl Adapter for OpenCode {
    fn recognises(&self, record: &Object) -> bool {
        has(record, "messages") && record.get::<Object>("info").is_some_and(|info| has(&info, "id"))
    }

    fn read(&mut self, record: &Json, recorder: &mut Recorder) -> Result<(), Skip> {
        let Export { info, messages } = parse(record)?;
        recorder.session(&info.id);
        let forked = info.forked();
        recorder.time = info.created();
        let folder = info.directory.or_else(|| info.location?.get("directory"));
        recorder.enter(&folder.unwrap_or_default(), None);
        (recorder.parser.is_subagent, recorder.parser.is_headless) = (info.parent.is_some(), false);
        read_all(&messages, forked, recorder);
        recorder.end_session();
        Ok(())
    }

    fn handle(&mut self, event: &str, input: &Json, recorder: &mut Recorder) -> Handled {
        let HookInput {
            messages,
            is_subagent,
            is_headless,
            is_first,
            has_forgotten,
            prompt,
            summary,
        } = parse(input)?;
        (recorder.parser.is_subagent, recorder.parser.is_headless) = (is_subagent, is_headless);
        read_all(&messages, None, recorder);
        Ok(match event {
            "tool_result" => {
                HookActions::asked_about_call().of_subagent(is_subagent.then_some(SUBAGENT))
            }
            // A subagent is a session of its own, whose first prompt is its task.
            "prompt" if is_subagent && is_first => {
                HookActions { subagent: Some(SUBAGENT.into()), ..HookActions::prompted(None) }
            }
            "prompt" | "message" | "compacted" | "exit" if is_subagent => HookActions::default(),
            "prompt" => {
                HookActions { is_start: is_first, has_forgotten, ..HookActions::prompted(prompt) }
            }
            "message" => HookActions::default(),
            "compacted" => HookActions::compacted(summary),
            "exit" => HookActions::exited(),
            _ => return Err(Skip::Unknown),
        })
    }
}

fn read_all(messages: &[Json], since: Option<Timestamp>, recorder: &mut Recorder) {
    for message in messages {
        let read = parse(message).and_then(|message| read(message, since, recorder));
        recorder.found.extend(read.err().map(Into::into));
    }
}

fn read(
    mut message: Message,
    since: Option<Timestamp>,
    recorder: &mut Recorder,
) -> Result<(), Skip> {
    if let Some(info) = message.info {
        message = Message { parts: message.parts, ..*info };
    }
    let created = payload::time(message.time.get("created").as_ref());
    if created.is_some() && created < since {
        return Ok(());
    }
    let parts: Vec<Part> = message.parts.iter().filter_map(Json::to).collect();
    let broken = message.parts.len() - parts.len();
    recorder.found.extend((0..broken).map(|_| Skip::Broken.into()));
    let is_said = |part: &Part| part.r#type == "text" && !part.synthetic && !part.ignored;
    match &*message.role {
        "" => return Err(Skip::Broken),
        "user" => {
            (recorder.time, recorder.parser.model) = (created, None);
            let texts = parts.iter().filter(|part| is_said(part)).map(|part| &*part.text);
            let text = message.text.unwrap_or_else(|| texts.collect::<Vec<_>>().join("\n"));
            let id = recorder.id(&[event_type::PROMPT, &message.id, text.trim()]);
            // `opencode run` puts quotation marks around its argument.
            let was_headless = recorder.parser.is_headless;
            recorder.parser.is_headless |= text.starts_with('"') && text.trim_end().ends_with('"');
            recorder.prompt(id, &text);
            recorder.parser.is_headless = was_headless;
        }
        "assistant" => {
            recorder.abandon_calls();
            recorder.parser.model = message.model_id.or_else(|| message.model?.get("id"));
            // Text is written as it streams, so it counts once it has ended.
            let is_over = has(&message.time, "completed") || !recorder.may_be_running(created);
            recorder.time = created;
            if let Some(tokens) = message.tokens.filter(|_| is_over) {
                let request = recorder.id(&[
                    event_type::USAGE,
                    &message.id,
                    &created.unwrap_or_default().to_string(),
                ]);
                recorder.count(request, usage(&tokens), message.cost);
            }
            let is_summary = message.summary.is_some_and(|summary| summary.to() == Some(true));
            let is_last = !is_summary && message.finish.as_deref() == Some("stop");
            for part in parts.into_iter().filter(|_| !is_summary) {
                let times = part.state.get("time").unwrap_or_else(|| part.time.clone());
                let began = times.get("start").or_else(|| times.get("created"));
                recorder.time = payload::time(began.as_ref()).or(created);
                if part.r#type == "tool" {
                    tool(&message.id, part, recorder);
                } else if is_said(&part) && (is_over || has(&times, "end")) {
                    let key = [event_type::MODEL_RESPONSE, &message.id, part.text.trim()];
                    let id = recorder.id(&key);
                    recorder.reply(id, &part.text);
                }
            }
            recorder.settle();
            message.error.inspect(|error| interrupt(&message.id, error, recorder));
            if is_last {
                recorder.place_turn();
            }
        }
        _ => {}
    }
    Ok(())
}

fn usage(tokens: &Object) -> Usage {
    let count = |within: &Object, key| within.get::<u64>(key).unwrap_or(0);
    let cache: Object = tokens.get("cache").unwrap_or_default();
    let mut usage = Usage {
        input: count(tokens, "input"),
        cache_read: count(&cache, "read"),
        cache_write: count(&cache, "write"),
        output: count(tokens, "output"),
        cache_write_1h: 0,
    };
    // Some versions count the reasoning within the output, as their total then shows.
    if tokens.get("total") != Some(usage.total()) {
        usage.output = usage.output.saturating_add(count(tokens, "reasoning"));
    }
    usage
}

/// Version 1 has an error's message under `data`.
fn interrupt(message: &str, error: &Object, recorder: &mut Recorder) {
    let kind = error.get::<String>("name").or_else(|| error.get("type")).unwrap_or_default();
    let text = error.get::<Object>("data").as_ref().unwrap_or(error).get::<String>("message");
    let id = recorder.id(&[event_type::INTERRUPT, message]);
    recorder.interrupt(id, text.as_ref().unwrap_or(&kind), !kind.to_lowercase().contains("abort"));
}

fn tool(message: &str, Part { id, call_id, tool, state, .. }: Part, recorder: &mut Recorder) {
    let key = call_id.unwrap_or(id);
    let mut call = Call::new(tool, state.get("input"));
    if EDITING_TOOLS.contains(&&*call.tool) {
        call.files = payload::edited_files(&call.input);
    }
    let id = recorder.id(&[event_type::TOOL_CALL, message, &key]);
    recorder.start(&key, id, call);

    let error: Object = state.get("error").unwrap_or_default();
    let is_denied = error.get::<String>("type").is_some_and(|kind| kind.starts_with("permission."));
    let output = error
        .get("message")
        .or_else(|| ["error", "output", "content"].iter().find_map(|field| state.get(field)));
    let output = output.as_ref().map(payload::text).unwrap_or_default();
    let exit =
        state.get::<Object>("metadata").and_then(|metadata| metadata.get::<Option<i64>>("exit"));
    let words = output.trim_start_matches("Error: ").strip_prefix(REFUSAL);
    match (state.get::<String>("status").as_deref(), words) {
        (Some("error"), Some(words)) => recorder.refuse(&key, REFUSAL.to_owned(), words, false),
        (Some("error"), None) if is_denied => recorder.deny(&key, output),
        (Some("error"), None) => drop(recorder.finish(&key, output, true)),
        // A command that was stopped has no exit code.
        (Some("completed"), _) if exit == Some(None) => {
            recorder.progress(&key, &output, None);
            recorder.abandon(&key);
        }
        (Some("completed"), _) => {
            drop(recorder.finish(&key, output, exit.flatten().is_some_and(|code| code != 0)));
        }
        _ => {}
    }
}
