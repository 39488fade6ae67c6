//! A tool's result, without what Gemini CLI puts round it.

use loom_schemas::{Json, Object, turn::Call};

use crate::recorder::{payload, without_context};

const SHELL: &str = "run_shell_command";
/// The lines that follow a command's output. The last is there only if it ran to its end.
const TRAILERS: [&str; 5] =
    ["Error: (none)", EXIT_CODE, SIGNAL, "Background PIDs: ", "Process Group PGID: "];
const EXIT_CODE: &str = "Exit Code: ";
const SIGNAL: &str = "Signal: ";
/// How the line begins that comes before an output that has been shortened.
const CUT: &str = "Output too large. ";

pub(super) fn answered(tool: String, input: Option<Json>, output: &str, has_failed: bool) -> Call {
    let mut call = Call::new(tool, input);
    if matches!(&*call.tool, "replace" | "write_file") {
        call.files = payload::edited_files(&call.input);
    }
    let output = without_context(output);
    let (_, output) =
        output.split_once('\n').filter(|(it, _)| it.starts_with(CUT)).unwrap_or(("", output));
    let inner = output.strip_prefix("<untrusted_context>\n");
    let mut output =
        inner.and_then(|it| it.strip_suffix("\n</untrusted_context>")).unwrap_or(output);
    if call.tool == "invoke_agent" {
        let reason = output.lines().nth(1).and_then(|it| it.strip_prefix("Termination Reason: "));
        return call.answered(output.into(), has_failed || reason.is_some_and(|it| it != "GOAL"));
    }
    if call.tool != SHELL || has_failed {
        return call.answered(output.into(), has_failed);
    }
    let mut trailers = Vec::new();
    for label in TRAILERS.iter().rev() {
        if let Some((rest, line)) = output.rsplit_once('\n').filter(|(_, it)| is_trailer(it, label))
        {
            trailers.push((*label, &line[label.len()..]));
            output = rest;
        }
    }
    let has_failed = trailers.iter().any(|(label, value)| {
        [EXIT_CODE, SIGNAL].contains(label) && !matches!(*value, "0" | "(none)")
    });
    let output = output.strip_prefix("Output: ").unwrap_or(output);
    let output = if output == "(empty)" { String::new() } else { output.into() };
    if trailers.is_empty() { call.unconfirmed(output) } else { call.answered(output, has_failed) }
}

/// A command's own last line may begin as a trailer does.
fn is_trailer(line: &str, label: &str) -> bool {
    line.strip_prefix(label).is_some_and(|value| {
        let is_numbers = value.chars().all(|c| c.is_ascii_digit() || ", -".contains(c));
        is_numbers || value == "(none)" || value.starts_with("SIG")
    })
}

/// What a person answered, if the call asked them.
pub(super) fn answers_in(call: &Call) -> Vec<String> {
    let output = call.output.as_deref().filter(|_| call.tool == "ask_user");
    let answers =
        output.and_then(|it| Json::parse(it.as_bytes()).ok()?.to::<Object>()?.get("answers"));
    answers.iter().flat_map(Json::strings).map(Into::into).collect()
}
