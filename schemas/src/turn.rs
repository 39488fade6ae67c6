//! The entry shapes of an agent's turn, which are the same from every runtime.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::{
    Json, Masker, Name, NewEntry, Object, TurnId, event_type,
    mask::masked_input,
    text::{one_line, shorten, without_recall},
};

/// A longer prompt or reply is kept whole in `raw`.
const CONTENT_BYTES: usize = 4000;
const SUMMARY_BYTES: usize = 240;
/// Even if every byte needs escaping, an input and an output of this size fit in one entry.
const PAYLOAD_BYTES: usize = 480 << 10;
/// Longer than any credential.
const MARGIN_BYTES: usize = 32 << 10;
/// The levels of an entry that are above a call's input, with some to spare.
const INPUT_DEPTH: usize = 4;

/// The arguments in which tools take a shell's command or a script, and those in which they take a path.
pub(crate) const COMMAND_KEYS: [&str; 3] = ["command", "cmd", "code"];
pub(crate) const PATH_KEYS: [&str; 10] = [
    "file_path",
    "filePath",
    "notebook_path",
    "path",
    "paths",
    "file",
    "filename",
    "absolute_path",
    "workdir",
    "cwd",
];

/// The names of Loom's MCP tools. Runtimes put a prefix before them.
const OWN_TOOLS: [&str; 9] = [
    "loom_append",
    "loom_get",
    "loom_lens",
    "loom_query",
    "loom_retract",
    "loom_search",
    "rig_anchor_load",
    "rig_exec",
    "rig_heartbeat",
];
/// The commands of `loom` that print what is stored.
const READING_COMMANDS: [&str; 9] =
    ["anchor", "drift", "export", "fleet", "heartbeat", "lens", "log", "search", "show"];
const RECALLED: &str = "[recalled from the loom, and not stored again]";

/// What the entries of one moment of a session have in common.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Origin {
    /// The entity.
    pub source: Name,
    /// The runtime.
    pub runtime: Name,
    /// What captured it, for `provenance.written_by`.
    pub written_by: &'static str,
    /// The session.
    pub session: Option<String>,
    /// The project.
    pub project: Option<String>,
    /// When it happened.
    pub time: Option<Timestamp>,
    /// The model, for `provenance.model`.
    pub model: Option<String>,
    /// The group that may read them.
    pub group: Option<String>,
    /// Masks a text before it is cut, since nothing can tell half of a secret from ordinary text.
    pub masker: Masker,
}

/// A tool call, with its result if it got one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub input: Json,
    /// Its result.
    pub output: Option<String>,
    /// Whether it failed.
    pub failed: bool,
    /// The files that it changes, unless it fails or gets no result.
    pub files: Vec<String>,
}

impl Origin {
    /// With nothing else known yet.
    pub fn new(source: Name, runtime: Name, written_by: &'static str) -> Self {
        let (session, project, time, model, group, masker) = Default::default();
        Self { source, runtime, written_by, session, project, time, model, group, masker }
    }

    /// A prompt, a reply or another event that is only words. `None` if all of them were recalled.
    pub fn said(&self, id: TurnId, event_type: &'static str, text: &str) -> Option<NewEntry> {
        let text = without_recall(text);
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        if text.len() <= CONTENT_BYTES {
            return Some(self.entry(id, event_type, text));
        }
        let is_typed = event_type != event_type::MODEL_RESPONSE;
        let text = if is_typed { Masker::off().mask_words(text) } else { Masker::off().mask(text) };
        let start = start_of(&text, &self.masker);
        let mut entry = self.entry(id, event_type, &shorten(&start, CONTENT_BYTES));
        entry.raw = Some(Json::of(&cut(&text, &self.masker)));
        Some(entry)
    }

