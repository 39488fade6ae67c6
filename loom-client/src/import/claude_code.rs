//! Claude Code's session transcripts.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    path::Path,
};

use loom_schemas::{Json, Name, Object, Piece, TurnId, event_type, time::parse_time};
use serde::Deserialize;

use super::{
    Adapter, Found, Occurrences, Options,
    turn::{Call, Origin},
};
use crate::repository_of;

const RUNTIME: &str = "claude-code";
const EDITING_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "Write", "NotebookEdit"];
/// Text that the runtime puts in a user's message, and no person typed.
const INJECTED: [&str; 7] = [
    "<local-command-",
    "<system-reminder>",
    "<task-notification>",
    "<ide_",
    "<bash-std",
    "<bash-input>",
    "<user-prompt-submit-hook>",
];

pub(super) fn is_record(record: &Object) -> bool {
    let has = |key| record.iter().any(|(name, _)| name == key);
    has("type")
        && (has("sessionId") || has("leafUuid") || has("snapshot"))
        && !has("source")
        && !has("turn_id")
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    r#type: String,
    uuid: Option<String>,
    session_id: Option<String>,
    prompt_id: Option<String>,
    timestamp: Option<String>,
    cwd: Option<String>,
    is_sidechain: bool,
    is_meta: bool,
    is_compact_summary: bool,
    origin: Option<Object>,
    message: Option<Message>,
    attachment: Option<Object>,
}

#[derive(Deserialize)]
struct Message {
    model: Option<String>,
    content: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    text: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Json>,
    tool_use_id: Option<String>,
    content: Option<Json>,
    is_error: Option<bool>,
}

