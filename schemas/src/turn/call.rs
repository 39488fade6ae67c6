//! A tool call, and what its input and output plainly say.

use std::{borrow::Cow, sync::OnceLock};

use loom_shell::Script;

use super::start_of;
use crate::{Entry, Json, Masker, Object, text::one_line};

const SUMMARY_BYTES: usize = 240;
/// A longer command is not parsed.
const SCRIPT_BYTES: usize = 256 << 10;

/// The arguments in which tools take a shell's command or a script, and those in which they take a path.
pub(crate) const COMMAND_KEYS: [&str; 3] = ["command", "cmd", "code"];
pub(crate) const PATH_KEYS: [&str; 11] = [
    "file_path",
    "filePath",
    "notebook_path",
    "path",
    "paths",
    "file",
    "filename",
    "absolute_path",
    "workdir",
    "dir_path",
    "cwd",
];

/// A tool call, with its result if it got one.
#[derive(Clone, Debug)]
pub struct Call {
    /// The tool's name.
    pub tool: String,
    /// Its arguments.
    pub input: Json,
    /// Its result.
    pub output: Option<String>,
    /// Whether the runtime says that it failed. [`Call::outcome`] says whether it did.
    pub failed: bool,
    /// Whether the runtime has not said how it ended, so that `failed` tells nothing.
    pub is_unconfirmed: bool,
    /// Whether the runtime says that it was not allowed, in whatever words.
    pub is_refused: bool,
    /// The files that an editing tool changes, unless it fails or gets no result.
    pub files: Vec<String>,
    script: OnceLock<Option<Script>>,
}

/// A commit, as git confirmed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Commit<'a> {
    /// The start of its hash.
    pub hash: &'a str,
    /// The first line of its message.
    pub subject: &'a str,
    /// All that git printed of it on one line.
    pub line: &'a str,
}

impl<'a> Commit<'a> {
    /// Reads a line such as `[main 1a2b3c4] Mend the path`.
    pub fn of_line(line: &'a str) -> Option<Self> {
        let (label, subject) = line.strip_prefix('[')?.split_once("] ")?;
        let (_, hash) = label.rsplit_once(' ')?;
        let is_hash = hash.len() >= 7 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then_some(Self { hash, subject, line })
    }
}

impl Call {
    /// A call that has no result yet.
    pub fn new(tool: impl Into<String>, input: Option<Json>) -> Self {
        let input = input.unwrap_or_else(|| Json::of(&Object::default()));
        let (output, failed, is_unconfirmed, is_refused, files, script) = Default::default();
        Self { tool: tool.into(), input, output, failed, is_unconfirmed, is_refused, files, script }
    }

    /// The call that an entry tells of, whoever wrote it.
    pub fn of(entry: &Entry) -> Self {
        let mut raw: Object = entry.raw.as_ref().and_then(Json::to).unwrap_or_default();
        let tool: String = entry.context.get("tool").unwrap_or_default();
        let mut call = Self::new(tool, raw.take("input"));
        let parts = ["output", "result", "stdout", "stderr"].iter().filter_map(|key| raw.take(key));
        let parts = parts.filter(|part| part.text() != "null");
        let parts: Vec<_> =
            parts.map(|part| part.to().unwrap_or_else(|| part.text().to_owned())).collect();
        let said = entry.context.get::<bool>("failed");
        let is_cut_short = raw.is_empty() && parts.is_empty() && !call.tool.is_empty();
        call.output = (!is_cut_short).then(|| parts.join("\n"));
        call.failed = said == Some(true);
        call.is_refused = entry.context.get("refused") == Some(true);
        // Loom once stored a command that Codex had left running as one that had ended well.
        call.is_unconfirmed =
            entry.runtime == "codex" && entry.provenance.get::<Json>("reading").is_none();
        call
    }

    /// Gives the call its result.
    pub fn answered(self, output: String, failed: bool) -> Self {
        Self { output: Some(output), failed, is_unconfirmed: false, ..self }
    }

    /// Gives the call what it has printed, with no word of how it ended.
    pub fn unconfirmed(self, output: String) -> Self {
        Self { is_unconfirmed: true, ..self.answered(output, false) }
    }

    /// The shell's command line that it runs, if it runs one.
    pub(super) fn script(&self) -> Option<&Script> {
        let parse = || {
            let arguments: Object = self.input.to()?;
            let is_shell = self.files.is_empty() && arguments.get::<Json>("code").is_none();
            let command = self.command().filter(|it| is_shell && it.len() <= SCRIPT_BYTES)?;
            Some(Script::parse(&command))
        };
        self.script.get_or_init(parse).as_ref()
    }

    /// The folder that its arguments name for its command.
    pub(super) fn workdir(&self) -> Option<String> {
        let arguments: Object = self.input.to()?;
        ["workdir", "cwd", "dir_path"].iter().find_map(|key| arguments.get(key))
    }

    /// Whether it runs a command such as `git commit`.
    pub fn runs(&self, command: &str) -> bool {
        command.split(' ').all(|word| self.input.text().contains(word))
            && self.script().is_some_and(|script| script.runs(command))
    }

    /// The commits that it made.
    pub fn commits(&self) -> Vec<Commit<'_>> {
        let commits =
            ["git commit", "git cherry-pick", "git revert"].iter().any(|it| self.runs(it));
        let lines = self.output.iter().filter(|_| commits).flat_map(|output| output.lines());
        lines.map(str::trim).filter_map(Commit::of_line).collect()
    }

    /// The shell command or script that it runs, if it runs one.
    pub fn command(&self) -> Option<String> {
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
}