    /// A tool call. `None` for a call of Loom's own tools, which would only repeat what it holds.
    pub fn called(&self, id: TurnId, call: &Call) -> Option<NewEntry> {
        if OWN_TOOLS.iter().any(|own| call.tool.ends_with(own)) {
            return None;
        }
        let mut masked = Call::new(&call.tool, Some(masked_input(&self.masker, &call.input)));
        masked.files.clone_from(&call.files);
        let mut entry = self.entry(id, event_type::TOOL_CALL, &masked.summary());
        let mut raw = Object::default();
        match call.input.text() {
            input if input.len() > PAYLOAD_BYTES || !call.input.fits_at_depth(INPUT_DEPTH) => {
                raw.set("input", &cut(masked.input.text(), &self.masker));
            }
            _ => raw.set("input", &call.input),
        }
        let output = call.output.as_deref().map(|output| match without_recall(output) {
            _ if call.reads_the_loom() && !call.failed => RECALLED.into(),
            Cow::Owned(rest) if rest.trim().is_empty() => RECALLED.into(),
            own => own,
        });
        raw.set("output", &output.as_deref().map(|output| cut(output, &self.masker)));
        entry.raw = Some(Json::of(&raw));
        entry.context.set("tool", &call.tool);
        entry.context.set("failed", &call.failed);
        let has_worked = call.output.is_some() && !call.failed;
        entry.context.set("files", if has_worked { &call.files[..] } else { &[] });
        Some(entry)
    }

    /// An entry of any type, with `content` as it is.
    pub fn entry(&self, id: TurnId, event_type: &'static str, content: &str) -> NewEntry {
        let mut entry = NewEntry::new(self.source.clone(), content);
        entry.turn_id = Some(id);
        entry.event_type = Some(Name::known(event_type));
        entry.runtime = Some(self.runtime.clone());
        entry.ts_utc = self.time;
        entry.session_id.clone_from(&self.session);
        entry.project.clone_from(&self.project);
        entry.group.clone_from(&self.group);
        entry.provenance.set("written_by", self.written_by);
        if let Some(model) = &self.model {
            entry.provenance.set("model", model);
        }
        entry
    }
}

impl Call {
    /// A call that has no result yet.
    pub fn new(tool: impl Into<String>, input: Option<Json>) -> Self {
        let input = input.unwrap_or_else(|| Json::of(&Object::default()));
        Self { tool: tool.into(), input, output: None, failed: false, files: Vec::new() }
    }

    /// The same call, with its result.
    #[must_use]
    pub fn answered(self, output: String, failed: bool) -> Self {
        Self { output: Some(output), failed, ..self }
    }

    /// The shell command or script that it runs, if it runs one.
    fn command(&self) -> Option<String> {
        let Some(arguments) = self.input.to::<Object>() else { return self.input.to() };
        COMMAND_KEYS.iter().find_map(|key| {
            // Words, as in `["bash", "-lc", "make"]`.
            let words = || match arguments.get::<Vec<String>>(key)?.as_slice() {
                [_, flag, script] if flag.starts_with('-') && flag.ends_with('c') => {
                    Some(script.clone())
                }
                words => Some(words.join(" ")),
            };
            arguments.get(key).or_else(words)
        })
    }

    /// What may be paths in it: arguments, the words of its command, and the files that its output quotes.
    pub fn paths(&self) -> Vec<String> {
        let arguments: Object = self.input.to().unwrap_or_default();
        let argument = |key| arguments.get(key).map(|it| vec![it]).or_else(|| arguments.get(key));
        let command = self.command().unwrap_or_default();
        let is_separator = |c: char| c.is_whitespace() || ";&|()<>=`\"'".contains(c);
        // A path with a space in it is quoted.
        let quoted =
            ['"', '\''].into_iter().flat_map(|mark| command.split(mark).skip(1).step_by(2));
        let cited = self.output.iter().flat_map(|output| output.lines());
        let cited =
            cited.filter_map(|line| Some(line.split_once(':')?.0)).filter(|it| !it.contains(' '));
        let words =
            command.split(is_separator).chain(quoted).chain(cited.filter(|it| it.contains('/')));
        let words =
            words.filter(|word| !word.is_empty() && word.len() <= crate::limits::LABEL_BYTES);
        (PATH_KEYS.into_iter().filter_map(argument).flatten())
            .chain(self.files.iter().cloned())
            .chain(words.map(str::to_owned))
            .collect()
    }

