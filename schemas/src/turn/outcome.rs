//! Whether a call passed, failed, or is not known to have done either.
//!
//! An exit status speaks only for the commands that decide it, and in `make test | tail` that is
//! `tail`. For a test runner, a compiler or a linter whose status is lost, the output is read
//! instead. It can show a failure through any filter. It shows a pass only if no filter could have
//! hidden a failure, and it shows neither if the script also prints text from elsewhere.

use std::collections::BTreeSet;

use loom_shell::{Call as Command, Script};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Call,
    checks::{Kind, Role},
    signs::Signs,
};
use crate::{Entry, text::clip};

const TRIMMED_LINES: usize = 3;
/// An error stands this near to one end of an output. One in the middle is likely to be quoted text.
const END_BYTES: usize = 300;

/// How runtimes begin the result of a call that a person or a rule did not allow.
const REFUSALS: [&str; 15] = [
    "The user doesn't want to",
    "The user rejected permission",
    "The user declined",
    "The user has specified a rule",
    "User rejected tool use",
    "Permission for this",
    "Permission to use",
    "Claude requested permissions",
    "This command requires approval",
    "exec command rejected by user",
    r#"exec_command failed: CreateProcess { message: "Rejected("#,
    "patch rejected by user",
    "rejected by user",
    "BLOCKED: ",
    "Tool execution was blocked",
];
/// How runtimes begin the result of a call that was cancelled.
const CANCELLATIONS: [&str; 6] = [
    "<tool_use_error>Sibling tool call errored",
    "<tool_use_error>Cancelled",
    "[Request interrupted",
    "aborted by user",
    "command aborted by user",
    "Tool execution aborted",
];
/// How runtimes begin the result of a call that was left running.
const DETACHMENTS: [&str; 3] = [
    "Command running in background",
    "Command was manually backgrounded",
    "Background process started",
];
/// They exit with 1 to say that they found nothing, or a difference.
const COMPARERS: [&str; 10] =
    ["[", "cmp", "diff", "egrep", "grep", "lsof", "pgrep", "rg", "test", "which"];

/// How a call ended. It is an entry's `context.outcome`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    /// There is evidence that it worked.
    Passed,
    /// There is evidence that it did not.
    Failed,
    /// There is neither.
    Unknown,
}

impl CallOutcome {
    /// That of a stored entry. One that was stored without is judged now.
    pub fn of(entry: &Entry, call: &Call) -> Self {
        entry.context.get("outcome").unwrap_or_else(|| call.outcome())
    }
}

/// What a command is for: its parts, less those that only prepare the shell or trim the output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Purpose {
    parts: BTreeSet<String>,
    /// Whether it runs tests, a build or a linter.
    pub checks: bool,
    /// Whether it does anything but check and read.
    pub acts: bool,
}

impl Purpose {
    /// Whether it does all that `other` does, so that its passing answers that one's failure.
    pub fn includes(&self, other: &Self) -> bool {
        !other.parts.is_empty() && self.parts.is_superset(&other.parts)
    }
}

/// Whether a result says that the call was not allowed.
pub fn is_refusal(output: &str) -> bool {
    let output = output.trim_start_matches("Error: ");
    REFUSALS.iter().any(|start| output.starts_with(start))
}

/// One command, with the filters that its output goes through.
struct Stage<'a> {
    command: &'a Command,
    role: Role,
    filters: Vec<&'a Command>,
}

impl Call {
    /// Judges it by what the runtime says, and by its output.
    pub fn outcome(&self) -> CallOutcome {
        let is_detached = |output: &str| DETACHMENTS.iter().any(|start| output.starts_with(start));
        let Some(output) =
            self.output.as_deref().filter(|output| !self.was_stopped() && !is_detached(output))
        else {
            return CallOutcome::Unknown;
        };
        match self.script() {
            Some(script) if self.failed && only_found_nothing(script, output) => {
                CallOutcome::Unknown
            }
            _ if self.failed => CallOutcome::Failed,
            Some(script) => judge(script, output, !self.is_unconfirmed),
            None if self.is_unconfirmed || (self.files.is_empty() && is_error_object(output)) => {
                CallOutcome::Unknown
            }
            None => CallOutcome::Passed,
        }
    }