/// Content is a string or a list of blocks.
fn blocks(content: &Json) -> Vec<Block> {
    match content.to::<String>() {
        Some(text) => vec![Block { r#type: "text".into(), text: Some(text), ..Block::default() }],
        None => content.to::<Vec<Json>>().unwrap_or_default().iter().filter_map(Json::to).collect(),
    }
}

/// A call that waits for its result.
struct Started {
    line: u64,
    origin: Origin,
    tool: String,
    input: Json,
}

struct Finished {
    output: String,
    failed: bool,
}

#[derive(Default)]
pub(super) struct Session {
    options: Options,
    /// From the first folder named. The working folder moves during a session; its project does not.
    project: Option<String>,
    prompt_id: String,
    /// Whether the runtime has announced a command that it handles itself, such as `/compact`.
    local_command: bool,
    /// The line of the last prompt or reply. A call before it will never get a result.
    last_said: u64,
    records: HashSet<String>,
    occurrences: Occurrences,
    started: HashMap<String, Started>,
    /// A result can be written before its call.
    finished: HashMap<String, Finished>,
}

impl Adapter for Session {
    fn read(&mut self, piece: &Piece, found: &mut VecDeque<Found>) {
        let Some(record) = Json::parse(&piece.bytes).ok().and_then(|json| json.to::<Record>())
        else {
            return found.push_back(Found::Broken);
        };
        // A resumed session can write its earlier records again.
        if record.uuid.as_ref().is_some_and(|uuid| !self.records.insert(uuid.clone())) {
            return;
        }
        let Some(origin) = self.origin(&record) else {
            return found
                .extend(matches!(&*record.r#type, "user" | "assistant").then_some(Found::Broken));
        };
        match (record.r#type.as_str(), &record.message, &record.attachment) {
            ("user", Some(message), _) => {
                self.user(piece.line, &record, &origin, blocks(&message.content), found);
            }
            // The runtime's stand-ins for a reply, such as an API error.
            ("assistant", Some(message), _) if message.model.as_deref() == Some("<synthetic>") => {}
            ("assistant", Some(message), _) => {
                self.assistant(piece.line, &origin, blocks(&message.content), found);
            }
            ("user" | "assistant", None, _) => found.push_back(Found::Broken),
            ("attachment", _, Some(attachment)) => {
                let is = |key, value: &str| attachment.get::<String>(key).as_deref() == Some(value);
                if is("type", "queued_command") && is("commandMode", "prompt") {
                    let typed =
                        attachment.get::<Json>("prompt").and_then(|prompt| typed(&blocks(&prompt)));
                    found.extend(typed.map(|text| {
                        let mut entry = self.said(piece.line, &origin, event_type::PROMPT, &text);
                        entry.context.set("mid_turn", &true);
                        Found::Entry(piece.line, entry)
                    }));
                }
            }
            _ => {}
        }
    }

    fn finish(&mut self, found: &mut VecDeque<Found>) {
        let mut unanswered: Vec<_> = self.started.drain().collect();
        unanswered.sort_by_key(|(_, call)| call.line);
        for (id, call) in unanswered {
            // The first write of an id stands, so a call stored now would never get its result.
            let is_running = self.options.growing && call.line >= self.last_said;
            found.push_back(if is_running { Found::Running } else { tool_call(&id, call, None) });
        }
    }
}

impl Session {
    pub(super) fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    fn origin(&mut self, record: &Record) -> Option<Origin> {
        if self.project.is_none() {
            self.project = record.cwd.as_deref().map(project_of);
        }
        Some(Origin {
            source: self.options.source.clone().unwrap_or_else(|| Name::known(RUNTIME)),
            runtime: Name::known(RUNTIME),
            session: record.session_id.clone()?,
            project: self.project.clone(),
            time: record.timestamp.as_deref().and_then(|time| parse_time(time).ok()),
            model: record.message.as_ref().and_then(|message| message.model.clone()),
        })
    }

    fn user(
        &mut self,
        line: u64,
        record: &Record,
        origin: &Origin,
        blocks: Vec<Block>,
        found: &mut VecDeque<Found>,
    ) {
        if let Some(id) = &record.prompt_id {
            self.prompt_id.clone_from(id);
        }
        let announces_command = blocks
            .iter()
            .filter_map(|block| block.text.as_ref())
            .any(|text| text.starts_with("<local-command-caveat>"));
        let is_local_command = std::mem::replace(&mut self.local_command, announces_command)
            && blocks
                .iter()
                .filter_map(|block| block.text.as_ref())
                .any(|text| text.starts_with("<command-"));
        let sender = record.origin.as_ref().and_then(|origin| origin.get::<String>("kind"));
        if !(record.is_meta || record.is_compact_summary || is_local_command)
            && let Some(text) = typed(&blocks)
        {
            let event_type = if text.starts_with("[Request interrupted") {
                event_type::INTERRUPT
            } else if record.is_sidechain || sender.is_some_and(|kind| kind != "human") {
                // One agent's brief to another is no person's prompt.
                event_type::COORDINATION
            } else {
                event_type::PROMPT
            };
            found.push_back(Found::Entry(line, self.said(line, origin, event_type, &text)));
        }

        for block in blocks {
            let Some(id) = block.tool_use_id else { continue };
            let result = Finished {
                output: output(block.content.as_ref()),
                failed: block.is_error == Some(true),
            };
            match self.started.remove(&id) {
                Some(call) => found.push_back(tool_call(&id, call, Some(result))),
                None => drop(self.finished.insert(id, result)),
            }
        }
    }

    fn assistant(
        &mut self,
        line: u64,
        origin: &Origin,
        blocks: Vec<Block>,
        found: &mut VecDeque<Found>,
    ) {
        for block in blocks {
            match (block.r#type.as_str(), block.text, block.id, block.name) {
                ("text", Some(text), ..) if !text.trim().is_empty() => {
                    found.push_back(Found::Entry(
                        line,
                        self.said(line, origin, event_type::MODEL_RESPONSE, text.trim()),
                    ));
                }
                ("tool_use", _, Some(id), Some(tool)) => {
                    let input = block.input.unwrap_or_else(|| Json::of(&Object::default()));
                    let call = Started { line, origin: origin.clone(), tool, input };
                    match self.finished.remove(&id) {
                        Some(result) => found.push_back(tool_call(&id, call, Some(result))),
                        None => drop(self.started.insert(id, call)),
                    }
                }
                _ => {}
            }
        }
    }

    /// The id holds the text because several prompts can share a prompt id, and no time because a
    /// hook, which should derive the same id, is told none.
    fn said(
        &mut self,
        line: u64,
        origin: &Origin,
        event_type: &'static str,
        text: &str,
    ) -> Box<loom_schemas::NewEntry> {
        self.last_said = line;
        let id =
            self.occurrences.id(&[RUNTIME, &origin.session, event_type, &self.prompt_id, text]);
        Box::new(origin.said(id, event_type, text))
    }
}

fn tool_call(
    id: &str,
    Started { line, origin, tool, input }: Started,
    result: Option<Finished>,
) -> Found {
    let changed = result.as_ref().is_some_and(|result| !result.failed)
        && EDITING_TOOLS.contains(&tool.as_str());
    let arguments = input.to::<Object>().filter(|_| changed).unwrap_or_default();
    let files =
        ["file_path", "notebook_path"].iter().filter_map(|key| arguments.get(key)).collect();
    let failed = result.as_ref().is_some_and(|result| result.failed);
    let call = Call { tool, input, output: result.map(|result| result.output), failed, files };
    let id = TurnId::derive(&[RUNTIME, &origin.session, event_type::TOOL_CALL, id]);
    Found::Entry(line, Box::new(origin.called(id, &call)))
}

/// What a person typed, if anything. A slash command is put back as it was typed.
fn typed(blocks: &[Block]) -> Option<String> {
    let texts = blocks.iter().filter_map(|block| Some(block.text.as_ref()?.trim()));
    let own: Vec<_> =
        texts.filter(|text| !INJECTED.iter().any(|tag| text.starts_with(tag))).collect();
    let text = own.join("\n");
    let tagged = |tag: &str| {
        Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0)
    };
    let text = match tagged("command-name").filter(|_| text.starts_with("<command-")) {
        Some(name) => format!("{name} {}", tagged("command-args").unwrap_or_default()),
        None => text,
    };
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A result's text. An image or the like is only named.
fn output(content: Option<&Json>) -> String {
    let text = |block: Block| block.text.unwrap_or_else(|| format!("[{}]", block.r#type));
    content.map(blocks).unwrap_or_default().into_iter().map(text).collect::<Vec<_>>().join("\n")
}

fn project_of(cwd: &str) -> String {
    // The runtime's worktrees are often gone by now, and belong to the repository that held them.
    let dir = cwd.split_once("/.claude/worktrees/").map_or(cwd, |(repository, _)| repository);
    let path = Path::new(dir);
    (path.is_absolute() && path.is_dir())
        .then(|| repository_of(path))
        .flatten()
        .unwrap_or_else(|| dir.to_owned())
}