    /// The tool and its main argument, as in `Bash: cargo test`.
    pub fn summary(&self) -> String {
        const MAIN: [&str; 8] = [
            "file_path",
            "filePath",
            "notebook_path",
            "pattern",
            "url",
            "query",
            "description",
            "path",
        ];
        let arguments: Object = self.input.to().unwrap_or_default();
        let main = (!self.files.is_empty())
            .then(|| self.files.join(", "))
            .or_else(|| self.command())
            .or_else(|| MAIN.iter().find_map(|key| arguments.get(key)))
            .or_else(|| self.input.strings().next().map(Cow::into_owned))
            .unwrap_or_default();
        // Going to the folder first says nothing of what was done there.
        let main = main
            .strip_prefix("cd ")
            .and_then(|rest| rest.split_once(" && "))
            .map_or(&*main, |(_, command)| command);
        let separator = if main.trim().is_empty() { "" } else { ": " };
        one_line(
            &format!("{}{separator}{}", self.tool, start_of(main, &Masker::default())),
            SUMMARY_BYTES,
        )
    }

    /// Whether its output is stored memory: from `loom search` and the like, from curl, or from a
    /// script that calls Loom's tools.
    fn reads_the_loom(&self) -> bool {
        let Some(command) = self.command().filter(|_| self.files.is_empty()) else { return false };
        // What follows `<<` is a document, and no command.
        let script = command.split("<<").next().unwrap_or_default();
        script.split([';', '&', '|', '(', '`', '\n']).any(prints_memory)
            || (command.contains("tools.")
                && OWN_TOOLS.iter().any(|own| command.contains(&format!("{own}("))))
    }
}

/// Whether one simple command of a shell's does.
fn prints_memory(command: &str) -> bool {
    match program(command) {
        Some(("loom", Some(subcommand))) => READING_COMMANDS.contains(&subcommand),
        Some(("curl" | "wget", _)) => {
            [":7466/v1/", "LOOM_URL"].iter().any(|sign| command.contains(sign))
        }
        _ => false,
    }
}

/// Whether a script asks a loom to erase a text, and so may hold that text in any form.
pub(crate) fn erases_text(script: &str) -> bool {
    if !script.contains("redact") {
        return false;
    }
    // The lines that follow one with `<<` are a document, and no command.
    let opened = script.find("<<").unwrap_or(script.len());
    let end = script[opened..].find('\n').map_or(script.len(), |length| opened + length);
    let mut commands = script[..end].split([';', '&', '|', '(', '`', '\n']);
    let is_fed = script.contains(['|', '\n']) || script.contains("<<") || script.contains("<(");
    commands.any(|command| match program(command) {
        Some(("loom", Some("redact"))) => {
            let argument =
                command.split_once("--text").map(|(_, it)| it.trim_start_matches([' ', '=']));
            argument.is_some_and(|argument| is_fed || !argument.starts_with('-'))
        }
        Some(("curl" | "wget", _)) => script.contains("/v1/redact") && script.contains("text"),
        _ => false,
    })
}