    /// Whether it is a command that failed, or may have: a pipe hides how one ended, and so do some runtimes.
    pub fn may_have_failed(&self) -> bool {
        let output = self.output.as_deref().unwrap_or_default();
        let end = &output[output.floor_char_boundary(output.len().saturating_sub(END_BYTES))..];
        self.script().is_some()
            && match self.outcome() {
                CallOutcome::Unknown if self.was_stopped() => false,
                CallOutcome::Unknown => {
                    self.is_unconfirmed
                        || mentions_error(clip(output, END_BYTES))
                        || mentions_error(end)
                }
                outcome => outcome == CallOutcome::Failed,
            }
    }

    /// Whether it was refused or cancelled.
    pub fn was_stopped(&self) -> bool {
        let output = self.output.as_deref().unwrap_or_default();
        self.is_refused
            || is_refusal(output)
            || CANCELLATIONS.iter().any(|start| output.starts_with(start))
    }

    /// `None` unless it runs a shell's command.
    pub fn purpose(&self) -> Option<Purpose> {
        let (mut purpose, mut folder) = (Purpose::default(), self.workdir().unwrap_or_default());
        for Stage { command, role, .. } in stages(self.script()?) {
            let words = command.arguments.join(" ");
            if role == Role::Incidental {
                folder = if command.name() == "cd" { words } else { folder };
                continue;
            }
            purpose.parts.insert(format!("{folder}\n{} {words}", command.program));
            purpose.checks |= matches!(role, Role::Check(_));
            purpose.acts |= role == Role::Action;
        }
        Some(purpose)
    }
}

fn stages(script: &Script) -> Vec<Stage<'_>> {
    let mut stages: Vec<Stage> = Vec::new();
    for command in script.commands() {
        let role = Role::of(command);
        // As in `make > log; tail log`.
        let writer = stages.iter().rposition(|stage| {
            let is_its_log = |file| {
                stage.command.wiring.outputs.iter().any(|it| it == file && !it.starts_with("/dev/"))
            };
            role == Role::Reader && command.operands().any(is_its_log)
        });
        match writer.or(stages.len().checked_sub(1).filter(|_| role == Role::Filter)) {
            Some(at) => stages[at].filters.push(command),
            None => stages.push(Stage { command, role, filters: Vec::new() }),
        }
    }
    stages
}

/// Judges a script of which the runtime reports no failure.
fn judge(script: &Script, output: &str, has_exited: bool) -> CallOutcome {
    let stages = stages(script);
    let is_vouched =
        |stage: &Stage| has_exited && stage.command.wiring.decides_status && !script.is_obscure;
    let checks = || {
        stages
            .iter()
            .filter_map(|it| if let Role::Check(kind) = it.role { Some((it, kind)) } else { None })
    };
    if checks().next().is_none() {
        let mut working = stages.iter().filter(|stage| stage.role != Role::Incidental);
        return passed_if(has_exited && working.all(is_vouched) && !mentions_error(output));
    }
    let signs = Signs::of(output, &echoed(script));
    let quotes = stages.iter().any(|stage| stage.role == Role::Reader);
    let shows_pass = checks().any(|(_, kind)| signs.shows_pass(kind));
    let unvouched: Vec<_> = checks().filter(|(stage, _)| !is_vouched(stage)).collect();
    let has_failed = match unvouched[..] {
        [] => signs.has_verdict && !shows_pass,
        _ => signs.has_verdict || (signs.has_error && !shows_pass),
    };
    if has_failed && !quotes {
        return CallOutcome::Failed;
    }
    let has_passed = match unvouched[..] {
        [] => !signs.has_verdict,
        [(stage, kind)] if !quotes && !signs.shows_failure() && stage.hides_nothing(output) => {
            let is_whole = stage.command.wiring.outputs.is_empty()
                && !stage.filters.is_empty()
                && stage.filters.iter().all(|filter| matches!(filter.name(), "head" | "tail"));
            signs.shows_pass(kind)
                || (kind == Kind::Build && has_exited && is_whole && signs.is_silent())
        }
        _ => false,
    };
    let mut actions = stages.iter().filter(|stage| stage.role == Role::Action);
    let others_worked = actions.all(|action| is_vouched(action) || action.is_edit());
    passed_if(has_passed && others_worked && !signs.ran_nothing())
}