/// The program that one simple command runs, and its first argument that is no option of Loom's.
fn program(command: &str) -> Option<(&str, Option<&str>)> {
    const LEADING: [&str; 9] =
        ["do", "else", "env", "exec", "if", "sudo", "then", "time", "timeout"];
    let is_leading = |word: &&str| {
        LEADING.contains(word)
            || word.contains('=')
            || word.starts_with(|c: char| c.is_ascii_digit())
    };
    let mut words = command.split_whitespace().skip_while(is_leading);
    let program = words.next()?.trim_matches('"').rsplit('/').next()?;
    while let Some(word) = words.next() {
        match word {
            "--json" | "--no-mask" => {}
            option if option.contains('=') => {}
            option if option.starts_with("--") => drop(words.next()),
            subcommand => return Some((program, Some(subcommand))),
        }
    }
    Some((program, None))
}

fn start_of<'a>(text: &'a str, masker: &Masker) -> Cow<'a, str> {
    masker.mask(&text[..text.floor_char_boundary(CONTENT_BYTES + MARGIN_BYTES)])
}

/// Oversized text keeps its start and its end, where errors usually are.
fn cut<'a>(text: &'a str, masker: &Masker) -> Cow<'a, str> {
    if text.len() <= PAYLOAD_BYTES {
        return text.into();
    }
    // A private part may be of any length, so those go first.
    let text = Masker::off().mask(text);
    if text.len() <= PAYLOAD_BYTES {
        return text;
    }
    // Each half is masked with a margin that then goes, so that no cut falls inside a credential.
    let reach = PAYLOAD_BYTES / 2 + MARGIN_BYTES;
    let start = masker.mask(&text[..text.floor_char_boundary(reach)]);
    let end = masker.mask(&text[text.ceil_char_boundary(text.len() - reach)..]);
    let start = &start[..start.floor_char_boundary(start.len().saturating_sub(MARGIN_BYTES))];
    let end = &end[end.ceil_char_boundary(MARGIN_BYTES)..];
    let missing = text.len().saturating_sub(start.len() + end.len());
    format!("{start}\n[… {missing} bytes cut by loom …]\n{end}").into()
}

/// One name for a repository, by whichever protocol it was cloned, and without any credentials.
pub fn project_of_remote(url: &str) -> Option<String> {
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => url.split_once(':')?,
    };
    let host = authority.rsplit('@').next()?.split(':').next().filter(|host| !host.is_empty())?;
    let path = path.trim_matches('/');
    Some(format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path)).to_lowercase())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_to_clone_gives_one_name() {
        for url in [
            "https://example.com/Acme/edge.git",
            "https://bot:hunter2@example.com/acme/edge/",
            "git@example.com:acme/edge.git",
            "ssh://git@example.com:2222/acme/edge",
        ] {
            assert_eq!(project_of_remote(url).unwrap(), "example.com/acme/edge");
        }
        assert_eq!(project_of_remote("/srv/git/edge.git"), None);
    }

    #[test]
    fn only_commands_that_print_memory_read_the_loom() {
        let reads = |command: &str| {
            Call::new("Bash", Some(Json::of(&json!({"command": command})))).reads_the_loom()
        };
        for command in [
            "loom --entity a search nginx",
            "for q in a b; do timeout 5 loom search $q; done",
            "cd /srv && LOOM_ENTITY=a ~/bin/loom --json log | head",
            "curl -s 'localhost:7466/v1/search?q=x'",
            "text(await tools.loom.loom_search({query: 'x'}))",
        ] {
            assert!(reads(command), "{command}");
        }
        for command in [
            "git log loom",
            "cd loom && git show",
            "loom append the search page",
            "git commit -F - <<E\nloom search is fast\nE",
            "rg 'loom_get('",
        ] {
            assert!(!reads(command), "{command}");
        }
    }

    #[test]
    fn no_cut_leaves_part_of_a_credential() {
        let key = format!("ghp_{}", "aB3x".repeat(9));
        for shift in [0, 12, 24, 36] {
            let side = " ".repeat(PAYLOAD_BYTES / 2 - shift);
            let text = format!("{side}{key}{}{key}{side}", " ".repeat(PAYLOAD_BYTES));
            assert!(!cut(&text, &Masker::default()).contains("aB3x"));
        }
    }
}