impl Stage<'_> {
    /// Whether a failure would have shown through its filters.
    fn hides_nothing(&self, output: &str) -> bool {
        self.filters.iter().all(|filter| {
            let words = || filter.arguments.iter().map(|word| word.trim_start_matches(['-', 'n']));
            let names_failure = || words().any(|word| word.to_lowercase().contains("fail"));
            match filter.name() {
                "cat" | "tail" | "tee" => true,
                "head" => {
                    let limit = words().find_map(|word| word.parse().ok()).unwrap_or(10);
                    // Runtimes trim the blank lines at both ends.
                    !filter.has("c", "bytes") && output.lines().count() + TRIMMED_LINES < limit
                }
                "egrep" | "grep" | "rg" => names_failure() && !filter.has("vcmo", "invert-match"),
                _ => false,
            }
        })
    }

    fn is_edit(&self) -> bool {
        !(self.command.wiring.outputs.is_empty()
            && super::changes::targets(self.command).is_empty())
    }
}

fn passed_if(is_shown: bool) -> CallOutcome {
    if is_shown { CallOutcome::Passed } else { CallOutcome::Unknown }
}

fn echoed(script: &Script) -> Vec<String> {
    let echoes = script.commands().filter(|command| command.name() == "echo");
    echoes.map(|echo| echo.arguments.join(" ").trim().to_owned()).collect()
}

/// Whether the script's failure is only that of a search at its end.
fn only_found_nothing(script: &Script, output: &str) -> bool {
    let is_other_code =
        |line: &str| line.strip_prefix("Exit code ").is_some_and(|code| code != "1");
    script.commands().last().is_some_and(|last| COMPARERS.contains(&last.name()))
        && !output.lines().take(1).any(is_other_code)
        && !output.contains("No such file")
        && match stages(script)
            .iter()
            .filter(|stage| matches!(stage.role, Role::Check(_) | Role::Action))
            .count()
        {
            0 => true,
            _ => Signs::of(output, &echoed(script)).is_silent(),
        }
}

/// Programs such as curl exit with 0 whatever they were answered.
fn mentions_error(output: &str) -> bool {
    const SIGNS: [&str; 9] = [
        "error",
        "fail",
        "fatal",
        "denied",
        "not found",
        "invalid",
        "unauthori",
        "forbidden",
        "exception",
    ];
    let start = clip(output, 4096).to_lowercase();
    SIGNS.iter().any(|sign| start.contains(sign))
}

fn is_error_object(output: &str) -> bool {
    let start = output.trim_start_matches(|c: char| c.is_whitespace() || "{[\"'".contains(c));
    clip(start, 5).eq_ignore_ascii_case("error")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Json;

    #[test]
    fn calls_are_judged_on_evidence() {
        let cases = include_str!("outcomes.txt")
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let wrong = cases.filter(|case| {
            let [expected, command, output] = case.split(" ¦ ").collect::<Vec<_>>()[..] else {
                panic!("{case}")
            };
            let output = output.replace("\\n", "\n").replace("\\t", "\t").replace("\\e", "\x1b");
            let failed = output.starts_with("Exit code") || is_refusal(&output);
            let call = Call::new("Bash", Some(Json::of(&json!({"command": command}))));
            Json::of(&call.answered(output, failed).outcome()) != Json::of(expected)
        });
        assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
    }
}
